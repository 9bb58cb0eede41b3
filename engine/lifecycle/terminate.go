package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/drain"
	"github.com/joiner-aks/joiner/engine/events"
)

const (
	// leastDrain lets a binding that the scheduler decided just before the taint arrive.
	leastDrain = time.Second
	// probeEvery is how often the drain of a node that is not Ready checks that it still has a VM.
	probeEvery = 30 * time.Second
)

// terminate empties the node of a deleted claim, deletes the VM, and then lets Node and claim go.
func (c *controller) terminate(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node, m *nodeMemory) (time.Duration, error) {
	if !slices.Contains(n.Claim.Finalizers, karpv1.TerminationFinalizer) {
		return 0, nil
	}
	claim, deadline, err := c.deadline(ctx, n)
	if err != nil {
		return 0, err
	}
	if n.Object != nil && !n.Is(karpv1.ConditionTypeInstanceTerminating) {
		w, err := c.vacate(ctx, snap, n, claim.Name, deadline, m)
		if w.condition != "" {
			_, reportErr := c.report(ctx, claim, w.show)
			err = errors.Join(err, reportErr)
		}
		if w.again != 0 || err != nil {
			return w.again, err
		}
	}
	if claim, err = c.report(ctx, claim, func(claim *karpv1.NodeClaim) {
		conditions := claim.StatusConditions()
		if n.Object != nil && !conditions.IsTrue(karpv1.ConditionTypeInstanceTerminating) {
			conditions.SetTrue(karpv1.ConditionTypeDrained)
			if attached := attachedVolumes(snap, n); len(attached) == 0 || m.vmGone {
				conditions.SetTrue(karpv1.ConditionTypeVolumesDetached)
			} else {
				conditions.SetFalse(karpv1.ConditionTypeVolumesDetached, "TerminationGracePeriodElapsed", "still attached: "+strings.Join(attached, ", "))
			}
		}
		conditions.SetTrue(karpv1.ConditionTypeInstanceTerminating)
	}); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	if err := c.deleteVM(ctx, claim.Name); err != nil && !c.neverHadVM(ctx, claim, err) {
		c.Events.Warning(events.Claim(claim), "FailedTermination", err.Error())
		return 0, err
	}
	if c.Record != nil {
		if err := c.Record(ctx, snap, n); err != nil {
			return 0, err
		}
	}
	if err := c.releaseNode(ctx, n); err != nil {
		return 0, err
	}
	if err := release(ctx, c.Watcher, claim, karpv1.TerminationFinalizer); err != nil {
		return 0, err
	}
	c.Events.Normal(events.Claim(claim), "Finalized", "Finalized "+karpv1.TerminationFinalizer)
	c.Log.Info("terminated", "claim", claim.Name)
	return 0, nil
}

// deadline returns when the drain must end, or zero. An annotation that does not parse is no deadline.
func (c *controller) deadline(ctx context.Context, n *cluster.Node) (*karpv1.NodeClaim, time.Time, error) {
	const key = karpv1.NodeClaimTerminationTimestampAnnotationKey
	claim, err := amend(ctx, c.Watcher, n.Claim, func(claim *karpv1.NodeClaim) {
		if _, err := time.Parse(time.RFC3339, claim.Annotations[key]); err != nil && claim.Spec.TerminationGracePeriod != nil {
			end := claim.DeletionTimestamp.Add(claim.Spec.TerminationGracePeriod.Duration)
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, end.UTC().Format(time.RFC3339))
		}
	})
	deadline, _ := time.Parse(time.RFC3339, claim.Annotations[key])
	if !deadline.IsZero() && len(n.Pods) > 0 {
		c.Events.Warning(events.Node(n), "TerminationGracePeriodExpiring", "All pods will be deleted by "+claim.Annotations[key])
	}
	return claim, deadline, err
}

// wait is what a termination waits for, and for how long before it looks again. Zero is nothing.
type wait struct {
	again                      time.Duration
	condition, reason, message string
}

func (w wait) show(claim *karpv1.NodeClaim) {
	conditions := claim.StatusConditions()
	if w.condition == karpv1.ConditionTypeVolumesDetached {
		conditions.SetTrue(karpv1.ConditionTypeDrained)
	}
	conditions.SetUnknownWithReason(w.condition, w.reason, w.message)
}

