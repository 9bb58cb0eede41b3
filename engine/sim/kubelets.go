package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/crash"
)

const (
	// Karpenter's kwok provider creates nodes with this annotation and expects something to bring them up.
	kwokAnnotation = "kwok.x-k8s.io/node"
	// Azure Disk's driver, with the limit of a mid-sized VM.
	diskDriver, diskLimit = "disk.csi.azure.com", 16

	retryDelay = time.Second
)

// Kubelets plays the kubelet of every Ready node of a cluster, simulated or
// real: pods bound there become Running and Ready, and their deletions finish.
// On any other node pods stay as they are. Set the fields before Run.
type Kubelets struct {
	// PodStartup and PodShutdown are how long a pod takes to start and to stop.
	PodStartup, PodShutdown time.Duration
	// Heartbeat is how often each node's Lease is renewed. A real control
	// plane needs it; zero, for never, suits a Cluster.
	Heartbeat time.Duration

	api      kubernetes.Interface
	metadata metadata.Interface
	agenda   *agenda

	mu sync.Mutex
	up map[string]types.UID
	// stopped overrides up until the API server has caught up with Stop.
	stopped map[string]bool
	// parked holds, for each node that is not up, the work that waits for it.
	parked map[string]map[jobID]step
}

type step func(context.Context) error

// NewKubelets returns kubelets for the cluster at cfg. It panics if cfg is malformed.
func NewKubelets(cfg *rest.Config) *Kubelets {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.ContentType = -1, runtime.ContentTypeProtobuf
	return &Kubelets{
		api: kubernetes.NewForConfigOrDie(cfg), metadata: metadata.NewForConfigOrDie(cfg), agenda: newAgenda(),
		up: map[string]types.UID{}, stopped: map[string]bool{}, parked: map[string]map[jobID]step{},
	}
}

// Run plays the kubelets until ctx ends.
func (k *Kubelets) Run(ctx context.Context) {
	var watches crash.WaitGroup
	defer watches.Wait()
	core := k.api.CoreV1()
	watches.Go(func() { follow(ctx, core.Nodes(), "", &corev1.Node{}, k.nodeChanged) })
	watches.Go(func() { follow(ctx, core.Pods(""), "status.phase=Pending,spec.nodeName!=", &corev1.Pod{}, k.podBound) })
	// No field selector finds terminating pods, so this one sees every pod, but only its metadata.
	allPods := k.metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods"))
	watches.Go(func() { follow(ctx, allPods, "", &metav1.PartialObjectMetadata{}, k.podChanged) })
	k.agenda.run(ctx)
}

// Join registers node as Ready, with its CSINode. A node of that name that exists already becomes Ready again.
func (k *Kubelets) Join(ctx context.Context, node *corev1.Node) error {
	k.mu.Lock()
	delete(k.stopped, node.Name)
	k.mu.Unlock()
	joined, err := k.api.CoreV1().Nodes().Create(ctx, ReadyNode(node), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		joined, err = k.report(ctx, node.Name, kubeletReady())
	}
	if err != nil {
		return fmt.Errorf("register node %s: %w", node.Name, err)
	}
	_, err = k.api.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: ownedByNode(node.Name, joined.UID)},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{
			Name: diskDriver, NodeID: node.Name, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(diskLimit))},
		}}},
	}, metav1.CreateOptions{})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("register the CSINode of %s: %w", node.Name, err)
	}
	return nil
}

// Stop plays a machine that has vanished: its node turns NotReady, and its pods neither start nor stop.
func (k *Kubelets) Stop(node string) {
	k.mu.Lock()
	k.stopped[node] = true
	k.mu.Unlock()
	k.try(jobID{"stop", types.NamespacedName{Name: node}}, 0, func(ctx context.Context) error {
		k.mu.Lock()
		rejoined := !k.stopped[node]
		k.mu.Unlock()
		if rejoined {
			return nil
		}
		_, err := k.report(ctx, node, nodeCondition(corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."))
		if apierrors.IsNotFound(err) {
			k.forget(node)
		}
		return err
	})
}

// SetCondition reports a condition of a node, as a node problem detector would.
func (k *Kubelets) SetCondition(ctx context.Context, node string, condition corev1.NodeCondition) error {
	_, err := k.report(ctx, node, condition)
	return err
}

// ReadyNode returns a copy of node as a healthy kubelet reports it.
func ReadyNode(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	others := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	node.Status.Conditions = append(others, kubeletReady())
	if node.Status.Allocatable == nil {
		node.Status.Allocatable = node.Status.Capacity
	}
	if node.Status.NodeInfo.KubeletVersion == "" {
		node.Status.NodeInfo.KubeletVersion = Version
	}
	return node
}

func kubeletReady() corev1.NodeCondition {
	return nodeCondition(corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status")
}

func nodeCondition(status corev1.ConditionStatus, reason, message string) corev1.NodeCondition {
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: status, Reason: reason, Message: message, LastHeartbeatTime: now(), LastTransitionTime: now()}
}

func ownedByNode(name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: uid}}
}

