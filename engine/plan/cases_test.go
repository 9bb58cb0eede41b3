package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

func TestCase01DaemonOverheadIsPerSize(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.daemon("small", "200m", requires(term(aks.LabelSKUCPU, "Lt", "8")))
	w.daemon("large", "2", requires(term(aks.LabelSKUCPU, "Gt", "7")))
	w.pods(1, "web", "3")
	w.equal(w.buys(d4).Launch[0].Requested.MilliCPU, 3200)
}

func TestCase02LimitRangeDefaultsCount(t *testing.T) {
	w := newWorld(t, pool("default"), &corev1.LimitRange{ObjectMeta: namespaced("defaults"), Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}})
	w.daemon("agent", "")
	w.pods(1, "web", "3")
	// No two nodes can share one pod, so the daemon's core makes it a D8.
	w.buys(d8)
}

func TestCase03ObservedMemoryReplacesTheEstimate(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(1, "web", "100m", requests("memory", "5.9Gi"))
	w.buys(d2)
	w.node("short", d2, z1, func(n *corev1.Node) { n.Status.Allocatable["memory"] = resource.MustParse("5.7Gi") })
	w.cat = w.cat.Learn(w.Snapshot())
	w.buys(d4)
}

func TestCase04DiskSlotsLimitNewNodes(t *testing.T) {
	w := newWorld(t, pool("default", d4))
	for i := range 20 {
		w.pods(1, "db", "100m", w.disk(fmt.Sprint("data-", i)))
	}
	w.claim(w.buys(d4, d4, d4))
	w.buys()
}

func TestCase06TwoSmallNodesBeatOneLarge(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(1, "large", "3")
	w.pods(1, "small", "1")
	w.equal(w.buys(d4, d2).PricePerHour, apis.Price(0.30))
}

func TestCase08ReservationsAreUsedFirst(t *testing.T) {
	w := newWorld(t, pool("default", d4, a4))
	w.settings(apis.SupervisionSpec{Prepaid: []apis.Prepaid{{InstanceType: d4, Count: 2}}})
	w.pods(3, "web", "3")
	for _, n := range w.buys(d4, d4, a4).Launch {
		w.equal(n.Prepaid, n.InstanceType == d4)
		w.equal(n.PricePerHour, w.cat.Size(n.InstanceType).OnDemand)
	}
	for _, name := range []string{"a", "b", "c"} {
		w.node(name, d4, z1)
		w.pods(1, "old", "3", on(name))
	}
	w.buys(a4, a4, a4)
	p, nodes := w.planner(), w.Snapshot().Nodes
	w.equal([]bool{p.Prepaid(nodes[0]), p.Prepaid(nodes[1]), p.Prepaid(nodes[2])}, []bool{true, true, false})
}

func TestCase10NoZoneIsNoDomain(t *testing.T) {
	w := newWorld(t, pool("default", d2, a4))
	w.cat.Size(a4).Zones = nil
	for i, zone := range []string{z1, z1, z2, z3} {
		w.node(fmt.Sprint("node", i), d2, zone)
		w.pods(1, "web", "1500m", spreads(zoneKey, 1), on(fmt.Sprint("node", i)))
	}
	w.node("regional", d16, aks.NoZone)
	w.pods(1, "web", "1500m", spreads(zoneKey, 1))
	if zone := w.buys(d2).Launch[0].Zone; zone != z2 && zone != z3 {
		t.Fatalf("launched in %s", zone)
	}
}

func TestCase11EveryTermOfAVolumeCounts(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(1, "db", "1", w.disk("data", z1, z2, z3), selects(zoneKey, z2))
	w.equal(zones(w.buys(d2)), []string{z2})
}

