package disrupt_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/disrupt"
)

func (f *fixture) relabel() { f.pool.Spec.Template.Labels = map[string]string{"team": "shop"} }

func (f *fixture) nextWave(kind apis.Kind, remaining []string) string {
	nodes, why, done := disrupt.NextWave(f.input(), kind, remaining, false)
	if done {
		return strings.TrimSpace("done " + why)
	}
	return strings.Join(nodes, " ") + why
}

func TestDriftNamesTheField(t *testing.T) {
	const image = "/CommunityGalleries/AKS/images/2404gen2/versions/"
	for want, edit := range map[string]func(*fixture, *node){
		"NodePoolDrifted label team: a → shop": func(f *fixture, _ *node) { f.relabel() },
		"NodePoolDrifted label team: a → none": func(f *fixture, n *node) {
			f.pool.Spec.Template.Labels, f.pool.Annotations = nil, n.claim.Annotations
		},
		"NodePoolDrifted taints: none → gpu:NoSchedule": func(f *fixture, _ *node) {
			f.pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		},
		"NodePoolDrifted expireAfter: 720h0m0s → Never":                                           func(f *fixture, _ *node) { f.pool.Spec.Template.Spec.ExpireAfter = karpv1.NillableDuration{} },
		"RequirementsDrifted requirement node.kubernetes.io/instance-type: " + d4 + " → In " + d8: func(f *fixture, _ *node) { f.allow(d8) },
		"NodeClassDrift node class spec.maxPods: 50 → 110":                                        func(f *fixture, _ *node) { f.class.Spec.MaxPods = 110 },
		"K8sVersionDrift Kubernetes version: 1.34.1 → 1.34.2":                                     func(f *fixture, _ *node) { f.class.Status.KubernetesVersion = "1.34.2" },
		"ImageDrift image 2404gen2: 1 → 2":                                                        func(f *fixture, _ *node) { f.class.Status.Images[0].ID = image + "2" },
		"KubeletIdentityDrift kubelet identity: old → new": func(f *fixture, n *node) {
			n.Labels[aks.LabelKubeletIdentity], f.cat.ClusterLabels = "old", map[string]string{aks.LabelKubeletIdentity: "new"}
		},
		"ClusterConfigDrift Karpenter marked the node as drifted (ClusterConfigDrift)": func(_ *fixture, n *node) {
			n.claim.Status.Conditions = []status.Condition{{Type: karpv1.ConditionTypeDrifted, Status: metav1.ConditionTrue, Reason: "ClusterConfigDrift"}}
		},
		"NodePoolDrifted label team: a → shop (no claim)": func(f *fixture, n *node) { n.claim = nil; f.relabel() },
		"(widened)":       func(f *fixture, _ *node) { f.allow(d4, a4) },
		"(tags)":          func(f *fixture, _ *node) { f.class.Spec.Tags = map[string]string{"cost": "centre"} },
		"(NAP's gallery)": func(_ *fixture, n *node) { n.claim.Status.ImageID = "/galleries/private/images/2404gen2/versions/0" },
		"(another hash version)": func(f *fixture, n *node) {
			n.claim.Annotations[karpv1.NodePoolHashVersionAnnotationKey] = "v2"
			f.relabel()
		},
		"(hashed alike by another program)": func(f *fixture, n *node) {
			n.claim.Annotations[karpv1.NodePoolHashAnnotationKey] = "1"
			f.pool.Annotations = n.claim.Annotations
		},
		"(a new version, and no claim)": func(f *fixture, n *node) { n.claim, f.class.Status.KubernetesVersion = nil, "1.35.0" },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.pool.Spec.Template.Labels = map[string]string{"team": "a"}
			f.class.Spec.MaxPods, f.class.Status = 50, aks.Status{KubernetesVersion: "1.34.1", Images: []aks.Image{{ID: image + "1"}}}
			n := f.node("n", d4)
			n.claim.Annotations[apis.ClassSpecAnnotation], n.claim.Status.ImageID, n.Status.NodeInfo.KubeletVersion = `{"maxPods":50}`, image+"1", "v1.34.1"
			driftOf := func() string {
				snap := f.snapshot()
				d, _ := disrupt.DriftOf(snap, f.cat, snap.Nodes[0])
				return strings.TrimSpace(d.Reason + " " + d.Detail)
			}
			equal(t, "drift before the edit", driftOf(), "")
			edit(f, n)
			if want = strings.TrimSuffix(want, " (no claim)"); want[0] == '(' {
				want = ""
			}
			equal(t, "drift", driftOf(), want)
		})
	}
}