func (k *Kubelets) report(ctx context.Context, node string, condition corev1.NodeCondition) (*corev1.Node, error) {
	encoded, err := json.Marshal(condition)
	if err != nil {
		return nil, err
	}
	return k.api.CoreV1().Nodes().PatchStatus(ctx, node, fmt.Appendf(nil, `{"status":{"conditions":[%s]}}`, encoded))
}

// try does a step until it succeeds or its object has gone or changed; a change brings a step of its own.
func (k *Kubelets) try(id jobID, delay time.Duration, do step) {
	k.agenda.add(id, delay, func(ctx context.Context) {
		if err := do(ctx); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && ctx.Err() == nil {
			klog.FromContext(ctx).V(1).Info("Kubelet will retry", "step", id.what, "object", id.of, "err", err)
			k.try(id, retryDelay, do)
		}
	})
}

// onNode does a step now if node is up, and otherwise keeps it until then.
func (k *Kubelets) onNode(ctx context.Context, node string, id jobID, do step) error {
	k.mu.Lock()
	_, up := k.up[node]
	if up = up && !k.stopped[node]; !up {
		if k.parked[node] == nil {
			k.parked[node] = map[jobID]step{}
		}
		k.parked[node][id] = do
	}
	k.mu.Unlock()
	if !up {
		return nil
	}
	return do(ctx)
}

func (k *Kubelets) forget(node string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.up, node)
	delete(k.stopped, node)
	delete(k.parked, node)
}

func (k *Kubelets) nodeChanged(node *corev1.Node, gone bool) {
	name, id := node.Name, keyOf(node)
	if gone {
		k.forget(name)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if readiness(node) == "" && node.Annotations[kwokAnnotation] != "" {
		k.try(jobID{"adopt", id}, 0, func(ctx context.Context) error {
			_, err := k.report(ctx, name, kubeletReady())
			return err
		})
	}
	if readiness(node) != corev1.ConditionTrue || k.stopped[name] {
		delete(k.up, name)
		return
	}
	if k.up[name] != node.UID && k.Heartbeat > 0 {
		k.beat(name, 0)
	}
	k.up[name] = node.UID
	for id, do := range k.parked[name] {
		k.try(id, 0, do)
	}
	delete(k.parked, name)
}

// beat renews a node's Lease after delay, and goes on doing so while the node is up.
func (k *Kubelets) beat(node string, delay time.Duration) {
	k.try(jobID{"heartbeat", types.NamespacedName{Name: node}}, delay, func(ctx context.Context) error {
		k.mu.Lock()
		uid, up := k.up[node]
		k.mu.Unlock()
		if !up {
			return nil
		}
		k.beat(node, k.Heartbeat)
		lease, err := json.Marshal(coordinationv1.Lease{
			TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
			ObjectMeta: metav1.ObjectMeta{Name: node, OwnerReferences: ownedByNode(node, uid)},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: &node, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(max(1, 4*k.Heartbeat.Seconds()))),
			},
		})
		if err != nil {
			return err
		}
		_, err = k.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(ctx, node, types.ApplyYAMLPatchType, lease, metav1.PatchOptions{FieldManager: "kubelet", Force: new(true)})
		return err
	})
}

func (k *Kubelets) podBound(pod *corev1.Pod, gone bool) {
	if gone || pod.DeletionTimestamp != nil {
		return
	}
	id := jobID{"start", keyOf(pod)}
	k.try(id, k.PodStartup, func(ctx context.Context) error {
		return k.onNode(ctx, pod.Spec.NodeName, id, func(ctx context.Context) error {
			_, err := k.api.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, started(pod), metav1.UpdateOptions{})
			return err
		})
	})
}

func (k *Kubelets) podChanged(seen *metav1.PartialObjectMetadata, gone bool) {
	grace := seen.DeletionGracePeriodSeconds
	if gone || grace == nil || *grace == 0 {
		return
	}
	id, pods := jobID{"finish", keyOf(seen)}, k.api.CoreV1().Pods(seen.Namespace)
	k.try(id, min(k.PodShutdown, time.Duration(*grace)*time.Second), func(ctx context.Context) error {
		pod, err := pods.Get(ctx, seen.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return k.onNode(ctx, pod.Spec.NodeName, id, func(ctx context.Context) error {
			return pods.Delete(ctx, seen.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &seen.UID}})
		})
	})
}
