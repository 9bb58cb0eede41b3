package disrupt_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/plan"
)

func TestCase07OversizedNodeBecomesSeveral(t *testing.T) {
	f := newFixture(t)
	f.node("big", d16)
	f.run("big", "web", 3, 3000)
	a := f.only(apis.Consolidation, "big")
	equal(t, "price", a.Change.PricePerHour.Round(), .6)
	equal(t, "saving", a.Change.SavingPerHour, .2)

	f.nodes[0].taint()
	ready := disrupt.Options{Ready: true}
	for i, l := range a.Plan.Launch {
		if _, err := f.simulate(apis.Consolidation, ready, "big"); err == nil {
			t.Fatalf("ready to evict with %d of %d replacements", i, len(a.Plan.Launch))
		}
		f.launch(f.pool, fmt.Sprint("new-", i), l.Offering)
	}
	_, err := f.simulate(apis.Consolidation, ready, "big")
	must(t, err)
}

func TestCase08PrepaidNodesAreLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.allow(d4, a4)
	f.settings = apis.SupervisionSpec{MinSavingPercent: new(1), Prepaid: []apis.Prepaid{{InstanceType: d4, Count: 2}}}
	f.fleet(2, d4)
	f.node("extra", a4)
	f.run("extra", "web", 1, 3000)
	f.keeps("n000", "prepaid")
	f.settings.Prepaid = nil
	f.only(apis.Consolidation, "n000", "n001")
}

func TestCase12ConsolidationKeepsWhatScaleUpChose(t *testing.T) {
	for _, ignore := range []bool{false, true} {
		f := newFixture(t)
		f.settings.IgnorePreferences = ignore
		f.run("", "web", 12, 250, spread(corev1.LabelHostname, corev1.ScheduleAnyway))
		planner := f.input().Planner
		added := f.carryOut(disrupt.Action{Plan: planner.Solve(plan.Request{Pods: planner.Demand()})})
		f.keeps(added[0].Name, "saves nothing")
	}
}

func TestCase13LikeForLikeIsNeverProposed(t *testing.T) {
	f := newFixture(t)
	f.node("full", d8)
	f.run("full", "web", 7, 1000)
	for range 100 {
		f.now = f.now.Add(10 * time.Second)
		f.keeps("full", "saves nothing")
	}
}

func TestCase13FallbacksNeverEatTheSaving(t *testing.T) {
	f := newFixture(t)
	f.allow(d4, a4)
	f.settings.MinSavingPercent = new(5)
	f.node("old", d4)
	f.run("old", "web", 1, 3000)
	simulated, err := f.simulate(apis.Consolidation, disrupt.Options{}, "old")
	must(t, err)
	for _, a := range []disrupt.Action{f.only(apis.Consolidation, "old"), simulated} {
		if slices.ContainsFunc(a.Plan.Launch[0].Fallbacks, func(o apis.Offering) bool { return o.InstanceType != a4 }) || a.Change.CeilingPerHour.Exceeds(.18) {
			t.Errorf("fallbacks %v, ceiling %s", a.Plan.Launch[0].Fallbacks, a.Change.CeilingPerHour)
		}
	}
}

func TestCase14TrivialSavingNeedsALowMinimum(t *testing.T) {
	f := newFixture(t)
	f.allow(d4, a4)
	f.node("old", d4)
	f.run("old", "web", 20, 150)
	f.settings.MinSavingPercent = new(15)
	f.keeps("old", "10%", "15%")
	f.settings.MinSavingPercent = new(5)
	equal(t, "saving", f.only(apis.Consolidation, "old").Change.SavingPerHour, .02)
	f.run("old", "tiny", 80, 1)
	f.keeps("old", "100 pods", "disrupting that many")
}

func TestNodesThatSaveNothingAloneAreMerged(t *testing.T) {
	for _, otherPool := range []bool{false, true} {
		f := newFixture(t)
		f.allow(d8, d16)
		pools := []*karpv1.NodePool{f.pool, f.pool, f.pool}
		if otherPool {
			pools[2] = f.addPool("other")
			pools[2].Spec.Template.Spec.Requirements[0].Values = []string{d8}
		}
		for i, name := range []string{"a", "b", "c"} {
			f.launch(pools[i], name, apis.Offering{InstanceType: d8, Zone: "westus2-1", CapacityType: karpv1.CapacityTypeOnDemand})
			f.run(name, name, 1, 5000)
		}
		equal(t, "saving", f.only(apis.Consolidation, "a", "b", "c").Change.SavingPerHour, .4)
	}
}