func TestCase16BornDriftedStopsTheRollout(t *testing.T) {
	f := newFixture(t)
	all := f.fleet(5, d4)
	f.class.Status.KubernetesVersion = "1.34.2"
	for _, n := range f.nodes {
		n.Status.NodeInfo.KubeletVersion = "v1.34.1"
	}
	f.proposals = []*apis.Proposal{{ObjectMeta: metav1.ObjectMeta{Name: "roll"}, Spec: apis.ProposalSpec{Kind: apis.Drift, Change: f.only(apis.Drift, all...).Change}}}
	equal(t, "first wave", f.nextWave(apis.Drift, all), "n000")
	a, err := f.simulate(apis.Drift, disrupt.Options{}, "n000")
	must(t, err)
	added := f.carryOut(a)
	boot := func(version string) {
		for _, n := range added {
			n.claim.Labels[apis.ProposalLabel], n.Status.NodeInfo.KubeletVersion = "roll", version
		}
	}
	boot("v1.34.3")
	f.says(f.nextWave(apis.Drift, all), "done", "born drifted")
	f.says(strings.Join(f.keeps("n001", "born drifted").Warnings, "\n"), added[0].Name, "1.34.3 → 1.34.2")

	boot("v1.34.2")
	equal(t, "wave after a good replacement", f.nextWave(apis.Drift, all), "n001 n002 n003 n004")
	f.class.Status.KubernetesVersion = "1.34.4" // drifts the replacement, but not from birth
	equal(t, "nodes in the next roll-out", len(removed(f.find().Actions...)), len(f.nodes))
}

func TestCase17AGapInTheCatalogueDriftsNothing(t *testing.T) {
	f := newFixture(t)
	f.pool.Spec.Template.Spec.Requirements[0] = karpv1.NodeSelectorRequirementWithMinValues{Key: aks.LabelSKUFamily, Operator: corev1.NodeSelectorOpIn, Values: []string{"D"}}
	f.fleet(5, d8)
	f.nodes[0].claim = nil
	delete(f.nodes[0].Labels, aks.LabelSKUFamily)
	for _, gap := range []string{"", d8, ""} {
		f.cat = roundCatalog(gap)
		equal(t, "drifted nodes", len(f.keeps("n000").Drifted), 0)
	}
}

func TestCase18AWindowThatRestrictsNothing(t *testing.T) {
	f := newFixture(t)
	window := karpv1.Budget{Nodes: "1", Reasons: []karpv1.DisruptionReason{"Drifted"}, Schedule: new("0 3 * * sat"), Duration: &metav1.Duration{Duration: 2 * time.Hour}}
	f.budget(window)
	all := f.fleet(10, d4)
	f.relabel()
	f.in.Budgeted = true
	f.only(apis.Drift, all...)
	r, saturday := f.find(), time.Date(2027, time.January, 9, 3, 0, 0, 0, time.UTC)
	equal(t, "allowance", r.Budgets[2], disrupt.Allowance{Pool: "default", Reason: "Drifted", Now: -1, Next: 1, Changes: saturday})
	f.says(strings.Join(r.Warnings, "\n"), "Drifted is unlimited outside the window")

	f.now = r.Again
	f.only(apis.Drift, "n000")
	equal(t, "end of the window", f.find().Budgets[2].Changes, saturday.Add(2*time.Hour))

	window.Schedule = new("whenever")
	f.budget(window)
	f.says(strings.Join(f.keeps("n000", "allows no node").Warnings, "\n"), "cannot be read")
}

func TestCase19ASmallEditIsOneRollout(t *testing.T) {
	f := newFixture(t)
	f.budget(karpv1.Budget{Nodes: "10%"})
	all := f.fleet(200, d4)
	f.relabel()
	a := f.only(apis.Drift, all...)
	equal(t, "why", a.Change.Why, "label team: none → shop")
	equal(t, "nodes shown", len(a.Change.Remove), 200)
	var spent apis.Price
	for {
		wave, _, done := disrupt.NextWave(f.input(), apis.Drift, all, false)
		if done {
			break
		}
		if len(wave) > (len(f.nodes)+9)/10 {
			t.Fatalf("a wave takes %d of %d nodes", len(wave), len(f.nodes))
		}
		step, err := f.simulate(apis.Drift, disrupt.Options{}, wave...)
		must(t, err)
		spent += step.Plan.PricePerHour
		f.carryOut(step)
	}
	if spent.Round() != a.Change.PricePerHour.Round() || spent.Exceeds(a.Change.CeilingPerHour) {
		t.Errorf("spent %s; shown were %s and at most %s", spent, a.Change.PricePerHour, a.Change.CeilingPerHour)
	}
}

func TestCase20MassExpiryGoesOneAtATime(t *testing.T) {
	f := newFixture(t)
	f.budget(karpv1.Budget{Nodes: "1"})
	all := f.fleet(10, d4)
	end := disrupt.Expires(f.snapshot().Nodes[0])
	f.now = f.keeps("n000").Again
	equal(t, "announced", f.now, end.Add(-24*time.Hour))
	f.says(f.only(apis.Expiry, all...).Change.Why, end.Format(time.RFC3339))
	equal(t, "wave", f.nextWave(apis.Expiry, all), "n000")
	f.in.Consuming = map[string]bool{"n000": true}
	f.says(f.nextWave(apis.Expiry, all[1:]), "1 node at a time")

	// A budget of none delays expiry only up to the deadline.
	f.budget(karpv1.Budget{Nodes: "0"})
	f.in.Consuming = nil
	f.says(f.nextWave(apis.Expiry, all), "allows no node")
	f.now = end
	equal(t, "overdue wave", f.nextWave(apis.Expiry, all), "n000")
}

