package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/plan"
)

func TestSatisfiesKnowsEveryOperator(t *testing.T) {
	labels := map[string]string{"n": "4", "word": "x", corev1.LabelArchStable: "amd64"}
	for _, c := range []struct {
		key, op, value string
		want           bool
	}{
		{"n", "In", "4", true}, {"absent", "In", "", false}, {"n", "NotIn", "4", false}, {"absent", "NotIn", "4", true},
		{"n", "Exists", "", true}, {"absent", "Exists", "", false}, {"n", "DoesNotExist", "", false}, {"absent", "DoesNotExist", "", true},
		{"n", "Gt", "4", false}, {"n", "Gte", "4", true}, {"n", "Lt", "4", false}, {"n", "Lte", "4", true}, {"n", "Lt", "10", true},
		{"word", "Lt", "10", false}, {"absent", "Lt", "10", false}, {"beta.kubernetes.io/arch", "In", "amd64", true},
	} {
		unmet, ok := plan.Satisfies(labels, []need{{Key: c.key, Operator: corev1.NodeSelectorOperator(c.op), Values: []string{c.value}}})
		if ok != c.want || !ok && unmet != c.key {
			t.Errorf("%+v gave %q, %t", c, unmet, ok)
		}
	}
}

func TestWeightDecidesThenPrice(t *testing.T) {
	w := newWorld(t, pool("dear", d4), pool("cheap", a4))
	w.pods(3, "web", "3")
	w.equal(pools(w.buys(a4, a4, a4)), "[cheap cheap cheap]")
	w.Put(weighted(limited(pool("dear", d4), "cpu", "8"), 10))
	w.equal(pools(w.buys(d4, d4, a4)), "[cheap dear dear]")
}

func TestRoomOnANodeThatIsBoughtAnywayIsUsed(t *testing.T) {
	w := newWorld(t, pool("default"), weighted(openPool("spot", in(capacityKey, "spot")), 50))
	w.pods(1, "steady", "1", selects(capacityKey, "on-demand"))
	w.pods(1, "any", "500m")
	w.equal(pools(w.buys(d2)), "[default]")

	// A sibling with more memory costs less than the spot node that it spares.
	const e2 = "Standard_E2s_v5"
	w.size(e2, 2, 1900, 13, 0.11)
	w.Put(pool("default", d2, e2))
	w.pods(1, "cache", "100m", requests("memory", "7Gi"))
	w.equal(pools(w.buys(e2)), "[default]")
}

func TestANodeLimitGetsLargerNodes(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "nodes", "1"))
	w.pods(3, "web", "3")
	w.buys(d16)
}

func TestScarceCapacityGoesToHigherPriority(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "cpu", "4"))
	w.pods(1, "batch", "3500m")
	w.pods(1, "vital", "2", func(p *corev1.Pod) { p.Spec.Priority = new(int32(100)) })
	got := w.solve()
	w.equal(got.Unschedulable[0].Pods[0].Owner.Name, "batch")
	w.equal(got.Unschedulable[0].Pools[0].Code, plan.CodeLimit)
}

func TestALimitIsSharedAmongTheZonesOfASpread(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "cpu", "24"))
	w.pods(60, "web", "1", spreads(zoneKey, 1))
	got := w.solve()
	if placed := 60 - waiting(got); placed < 20 {
		t.Errorf("placed %d pods, where three D8 hold 21", placed)
	}
	w.equal(zones(got), []string{z1, z2, z3})
}

func TestAPreferenceGivesWayToALimit(t *testing.T) {
	w := newWorld(t, limited(pool("default"), "nodes", "2"))
	w.pods(12, "web", "250m", spreads(hostKey, 1), softly)
	w.equal(waiting(w.solve()), 0)
}

func TestNodePreferencesAreTriedByWeight(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(1, "web", "1", prefers(1, term(sizeKey, "In", d4)), prefers(50, term(sizeKey, "In", d8)), prefers(90, term(sizeKey, "In", "none")))
	w.equal(w.buys(d8).PreferencesPerHour, apis.Price(0.3))
}

func TestPreferNoScheduleIsALastResort(t *testing.T) {
	shy := pool("shy", a4, d8)
	shy.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "shy", Effect: corev1.TaintEffectPreferNoSchedule}}
	w := newWorld(t, pool("default", d4), shy)
	w.pods(1, "fits", "3")
	w.pods(1, "large", "7")
	w.buys(d4, d8)
}

