package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

func (w *world) pool() *karpv1.NodePool   { return w.snap().Pools.Get("default").DeepCopy() }
func (w *world) class() *aks.AKSNodeClass { return w.snap().Classes.Get("default") }

func TestAPoolReportsItsUsageHashAndFaults(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2), claimOf("b", d4))
		pool := w.pool()
		w.check(*pool.Status.Nodes == 2 && pool.Status.Resources.Cpu().Value() == 6, "usage is %+v", pool.Status)
		w.check(pool.StatusConditions().IsTrue("Ready", karpv1.ConditionTypeNodeRegistrationHealthy), "conditions are %+v", pool.Status.Conditions)
		edit(w, pool, func(p *karpv1.NodePool) { p.Spec.Template.Labels = map[string]string{"karpenter.sh/mine": "x"} })
		w.pass(time.Second)
		pool = w.pool()
		w.check(pool.Annotations[karpv1.NodePoolHashAnnotationKey] == pool.Hash(), "the hash is out of date")
		w.check(pool.StatusConditions().Get("Ready").IsFalse(), "an invalid pool is %+v", pool.Status.Conditions)
		w.event(karpv1.ConditionTypeValidationSucceeded, "karpenter.sh/mine")
	})
}

func TestAClassThatIsNotReadyStopsItsPoolAndItsClaims(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.with(func() { w.cloud.image = "" })
		w.pass(resolveEvery)
		ready := w.pool().StatusConditions().Get(karpv1.ConditionTypeNodeClassReady)
		w.check(ready.IsFalse() && ready.Reason == "ImagesNotFound", "the pool says %+v", ready)
		w.create(claimOf("a", d2))
		w.pass(3 * time.Second)
		w.removed("a", "no image")
	})
}

func TestAPoolStaysReadyWhileAnEditOfItsClassIsResolved(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.failing("Resolve", errors.New("throttled"))
		edit(w, w.class(), func(c *aks.AKSNodeClass) { c.Spec.MaxPods = 50 })
		w.pass(resolveGrace - time.Second)
		w.check(w.pool().StatusConditions().IsTrue("Ready"), "the pool flickered")
		w.pass(2 * time.Second)
		w.check(w.pool().StatusConditions().Get("Ready").IsUnknown(), "a class that cannot be resolved does not show")
	})
}

func TestAClassStaysWhileAClaimUsesIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2))
		w.must(w.api.Delete(w.ctx, w.class()))
		w.pass(time.Minute)
		w.check(w.class() != nil, "the class went first")
		w.must(w.api.Delete(w.ctx, w.node("a").Claim))
		w.pass(boot)
		w.check(w.class() == nil, "the class is stuck")
	})
}

func TestTagsChangedWhileJoinerWasDownArePatchedOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2))
		w.stop()
		edit(w, w.class(), func(c *aks.AKSNodeClass) { c.Spec.Tags = map[string]string{"team": "shop"} })
		w.start()
		w.inService(claimOf("b", d2))
		w.pass(time.Hour)
		w.check(w.cloud.vm("a").tags["team"] == "shop" && len(w.cloud.called("Retag")) == 1, "retagged: %v", w.cloud.called("Retag"))
	})
}

// karpenters returns a node in service as Karpenter leaves it.
func karpenters(name string) (*karpv1.NodeClaim, *corev1.Node, cloud.Instance) {
	claim, instance := claimOf(name, d4), instanceOf(name, d4)
	claim.UID, claim.Generation, instance.Own = types.UID(name), 1, false
	claim.CreationTimestamp = metav1.NewTime(time.Now().Add(-24 * time.Hour))
	claim.Annotations = map[string]string{karpv1.NodePoolHashAnnotationKey: "1", karpv1.NodePoolHashVersionAnnotationKey: "v2"}
	claim.Status.ProviderID, claim.Status.NodeName = strings.ToUpper(instance.ProviderID), cloud.NodeName(name)
	for _, stage := range []string{"Launched", "Registered", "Initialized"} {
		claim.StatusConditions().SetTrue(stage)
	}
	node := sim.ReadyNode(nodeOf(instance))
	attach(node, claim)
	return claim, node, instance
}

func TestAStoppedKarpentersNodesAreAdoptedAsTheyAre(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stop()
		claim, node, instance := karpenters("old")
		claim.StatusConditions().SetTrue(karpv1.ConditionTypeDisruptionReason)
		addTaints(node, karpv1.DisruptedNoScheduleTaint, reservationFor(claim))
		w.Add(claim, node)
		w.cloud.add(instance)
		edit(w, w.pool(), func(p *karpv1.NodePool) { p.Annotations[karpv1.NodePoolHashVersionAnnotationKey] = "v2" })
		w.start()
		w.pass(2 * time.Hour)
		n := w.node("old")
		w.check(settled(n) && n.Condition(karpv1.ConditionTypeDisruptionReason) == nil, "Karpenter's abandoned disruption is still there")
		w.check(n.Claim.Annotations[karpv1.NodePoolHashAnnotationKey] == w.pool().Hash(), "the claim would read as drifted")
		w.check(len(w.cloud.called("Launch"))+len(w.cloud.called("Finish"))+len(w.cloud.called("Delete")) == 0, "the VM was touched")
		w.must(w.api.Delete(w.ctx, n.Claim))
		w.pass(boot)
		w.removed("old", "")
	})
}

func TestASettledClusterCausesNoWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		w.inService(claimOf("a", d2), claimOf("b", d4))
		before := w.Writes("joiner")
		for i := range 20 {
			app := deployment(fmt.Sprint("app", i), "100m", 5)
			w.create(app)
			w.pass(time.Second)
			w.must(w.api.Delete(w.ctx, app))
		}
		w.restart()
		w.pass(6 * time.Hour)
		w.check(w.Writes("joiner") == before, "%d writes", w.Writes("joiner")-before)
	})
}

// BenchmarkSettledPass is a snapshot and a pass over 5,000 nodes, after the 135 pod changes
// that come between two passes at 500 a second.
func BenchmarkSettledPass(b *testing.B) {
	const nodes, changes = 5000, 135
	state := cluster.NewState()
	for i := range nodes {
		claim, node, _ := karpenters(fmt.Sprint("n", i))
		state.Put(claim)
		state.Put(node)
	}
	c := newController(Config{Catalog: catalog.NewStore(testCatalog()), Provider: &memoryCloud{}})
	ctx, cancel := context.WithCancel(b.Context())
	cancel() // so that garbage collection, the only task, ends at once
	shape, serial := cluster.ShapeOf(&corev1.Pod{}), 0
	churn := func(n int) {
		for range n {
			serial++
			state.PutPod(&cluster.Pod{Shape: shape, Name: fmt.Sprint(serial % (30 * nodes)), Node: fmt.Sprint("aks-n", serial%nodes), UID: types.UID(fmt.Sprint(serial))})
		}
	}
	churn(30 * nodes)
	state.Snapshot()
	for b.Loop() {
		churn(changes)
		c.pass(ctx, state.Snapshot())
	}
	c.runner.wait()
}
