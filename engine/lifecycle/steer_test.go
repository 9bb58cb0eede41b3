package lifecycle

import (
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

// pending creates apps, the first being the oldest and so the first that the scheduler tries.
func (w *world) pending(apps ...*appsv1.Deployment) {
	for _, app := range apps {
		w.create(app)
		w.pass(time.Second)
	}
}

// boughtFor is a claim of one proposal, for so many pending pods of each app.
func (w *world) boughtFor(name string, o apis.Offering, apps map[string]int) *karpv1.NodeClaim {
	demand := map[string]int{}
	for _, p := range w.snap().Pending() {
		if count := apps[p.Labels["app"]]; count > 0 {
			demand[p.Key] = count
		}
	}
	claim := annotate(claimOf(name, o), apis.DemandAnnotation, demand)
	claim.Labels[apis.ProposalLabel] = "p"
	return claim
}

func (w *world) reserved(claim string) bool { return w.node(claim).Reserved() }

func spread(app *appsv1.Deployment) *appsv1.Deployment {
	app.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, MinDomains: new(int32(2)),
		TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: app.Spec.Selector}}
	return app
}

func TestPodsGoToTheNodesBoughtForThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pending(deployment("small", "600m", 3), deployment("large", "3500m", 1))
		key := w.snap().Pending()[0].Key
		w.inService(w.boughtFor("a", d4, map[string]int{"large": 1}))
		w.inService(w.boughtFor("b", d2, map[string]int{"small": 3}))
		w.check(len(w.snap().Unbound) == 0 && !w.reserved("a"), "%d pods are stranded, or the node is still reserved", len(w.snap().Unbound))
		w.check(w.node("a").Pods[0].Key == key, "being steered changed the pod's shape")
	})
}

func TestRoomIsKeptForASpreadUntilItsOtherZoneHasANode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pending(deployment("small", "600m", 3), spread(deployment("web", "1800m", 4)))
		late := w.boughtFor("late", offering(d4.InstanceType, "2"), map[string]int{"web": 2})
		last := w.boughtFor("last", d2, map[string]int{"small": 3})
		w.cloud.failing("Launch la", errors.New("throttled"))
		w.create(w.boughtFor("early", d4, map[string]int{"web": 2}), late, last)
		w.pass(time.Minute)
		w.restart()
		w.pass(30 * time.Second)
		w.check(w.reserved("early") && len(w.node("early").Pods) == 1, "the early node has %d pods", len(w.node("early").Pods))
		w.cloud.failing("", nil)
		w.pass(time.Minute)
		w.check(len(w.snap().Unbound) == 0 && w.node("early").Initialized, "%d pods are stranded", len(w.snap().Unbound))
	})
}

func TestAReservationThatCannotHelpEnds(t *testing.T) {
	agent := corev1.Taint{Key: "agent", Effect: corev1.TaintEffectNoSchedule}
	for name, c := range map[string]struct {
		arrange func(*world, *karpv1.NodeClaim)
		after   time.Duration
	}{
		"its pods do not come": {func(w *world, claim *karpv1.NodeClaim) {
			annotate(claim, apis.OfferingsAnnotation, []apis.Offering{d2})
		}, longestIdle},
		"it never becomes usable": {func(w *world, claim *karpv1.NodeClaim) { claim.Spec.StartupTaints = []corev1.Taint{agent} }, longestReservation},
		"pods may not be patched": {func(w *world, _ *karpv1.NodeClaim) {
			w.Deny(func(r sim.Request) bool { return r.User == "joiner" && r.Resource == "pods" && r.IsWrite() })
		}, 0},
		"it keeps out the agent that starts the node": {func(w *world, claim *karpv1.NodeClaim) {
			claim.Spec.StartupTaints = []corev1.Taint{agent}
			app := deployment("agent", "1m", 0)
			app.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: agent.Key, Operator: corev1.TolerationOpExists}}
			w.create(&appsv1.DaemonSet{ObjectMeta: app.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: app.Spec.Selector, Template: app.Spec.Template}})
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.pending(deployment("small", "600m", 3), deployment("large", "3500m", 1))
				claim := w.boughtFor("a", d4, map[string]int{"large": 1})
				c.arrange(w, claim)
				w.create(claim)
				w.pass(boot + c.after - 2*time.Second)
				w.check(c.after == 0 || w.reserved("a"), "it ended early")
				w.pass(4 * time.Second)
				w.condition("a", "Registered", metav1.ConditionTrue, "")
				w.check(!w.reserved("a"), "it has not ended")
			})
		})
	}
}

func TestPodsOfOneShapeAreNotTouched(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pending(deployment("small", "600m", 3))
		w.Deny(func(r sim.Request) bool {
			if r.User == "joiner" && r.Resource == "pods" && r.IsWrite() {
				t.Error("a pod was written")
			}
			return false
		})
		w.inService(w.boughtFor("a", d2, map[string]int{"small": 3}))
	})
}

func TestAPlaceLeftByAStrayPodIsOfferedToAnother(t *testing.T) {
	shape := &cluster.Shape{Key: "web"}
	surplus := &cluster.Pod{Shape: shape, Name: "surplus", Unschedulable: true, Invited: []string{"zone-1"}}
	var reservations []*reservation
	for _, name := range []string{"zone-1", "zone-2"} {
		reservations = append(reservations, &reservation{Node: &cluster.Node{Claim: claimOf(name), Demand: map[string]int{"web": 1}}})
	}
	assign(&cluster.Snapshot{Unbound: []*cluster.Pod{surplus}}, reservations)
	if len(reservations[0].inviting) != 0 || !slices.Equal(reservations[1].inviting, []*cluster.Pod{surplus}) {
		t.Errorf("inviting %v and %v", reservations[0].inviting, reservations[1].inviting)
	}
}
