package disrupt_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/plan"
)

// largeCluster has three pools that may buy every built-in size, and Deployments of about 50 pods:
// a quarter spread over zones, a tenth apart by host, a fifth with a PodDisruptionBudget.
// Nodes are filled to the given share of their CPU, give or take a third of what is left.
func largeCluster(b *testing.B, nodes, pods int, size string, fill float64) *fixture {
	f, random := newFixture(b), rand.New(rand.NewPCG(1, 2))
	f.cat = catalog.Builtin("westus2")
	f.addPool("batch")
	f.addPool("web")
	for _, p := range f.pools {
		p.Spec.Template.Spec.Requirements, p.Spec.Disruption.Budgets = p.Spec.Template.Spec.Requirements[1:], nil
	}
	apps := pods / 50
	for app := 0; app < apps; app += 5 {
		f.pdb(fmt.Sprint("app", app), fmt.Sprint("app", app), 5)
	}
	for i := range nodes {
		n := f.launch(f.pools[i/3%3], fmt.Sprint("n", i), apis.Offering{InstanceType: size, Zone: fmt.Sprint("westus2-", 1+i%3), CapacityType: karpv1.CapacityTypeOnDemand})
		each := int64(fill * float64(n.Status.Allocatable.Cpu().MilliValue()) / float64(pods/nodes))
		first := random.IntN(apps)
		for j := range pods / nodes {
			app := (first + j*7) % apps
			vary := float64(each) * (1 - fill) * float64(app%11-5) / 15
			edits := []func(*corev1.Pod){func(p *corev1.Pod) {
				p.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *resource.NewQuantity(each<<19*int64(1+app%3), resource.BinarySI)
			}}
			if app%4 == 1 {
				edits = append(edits, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule))
			} else if app%10 == 2 {
				edits = append(edits, apart(corev1.LabelHostname))
			}
			f.run(n.Name, fmt.Sprint("app", app), 1, each+int64(vary), edits...)
		}
	}
	return f
}

// BenchmarkFind times a full pass, the making of its Planner included.
func BenchmarkFind(b *testing.B) {
	for _, scale := range [][2]int{{1000, 20_000}, {5000, 150_000}} {
		for _, state := range []struct {
			name, size string
			fill       float64
		}{{"fragmented", "Standard_D16s_v5", .4}, {"packed", "Standard_D16pls_v6", .97}, {"drifted", "Standard_D16s_v5", .8}} {
			b.Run(fmt.Sprintf("%s/%d-nodes-%d-pods", state.name, scale[0], scale[1]), func(b *testing.B) {
				f := largeCluster(b, scale[0], scale[1], state.size, state.fill)
				for _, p := range f.pools {
					if state.name == "drifted" {
						p.Spec.Template.Labels = map[string]string{"team": "shop"}
					}
				}
				snap := f.snapshot()
				f.pods = nil
				var r disrupt.Result
				for b.Loop() {
					r = disrupt.Find(disrupt.Input{Planner: plan.New(snap, f.cat, f.now)})
				}
				b.ReportMetric(float64(len(removed(r.Actions...))), "nodes-removed")
			})
		}
	}
}

func BenchmarkUrgent(b *testing.B) {
	in := largeCluster(b, 5000, 5000, "Standard_D16s_v5", .5).input()
	for b.Loop() {
		disrupt.Urgent(in)
	}
}
