package disrupt

import (
	"cmp"
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/words"
)

// Simulate says what removing exactly these nodes takes now, leaving room for the pending pods
// and for those of other nodes that are going. Held does not apply to them.
func Simulate(in Input, kind apis.Kind, nodes []string, opts Options) (Action, error) {
	var own []*cluster.Node
	for _, name := range distinct(nodes) {
		n := in.Planner.Snapshot.Node(name)
		if n == nil {
			return Action{}, invalid("node %s does not exist", name)
		}
		own = append(own, n)
	}
	if len(own) == 0 {
		return Action{}, invalid("no node is named")
	}
	if kind == apis.Eviction {
		return eviction(in.Planner, own...), nil
	}
	s := newSurvey(in)
	planned, r := s.simulate(kind, own, opts)
	if r != nil {
		return Action{}, r
	}
	return s.describe(kind, own, planned), nil
}

// Guarded is the part of Simulate that asks whether a guard keeps any of these nodes.
func Guarded(in Input, kind apis.Kind, nodes []string) error {
	s := newSurvey(in)
	for _, name := range nodes {
		if n := s.snap.Node(name); n != nil && !n.Deleting {
			if r := s.guarded(n, kind); r != nil {
				return r.of(n)
			}
		}
	}
	return nil
}

func (s *survey) simulate(kind apis.Kind, own []*cluster.Node, opts Options) (*plan.Plan, *refusal) {
	// The action's own nodes may be tainted or Consuming already, and must not be counted twice.
	for _, n := range own {
		if p := s.pools[n.Pool]; p != nil && s.departs(n) {
			p.staying++
			if n.Initialized && n.Ready {
				p.consumed--
			}
		}
	}
	var wait *refusal
	for _, n := range own {
		for _, r := range s.objections(n, kind, opts) {
			if r != nil && !r.passing {
				return nil, r.of(n)
			} else if r != nil && wait == nil {
				wait = r.of(n)
			}
		}
		s.charge(n)
	}
	if wait != nil {
		return nil, wait
	}
	if opts.Ready {
		return s.ready(own)
	}
	w := newWorld(s.Planner)
	optional := !opts.Forced && (kind == apis.Consolidation || kind == apis.Empty && !s.pools[own[0].Pool].static())
	theirs := w.reserve(s, own, !optional)
	for _, n := range own {
		if r := w.awaited(n); r != nil {
			return nil, r.of(n)
		}
	}
	// Pods that land on a node further down the same roll-out would be moved twice.
	r := request(own, opts.Pin, func(n *cluster.Node) bool {
		return !s.sound(n) || rollsOut(kind) && s.cause(n, kind) != "" || kind == apis.Migration && n.Pool == ""
	})
	var planned *plan.Plan
	if kind != apis.Consolidation {
		planned = s.replace(w, kind, r)
	} else if m := s.decide(w, r); m.refusal == nil || opts.Forced {
		planned = m.plan
	} else {
		return nil, m.refusal
	}
	if len(planned.Unschedulable) > 0 {
		return nil, homeless(planned.Unschedulable[0])
	}
	if !opts.Forced && len(planned.Launch) > 0 && len(theirs.Launch)+len(theirs.Unschedulable) > 0 {
		return planned, s.contested(own, planned, theirs)
	}
	return planned, nil
}

// objections lists what speaks against one node going. Some entries are nil.
func (s *survey) objections(n *cluster.Node, kind apis.Kind, opts Options) (out []*refusal) {
	p := s.pools[n.Pool]
	switch {
	case kind == apis.Migration && n.Pool != "":
		return []*refusal{invalid("NodePool %s manages it already; replace it instead", n.Pool)}
	case kind != apis.Migration && n.Pool == "":
		return []*refusal{invalid("no NodePool manages it; migrate it instead")}
	case kind != apis.Migration && p == nil:
		return []*refusal{invalid("its NodePool %s does not exist", n.Pool)}
	case n.Deleting && !opts.Ready:
		return []*refusal{invalid("it is being removed already")}
	case kind == apis.Consolidation && p.static():
		return []*refusal{invalid("pool %s is static; lower its replicas instead", p.Name)}
	case kind == apis.Empty && p.static() && p.staying <= int(*p.Spec.Replicas):
		return []*refusal{invalid("pool %s no longer has more nodes than replicas", p.Name)}
	case kind == apis.Empty && s.cause(n, kind) == "":
		return []*refusal{invalid("it is no longer empty: it holds %s", words.Count(len(n.Movable()), "pod"))}
	case s.cause(n, kind) == "" && (!opts.Ready || kind == apis.Repair):
		return []*refusal{invalid("it is no longer due for %s", kind)}
	}
	if !opts.Override {
		out = append(out, s.guarded(n, kind))
	}
	switch {
	case opts.Forced || opts.Ready || kind == apis.Empty && p.static():
		return out
	case kind == apis.Repair:
		return append(out, p.repairBrake())
	case kind == apis.Empty || kind == apis.Consolidation:
		if r := s.exempt(n, kind); r != nil {
			return append(out, r)
		}
		out = append(out, s.resting(n))
	}
	return append(out, s.unaffordable(n, kind))
}

// ready checks that the pods of own fit on initialized nodes, without taking the room of others.
func (s *survey) ready(own []*cluster.Node) (*plan.Plan, *refusal) {
	existing := func(avoid func(*cluster.Node) bool) plan.Request {
		r := request(own, apis.Pin{}, avoid)
		r.Pools = []string{}
		return r
	}
	unsound := func(n *cluster.Node) bool { return !s.sound(n) }
	theirsFirst := newWorld(s.Planner)
	theirs := theirsFirst.reserve(s, own, true)
	planned := theirsFirst.solve(existing(unsound))
	if len(planned.Unschedulable) == 0 {
		return planned, nil
	}
	// The others may have been put on this action's replacements although they fit elsewhere.
	oursFirst := newWorld(s.Planner)
	if ours := oursFirst.solve(existing(unsound)); len(ours.Unschedulable) == 0 {
		oursFirst.book(own, ours)
		if after := oursFirst.reserve(s, own, true); !after.PricePerHour.Exceeds(theirs.PricePerHour) && unplaced(after) <= unplaced(theirs) {
			return ours, nil
		}
		return nil, blocked("the room for pod %s is also needed by pods that are pending or leave other nodes", planned.Unschedulable[0].Pods[0].ID())
	}
	r := invalid("pod %s fits on no node that is ready", planned.Unschedulable[0].Pods[0].ID())
	r.passing = slices.ContainsFunc(s.snap.Nodes, func(n *cluster.Node) bool { return !n.Initialized && !n.Leaving }) &&
		len(s.Planner.Solve(existing(s.departs)).Unschedulable) == 0
	return nil, r
}

func unplaced(p *plan.Plan) (pods int) {
	for _, w := range p.Unschedulable {
		pods += len(w.Pods)
	}
	return pods
}

// homeless words a plan's failure.
func homeless(w plan.Waiting) *refusal {
	if len(w.Pods) == 0 {
		return invalid("no replacement can be launched: %s", w.Reason)
	}
	return invalid("pod %s would have nowhere to go: %s", w.Pods[0].ID(), cmp.Or(w.Reason, "no other node has room, and no pool can launch one for it"))
}