func TestCustomKeysBecomeLabels(t *testing.T) {
	w := newWorld(t, openPool("default", in(capacityKey, "on-demand"), in("team", "a", "b"), need{Key: "tier", Operator: "Exists"}))
	w.pods(1, "one", "100m", selects("team", "a"))
	w.pods(1, "two", "100m", selects("team", "b"))
	w.pods(1, "three", "100m", selects("tier", "gold"), requires(term("team", "NotIn", "a")))
	w.equal(column(w.buys(d2, d2), func(n *plan.Node) string { return fmt.Sprint(n.Labels) }), "[map[team:a tier:0] map[team:b tier:gold]]")
	w.pods(1, "four", "100m", selects("colour", "red"))
	w.says(w.solve().Unschedulable[0].Reason, "colour In [red]")
}

func TestSpreadOverACustomKey(t *testing.T) {
	w := newWorld(t, openPool("spot", in(capacityKey, "spot"), in("share", "1", "2")), openPool("steady", in(capacityKey, "on-demand"), in("share", "3")))
	w.pods(6, "web", "500m", spreads("share", 1))
	w.equal(pools(w.buys(d2, d2, d2)), "[spot spot steady]")
}

func TestMinDomainsCapsEachZone(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(8, "web", "100m", spreads(zoneKey, 2), func(p *corev1.Pod) { p.Spec.TopologySpreadConstraints[0].MinDomains = new(int32(4)) })
	got := w.solve()
	w.equal(waiting(got), 2)
	w.says(got.Unschedulable[0].Reason, "topology spread over "+zoneKey)
}

func TestMatchLabelKeysIgnoresTheOldRevision(t *testing.T) {
	revision := func(r string) podOption {
		return func(p *corev1.Pod) {
			p.Labels["revision"] = r
			p.Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{"revision"}
		}
	}
	w := newWorld(t, pool("default"))
	w.node("a", d8, z1)
	w.pods(3, "web", "1", spreads(zoneKey, 1), revision("old"), on("a"))
	w.pods(1, "web", "1", spreads(zoneKey, 1), revision("new"))
	p := w.planner()
	w.equal(len(p.Solve(plan.Request{Pods: p.Demand()}).Launch), 0)
}

func TestAffinityBringsPodsTogether(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.pods(2, "cache", "1", avoids("cache", hostKey))
	w.pods(2, "web", "2", joins("cache", hostKey), avoids("web", hostKey))
	w.pods(1, "report", "100m", joins("db", zoneKey))
	w.pods(1, "db", "100m", selects(zoneKey, z3))
	w.buys(d4, d4)
}

func TestABoundPodRepelsPodsWithoutRules(t *testing.T) {
	w := newWorld(t, pool("default"))
	w.node("a", d8, z1)
	w.pods(1, "loner", "1", avoids("web", zoneKey), on("a"))
	w.pods(1, "web", "1")
	if n := w.buys(d2).Launch[0]; n.Zone == z1 || slices.ContainsFunc(n.Fallbacks, func(o apis.Offering) bool { return o.Zone == z1 }) {
		t.Errorf("launched %v with fallbacks %v", n.Offering, n.Fallbacks)
	}
}

func TestGPUsAndOverlays(t *testing.T) {
	const gpu = "Standard_NC4as_T4_v3"
	w := newWorld(t, pool("default", d4, a4, gpu))
	w.size(gpu, 4, 3800, 13, 0.5).GPUs = 1
	w.pods(2, "train", "1", requests("nvidia.com/gpu", "1"))
	w.buys(gpu, gpu)
	w.pods(1, "fuse", "3500m", requests("example.com/fuse", "1"))
	w.says(w.solve().Unschedulable[0].Reason, "needs example.com/fuse")

	w.Put(&karpv1alpha1.NodeOverlay{ObjectMeta: named("fuse"), Spec: karpv1alpha1.NodeOverlaySpec{Capacity: corev1.ResourceList{"example.com/fuse": resource.MustParse("5")}}})
	w.buys(gpu, gpu, a4)
	onD4 := []karpv1alpha1.NodeSelectorRequirement{{Key: sizeKey, Operator: "In", Values: []string{d4}}}
	w.Put(&karpv1alpha1.NodeOverlay{ObjectMeta: named("discount"), Spec: karpv1alpha1.NodeOverlaySpec{Requirements: onD4, PriceAdjustment: new("-50%"), Weight: new(int32(2))}})
	w.Put(&karpv1alpha1.NodeOverlay{ObjectMeta: named("outweighed"), Spec: karpv1alpha1.NodeOverlaySpec{Requirements: onD4, Price: new("9")}})
	w.equal(w.buys(gpu, gpu, d4).PricePerHour, apis.Price(1.1))
	w.node("a", d4, z1)
	w.equal(w.planner().Price(w.Snapshot().Nodes[0]), apis.Price(0.1))
}

