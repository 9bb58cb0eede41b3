package plan_test

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/plan"
)

func verdicts(candidates []apis.Candidate) (lines []string) {
	for _, c := range candidates {
		lines = append(lines, c.InstanceType[9:]+": "+c.Lost)
	}
	return lines
}

func TestExplainGivesTheFunnelAndTheRunnersUp(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(1, "web", "3")
	funnel, ranked := w.planner().Explain(w.buys(d4).Launch[0])
	var steps []string
	for _, s := range funnel {
		steps = append(steps, fmt.Sprint(s.Reason, " ", s.Left))
	}
	w.equal(steps, []string{"Catalog 5", "PoolRequirement 4", "TooSmall 3", "Chosen 1"})
	lines := verdicts(ranked)
	w.equal(lines[:3], []string{"D4s_v5: ", "D8s_v5: $0.200/h dearer (+100%)", "D16s_v5: $0.600/h dearer (+300%)"})
	w.says(lines[3], "A4_v5: the pool requires "+sizeKey)
	w.equal(lines[4], "D2s_v5: too small: has 1.9 CPU free, needs 3 CPU")
	w.equal(ranked[0].CPUPercent, 79)
}

func TestDescribeGroupsLaunchesAndMoves(t *testing.T) {
	w := newWorld(t, pool("default", d4, a4), pool("other", d16))
	w.node("a", d4, z1)
	w.pods(3, "web", "3", selects(zoneKey, z1))
	got := w.buys(a4, a4)
	c := w.planner().Describe(got)
	w.equal(c.Summary, "2 × Standard_A4_v5 for 2 pods")
	w.equal([]int{len(c.Launch), c.Launch[0].Count, c.Pods}, []int{1, 2, 3})
	w.equal(c.Moves, []apis.Move{{Workload: "default/web", Count: 2}, {Workload: "default/web", Count: 1, To: "a"}})
	w.equal([]apis.Price{c.PricePerHour, c.CeilingPerHour}, []apis.Price{0.36, 0.40})
	w.equal([]apis.Price{got.Pool("default").PricePerHour, got.Pool("other").PricePerHour}, []apis.Price{0.36, 0})
	w.pods(1, "more", "100m")
	if w.planner().Describe(w.solve()).Fingerprint == c.Fingerprint {
		t.Error("another pod left the fingerprint as it was")
	}
}

func TestAChangeStaysSmallForManyDistinctPods(t *testing.T) {
	w := newWorld(t, pool("default", d2, d4, a4))
	for i := range 6000 {
		w.pods(1, fmt.Sprint("job", i), fmt.Sprint(200+i/5, "m"))
	}
	p := w.planner()
	got := p.Solve(plan.Request{Pods: p.Demand()})
	c := p.Describe(got)
	if size := len(w.json(c)); len(got.Launch) < 1000 || len(c.Moves) != 200 || size > 100_000 {
		t.Errorf("%d nodes and %d moves take %d bytes", len(got.Launch), len(c.Moves), size)
	}
}

func TestPoolProblemNamesTheCause(t *testing.T) {
	orphan, leaving, foreign, broken := pool("orphan"), pool("leaving"), pool("foreign"), pool("broken")
	orphan.Spec.Template.Spec.NodeClassRef.Name = "gone"
	leaving.DeletionTimestamp = &metav1.Time{Time: now}
	foreign.Spec.Template.Spec.NodeClassRef.Kind = "EC2NodeClass"
	foreign.Spec.Template.Spec.Requirements = []need{in("karpenter.k8s.aws/instance-category", "c")}
	broken.Spec.Template.Spec.NodeClassRef.Name = "broken"
	w := newWorld(t, orphan, leaving, foreign, broken, openPool("empty", in(aks.LabelSKUFamily, "D"), in(zoneKey, "us-east-1a")),
		&aks.AKSNodeClass{ObjectMeta: named("broken"), Status: aks.Status{Conditions: []metav1.Condition{{Type: "Ready", Status: "False", Message: "no image"}}}})
	p := w.planner()
	w.says(p.PoolProblem("orphan"), "gone does not exist")
	w.says(p.PoolProblem("leaving"), "being deleted")
	w.says(p.PoolProblem("broken"), "no image")
	w.says(p.PoolProblem("empty"), zoneKey+" In [us-east-1a]", "4 sizes")
	w.equal(p.PoolProblem("foreign"), "")
	w.pods(1, "web", "1")
	got := w.planner().Solve(plan.Request{Pods: w.Snapshot().Pending()})
	w.equal(pools(got), "[foreign]")
	w.says(fmt.Sprint(got.Notes), "karpenter.k8s.aws/instance-category filters nothing")
}