func TestWavesRespectWorkloads(t *testing.T) {
	f := newFixture(t)
	all := f.fleet(6, d4)
	for i, app := range []string{"cart", "cart", "cart", "pair", "pair"} {
		f.run(all[i], app, 1, 10)
	}
	f.pdb("cart", "cart", 1)
	f.relabel()
	equal(t, "wave", f.nextWave(apis.Drift, all), "n000 n003 n005")
	if dark := f.only(apis.Drift, all...).Change.Dark; slices.Contains(dark, "shop/Deployment/pair") {
		t.Errorf("dark: %v", dark)
	}
}

func TestAGracePeriodLetsDriftPastPodGuards(t *testing.T) {
	f := newFixture(t)
	f.fleet(1, d4)
	f.run("n000", "job", 1, 10, annotated("true"))
	f.relabel()
	f.keeps("n000", "label team", "do-not-disrupt")
	f.nodes[0].claim.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Hour}
	f.says(strings.Join(f.only(apis.Drift, "n000").Change.Risks, "\n"), "do-not-disrupt")
	f.nodes[0].Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
	f.keeps("n000", "the node has")
}

func TestARolloutThatCannotStartDoesNotStopConsolidation(t *testing.T) {
	f := newFixture(t)
	f.node("big", d16)
	f.run("big", "web", 1, 1000)
	f.relabel()
	f.only(apis.Drift, "big")
	f.budget(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Drifted"}})
	f.only(apis.Consolidation, "big")
}

func TestARolloutLeavesOutNodesWhosePodsFitNowhere(t *testing.T) {
	f := newFixture(t)
	f.fleet(2, d4)
	f.run("n000", "pinned", 1, 10, func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"gone": "true"} })
	f.relabel()
	f.only(apis.Drift, "n001")
	f.says(f.find().Kept["n000"], "label team", "shop/pinned", "nowhere")
}

func TestAStaticPoolDriftsOneForOne(t *testing.T) {
	f := newFixture(t)
	f.allow(d4)
	f.pool.Spec.Replicas = new(int64(3))
	f.fleet(2, d4)
	f.node("spare", d4)
	f.relabel()
	a := f.only(apis.Drift, "n000", "n001", "spare")
	equal(t, "launches", len(a.Plan.Launch), 3)
	equal(t, "pods", a.Change.Pods, 2)
}

func TestAPausedRollOutMakesWayOnlyForWhatCanRun(t *testing.T) {
	f := newFixture(t)
	all := f.fleet(2, d4)
	f.relabel()
	f.now, f.in.Paused = disrupt.Expires(f.snapshot().Nodes[0]), map[apis.Scope]bool{}
	pause := func(kind apis.Kind) { f.in.Paused[apis.Scope{Kind: kind, Pool: f.pool.Name}] = true }
	pause(apis.Expiry)
	f.only(apis.Drift, all...)
	pause(apis.Drift)
	pause(apis.Consolidation)
	f.only(apis.Expiry, all...)
}

// TestAReplacementHoldsThePodsInAnyOrder plays each wave as the scheduler does, in shuffled orders.
func TestAReplacementHoldsThePodsInAnyOrder(t *testing.T) {
	for seed := range uint64(100) {
		f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		free, wave := map[string]int64{}, []string{"a", "b"}[:1+seed%2]
		for _, name := range []string{"x", "y"} {
			f.node(name, d8)
			free[name] = 100 * random.Int64N(30)
			f.run(name, name, 1, 7800-free[name])
		}
		for _, name := range wave {
			f.node(name, d8).claim.CreationTimestamp.Time = f.now.Add(-719 * time.Hour)
			for _, milliCPU := range []int64{500, 1000, 1500} {
				f.run(name, fmt.Sprint("app", milliCPU), 1+random.IntN(2), milliCPU)
			}
		}
		a, err := f.simulate(apis.Expiry, disrupt.Options{}, wave...)
		must(t, err)
		for _, n := range f.launchFor(a) {
			free[n.Name] = n.Status.Allocatable.Cpu().MilliValue()
		}
		pods := f.pods[2:]
		for range 50 {
			random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
			room := slices.Sorted(maps.Values(free))
			for _, p := range pods {
				if room[len(room)-1] -= p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue(); room[len(room)-1] < 0 {
					t.Fatalf("seed %d: %s finds no room in %v after %s", seed, p.Name, free, a.Change.Summary)
				}
				slices.Sort(room)
			}
		}
	}
}