func TestAFewGPUPodsDoNotPullTheRestOntoGPUNodes(t *testing.T) {
	w := newWorld(t, openPool("default", in(capacityKey, "on-demand")))
	w.size("Standard_NC4as_T4_v3", 4, 3800, 13, 0.5).GPUs = 1
	w.size("Standard_NC16as_T4_v3", 16, 15700, 58, 1.2).GPUs = 1
	w.pods(20, "train", "1", requests("nvidia.com/gpu", "1"))
	for i := range 40 {
		w.pods(20, fmt.Sprint("web", i), fmt.Sprint(100+17*i, "m"))
	}
	p := w.planner()
	if got := p.Solve(plan.Request{Pods: p.Demand(), Quick: true}); slices.ContainsFunc(got.Launch, func(n *plan.Node) bool { return n.PricePerHour > 1 }) {
		t.Errorf("bought cores with a GPU, for %v in all", got.PricePerHour)
	}
}

func TestBurstableAndRetiringSizesMustBeAskedFor(t *testing.T) {
	const b4 = "Standard_B4s_v2"
	w := newWorld(t, openPool("default", in(capacityKey, "on-demand")))
	w.size(b4, 4, 3800, 13, 0.15)
	w.cat.Size(a4).Retiring = true
	w.pods(1, "web", "3")
	_, ranked := w.planner().Explain(w.buys(d4).Launch[0])
	w.says(fmt.Sprint(ranked), "burstable, and the pool names no family", "retiring, and")
	w.pods(1, "thrifty", "3", selects(aks.LabelSKUFamily, "B"))
	w.buys(d4, b4)
	w.Put(openPool("default", in(capacityKey, "on-demand"), in(aks.LabelSKUFamily, "B", "D")))
	w.buys(b4, b4)
}

func TestHugeNodesMustSaveOnePercent(t *testing.T) {
	const d48, d96 = "Standard_D48s_v5", "Standard_D96s_v5"
	w := newWorld(t, pool("default", d48, d96))
	w.size(d48, 48, 47000, 180, 2.4)
	huge := w.size(d96, 96, 95000, 370, 4.78)
	w.pods(9, "web", "9")
	w.equal(zones(w.buys(d48, d48)), []string{z1, z2})
	huge.OnDemand = 4.7
	w.buys(d96)
}

func TestNoZoneIsUsedOnlyOnDemand(t *testing.T) {
	w := newWorld(t, pool("default", d2))
	w.pods(1, "regional", "1", selects(zoneKey, aks.NoZone))
	w.pods(1, "web", "1")
	for _, zone := range []string{z1, z2, z3} {
		w.cat.Blocks = append(w.cat.Blocks, catalog.Block{Zone: zone, Until: now.Add(time.Minute)})
	}
	got := w.solve()
	w.equal(zones(got), "[0]")
	w.equal(got.Unschedulable[0].Pools[0].Code, plan.CodeSoldOut)
}

func TestFallbacksKeepTheMarginTheZoneAndTheLimit(t *testing.T) {
	w := newWorld(t, pool("default", d4, d8, a4))
	w.pods(1, "web", "3")
	w.equal(w.buys(a4).Launch[0].Fallbacks, []apis.Offering{{InstanceType: a4, Zone: z2, CapacityType: "on-demand", PricePerHour: 0.18},
		{InstanceType: a4, Zone: z3, CapacityType: "on-demand", PricePerHour: 0.18}, {InstanceType: d4, Zone: z1, CapacityType: "on-demand", PricePerHour: 0.2}})

	w = newWorld(t, limited(pool("default", d8, a4), "cpu", "12"))
	w.cat.Size(d8).OnDemand = 0.19
	w.pods(2, "web", "3", selects(zoneKey, z2), hostPort(80))
	w.equal(column(w.buys(a4, a4), func(n *plan.Node) string { return fmt.Sprint(n.Fallbacks) }), "[[] [{Standard_D8s_v5 west-2 on-demand $0.190/h}]]")
}

