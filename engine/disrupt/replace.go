package disrupt

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// replace plans what stands in for the nodes that r removes. Mostly that is whatever their pods
// need; but a static pool keeps its count, and an operator who asks for a replacement expects a node.
func (s *survey) replace(w *world, kind apis.Kind, r plan.Request) *plan.Plan {
	byPool := map[string][]*cluster.Node{}
	var pools []string
	for _, n := range r.Remove {
		byPool[n.Pool], pools = append(byPool[n.Pool], n), append(pools, n.Pool)
	}
	swaps := func(pool string) bool {
		return kind == apis.Replacement || kind != apis.Empty && pool != "" && s.pools[pool].static()
	}
	if pools = distinct(pools); !slices.ContainsFunc(pools, swaps) {
		return s.spacious(w, r)
	}
	sum, w := &plan.Plan{}, w.fork()
	for _, pool := range pools {
		part := r
		part.Remove, part.Pods = byPool[pool], movable(byPool[pool])
		part.Avoid = func(n *cluster.Node) bool { return r.Avoid(n) || slices.Contains(names(r.Remove), n.Name) }
		var planned *plan.Plan
		switch {
		case !swaps(pool):
			planned = s.spacious(w, part)
		case s.pools[pool].static():
			planned = w.swap(part, len(part.Remove))
		case len(part.Pods) == 0:
			planned = w.swap(part, 1)
		default:
			part.Pools, part.Avoid = []string{pool}, func(*cluster.Node) bool { return true }
			planned = s.spacious(w, part)
		}
		w.book(part.Remove, planned)
		merge(sum, planned)
	}
	return sum
}

// swap launches a number of nodes in the pool of those that r removes, and places the pods after that.
func (w *world) swap(r plan.Request, count int) *plan.Plan {
	w.apply()
	capacity, err := w.planner.Capacity(r.Remove[0].Pool, count, r.Pins[""], r.Remove)
	if err != nil {
		return &plan.Plan{Unschedulable: []plan.Waiting{{Reason: err.Error()}}}
	}
	if len(r.Pods) == 0 {
		return capacity
	}
	after, fresh := w.fork(), map[string]*plan.Node{}
	for i, launch := range capacity.Launch {
		fresh[inventedName(after.invented+1+i)] = launch
	}
	after.book(nil, capacity)
	avoid := r.Avoid
	r.Avoid = func(n *cluster.Node) bool { return fresh[n.Name] == nil && avoid(n) }
	placed := after.solve(r)
	placed.Existing = slices.DeleteFunc(placed.Existing, func(p plan.Placement) bool {
		launch := fresh[p.Node.Name]
		if launch != nil {
			launch.Pods, launch.Requested = p.Pods, withPods(cluster.Node{Requested: launch.Requested}, p.Pods).Requested
		}
		return launch != nil
	})
	merge(capacity, placed)
	return capacity
}

func merge(sum, p *plan.Plan) {
	sum.Launch, sum.Existing = append(sum.Launch, p.Launch...), append(sum.Existing, p.Existing...)
	sum.Unschedulable = append(sum.Unschedulable, p.Unschedulable...)
	sum.PricePerHour += p.PricePerHour
}
