package disrupt

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// contested refuses a plan whose new nodes would be filled by pods that have no node yet. Those
// reach a new node before any pod of own does, so the wave would fail its last check, having
// bought what their scale-up was not allowed to. without is what those pods get if nothing is replaced.
func (s *survey) contested(own []*cluster.Node, planned, without *plan.Plan) *refusal {
	w, fresh := newWorld(s.Planner), map[string]bool{}
	vacant := &plan.Plan{}
	for i, launch := range planned.Launch {
		twin := *launch
		twin.Pods, fresh[inventedName(1+i)] = nil, true
		vacant.Launch = append(vacant.Launch, &twin)
	}
	w.book(own, vacant)
	theirs := w.reserve(s, own, true).Existing
	first := slices.IndexFunc(theirs, func(p plan.Placement) bool { return fresh[p.Node.Name] })
	if first < 0 {
		return nil
	}
	r := request(own, apis.Pin{}, func(n *cluster.Node) bool { return !fresh[n.Name] && !s.sound(n) })
	if r.Remove, r.Pools = nil, []string{}; len(w.solve(r).Unschedulable) == 0 {
		return nil
	}
	rival := theirs[first].Pods[0]
	if len(without.Launch) == 0 {
		return blocked("pod %s would take the new node, as it can get none of its own; `joiner why pod/%[1]s` says why", rival.ID())
	}
	return blocked("pod %s needs a node too and would take the new one, so its scale-up comes first", rival.ID())
}
