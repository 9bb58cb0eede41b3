package cluster

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/crash"
)

// KarpenterLease is the Lease that a self-hosted Karpenter holds.
const KarpenterLease = "karpenter-leader-election"

// AutoscalerStatus is the ConfigMap in kube-system that Cluster Autoscaler reports in.
const AutoscalerStatus = "cluster-autoscaler-status"

// Watcher keeps a State in step with an API server. It is also the client to write with:
// Current then returns only Snapshots that hold those writes.
type Watcher struct {
	client.WithWatch
	State *State

	mu      sync.Mutex
	feeds   []*feed
	changed chan struct{}
}

// NewWatcher returns a Watcher that has not read anything yet.
func NewWatcher(c client.WithWatch) *Watcher {
	named := func(name string) []client.ListOption {
		return []client.ListOption{client.MatchingFields{"metadata.name": name}}
	}
	w := &Watcher{WithWatch: c, State: NewState(), changed: make(chan struct{})}
	w.feeds = []*feed{
		newFeed[corev1.Pod, corev1.PodList]("pods"),
		newFeed[corev1.Node, corev1.NodeList]("nodes"),
		newFeed[karpv1.NodePool, karpv1.NodePoolList]("nodepools"),
		newFeed[karpv1.NodeClaim, karpv1.NodeClaimList]("nodeclaims"),
		newFeed[aks.AKSNodeClass, aks.AKSNodeClassList]("aksnodeclasses"),
		newFeed[karpv1alpha1.NodeOverlay, karpv1alpha1.NodeOverlayList]("nodeoverlays"),
		newFeed[apis.Proposal, apis.ProposalList]("proposals"),
		newFeed[apis.Supervision, apis.SupervisionList]("supervisions"),
		newFeed[appsv1.DaemonSet, appsv1.DaemonSetList]("daemonsets"),
		newFeed[policyv1.PodDisruptionBudget, policyv1.PodDisruptionBudgetList]("poddisruptionbudgets"),
		newFeed[corev1.Namespace, corev1.NamespaceList]("namespaces"),
		newFeed[corev1.LimitRange, corev1.LimitRangeList]("limitranges"),
		newFeed[nodev1.RuntimeClass, nodev1.RuntimeClassList]("runtimeclasses"),
		newFeed[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList]("persistentvolumeclaims"),
		newFeed[corev1.PersistentVolume, corev1.PersistentVolumeList]("persistentvolumes"),
		newFeed[storagev1.StorageClass, storagev1.StorageClassList]("storageclasses"),
		newFeed[storagev1.CSINode, storagev1.CSINodeList]("csinodes"),
		newFeed[storagev1.VolumeAttachment, storagev1.VolumeAttachmentList]("volumeattachments"),
		newFeed[appsv1.Deployment, appsv1.DeploymentList]("deployments", named("inflate")...),
		newFeed[coordinationv1.Lease, coordinationv1.LeaseList]("leases", named(KarpenterLease)...),
		newFeed[coordinationv1.Lease, coordinationv1.LeaseList]("leases", append(named(apis.LeaseName), client.InNamespace(apis.LeaseNamespace))...),
		newFeed[corev1.ConfigMap, corev1.ConfigMapList]("configmaps", append(named(AutoscalerStatus), client.InNamespace("kube-system"))...),
	}
	return w
}

// Run lists and watches until ctx ends. It only reads.
func (w *Watcher) Run(ctx context.Context) {
	var wg crash.WaitGroup
	for _, f := range w.feeds {
		wg.Go(func() { w.follow(ctx, f) })
	}
	wg.Wait()
}

// Changed returns a channel that closes at the next change of the State or of Health.
// Take it before the Snapshot, so that no change falls between the two.
func (w *Watcher) Changed() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed
}

// update edits a feed under the lock, and wakes whoever waits if edit says so.
func (w *Watcher) update(edit func() (wake bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if edit() && w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// Health returns the standing of each kind.
func (w *Watcher) Health() (h Health) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.feeds {
		h = append(h, f.health)
	}
	return h
}

// Current waits until the data is fresh and holds every write made through the Watcher,
// and returns it. Whatever acts on the cluster reads through here.
func (w *Watcher) Current(ctx context.Context) (*Snapshot, error) {
	wanted := make([]uint64, len(w.feeds))
	w.update(func() bool {
		for i, f := range w.feeds {
			wanted[i] = f.written
		}
		return false
	})
	for {
		changed, behind := w.Changed(), false
		w.update(func() bool {
			for i, f := range w.feeds {
				behind = behind || f.seen < wanted[i] && f.health.Standing == Live
			}
			return false
		})
		if !behind && w.Health().Fresh() {
			return w.State.Snapshot(), ctx.Err()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-changed:
		}
	}
}

// Recheck asks again at once for the kinds that were missing, after CRDs were installed.
func (w *Watcher) Recheck() {
	w.update(func() bool {
		for _, f := range w.feeds {
			if f.health.Standing == Missing {
				f.health = KindHealth{Resource: f.health.Resource, Since: time.Now()}
				select {
				case f.retry <- struct{}{}:
				default:
				}
			}
		}
		return true
	})
}
