package plan_test

import (
	"fmt"
	"testing"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// BenchmarkWhatIf removes one node at a time from 5,000 that hold 150,000 pods, a third of them with a zone spread.
func BenchmarkWhatIf(b *testing.B) {
	for _, cpu := range []string{"400m", "520m"} {
		w := newWorld(b, openPool("default", in(capacityKey, "on-demand")))
		shapes := make([]*cluster.Pod, 3001)
		for i := range shapes {
			options := []podOption{spreads(zoneKey, 2)}
			shapes[i] = cluster.NewPod(template(fmt.Sprint("app", i), cpu, options[:max(0, 1-i%3)]...))
		}
		for i := range 150_000 {
			pod := *shapes[i%len(shapes)]
			pod.Name, pod.Node = fmt.Sprint("pod", i), fmt.Sprint("node", i/30)
			if w.PutPod(&pod); i%30 == 0 {
				w.node(pod.Node, d16, []string{z1, z2, z3}[i/30%3])
			}
		}
		w.cat = catalog.Builtin("west")
		nodes := w.Snapshot().Nodes
		whatIf := func(p *plan.Planner, i int) {
			gone := nodes[i%len(nodes):][:1]
			p.Solve(plan.Request{Pods: gone[0].Pods, Remove: gone, Quick: true})
		}
		b.Run("first/"+cpu, func(b *testing.B) {
			for b.Loop() {
				whatIf(w.planner(), 0)
			}
		})
		b.Run("later/"+cpu, func(b *testing.B) {
			p := w.planner()
			whatIf(p, 0)
			for i := 0; b.Loop(); i++ {
				whatIf(p, i)
			}
		})
	}
}