func TestSpotIsReplacedByCheaperSpot(t *testing.T) {
	f := newFixture(t)
	f.pool.Spec.Template.Spec.Requirements[1].Values = []string{karpv1.CapacityTypeSpot}
	f.launch(f.pool, "spot", apis.Offering{InstanceType: d16, Zone: "westus2-1", CapacityType: karpv1.CapacityTypeSpot})
	f.run("spot", "web", 1, 1000)
	l := f.only(apis.Consolidation, "spot").Plan.Launch[0]
	equal(t, "replacement", l.InstanceType+" "+l.CapacityType, d2+" spot")
}

func TestWhatKeepsAnOversizedNode(t *testing.T) {
	soon := thursday.Add(20 * time.Minute)
	for want, tt := range map[string]struct {
		edit  func(*fixture, *node)
		again time.Time
	}{
		"WhenEmpty": {edit: func(f *fixture, _ *node) { f.pool.Spec.Disruption.ConsolidationPolicy = "WhenEmpty" }},
		"Never":     {edit: func(f *fixture, _ *node) { f.pool.Spec.Disruption.ConsolidateAfter = karpv1.NillableDuration{} }},
		"consolidateAfter (30m0s) keeps it until 2027-01-07T12:20:00Z": {again: soon, edit: func(f *fixture, n *node) {
			f.pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("30m")
			n.claim.Status.LastPodEventTime = metav1.NewTime(thursday.Add(-10 * time.Minute))
		}},
		"keep it until": {again: soon, edit: func(_ *fixture, n *node) { n.claim.Annotations[apis.KeepUntilAnnotation] = soon.Format(time.RFC3339) }},
		"it is new":     {again: thursday.Add(10 * time.Second), edit: func(_ *fixture, n *node) { n.claim.CreationTimestamp.Time = thursday }},
		"is unknown":    {edit: func(f *fixture, _ *node) { f.cat = roundCatalog(d16) }},
		"the node has":  {edit: func(_ *fixture, n *node) { n.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true" }},
		"do-not-disrupt until 2027-01-07T12:20:00Z":                            {again: soon, edit: func(f *fixture, _ *node) { f.run("big", "job", 1, 1, annotated("80m")) }},
		"PodDisruptionBudget shop/cart allows no disruption of pod shop/web-1": {edit: func(f *fixture, _ *node) { f.pdb("cart", "web", 0) }},
		"allows no node for reason Underutilized":                              {edit: func(f *fixture, _ *node) { f.budget(karpv1.Budget{Nodes: "0"}) }},
		"expected on it": {edit: func(f *fixture, _ *node) { f.run("", "late", 1, 500) }},
		"rejected":       {edit: func(f *fixture, _ *node) { f.in.Spared = map[string]string{"big": "rejected"} }},
		"static":         {edit: func(f *fixture, _ *node) { f.pool.Spec.Replicas = new(int64(1)) }},
		"does not exist": {edit: func(f *fixture, _ *node) { f.pools = nil }},
		"nowhere to go": {edit: func(f *fixture, _ *node) {
			f.run("big", "pinned", 1, 1, func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "big"} })
		}},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			n := f.node("big", d16)
			f.run("big", "web", 1, 1000)
			f.only(apis.Consolidation, "big")
			tt.edit(f, n)
			if r := f.keeps("big", want); !tt.again.IsZero() {
				equal(t, "Again", r.Again.UTC(), tt.again)
				f.now = r.Again
				f.only(apis.Consolidation, "big")
			}
		})
	}
}

func TestBalancedWeighsTheShareOfThePoolDisrupted(t *testing.T) {
	f := newFixture(t)
	f.node("big", d16)
	f.run("big", "web", 3, 3000)
	f.pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyBalanced
	f.keeps("big", "Balanced") // a quarter of the cost for all of the pods
	f.pods = f.pods[:2]
	f.only(apis.Consolidation, "big")
}

