package disrupt

import (
	"cmp"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// Urgent returns the spot evictions. Nothing holds them back, and they plan nothing:
// scale-up replaces the capacity once the node is draining.
func Urgent(in Input) (actions []Action) {
	for _, n := range in.Planner.Snapshot.Nodes {
		if n.Pool != "" && !n.Deleting && !Deadline(n).IsZero() {
			actions = append(actions, eviction(in.Planner, n))
		}
	}
	return actions
}

// pass is one call of Find.
type pass struct {
	*survey
	world  *world
	result Result
	// going names the nodes that this pass has picked. They receive no pods.
	going map[string]bool
	// rationed holds the nodes that are going already, or would start to now.
	rationed *ration
	// work is how many more what-ifs consolidation may try.
	work int
}

// Find makes one pass over the cluster.
func Find(in Input) Result {
	f := &pass{survey: newSurvey(in), world: newWorld(in.Planner), going: map[string]bool{}}
	f.result = Result{Kept: map[string]string{}, Drifted: map[string]Drift{}}
	f.world.reserve(f.survey, nil, false)
	f.rationed = f.newRation()

	// 1. What needs no judgement.
	for _, a := range Urgent(in) {
		f.add(a)
	}
	var pools []*pool
	for _, np := range f.snap.Pools {
		pools = append(pools, f.pools[np.Name])
		f.report(f.pools[np.Name])
	}
	for _, n := range f.snap.Nodes {
		if why := f.unavailable(n); n.Pool != "" && why != "" {
			f.keep(n, why)
		}
	}
	// 2. Pick nodes before placing any pod, so that none lands on a node that goes too.
	var picked, stalled []pick
	for _, p := range pools {
		picked = slices.Concat(picked, f.pickSick(p), f.pickEmpty(p), f.pickSurplus(p))
		var waiting []apis.Kind
		for _, kind := range []apis.Kind{apis.Expiry, apis.Drift} {
			if f.stalled(p, kind) {
				waiting = append(waiting, kind)
			} else {
				picked = append(picked, f.pickRollout(p, kind)...)
			}
		}
		for _, kind := range waiting {
			if f.Paused[apis.Scope{Kind: apis.Consolidation, Pool: p.Name}] { // there is nothing to make way for
				picked = append(picked, f.pickRollout(p, kind)...)
			} else {
				stalled = append(stalled, pick{kind: kind, pool: p})
			}
		}
	}
	f.place(picked)
	// 3. Consolidate what is left. A roll-out that cannot start must not hold that up.
	f.consolidate(pools)
	for _, r := range stalled {
		f.place(f.pickRollout(r.pool, r.kind))
	}
	f.result.Again = f.again
	return f.result
}

// pick is nodes that should go, before their pods have been placed.
type pick struct {
	kind  apis.Kind
	pool  *pool
	nodes []*cluster.Node
}

func (f *pass) pick(kind apis.Kind, p *pool, nodes ...*cluster.Node) []pick {
	if len(nodes) == 0 {
		return nil
	}
	for _, n := range nodes {
		f.going[n.Name] = true
	}
	return []pick{{kind, p, nodes}}
}

func (f *pass) place(picks []pick) {
	for _, p := range picks {
		key := keyOf(p.kind, p.nodes)
		nodes, planned := f.planWaves(p, f.Pins[key])
		if len(nodes) == 0 {
			continue
		}
		a := f.describe(p.kind, nodes, planned)
		if rollsOut(p.kind) && !f.Budgeted {
			f.asRollout(&a)
		}
		f.add(a)
	}
}

func (f *pass) add(a Action) {
	f.result.Actions = append(f.result.Actions, a)
	for _, n := range a.Remove {
		f.going[n.Name] = true
		delete(f.result.Kept, n.Name)
	}
	if a.Change.Pods > 0 && a.Kind != apis.Eviction || len(a.Plan.Launch) > 0 {
		f.world.book(a.Remove, a.Plan)
	}
}

// keep records why a node stays. The first reason stands, as the kinds are tried by urgency.
func (f *pass) keep(n *cluster.Node, why string) {
	if _, ok := f.result.Kept[n.Name]; !ok && !f.going[n.Name] {
		f.result.Kept[n.Name] = why
	}
}

// passes keeps the node for the first of the refusals, and reports whether there is none.
func (f *pass) passes(n *cluster.Node, refusals ...*refusal) bool {
	r := cmp.Or(refusals...)
	if r != nil {
		f.keep(n, r.text)
	}
	return r == nil
}

func (f *pass) report(p *pool) {
	for _, reason := range reasons {
		f.result.Budgets = append(f.result.Budgets, p.shown(reason))
	}
	f.result.Warnings = append(f.result.Warnings, p.budgets.warnings(p.Name)...)
	for _, r := range []*refusal{p.repairBrake(), f.bornDrifted(p)} {
		if r != nil {
			f.result.Warnings = append(f.result.Warnings, r.text)
		}
	}
	for _, n := range p.nodes {
		if drift, ok := p.standard.driftOf(n); ok {
			f.result.Drifted[n.Name] = drift
		}
	}
}

// unavailable says why no action at all may take a node.
func (f *pass) unavailable(n *cluster.Node) string {
	switch why, held := f.Held[n.Name]; {
	case n.Deleting:
		return "it is being removed"
	case held:
		return cmp.Or(why, "it is in another proposal")
	case f.departs(n):
		return "it is marked for removal"
	case f.pools[n.Pool] == nil:
		return "its NodePool " + n.Pool + " does not exist"
	case !n.Initialized:
		return "it is still starting"
	}
	return ""
}

// open lists the pool's nodes that an action may still take.
func (f *pass) open(p *pool) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *cluster.Node) bool { return f.going[n.Name] || f.unavailable(n) != "" })
}