func TestFitListsEverySize(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "cpu", "8"), pool("other", a4))
	w.pods(1, "web", "3")
	p := w.planner()
	w.equal(verdicts(p.FitPod(p.Demand()[0])), []string{"A4_v5: ", "D4s_v5: ", "D8s_v5: ",
		"D16s_v5: pool default has a limit of 8 CPU, with 0 CPU in use or planned", "D2s_v5: too small: has 1.9 CPU free, needs 3 CPU"})
	lines := verdicts(p.FitPool("other"))
	w.equal(lines[:2], []string{"A4_v5: ", "D2s_v5: the pool requires " + sizeKey + " In [" + a4 + "]"})
	w.equal(len(lines), 5)
}

func TestReviewPricesTheBestPlanForANodesPods(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.node("a", d16, z1)
	w.node("roomy", d16, z1)
	w.pods(3, "web", "3", on("a"))
	launch, best := w.planner().Review(w.Snapshot().Node("a"))
	w.equal([]any{launch.InstanceType, launch.Pods, launch.CPUPercent, best}, []any{d16, 3, 57, apis.Price(0.6)})

	w = newWorld(t, pool("default"))
	w.pods(2, "web", "3500m")
	w.claim(w.buys(d8))
	launch, best = w.planner().Review(w.Snapshot().Nodes[0])
	w.equal([]any{launch.Pods, best}, []any{2, apis.Price(0.4)})
}

func TestCapacityStaysWithinLimits(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "cpu", "24"))
	w.node("a", d8, z1)
	p := w.planner()
	got, err := p.Capacity("default", 2, apis.Pin{InstanceType: d8}, nil)
	w.equal([]any{zones(got), got.PricePerHour, err}, []any{[]string{z2, z3}, apis.Price(0.8), nil})
	_, err = p.Capacity("default", 3, apis.Pin{InstanceType: d8}, nil)
	w.says(fmt.Sprint(err), "room for 2", "limit of 24 CPU")
	got, _ = p.Capacity("default", 3, apis.Pin{InstanceType: d8}, w.Snapshot().Nodes)
	w.equal(zones(got), []string{z1, z2, z3})
	_, err = p.Capacity("default", 1, apis.Pin{InstanceType: a4}, nil)
	w.says(fmt.Sprint(err), a4, "does not offer")
	_, err = p.Capacity("none", 1, apis.Pin{}, nil)
	w.says(fmt.Sprint(err), "no NodePool none")
}

func TestStaticPoolsKeepTheirCountAndNeverGrowForPods(t *testing.T) {
	static := limited(pool("default"), "nodes", "3")
	static.Spec.Replicas = new(int64(4))
	w := newWorld(t, static)
	w.node("a", d2, z1)
	got := w.planner().Static()
	w.equal(column(got, func(n *plan.Node) string { return n.InstanceType }), slices.Repeat([]string{d2}, 2))
	w.says(fmt.Sprint(got.Notes), "1 node short", "limit of 3 nodes")
	w.pods(2, "web", "1")
	w.equal(w.solve().Unschedulable[0].Pools[0].Code, plan.CodeStatic)
}