func TestAWaitingMoveStaysWhileItIsValid(t *testing.T) {
	f := newFixture(t)
	f.budget(karpv1.Budget{Nodes: "1"})
	f.node("a", d8)
	f.run("a", "a", 1, 3000)
	first := f.only(apis.Consolidation, "a")
	f.node("b", d16)
	f.run("b", "b", 1, 3000)
	f.only(apis.Consolidation, "b")
	f.in.Prefer = map[string][]string{first.Key: {"a"}}
	equal(t, "key", f.only(apis.Consolidation, "a").Key, first.Key)
	f.pdb("a", "a", 0)
	f.only(apis.Consolidation, "b")
}

func TestAChangeDoesNotVaryWithTime(t *testing.T) {
	f := newFixture(t)
	f.fleet(3, d4)
	f.nodes[0].claim.CreationTimestamp.Time = thursday.Add(-710 * time.Hour)
	f.nodes[1].failSince(thursday.Add(-time.Hour))
	f.node("big", d16)
	f.run("big", "web", 3, 3000)
	before := f.find()
	f.now = f.now.Add(7 * time.Minute)
	after := f.find()
	if len(before.Actions) < 2 || len(after.Actions) != len(before.Actions) || !reflect.DeepEqual(before.Kept, after.Kept) {
		t.Fatalf("%v %v became %v %v", summaries(before), before.Kept, summaries(after), after.Kept)
	}
	for i, a := range before.Actions {
		if !reflect.DeepEqual(a.Change, after.Actions[i].Change) {
			t.Errorf("%+v became %+v", a.Change, after.Actions[i].Change)
		}
	}
}

func TestANodeThatWasBoughtBackIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	n := f.node("back", d16)
	f.run("back", "web", 1, 1000)
	n.claim.Labels[apis.ProposalLabel], n.claim.CreationTimestamp.Time = "scale-up-0", thursday.Add(-10*time.Minute)
	bounce := func(i int, at time.Time) {
		for _, kind := range []apis.Kind{apis.Consolidation, apis.ScaleUp} {
			when := metav1.NewTime(at)
			f.proposals = append(f.proposals, &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(kind, "-", i), CreationTimestamp: when},
				Spec:   apis.ProposalSpec{Kind: kind, Change: apis.Change{Moves: []apis.Move{{Workload: "shop/web"}}}},
				Status: apis.ProposalStatus{Phase: apis.Done, Started: &when, Finished: &when}})
		}
	}
	bounce(0, n.claim.CreationTimestamp.Time)
	f.keeps("back", "shop/web", "until 2027-01-07T12:05:00Z")
	bounce(1, thursday.Add(-time.Hour))
	for _, p := range f.proposals[:2] { // the same, if the pod that lost its room was about to leave another node
		if p.Spec.Kind == apis.Consolidation {
			p.Spec.Change.Moves[0].Workload = "shop/other"
		} else {
			p.Spec.Change.Moves[0].From = "draining"
		}
	}
	f.now = f.keeps("back", "until 2027-01-07T12:50:00Z").Again
	f.only(apis.Consolidation, "back")
}

func TestStuckNodesDoNotHideOneThatCanMove(t *testing.T) {
	f := newFixture(t)
	f.allow(d8, d4)
	for i := range 500 {
		name := fmt.Sprint("stuck-", i)
		f.node(name, d8)
		f.run(name, "stuck", 1, 100, func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"gone": "true"} })
	}
	f.node("free", d8)
	f.run("free", "web", 3, 1000)
	for range 4 {
		r := f.find()
		if slices.Equal(removed(r.Actions...), []string{"free"}) {
			return
		}
		f.now = r.Again
	}
	t.Error("the node that can move was never looked at")
}