func TestAClaimHoldsTheLimitForItsLargestFallback(t *testing.T) {
	w := newWorld(t, limited(pool("default", d8, a4), "cpu", "8"))
	w.cat.Size(d8).OnDemand = 0.19
	w.pods(1, "web", "3")
	w.claim(w.buys(a4))
	w.pods(1, "cart", "3")
	got := w.solve()
	w.equal([]int{len(got.Launch), waiting(got)}, []int{0, 1})
}

func TestMinValuesKeepsEachNodeFlexible(t *testing.T) {
	flexible := pool("default")
	flexible.Spec.Template.Spec.Requirements[1].MinValues = new(3)
	w := newWorld(t, flexible)
	w.pods(4, "web", "3")
	for _, n := range w.buys(d4, d4, d4, d4).Launch {
		w.says(fmt.Sprint(n.Fallbacks), d8, d16)
	}
	w.pods(1, "large", "6")
	w.equal(w.solve().Unschedulable[0].Pools[0].Code, plan.CodeMinValues)
}

func TestWhatCannotBeModelledWaits(t *testing.T) {
	for want, option := range map[string]podOption{
		"DRA":                 func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} },
		"Windows":             func(p *corev1.Pod) { p.Spec.OS = &corev1.PodOS{Name: corev1.Windows} },
		"RuntimeClass kata":   func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("kata-vm-isolation") },
		"data does not exist": mounts("data"),
		"DaemonSet":           hostPort(9100),
	} {
		w := newWorld(t, pool("default"))
		w.daemon("exporter", "", hostPort(9100))
		w.pods(1, "odd", "1", option)
		w.says(w.solve().Unschedulable[0].Reason, want)
	}
}

func TestAClaimOfKarpentersCountsAsItsCheapestOffering(t *testing.T) {
	claim := &karpv1.NodeClaim{ObjectMeta: named("default-x")}
	claim.Labels = map[string]string{karpv1.NodePoolLabelKey: "default"}
	claim.Spec.Requirements = []need{in(sizeKey, d4, d8), in(capacityKey, "on-demand")}
	w := newWorld(t, pool("default"), claim)
	w.cat.Quota = map[string]catalog.Quota{catalog.RegionalQuota: {Limit: 9}}
	w.pods(3, "web", "3")
	p := w.planner()
	got := p.Solve(plan.Request{Pods: p.Demand()})
	w.equal([]int{len(got.Existing[0].Pods), len(got.Launch), waiting(got)}, []int{1, 1, 1})
	w.equal(p.Price(w.Snapshot().Nodes[0]), apis.Price(0.2))
}

func TestDemandHasThePodsThatADrainWillEvict(t *testing.T) {
	w := newWorld(t, pool("default"), &policyv1.PodDisruptionBudget{ObjectMeta: namespaced("never"),
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: ofApp("guarded"), MaxUnavailable: new(intstr.FromInt(0))}})
	w.node("a", d8, z1, func(n *corev1.Node) { n.DeletionTimestamp, n.Spec.ProviderID = &metav1.Time{Time: now}, "azure://a" })
	w.pods(1, "web", "1", on("a"))
	w.pods(1, "guarded", "1", on("a"))
	w.pods(1, "job", "1", on("a"), func(p *corev1.Pod) { p.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"} })
	w.equal(w.buys(d2).Launch[0].Pods[0].Owner.Name, "web")

	claim := &karpv1.NodeClaim{ObjectMeta: named("a")}
	claim.Annotations = map[string]string{karpv1.NodeClaimTerminationTimestampAnnotationKey: now.Format(time.RFC3339)}
	claim.Status.ProviderID = "azure://a"
	w.Put(claim)
	w.equal(len(w.planner().Demand()), 3)
}

func TestARequestNarrowsWhatIsLaunched(t *testing.T) {
	w := newWorld(t, pool("one"), pool("two", a4))
	w.pods(1, "web", "3")
	p := w.planner()
	launch := func(req plan.Request) string {
		req.Pods = p.Demand()
		return fmt.Sprint(column(p.Solve(req), func(n *plan.Node) string { return n.InstanceType + " " + n.Zone }))
	}
	w.says(launch(plan.Request{Pools: []string{"one"}}), d4)
	w.says(launch(plan.Request{Pins: map[string]apis.Pin{"": {InstanceType: d8, Zone: z3}}}), d8+" "+z3)
	w.says(launch(plan.Request{Pins: map[string]apis.Pin{"two": {InstanceType: d8}}}), d4)
	w.equal(launch(plan.Request{Pools: []string{}}), "[]")
}