func TestCase12APreferenceHasAPrice(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(12, "web", "250m", spreads(hostKey, 1), softly)
	got := w.buys(slices.Repeat([]string{d2}, 12)...)
	w.equal(got.PreferencesPerHour, apis.Price(1))
	w.says(fmt.Sprint(w.planner().Describe(got).Risks), "$1.000/h", "preferences")
	w.settings(apis.SupervisionSpec{IgnorePreferences: true})
	w.equal(w.buys(d4).PreferencesPerHour, apis.Price(0))

	// A what-if honours the preference too, so consolidation finds no saving in undoing it.
	w = newWorld(t, pool("default"))
	for _, name := range []string{"a", "b"} {
		w.node(name, d2, z1)
		w.pods(1, "web", "250m", spreads(hostKey, 1), softly, on(name))
	}
	a := w.Snapshot().Node("a")
	w.equal(w.planner().Solve(plan.Request{Pods: a.Pods, Remove: []*cluster.Node{a}, Quick: true}).PricePerHour, apis.Price(0.10))
}

func TestCase23FamilyQuotaIsNeverExceeded(t *testing.T) {
	w := newWorld(t, pool("default", d2, d4, d8, d16, a4))
	w.cat.Size(a4).OnDemand = 0.25
	w.cat.Quota = map[string]catalog.Quota{"dfamily": {Name: "Dfamily", Limit: 100, Used: 96}}
	w.pods(4, "web", "3")
	w.claim(w.buys(d4, a4, a4, a4))
	w.pods(1, "large", "6")
	got := w.solve()
	w.equal(got.Unschedulable[0].Pools[0].Code, plan.CodeQuota)
	w.says(got.Unschedulable[0].Reason, "Dfamily", "100 of 100")
}

func TestCase34EachWaitingPodHasItsOwnReason(t *testing.T) {
	tainted := pool("batch", d2, a4)
	tainted.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "batch", Effect: corev1.TaintEffectNoSchedule}}
	w := newWorld(t, pool("default"), tainted)
	w.cat.Blocks = []catalog.Block{{InstanceType: d8, Reason: "AllocationFailed", Until: now.Add(time.Minute)}}
	w.pods(1, "huge", "40", tolerates("batch"))
	w.pods(1, "intolerant", "1", selects(sizeKey, a4))
	w.pods(1, "unlucky", "1", selects(sizeKey, d8), tolerates("batch"))
	got := w.solve().Unschedulable
	var codes []string
	for _, u := range got {
		for _, o := range u.Pools {
			codes = append(codes, o.Pool+":"+o.Code)
			if o.Fix == "" {
				t.Errorf("%+v suggests nothing", o)
			}
		}
	}
	w.equal(codes, "[batch:TooLarge default:TooLarge batch:Taint default:Requirement batch:Requirement default:SoldOut]")
	w.says(got[0].Reason, "needs 40 CPU", "pool default has 15.7 CPU")
	w.says(got[1].Reason, "taint batch:NoSchedule", a4)
	w.says(got[2].Reason, d8, "AllocationFailed")
}

// The search is bounded by steps, not by a clock, so one pass places the whole backlog or says what remains.
func TestCase35AHugeBacklogIsOnePass(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "cpu", "8000"))
	for i := range 300 {
		w.pods(100, fmt.Sprint("app", i), fmt.Sprint(100+i, "m"), spreads(zoneKey, 1))
	}
	p := w.planner()
	got := p.Solve(plan.Request{Pods: p.Demand()})
	w.equal(waiting(got), 0)
	if got.PricePerHour > got.LowerBound*1.01 {
		t.Errorf("price %v, lower bound %v", got.PricePerHour, got.LowerBound)
	}
	if size := len(w.json(p.Describe(got))); size > 100_000 {
		t.Errorf("the proposal takes %d bytes", size)
	}

	w.Put(limited(pool("default"), "cpu", "4000"))
	got = w.solve()
	if got.PricePerHour < 190 || waiting(got) == 0 {
		t.Fatalf("under half the limit the plan costs %v and %d pods wait", got.PricePerHour, waiting(got))
	}
	w.says(got.Unschedulable[0].Reason, "limit of 4000 CPU")
}

func TestCase39FinishedPodsTakeNoRoom(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.node("a", d4, z1)
	w.pods(1, "running", "1", on("a"))
	for i := range 5 {
		w.Put(template(fmt.Sprint("done", i), "1", on("a"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }))
	}
	w.pods(1, "web", "2800m")
	w.equal(w.buys().Existing[0].Node.Name, "a")
}
