package disrupt_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/disrupt"
)

var forced = disrupt.Options{Forced: true}

// Whether a refusal says that waiting will help.
const forNow, forGood = true, false

func (f *fixture) refused(err error, passing bool, words ...string) {
	f.Helper()
	if err == nil || errors.Is(err, disrupt.ErrBlocked) != passing {
		f.Fatalf("got %v, want a refusal that passes: %t", err, passing)
	}
	f.says(err.Error(), words...)
}

func TestCase15EmptyNodeIsCheckedAgainAfterTainting(t *testing.T) {
	f := newFixture(t)
	n := f.node("idle", d4)
	f.only(apis.Empty, "idle")
	n.taint()
	_, err := f.simulate(apis.Empty, disrupt.Options{Ready: true}, "idle")
	must(t, err)
	f.node("roomy", d16)
	f.run("idle", "web", 8, 100)
	for _, opts := range []disrupt.Options{{}, {Ready: true}, forced} {
		_, err = f.simulate(apis.Empty, opts, "idle")
		f.refused(err, forGood, "no longer empty", "8 pods")
	}
}

func TestCase21WorkloadsThatGoDarkAreNamed(t *testing.T) {
	f := newFixture(t)
	f.node("a", d16)
	f.node("b", d2)
	f.run("a", "single", 1, 500)
	f.run("a", "pair", 2, 500)
	f.run("a", "spread", 1, 1800)
	f.run("b", "spread", 1, 1800)
	f.budget(karpv1.Budget{Nodes: "1"})
	equal(t, "Dark", strings.Join(f.only(apis.Consolidation, "a").Change.Dark, " "), "shop/Deployment/pair shop/Deployment/single")
}

func TestCase22TwoBudgetsOnOnePodBlockBeforehand(t *testing.T) {
	f := newFixture(t)
	f.node("big", d16)
	f.run("big", "web", 1, 500)
	f.pdb("one", "web", 1)
	f.pdb("two", "web", 1)
	words := []string{"shop/web-1", "shop/one", "shop/two"}
	f.keeps("big", words...)
	snap := f.snapshot()
	f.says(strings.Join(disrupt.Guards(snap, snap.Nodes[0], f.now), "\n"), words...)
	_, err := f.simulate(apis.Consolidation, forced, "big")
	f.refused(err, forGood, words...)
	a, err := f.simulate(apis.Consolidation, disrupt.Options{Forced: true, Override: true}, "big")
	must(t, err)
	f.says(strings.Join(a.Change.Risks, "\n"), words...)
}

func TestCase29AReplacementAlwaysLaunches(t *testing.T) {
	f := newFixture(t)
	f.node("old", d4)
	f.node("roomy", d16)
	f.run("old", "web", 3, 1000)
	f.pdb("web", "web", 1)
	for _, name := range []string{"old", "roomy"} {
		a, err := f.simulate(apis.Replacement, forced, name)
		must(t, err)
		if len(a.Plan.Launch) == 0 || len(a.Plan.Existing) > 0 {
			t.Errorf("replacing %s: %s", name, a.Change.Summary)
		}
	}
}

func TestCase30WhatIfThisNodeWent(t *testing.T) {
	f := newFixture(t)
	f.node("a", d8)
	f.node("b", d4)
	f.run("a", "small", 2, 1000)
	f.run("a", "large", 1, 3000)
	f.run("b", "other", 1, 1800)
	a, err := f.simulate(apis.Consolidation, forced, "a")
	must(t, err)
	equal(t, "summary", a.Change.Summary, "Replace 1 × "+d8+" with 1 × "+d4)
	equal(t, "saving", a.Change.SavingPerHour, .2)
	for _, want := range []apis.Move{{Workload: "shop/small", Count: 2, From: "a", To: "b"}, {Workload: "shop/large", Count: 1, From: "a"}} {
		if !slices.Contains(a.Change.Moves, want) {
			t.Errorf("%+v lacks %+v", a.Change.Moves, want)
		}
	}
}