func TestEmptyNodesGoWithinTheBudget(t *testing.T) {
	f := newFixture(t)
	f.pool.Spec.Disruption.Budgets = nil // 10% of 11, rounded up
	f.fleet(8, d4)
	for _, name := range []string{"a", "b", "c"} {
		f.node(name, d4)
		f.run(name, "agent", 1, 100, func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" })
	}
	equal(t, "key", f.only(apis.Empty, "a", "b").Key, "empty/default")
	f.says(f.find().Kept["c"], "empty", "2 nodes at a time")
	f.in.Consuming = map[string]bool{"a": true}
	f.only(apis.Empty, "b")
	f.nodes[0].failSince(thursday)
	f.keeps("b", "budget")
}

func TestAStaticPoolShedsItsSurplusDespiteTheBudget(t *testing.T) {
	f := newFixture(t)
	f.pool.Spec.Replicas = new(int64(1))
	f.budget(karpv1.Budget{Nodes: "0"})
	for name, pods := range map[string]int{"busy": 3, "light": 1, "idle": 0} {
		f.node(name, d4)
		f.run(name, "web", pods, 500)
	}
	equal(t, "launches", len(f.only(apis.Empty, "idle", "light").Plan.Launch), 0)
	_, err := f.simulate(apis.Empty, disrupt.Options{}, "idle", "light")
	must(t, err)
	f.pool.Spec.Replicas = new(int64(2))
	_, err = f.simulate(apis.Empty, disrupt.Options{}, "idle", "light")
	f.refused(err, forGood, "replicas")
}

func TestAPoolIsConsolidatedOneMoveAtATime(t *testing.T) {
	f := newFixture(t)
	f.node("first", d4).taint()
	f.run("first", "a", 1, 100, func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "westus2-2"} })
	f.node("second", d16)
	f.run("second", "b", 1, 1000)
	f.proposals = []*apis.Proposal{{ObjectMeta: metav1.ObjectMeta{Name: "running"}, Spec: apis.ProposalSpec{Kind: apis.Consolidation},
		Status: apis.ProposalStatus{Phase: apis.Running, Wave: &apis.Wave{Since: metav1.NewTime(thursday), Nodes: []string{"first"}}}}}
	f.now = f.keeps("second", "one move at a time").Again
	f.only(apis.Consolidation, "second")
}

func TestAMoveThatTheSchedulerWouldSpoilIsNotMade(t *testing.T) {
	f := newFixture(t)
	f.allow(d8)
	f.node("from", d8)
	f.run("from", "large", 1, 1500)
	f.run("from", "small", 3, 1000)
	// The plan gives the large pod to y. The scheduler gives it to the emptier x, and a small one is left over.
	for name, used := range map[string]int64{"x": 4800, "y": 6300} {
		f.node(name, d8).Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
		f.run(name, name, 1, used)
	}
	f.keeps("from", "more tightly than the scheduler")
	f.node("z", d2).Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
	f.allow(d8, d2)
	f.only(apis.Consolidation, "from")
}

func TestTheDearerSeriesGoesFirstAndLeavesTheCheaper(t *testing.T) {
	f := newFixture(t)
	f.allow(d4, a4)
	f.node("cheap", a4)
	f.run("cheap", "a", 1, 500)
	f.node("dear", d4)
	f.run("dear", "b", 3, 1000)
	equal(t, "saving", f.only(apis.Consolidation, "dear").Change.SavingPerHour, .2)
}

func TestOneNewNodeIsPreferredToSeveralThatCostAlmostTheSame(t *testing.T) {
	for price, launched := range map[apis.Price]int{.39: 2, .37: 1} {
		f := newFixture(t)
		f.cat.Size(d8).OnDemand = price
		f.allow(a4, d8, d16)
		f.node("big", d16)
		f.run("big", "web", 2, 3000)
		equal(t, fmt.Sprint("nodes launched at ", price), len(f.only(apis.Consolidation, "big").Plan.Launch), launched)
	}
}

func TestAMoveQueuesOnlyAFewTurnsAtAPodDisruptionBudget(t *testing.T) {
	f := newFixture(t)
	f.pdb("web", "web", 1)
	for i := range 8 {
		name := fmt.Sprint("n", i)
		f.node(name, d4)
		f.run(name, "web", 1, 100)
	}
	equal(t, "nodes removed", len(removed(f.find().Actions...)), 4)
}

func TestTheNextMoveWaitsUntilTheBudgetIsFreeAgain(t *testing.T) {
	f := newFixture(t)
	first := f.node("first", d4)
	first.taint()
	f.node("second", d16)
	f.run("second", "b", 1, 1000)
	f.proposals = []*apis.Proposal{{ObjectMeta: metav1.ObjectMeta{Name: "running"}, Spec: apis.ProposalSpec{Kind: apis.Consolidation},
		Status: apis.ProposalStatus{Phase: apis.Running, Wave: &apis.Wave{Since: metav1.NewTime(thursday), Nodes: []string{"first"}}}}}
	f.keeps("second", "one move at a time")
	first.claim.StatusConditions().SetTrue(karpv1.ConditionTypeInstanceTerminating)
	f.only(apis.Consolidation, "second")
}