// unfit is true of the nodes that a plan must not count on.
func (f *pass) unfit(n *cluster.Node) bool { return f.going[n.Name] || !f.sound(n) }

// sound reports whether a node can take pods now, and is staying.
func (s *survey) sound(n *cluster.Node) bool {
	what, _ := sickness(n)
	return n.Initialized && what == "" && !s.departs(n)
}

// maxRepairs bounds the what-ifs of one pool's repairs. The next pass takes the rest.
const maxRepairs = 20

func (f *pass) pickSick(p *pool) (picks []pick) {
	for _, n := range f.open(p) {
		what, due := sickness(n)
		switch {
		case what == "":
		case !f.reached(due):
			f.keep(n, what+"; it is replaced if that lasts until "+stamp(due))
		case len(picks) == maxRepairs:
			f.keep(n, what+"; other repairs come first")
		case f.passes(n, p.repairBrake(), f.guarded(n, apis.Repair)):
			picks = append(picks, f.pick(apis.Repair, p, n)...)
			if n.Ready {
				p.consumed++
			}
		}
	}
	return picks
}

func (f *pass) pickEmpty(p *pool) []pick {
	var nodes []*cluster.Node
	for _, n := range f.preferredFirst(apis.Empty, f.open(p)) {
		if p.static() || f.cause(n, apis.Empty) == "" || !f.passes(n, f.idle(n, apis.Empty)) {
			continue
		}
		if p.allowance(karpv1.DisruptionReasonEmpty) == 0 {
			f.keep(n, "it is empty, but "+p.overBudget(karpv1.DisruptionReasonEmpty).text)
			continue
		}
		nodes = append(nodes, n)
		p.consumed++
	}
	return f.pick(apis.Empty, p, nodes...)
}

// idle says why a node may not go merely to save money.
func (f *pass) idle(n *cluster.Node, kind apis.Kind) *refusal {
	if r := cmp.Or(f.spared(n), f.guarded(n, kind), f.exempt(n, kind)); r != nil {
		return r
	}
	return cmp.Or(f.resting(n), f.world.awaited(n))
}

func (f *pass) spared(n *cluster.Node) *refusal {
	if why, ok := f.Spared[n.Name]; ok {
		return blocked("%s", why)
	}
	return nil
}

// pickSurplus brings a static pool down to its replicas, whatever the budgets, as Karpenter does.
func (f *pass) pickSurplus(p *pool) []pick {
	if !p.static() {
		return nil
	}
	open := slices.DeleteFunc(slices.Clone(p.nodes), func(n *cluster.Node) bool {
		_, held := f.Held[n.Name]
		return held || f.going[n.Name] || f.departs(n)
	})
	progress := func(n *cluster.Node) float64 {
		if !n.Initialized {
			return 0
		}
		return weight(n)
	}
	slices.SortStableFunc(open, func(a, b *cluster.Node) int {
		return cmp.Or(cmp.Compare(progress(a), progress(b)), a.Created.Compare(b.Created))
	})
	var nodes []*cluster.Node
	for _, n := range f.preferredFirst(apis.Empty, open) {
		if len(nodes) < p.staying-int(*p.Spec.Replicas) && f.passes(n, f.spared(n), f.guarded(n, apis.Empty)) {
			nodes = append(nodes, n)
		}
	}
	p.consumed += len(nodes)
	return f.pick(apis.Empty, p, nodes...)
}

// preferredFirst moves to the front those of one pool's nodes that its waiting proposal has.
func (f *pass) preferredFirst(kind apis.Kind, nodes []*cluster.Node) []*cluster.Node {
	if len(nodes) == 0 {
		return nil
	}
	var first, rest []*cluster.Node
	preferred := f.Prefer[keyOf(kind, nodes[:1])]
	for _, n := range nodes {
		if slices.Contains(preferred, n.Name) {
			first = append(first, n)
		} else {
			rest = append(rest, n)
		}
	}
	return append(first, rest...)
}

// request is the what-if of removing nodes.
func request(nodes []*cluster.Node, pin apis.Pin, avoid func(*cluster.Node) bool) plan.Request {
	r := plan.Request{Pods: movable(nodes), Remove: nodes, Avoid: avoid}
	if pin != (apis.Pin{}) {
		r.Pins = map[string]apis.Pin{"": pin}
	}
	return r
}