// vacate takes pods and volumes off a node, unless its VM has gone and taken them along.
func (c *controller) vacate(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node, vm string, deadline time.Time, m *nodeMemory) (wait, error) {
	if !n.Ready && !m.vmGone && time.Since(m.probed) >= probeEvery {
		m.probed, m.vmGone = time.Now(), c.hasNoVM(ctx, vm)
	}
	if m.vmGone {
		return wait{}, nil
	}
	node, err := amend(ctx, c.Watcher, n.Object, func(node *corev1.Node) {
		addTaints(node, karpv1.DisruptedNoScheduleTaint)
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "karpenter")
	})
	// Without the finalizer, deleting the Node would drop its pods undrained.
	if err == nil && slices.Contains(node.Finalizers, karpv1.TerminationFinalizer) {
		err = discard(ctx, c.Watcher, node)
	}
	if err != nil {
		return wait{}, err
	}
	if m.tainted.IsZero() {
		m.tainted = time.Now()
	}
	if node != n.Object {
		return wait{again: leastDrain}, nil
	}
	progress, err := drain.Step(ctx, c.Watcher, snap, n, deadline, c.Events)
	if !progress.Done {
		if err != nil {
			// Failing the step would back off past the deadline, and hold up the other pods.
			c.Log.Warn("drain step failed", "node", n.Name, "error", err)
		}
		return wait{progress.RetryAfter, karpv1.ConditionTypeDrained, "Draining", cmp.Or(progress.Blocked, "waiting for pods to stop")}, nil
	}
	if left := time.Until(m.tainted.Add(leastDrain)); left > 0 {
		return wait{again: left}, nil
	}
	if attached := attachedVolumes(snap, n); len(attached) > 0 && (deadline.IsZero() || time.Now().Before(deadline)) {
		w := wait{probeEvery, karpv1.ConditionTypeVolumesDetached, "AwaitingVolumeDetachment", "waiting for volumes to detach: " + strings.Join(attached, ", ")}
		if !deadline.IsZero() {
			w.again = min(w.again, max(time.Until(deadline), time.Millisecond))
		}
		c.Events.Normal(events.Node(n), w.reason, w.message)
		return w, nil
	}
	return c.confirmEmpty(ctx, n)
}

// confirmEmpty asks the API server itself, since the watch of pods may lag behind that of nodes.
func (c *controller) confirmEmpty(ctx context.Context, n *cluster.Node) (wait, error) {
	var pods corev1.PodList
	if err := c.Watcher.List(ctx, &pods, client.MatchingFields{"spec.nodeName": n.Name}); err != nil {
		return wait{}, fmt.Errorf("listing the pods of node %s: %w", n.Name, err)
	}
	for i := range pods.Items {
		if p := cluster.NewPod(&pods.Items[i]); p != nil && drain.Awaited(n, p, time.Now()) {
			return wait{again: leastDrain}, nil
		}
	}
	return wait{}, nil
}

// attachedVolumes names the volumes on a node, less those of the pods that a drain leaves there.
func attachedVolumes(snap *cluster.Snapshot, n *cluster.Node) (names []string) {
	staying := map[string]bool{}
	for _, p := range n.Pods {
		for _, name := range p.Claims {
			if claim := snap.VolumeClaims.In(p.Namespace, name); claim != nil && !drain.Awaited(n, p, time.Now()) {
				staying[claim.Spec.VolumeName] = true
			}
		}
	}
	for _, a := range snap.VolumeAttachments {
		if volume := a.Spec.Source.PersistentVolumeName; a.Spec.NodeName == n.Name && volume != nil && !staying[*volume] {
			names = append(names, *volume)
		}
	}
	return names
}

// hasNoVM is true only if the cloud says so.
func (c *controller) hasNoVM(ctx context.Context, claim string) bool {
	_, err := c.Provider.Get(ctx, claim)
	return errors.Is(err, cloud.ErrNotFound)
}

func (c *controller) deleteVM(ctx context.Context, claim string) error {
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	if err := c.Provider.Delete(ctx, claim); err != nil {
		return fmt.Errorf("deleting VM %s: %w", cloud.NodeName(claim), err)
	}
	return nil
}

// neverHadVM lets a claim go whose deletion is refused as its launch was, for a missing role or
// a name that a stranger's VM holds. Anything it did leave is collected as garbage.
func (c *controller) neverHadVM(ctx context.Context, claim *karpv1.NodeClaim, err error) bool {
	return classified(err).Class == cloud.Refused && claim.Status.ProviderID == "" && c.hasNoVM(ctx, claim.Name)
}

func (c *controller) releaseNode(ctx context.Context, n *cluster.Node) error {
	if n.Object == nil {
		return nil
	}
	if err := discard(ctx, c.Watcher, n.Object); err != nil {
		return err
	}
	return release(ctx, c.Watcher, n.Object, karpv1.TerminationFinalizer)
}
