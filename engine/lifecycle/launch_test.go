package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func soldOut(size string) error {
	return &cloud.Error{Class: cloud.Unavailable, Code: "AllocationFailed", Message: "sold out",
		Blocks: []catalog.Block{{InstanceType: size, Reason: "sold out", Until: time.Now().Add(time.Hour)}}}
}

func TestAClaimBecomesANodeWithKarpentersMarks(t *testing.T) {
	inWorld(t, func(w *world) {
		claim := claimOf("a", d4)
		claim.Annotations["team"] = "shop"
		claim.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
		w.inService(claim)
		n := w.node("a")
		for key, want := range map[string]string{karpv1.NodePoolLabelKey: "default", karpv1.NodeRegisteredLabelKey: "true",
			karpv1.NodeInitializedLabelKey: "true", aks.LabelSKUCPU: "4", corev1.LabelTopologyZone: d4.Zone, aks.LabelNodeClass: "default"} {
			w.check(n.Object.Labels[key] == want, "label %s is %q, want %q", key, n.Object.Labels[key], want)
		}
		w.check(slices.Equal(n.Object.Spec.Taints, claim.Spec.Taints), "taints are %v", n.Object.Spec.Taints)
		w.check(attached(n.Object, claim) && settled(n), "owners %v, finalizers %v", n.Object.OwnerReferences, n.Object.Finalizers)
		w.check(n.Object.Annotations["team"] == "shop" && n.Object.Annotations[apis.OfferingsAnnotation] == "", "annotations are %v", n.Object.Annotations)
		w.check(n.Claim.Status.NodeName == "aks-a" && n.Claim.Status.Capacity.Cpu().Value() == 4, "status is %+v", n.Claim.Status)
		w.condition("a", ConditionBootstrapped, metav1.ConditionTrue, "")
		for _, reason := range []string{"Launched", "Registered", "Initialized", "Ready"} {
			w.event(reason, "True")
		}
	})
}

func TestAStockOutFallsToTheNextApprovedOfferingAndNoFurther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Launch a "+d2.InstanceType, soldOut(d2.InstanceType))
		w.inService(claimOf("a", d2, offering(d2.InstanceType, "2"), d4, d8))
		w.check(w.node("a").InstanceType() == d4.InstanceType && len(w.cloud.called("Launch")) == 2, "launches: %v", w.cloud.called("Launch"))

		w.create(claimOf("b", d2))
		w.pass(3 * time.Second)
		w.removed("b", "sold out")
		w.check(len(w.cloud.called("Launch b")) == 0, "a blocked offering was tried")
	})
}

func TestAMangledListOfOfferingsLaunchesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create(annotate(claimOf("a", d2), apis.OfferingsAnnotation, "D2, please"))
		w.pass(boot)
		w.removed("a", "lists no offering")
	})
}

func TestAHandMadeClaimGetsTheCheapestSizeThatSuitsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		big, zoned, impossible := claimOf("big"), claimOf("zoned"), claimOf("impossible")
		big.Spec.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("3")}
		zoned.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
			{Key: corev1.LabelFailureDomainBetaZone, Operator: "NotIn", Values: []string{"westus2-1"}},
			{Key: aks.LabelSKUCPU, Operator: "Gt", Values: []string{"4"}}, {Key: "team", Operator: "In", Values: []string{"shop"}}}
		impossible.Spec.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("400")}
		w.create(impossible)
		w.inService(big, zoned)
		w.check(w.cloud.vm("big").Offering.InstanceType == d4.InstanceType, "big is %v", w.cloud.vm("big").Offering)
		n := w.node("zoned")
		w.check(n.InstanceType() == d8.InstanceType && n.Zone() == "westus2-2" && n.Labels["team"] == "shop", "zoned has %v", n.Labels)
		w.removed("impossible", "no size")
	})
}

func TestAnotherProvidersClaimIsLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		claim, before := claimOf("a"), w.Writes("joiner")
		claim.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
		w.create(claim)
		w.pass(time.Hour)
		w.check(w.Writes("joiner") == before && len(w.cloud.names()) == 0, "joiner acted on it")
	})
}

