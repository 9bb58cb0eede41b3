package lifecycle

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// guarded runs one pod of an app whose budget allows no disruption.
func (w *world) guarded(app string) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app},
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: selecting(app), MinAvailable: new(intstr.FromInt(1))}}
	w.create(deployment(app, "1", 1), budget)
	w.pass(time.Second)
	return budget
}

func TestADeletedClaimIsDrainedBeforeItsVMGoes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2))
		budget := w.guarded("cart")
		w.must(w.api.Delete(w.ctx, w.node("a").Claim))
		w.pass(time.Minute)
		w.restart()
		before := w.Writes("joiner")
		w.pass(time.Hour)
		n := w.node("a")
		w.condition("a", "Drained", metav1.ConditionUnknown, "PodDisruptionBudget default/cart")
		w.check(n.Object.DeletionTimestamp != nil && cluster.HasTaint(n.Taints, karpv1.DisruptedNoScheduleTaint) &&
			n.Labels[corev1.LabelNodeExcludeBalancers] == "karpenter", "the Node is not marked: %v", n.Object)
		w.check(len(w.cloud.called("Delete")) == 0 && w.Writes("joiner") == before, "a stuck drain deleted or wrote something")
		w.must(w.api.Delete(w.ctx, budget))
		w.pass(3 * time.Second)
		w.removed("a", "")
		w.check(w.cause("a") == "", "someone else's deletion was given the cause %q", w.cause("a"))
		w.event("Evicted", "aks-a")
	})
}

func TestDeletingTheNodeDeletesTheClaim(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("politely", d2), claimOf("by-force", d2))
		w.must(w.api.Delete(w.ctx, w.node("politely").Object))
		w.stop()
		edit(w, w.node("by-force").Object, func(n *corev1.Node) { n.Finalizers = nil })
		w.must(w.api.Delete(w.ctx, w.node("by-force").Object))
		w.start()
		w.pass(boot)
		w.removed("politely", causeNodeDeleted)
		w.removed("by-force", causeNodeDeleted)
	})
}

func TestADeadlineEndsADrain(t *testing.T) {
	for name, give := range map[string]func(*karpv1.NodeClaim){
		"terminationGracePeriod": func(c *karpv1.NodeClaim) { c.Spec.TerminationGracePeriod = &metav1.Duration{Duration: 5 * time.Minute} },
		"annotation": func(c *karpv1.NodeClaim) {
			c.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Hour}
			c.Annotations[karpv1.NodeClaimTerminationTimestampAnnotationKey] = time.Now().Add(2*boot + 5*time.Minute).Format(time.RFC3339)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				claim := claimOf("a", d2)
				give(claim)
				w.inService(claim)
				w.guarded("cart")
				w.create(attachment("aks-a"))
				w.must(w.api.Delete(w.ctx, claim))
				w.pass(265 * time.Second)
				w.check(len(w.node("a").Pods) == 1, "the pod went before it had to")
				w.pass(30 * time.Second)
				w.condition("a", "VolumesDetached", metav1.ConditionUnknown, "disk-1")
				w.pass(boot)
				w.removed("a", "")
			})
		})
	}
}

func attachment(node string) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "csi-1"}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "disk.csi.azure.com", NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("disk-1")}}}
}

func TestTheVMStaysUntilItsVolumesDetach(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2))
		w.create(attachment("aks-a"))
		w.must(w.api.Delete(w.ctx, w.node("a").Claim))
		w.pass(10 * time.Minute)
		w.condition("a", "Drained", metav1.ConditionTrue, "")
		w.must(w.api.Delete(w.ctx, attachment("aks-a")))
		w.pass(2 * time.Second)
		w.removed("a", "")
	})
}

func TestAClaimDeletedBeforeItRecordedItsVMStillLosesIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create(claimOf("a", d2))
		w.pass(time.Second)
		w.stop()
		w.check(w.node("a").Claim.Status.ProviderID == "" && len(w.cloud.names()) == 1, "the kill missed the launch")
		w.must(w.api.Delete(w.ctx, w.node("a").Claim))
		w.pass(2 * boot)
		w.cloud.failing("Delete", errors.New("busy"))
		w.start()
		w.pass(time.Minute)
		w.condition("a", "InstanceTerminating", metav1.ConditionTrue, "")
		w.cloud.failing("", nil)
		w.pass(2 * time.Minute)
		w.removed("a", "")
	})
}

func TestAClaimWhoseVMHasGoneIsRemovedWithoutADrain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2))
		w.guarded("cart")
		w.inService(claimOf("unlisted", d2), claimOf("unwell", d2))
		w.cloud.with(func() { w.cloud.lose("a"); delete(w.cloud.vms, "unlisted") })
		w.kubelets.Stop("aks-unwell")
		w.pass(collectEvery + boot)
		w.removed("a", "VM no longer exists")
		w.check(!w.node("unlisted").Deleting && !w.node("unwell").Deleting, "a node that is Ready, or has its VM, was removed")
	})
}

func TestOnlyOldGarbageOfJoinersIsCollected(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("claimed", d2))
		foreign := instanceOf("karpenters", d2)
		foreign.Own = false
		for _, instance := range []cloud.Instance{instanceOf("leaked", d2), foreign, {Claim: "nic", Own: true, Remnant: true}} {
			w.cloud.add(instance)
		}
		agent := nodeOf(instanceOf("system-123-vmss000000", d2))
		agent.Spec.Taints = nil
		w.create(nodeOf(instanceOf("ghost", d2)), agent)
		w.pass(leastGarbageAge - time.Second)
		w.check(len(w.cloud.names()) == 4, "something young was collected: %v", w.cloud.names())
		w.cloud.failing("List", errors.New("throttled"))
		w.pass(time.Hour)
		w.check(len(w.cloud.names()) == 4, "something was collected without a listing: %v", w.cloud.names())
		w.cloud.failing("", nil)
		w.pass(collectEvery)
		w.check(slices.Equal(w.cloud.names(), []string{"claimed", "karpenters"}), "left: %v", w.cloud.names())
		w.check(w.snap().Node("aks-ghost") == nil && w.snap().Node(agent.Name) != nil, "the wrong Node was collected")
	})
}

func TestNoVMIsCollectedWhileTheClaimCRDIsMissing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stop()
		for _, crd := range crds() {
			if crd.Spec.Names.Kind == "NodeClaim" {
				w.must(w.api.Delete(w.ctx, crd.DeepCopy()))
			}
		}
		w.cloud.add(instanceOf("a", d2))
		w.start()
		w.pass(20 * time.Minute)
		w.check(len(w.cloud.called("List")) > 5 && len(w.cloud.names()) == 1, "the VM was collected, or never looked at")
	})
}

func TestCase26AVMThatJoinsWithoutAClaimIsDrainedAndRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		instance := instanceOf("late", d2)
		node := nodeOf(instance)
		node.Spec.Taints = nil
		w.cloud.add(instance)
		w.must(w.kubelets.Join(w.ctx, node))
		budget := w.guarded("cart")
		w.pass(20 * time.Minute)
		w.check(len(w.cloud.names()) == 1 && len(w.snap().Node("aks-late").Pods) == 1, "the VM was deleted under its pod")
		w.must(w.api.Delete(w.ctx, budget))
		w.pass(boot)
		w.removed("late", "")
	})
}