func TestWaitingIsToldFromGivingUp(t *testing.T) {
	f := newFixture(t)
	n := f.node("big", d16)
	f.run("big", "web", 1, 500)
	simulate := func(opts disrupt.Options) error {
		_, err := f.simulate(apis.Consolidation, opts, "big")
		return err
	}
	f.budget(karpv1.Budget{Nodes: "0"})
	f.refused(simulate(disrupt.Options{}), forNow, "budget")
	must(t, simulate(forced))

	f.budget(karpv1.Budget{Nodes: "1"})
	n.taint()
	f.in.Held, f.in.Consuming = map[string]string{"big": "running"}, map[string]bool{"big": true}
	must(t, simulate(disrupt.Options{}))

	b := f.pdb("web", "web", 0)
	b.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, DesiredHealthy: 2, CurrentHealthy: 2}
	f.refused(simulate(forced), forNow, "shop/web")
	b.Status.DesiredHealthy = 3
	f.refused(simulate(forced), forGood, "shop/web")

	_, err := f.simulate(apis.Consolidation, forced, "nowhere")
	f.refused(err, forGood, "nowhere does not exist")
}

func TestRoomIsLeftForOtherPods(t *testing.T) {
	for _, from := range []string{"", "leaving"} {
		f := newFixture(t)
		f.node("a", d8)
		f.node("roomy", d4)
		f.run("a", "web", 1, 3000)
		f.nodes[0].taint()
		_, err := f.simulate(apis.Consolidation, disrupt.Options{Ready: true}, "a")
		must(t, err)

		f.node("leaving", d4).taint()
		f.run(from, "other", 1, 3000)
		_, err = f.simulate(apis.Consolidation, disrupt.Options{Ready: true}, "a")
		f.refused(err, forNow, "also needed")
		a, err := f.simulate(apis.Consolidation, forced, "a")
		must(t, err)
		equal(t, "pods", a.Change.Pods, 1)
		equal(t, "price", a.Change.PricePerHour.Round(), .2)
	}
}

func TestReadyWaitsForAStartingNode(t *testing.T) {
	f := newFixture(t)
	f.node("old", d8).taint()
	f.run("old", "web", 1, 3000)
	delete(f.node("new", d4).Labels, karpv1.NodeInitializedLabelKey)
	_, err := f.simulate(apis.Consolidation, disrupt.Options{Ready: true}, "old")
	f.refused(err, forNow, "shop/web-1")
}

func TestMigrationTakesOnlyUnmanagedNodes(t *testing.T) {
	f := newFixture(t)
	n := f.node("agent", d8)
	f.run("agent", "web", 1, 3000)
	_, err := f.simulate(apis.Migration, forced, "agent")
	f.refused(err, forGood, "manages it already")
	n.claim = nil
	delete(n.Labels, karpv1.NodePoolLabelKey)
	a, err := f.simulate(apis.Migration, forced, "agent")
	must(t, err)
	equal(t, "new size", a.Plan.Launch[0].InstanceType, d4)
	_, err = f.simulate(apis.Consolidation, forced, "agent")
	f.refused(err, forGood, "migrate")
	if r := f.find(); len(r.Actions)+len(r.Kept) > 0 {
		t.Errorf("a pass touched an unmanaged node: %v %v", summaries(r), r.Kept)
	}
}