func TestATransientErrorIsShownAndRetriedUntilTheTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Launch", &cloud.Error{Code: "TooManyRequests", Message: "slow down", RetryAfter: 40 * time.Second})
		w.create(claimOf("a", d2))
		w.pass(time.Minute)
		w.condition("a", "Launched", metav1.ConditionUnknown, "TooManyRequests")
		w.check(len(w.cloud.called("Launch")) == 2, "Retry-After was not heeded: %v", w.cloud.called("Launch"))
		w.pass(launchTimeout)
		w.removed("a", "slow down")
	})
}

func TestAVMMadeBeforeItsOfferingWasBlockedIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.add(instanceOf("a", d2))
		w.catalog.Block(classified(soldOut(d2.InstanceType)).Blocks...)
		w.create(claimOf("a", d2))
		w.pass(boot)
		w.condition("a", "Launched", metav1.ConditionTrue, "")
	})
}

func TestARefusalPausesLaunchesVisiblyAndForLongerEachTime(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Launch", &cloud.Error{Class: cloud.Refused, Code: "AuthorizationFailed", Message: "grant the role"})
		for i := range 20 {
			w.create(claimOf(fmt.Sprint("c", i), d2, d4))
			w.pass(20 * time.Second)
			w.removed(fmt.Sprint("c", i), "grant the role")
		}
		w.check(len(w.cloud.called("Launch")) == 3, "launches: %v", w.cloud.called("Launch"))
		w.check(strings.Contains(obstacle(w.catalog.Get(), d8), "AuthorizationFailed"), "blocks: %v", w.catalog.Get().Blocks)
	})
}

func TestABootstrapFailureRemovesTheClaimAndRepeatsBackOff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Finish", &cloud.Error{Class: cloud.Bootstrap, Code: "VMExtensionProvisioningError", Message: "exit code 50: no outbound access"})
		w.cloud.joining(func(*corev1.Node) bool { return false })
		for i, step := range []struct {
			launch  apis.Offering
			blocked []bool // of d2 and d4
		}{{d2, []bool{false, false}}, {d2, []bool{true, false}}, {d4, []bool{true, false}}, {d8, []bool{true, true}}} {
			name := fmt.Sprint("c", i)
			w.create(claimOf(name, step.launch))
			w.pass(boot)
			w.removed(name, "exit code 50")
			blocked := []bool{obstacle(w.catalog.Get(), d2) != "", obstacle(w.catalog.Get(), d4) != ""}
			w.check(slices.Equal(blocked, step.blocked), "after failure %d the blocks are %v", i+1, w.catalog.Get().Blocks)
		}
		w.event(ConditionBootstrapped, "exit code 50")
		health := w.snap().Pools.Get("default").DeepCopy().StatusConditions().Get(karpv1.ConditionTypeNodeRegistrationHealthy)
		w.check(health.IsFalse() && strings.Contains(health.Message, "exit code 50"), "the pool says %+v", health)
	})
}

func TestANodeInServiceOutlivesALateBootstrapFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Finish", errors.New("timeout"))
		w.inService(claimOf("a", d2))
		w.cloud.failing("Finish", &cloud.Error{Class: cloud.Bootstrap, Code: "not a reason", Message: "exit code 84"})
		w.pass(time.Hour)
		w.condition("a", ConditionBootstrapped, metav1.ConditionFalse, "exit code 84")
	})
}

func TestAKillAtAnyMomentLeavesOneFinishedVM(t *testing.T) {
	inWorld(t, func(w *world) {
		var names []string
		for after := 10 * time.Millisecond; after < 2*boot; after = after * 3 / 2 {
			names = append(names, fmt.Sprintf("c%05d", after.Milliseconds()))
			w.create(claimOf(names[len(names)-1], d2))
			w.pass(after)
			w.restart()
		}
		w.pass(2 * boot)
		w.check(slices.Equal(w.cloud.names(), names), "VMs: %v", w.cloud.names())
		for _, name := range names {
			w.check(settled(w.node(name)) && w.cloud.vm(name).finished, "%s was not completed", name)
		}
		finishes := len(w.cloud.called("Finish"))
		w.restart()
		w.pass(time.Minute)
		w.check(len(w.cloud.called("Finish")) == finishes, "a restart repeated finished work")
	})
}

func TestANodeThatNeverJoinsIsGivenUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.joining(func(*corev1.Node) bool { return false })
		w.create(claimOf("a", d2))
		w.pass(registrationTimeout - time.Second)
		w.condition("a", "Registered", metav1.ConditionUnknown, "NodeNotFound")
		w.pass(boot)
		w.removed("a", "did not join")
	})
}

func TestInitializationWaitsForStartupTaintsAndResourcesButNotForEver(t *testing.T) {
	inWorld(t, func(w *world) {
		claim := claimOf("a", d2)
		claim.Spec.StartupTaints = []corev1.Taint{{Key: "agent", Effect: corev1.TaintEffectNoSchedule}}
		claim.Spec.Resources.Requests = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		w.create(claim)
		w.pass(2 * boot)
		w.condition("a", "Initialized", metav1.ConditionUnknown, "StartupTaintsExist")
		edit(w, w.node("a").Object, func(n *corev1.Node) { n.Spec.Taints = nil })
		w.pass(initializationTimeout - time.Minute)
		w.condition("a", "Initialized", metav1.ConditionUnknown, "ResourceNotRegistered")
		w.pass(2 * time.Minute)
		w.removed("a", "nvidia.com/gpu")
	})
}

func TestCase05AnUndeclaredTaintHoldsBackInitializationWithAWarning(t *testing.T) {
	inWorld(t, func(w *world) {
		cilium := corev1.Taint{Key: "node.cilium.io/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}
		w.cloud.joining(func(n *corev1.Node) bool { addTaints(n, cilium); return true })
		w.create(claimOf("passing", d4), claimOf("lasting", d4))
		w.pass(time.Minute)
		w.condition("passing", "Initialized", metav1.ConditionUnknown, cilium.Key)
		w.event("UndeclaredTaint", cilium.Key)
		w.check(len(w.node("passing").Taints) == 0, "the planner would judge the node useless")
		edit(w, w.node("passing").Object, func(n *corev1.Node) { n.Spec.Taints = nil })
		w.pass(time.Second)
		w.condition("passing", "Initialized", metav1.ConditionTrue, "")
		w.pass(cluster.StartupGrace)
		w.check(w.node("lasting").Initialized && cluster.HasTaint(w.node("lasting").Taints, cilium), "a lasting taint is never taken as real")
	})
}

func TestANodeThatNeverInitializesStaysWhileItRunsPodsAndCountsAgainstItsSize(t *testing.T) {
	inWorld(t, func(w *world) {
		launch := func(name string) {
			claim := claimOf(name, d2)
			claim.Spec.Resources.Requests = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
			w.create(claim)
		}
		web := deployment("web", "100m", 2)
		w.create(web)
		launch("a")
		w.pass(3 * initializationTimeout)
		for _, ready := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue} {
			_, err := cluster.EditStatus(w.ctx, w.api, w.node("a").Object, func(n *corev1.Node) {
				n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
			})
			w.must(err)
			w.pass(5 * time.Second)
		}
		w.check(len(w.node("a").Movable()) == 2 && !w.node("a").Deleting, "its pods were evicted unasked")
		w.must(w.api.Get(w.ctx, client.ObjectKeyFromObject(web), web))
		edit(w, web, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
		w.pass(collectEvery + time.Minute)
		w.removed("a", "nvidia.com/gpu")
		launch("b")
		w.pass(initializationTimeout + 2*time.Minute)
		w.check(strings.Contains(obstacle(w.catalog.Get(), d2), "keep failing"), "blocks: %v", w.catalog.Get().Blocks)
	})
}

func TestARefusalOfOneClaimStopsNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Launch a", &cloud.Error{Class: cloud.Refused, OneClaim: true, Code: "NotOwned", Message: "a stranger's VM"})
		w.create(claimOf("a", d2))
		w.pass(3 * time.Second)
		w.create(claimOf("b", d2))
		w.pass(2 * boot)
		w.removed("a", "a stranger's VM")
		w.condition("b", "Initialized", metav1.ConditionTrue, "")
	})
}
