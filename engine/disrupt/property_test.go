package disrupt_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/disrupt"
)

// randomCluster is valid as it stands: no node is overfull, and pods that must be apart are.
func randomCluster(t *rapid.T) *fixture {
	f := newFixture(t)
	f.in.Budgeted = true
	f.allow(d2, d4, d8, d16, a4)
	f.addPool("other").Spec.Template.Spec.Requirements = f.pool.Spec.Template.Spec.Requirements
	for _, p := range f.pools {
		p.Spec.Disruption.Budgets[0].Nodes = strconv.Itoa(rapid.IntRange(0, 5).Draw(t, "budget"))
	}
	apps := []struct {
		milliCPU int64
		apart    string
	}{{100, ""}, {350, ""}, {1000, ""}, {2700, ""}, {200, corev1.LabelHostname}, {300, corev1.LabelTopologyZone}}
	taken := map[string]bool{}
	for i := range rapid.IntRange(1, 14).Draw(t, "nodes") {
		n := f.launch(rapid.SampledFrom(f.pools).Draw(t, "pool"), fmt.Sprint("n", i), apis.Offering{
			InstanceType: rapid.SampledFrom([]string{d2, d4, d8, d16}).Draw(t, "size"),
			Zone:         fmt.Sprint("westus2-", rapid.IntRange(1, 3).Draw(t, "zone")), CapacityType: karpv1.CapacityTypeOnDemand})
		room := n.Status.Allocatable.Cpu().MilliValue()
		for _, a := range rapid.SliceOfN(rapid.IntRange(0, len(apps)-1), 0, 8).Draw(t, "pods") {
			app, edits := apps[a], []func(*corev1.Pod){}
			if app.apart != "" {
				edits = append(edits, apart(app.apart))
			}
			if domain := n.Labels[app.apart]; app.milliCPU <= room && !taken[domain] {
				f.run(n.Name, fmt.Sprint("app", a), 1, app.milliCPU, edits...)
				room, taken[domain] = room-app.milliCPU, domain != ""
			}
		}
		switch rapid.IntRange(0, 11).Draw(t, "trait") {
		case 9:
			n.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
		case 10:
			n.claim.Annotations[karpv1.NodePoolHashAnnotationKey] = "old"
		case 11:
			n.claim.CreationTimestamp.Time = thursday.AddDate(0, 0, -29)
		}
	}
	f.pdb("guard", "app1", rapid.Int32Range(0, 3).Draw(t, "allowed"))
	return f
}

// checkLayout looks only at the API objects.
func (f *fixture) checkLayout() (cost apis.Price) {
	placed, taken := 0, map[string]bool{}
	for _, n := range f.nodes {
		cost += f.cat.Size(n.Labels[corev1.LabelInstanceTypeStable]).OnDemand
		room := n.Status.Allocatable.Cpu().MilliValue()
		for _, p := range f.podsOn(n.Name) {
			placed++
			if room -= p.Spec.Containers[0].Resources.Requests.Cpu().MilliValue(); room < 0 {
				f.Fatalf("node %s is overfull", n.Name)
			}
			if p.Spec.Affinity != nil {
				domain := n.Labels[p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey]
				if taken[domain] {
					f.Fatalf("%s holds two pods of %s", domain, p.Labels["app"])
				}
				taken[domain] = true
			}
		}
	}
	equal(f, "pods that have a node", placed, len(f.pods))
	return cost
}

func (f *fixture) podsOn(name string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(f.pods), func(p *corev1.Pod) bool { return p.Spec.NodeName != name })
}

func (f *fixture) checkGuards(r disrupt.Result) {
	gone, perPool := removed(r.Actions...), map[string]int{}
	equal(f, "distinct nodes removed", len(slices.Compact(slices.Sorted(slices.Values(gone)))), len(gone))
	for _, n := range f.nodes {
		goes := slices.Contains(gone, n.Name)
		if goes == (r.Kept[n.Name] != "") {
			f.Fatalf("node %s: goes is %v, and its reason to stay is %q", n.Name, goes, r.Kept[n.Name])
		}
		if !goes {
			continue
		}
		perPool[n.Labels[karpv1.NodePoolLabelKey]]++
		guarded := slices.ContainsFunc(f.podsOn(n.Name), func(p *corev1.Pod) bool { return p.Labels["app"] == "app1" })
		if guarded && f.pdbs[0].Status.DisruptionsAllowed == 0 || n.Annotations[karpv1.DoNotDisruptAnnotationKey] != "" {
			f.Fatalf("guarded node %s goes", n.Name)
		}
	}
	for _, p := range f.pools {
		if allowed, _ := strconv.Atoi(p.Spec.Disruption.Budgets[0].Nodes); perPool[p.Name] > allowed {
			f.Fatalf("pool %s loses %d nodes with a budget of %d", p.Name, perPool[p.Name], allowed)
		}
	}
	// No action starts on a PodDisruptionBudget that those before it have used up.
	var used int32
	for _, a := range r.Actions {
		before := used
		for _, name := range removed(a) {
			for _, p := range f.podsOn(name) {
				if p.Labels["app"] == "app1" {
					used++
				}
			}
		}
		if used > before && before >= f.pdbs[0].Status.DisruptionsAllowed {
			f.Fatalf("%s evicts pods of a PodDisruptionBudget that is used up", a.Key)
		}
	}
}

func TestActionsAreValidTogetherAndConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := randomCluster(t)
		for round, cost := 0, f.checkLayout(); ; round++ {
			r := f.find()
			f.checkGuards(r)
			if len(r.Actions) == 0 {
				return
			}
			if round == 60 {
				t.Fatalf("still proposing %v", summaries(r))
			}
			for _, a := range r.Actions {
				f.carryOut(a)
				if (a.Kind == apis.Empty || a.Kind == apis.Consolidation) && a.Change.SavingPerHour <= 0 {
					t.Fatalf("%s saves %s", a.Change.Summary, a.Change.SavingPerHour)
				}
				cost -= a.Change.SavingPerHour
			}
			equal(t, "cost", f.checkLayout().Round(), cost.Round())
		}
	})
}

func TestAPassIsDeterministic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := randomCluster(t)
		f.in.Budgeted = rapid.Bool().Draw(t, "budgeted")
		if a, b := f.find(), f.find(); !reflect.DeepEqual(a, b) {
			t.Fatalf("%v %v, then %v %v", summaries(a), a.Kept, summaries(b), b.Kept)
		}
	})
}

// The executor simulates twice more. An action that it then refuses would be proposed for ever.
func TestWhatIsProposedCanBeCarriedOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := randomCluster(t)
		for range 5 {
			r := f.find()
			if len(r.Actions) == 0 {
				return
			}
			kind, nodes := r.Actions[0].Kind, removed(r.Actions[0])
			a, err := f.simulate(kind, disrupt.Options{}, nodes...)
			must(t, err)
			for _, n := range f.nodes {
				if slices.Contains(nodes, n.Name) {
					n.taint()
				}
			}
			f.launchFor(a)
			a, err = f.simulate(kind, disrupt.Options{Ready: true}, nodes...)
			must(t, err)
			equal(t, "launches when ready", len(f.carryOut(a)), 0)
			f.checkLayout()
		}
	})
}