func TestCase27NothingHoldsBackASpotEviction(t *testing.T) {
	announced := metav1.NewTime(thursday)
	for message, want := range map[string]time.Time{
		"Preempt Scheduled: Thu, 07 Jan 2027 12:00:17 GMT. For more information, see the docs.": thursday.Add(17 * time.Second),
		"Preempt Started": thursday.Add(30 * time.Second),
		"Freeze Scheduled: Thu, 07 Jan 2027 12:15:00 GMT": {},
	} {
		f := newFixture(t)
		f.budget(karpv1.Budget{Nodes: "0"})
		n := f.node("spot", d4)
		f.run("spot", "web", 5, 700, annotated("true"))
		f.in.Held = map[string]string{"spot": "rejected"}
		n.Status.Conditions = append(n.Status.Conditions,
			corev1.NodeCondition{Type: "VMEventScheduled", Status: corev1.ConditionTrue, Message: message, LastTransitionTime: announced})
		equal(t, "deadline", disrupt.Deadline(f.snapshot().Nodes[0]), want)
		equal(t, "urgent", len(disrupt.Urgent(f.input())) == 1, !want.IsZero())
		if !want.IsZero() {
			f.says(f.only(apis.Eviction, "spot").Change.Why, want.Format(time.RFC3339))
		}
	}
}

func TestRepairWaitsAndHasABrake(t *testing.T) {
	f := newFixture(t)
	f.budget(karpv1.Budget{Nodes: "0"})
	f.fleet(5, d4)
	f.pdb("down", "n000", 0)
	f.nodes[0].failSince(thursday)
	f.now = f.keeps("n000", "Ready is Unknown", "12:10:00Z").Again
	equal(t, "replacements", len(f.only(apis.Repair, "n000").Plan.Launch), 1)
	wave, _, _ := disrupt.NextWave(f.input(), apis.Repair, []string{"n000"}, false)
	_, err := f.simulate(apis.Repair, disrupt.Options{}, wave...)
	must(t, err)
	f.nodes[1].failSince(thursday)
	f.says(strings.Join(f.keeps("n000", "2 of its 5").Warnings, "\n"), "repair is stopped")
}

func TestNoPodIsMovedThatWouldTakeTheRoomOfOneStillToCome(t *testing.T) {
	for used, moves := range map[int64]bool{2800: false, 2000: true} {
		f := newFixture(t)
		f.node("stuck", d4).taint()
		f.run("stuck", "ledger", 1, 1500, annotated("true"))
		f.node("from", d2)
		f.run("from", "search", 1, 1000)
		// The plan gives search the gap on the full node. The scheduler prefers the spare one, which ledger needs.
		f.node("spare", d2).Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
		f.node("full", d4).Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
		f.run("full", "web", 1, used)
		equal(t, fmt.Sprint("moved beside ", used), slices.Contains(removed(f.find().Actions...), "from"), moves)
	}
}

func TestAMoveWaitsOnlyForPodsThatWouldFillItsReplacement(t *testing.T) {
	inZone := func(zone string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone} }
	}
	onD4 := func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: d4} }
	for name, c := range map[string]struct {
		milliCPU int64
		rule     func(*corev1.Pod)
		waits    bool
	}{
		"it would fill it":    {3000, onD4, true},
		"both fit":            {500, onD4, false},
		"it needs other zone": {3000, inZone("westus2-2"), false},
		"it fits nowhere":     {90_000, onD4, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.node("old", d8)
			f.run("old", "web", 1, 3000, inZone("westus2-1"))
			f.run("", "picky", 1, c.milliCPU, c.rule)
			if _, err := f.simulate(apis.Consolidation, disrupt.Options{}, "old"); c.waits {
				f.refused(err, forNow, "shop/picky-2")
			} else {
				must(t, err)
			}
			_, err := f.simulate(apis.Consolidation, forced, "old")
			must(t, err)
		})
	}
}

func TestABudgetIsOneGuardHoweverManyPodsItHolds(t *testing.T) {
	f := newFixture(t)
	f.node("a", d8)
	f.run("a", "web", 6, 100)
	f.pdb("cart", "web", 0)
	snap := f.snapshot()
	equal(t, "the list of guards", fmt.Sprint(disrupt.Guards(snap, snap.Node("a"), f.now)), "[PodDisruptionBudget shop/cart allows no disruption of pod shop/web-1 and 5 more]")
}
