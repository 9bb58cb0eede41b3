package disrupt

import (
	"cmp"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

func rollsOut(kind apis.Kind) bool { return kind == apis.Drift || kind == apis.Expiry }

// NextWave picks those of a roll-out's remaining nodes that can start now, or says why none can.
// It is done when none of them exists or needs to go any longer, and also, with a reason in why,
// when the roll-out must stop because its replacements are born drifted. Forcing skips the budgets.
func NextWave(in Input, kind apis.Kind, remaining []string, forced bool) (nodes []string, why string, done bool) {
	s := newSurvey(in)
	var due []*cluster.Node
	for _, name := range distinct(remaining) {
		if n := s.snap.Node(name); n != nil && !n.Deleting && s.cause(n, kind) != "" {
			due = append(due, n)
		}
	}
	if len(due) == 0 {
		return nil, "", true
	}
	most := len(due)
	if p := s.pools[due[0].Pool]; kind == apis.Drift && !forced {
		if r := s.bornDrifted(p); r != nil {
			return nil, r.text, true
		}
		if s.untried(p, due) {
			most = 1
		}
	}
	var first *refusal
	wave := s.wave(kind, due, most, forced, s.newRation(), func(n *cluster.Node, r *refusal) { first = cmp.Or(first, r.of(n)) })
	if len(wave) == 0 {
		return nil, first.text, false
	}
	return names(wave), "", false
}

// untried reports whether a roll-out is to bring about something that a launch may fail to,
// and that no node of the pool shows yet. One node then goes first, alone.
func (s *survey) untried(p *pool, due []*cluster.Node) bool {
	drift, _ := p.standard.driftOf(due[0])
	return slices.Contains([]string{versionDrift, imageDrift, identityDrift}, drift.Reason) &&
		!slices.ContainsFunc(p.nodes, func(n *cluster.Node) bool { return n.Initialized && s.cause(n, apis.Drift) == "" })
}

// wave takes nodes as far as budgets and guards allow, and charges them to the budgets.
func (s *survey) wave(kind apis.Kind, due []*cluster.Node, most int, forced bool, rationed *ration, skip func(*cluster.Node, *refusal)) (wave []*cluster.Node) {
	for _, n := range inTurn(kind, due) {
		if len(wave) == most {
			break
		}
		var r *refusal
		if s.departs(n) {
			r = blocked("it is being removed already")
		} else if r = s.guarded(n, kind); r == nil && !forced {
			r = s.unaffordable(n, kind)
		}
		if r == nil && kind != apis.Repair {
			r = rationed.check(n)
		}
		if r != nil {
			skip(n, r)
			continue
		}
		rationed.take(n)
		s.charge(n)
		wave = append(wave, n)
	}
	return wave
}

// unaffordable says why the budgets have no room for a node. Karpenter's expiry ignores them, so
// that a lifetime is a promise; here a node past its time may always go, but only on its own.
func (s *survey) unaffordable(n *cluster.Node, kind apis.Kind) *refusal {
	p := s.pools[n.Pool]
	if p == nil || kind == apis.Repair || p.allowance(reasonOf(kind)) > 0 || kind == apis.Expiry && s.overdue(n) && p.staying == len(p.nodes) {
		return nil
	}
	return p.overBudget(reasonOf(kind))
}

func (s *survey) charge(n *cluster.Node) {
	if p := s.pools[n.Pool]; p != nil {
		p.staying--
		p.consumed++
	}
}

// inTurn orders a roll-out: by deadline for expiry, and otherwise empty nodes and then the oldest.
func inTurn(kind apis.Kind, nodes []*cluster.Node) []*cluster.Node {
	load := func(n *cluster.Node) int {
		if slices.ContainsFunc(n.Pods, (*cluster.Pod).Reschedulable) {
			return 1
		}
		return 0
	}
	return slices.SortedFunc(slices.Values(nodes), func(a, b *cluster.Node) int {
		if kind == apis.Expiry {
			return cmp.Or(Expires(a).Compare(Expires(b)), byName(a, b))
		}
		return cmp.Or(load(a)-load(b), a.Created.Compare(b.Created), byName(a, b))
	})
}

// stalled reports whether a pool's roll-out could not start even if it were approved.
func (f *pass) stalled(p *pool, kind apis.Kind) bool {
	return p.limits[karpv1.DisruptionReasonDrifted].Now == 0 || f.Paused[apis.Scope{Kind: kind, Pool: p.Name}]
}

func (f *pass) pickRollout(p *pool, kind apis.Kind) []pick {
	var stop *refusal
	if kind == apis.Drift {
		stop = f.bornDrifted(p)
	}
	var due []*cluster.Node
	wait := func(n *cluster.Node, r *refusal) {
		delete(f.result.Kept, n.Name)
		f.keep(n, "it is due for "+string(kind)+" ("+f.cause(n, kind)+"), but "+r.text)
	}
	for _, n := range f.open(p) {
		if _, drifted := f.result.Drifted[n.Name]; kind == apis.Drift && !drifted || kind == apis.Expiry && !f.expiring(n) {
			continue
		}
		// A guard that will lift by itself only delays the node's wave.
		if r := cmp.Or(stop, f.guarded(n, kind)); r != nil && !r.passing {
			wait(n, r)
		} else {
			due = append(due, n)
		}
	}
	if f.Budgeted {
		due = f.wave(kind, due, len(due), false, f.rationed, wait)
	}
	return f.pick(kind, p, due...)
}

// maxWaves bounds the what-ifs behind a roll-out's price. A longer one is priced in larger waves.
const maxWaves = 12

// waveSize is how many nodes a roll-out will take at a time, once its budgets are open.
func (p *pool) waveSize() int {
	a := p.limits[karpv1.DisruptionReasonDrifted]
	return cmp.Or(a.Now, a.Next, 1)
}

// foreseeWaves splits a pick as its budgets and PodDisruptionBudgets will.
func (f *pass) foreseeWaves(p pick) (waves [][]*cluster.Node) {
	rest := inTurn(p.kind, p.nodes)
	if !rollsOut(p.kind) || f.Budgeted {
		return [][]*cluster.Node{rest}
	}
	least, most := (len(rest)+maxWaves-1)/maxWaves, p.pool.waveSize()
	for len(rest) > 0 {
		size := 0
		for r := f.newRation(); size < len(rest) && (size < least || (size < most || most < 0) && r.check(rest[size]) == nil); size++ {
			r.take(rest[size])
		}
		waves, rest = append(waves, rest[:size]), rest[size:]
	}
	return waves
}

// planWaves places the pods of a pick wave by wave, and drops the nodes whose pods fit nowhere.
// Each existing node takes pods from one wave only, so that the waves add up.
func (f *pass) planWaves(p pick, pin apis.Pin) (nodes []*cluster.Node, sum *plan.Plan) {
	sum = &plan.Plan{}
	used := map[string]bool{}
	for _, wave := range f.foreseeWaves(p) {
		for tries := 0; len(wave) > 0; tries++ {
			r := request(wave, pin, func(n *cluster.Node) bool { return used[n.Name] || f.unfit(n) })
			r.Quick = len(nodes) > 0
			planned := f.replace(f.world, p.kind, r)
			if len(planned.Unschedulable) > 0 {
				wave = f.dropStuck(p.kind, wave, planned, tries == maxRetries)
				continue
			}
			for _, placed := range planned.Existing {
				used[placed.Node.Name] = true
			}
			nodes = append(nodes, wave...)
			merge(sum, planned)
			break
		}
	}
	return nodes, sum
}

// maxRetries is how often a wave is planned again without its stuck nodes.
const maxRetries = 3

// dropStuck keeps, with the reason, the nodes of a wave that a plan has found no replacement for.
func (f *pass) dropStuck(kind apis.Kind, wave []*cluster.Node, p *plan.Plan, all bool) []*cluster.Node {
	stuck := map[string]*refusal{}
	for _, w := range p.Unschedulable {
		for _, pod := range w.Pods {
			stuck[pod.Node] = cmp.Or(stuck[pod.Node], homeless(plan.Waiting{Pods: []*cluster.Pod{pod}, Reason: w.Reason}))
		}
	}
	return slices.DeleteFunc(slices.Clone(wave), func(n *cluster.Node) bool {
		r := stuck[n.Name]
		if r == nil && (all || len(stuck) == 0) {
			r = homeless(p.Unschedulable[0])
		}
		if r != nil {
			f.result.Kept[n.Name] = "it should go (" + f.cause(n, kind) + "), but " + r.text
		}
		return r != nil
	})
}

// asRollout widens an action's ceiling. Waves are planned afresh while pods come and go, and may
// each round up to whole nodes, so the bound is the dearer of the estimate and a swap of like for
// like, with the margin of the fallbacks once for them and once for that rounding.
func (f *pass) asRollout(a *Action) {
	c := &a.Change
	c.CeilingPerHour = max(c.CeilingPerHour, max(c.PricePerHour, f.price(a.Remove))*(1+2*plan.FallbackMargin)).Round()
	// NextWave keeps a workload's replicas in different waves, so only a single node takes one down.
	var dark []string
	for _, n := range a.Remove {
		dark = append(dark, f.dark([]*cluster.Node{n})...)
	}
	c.Dark = bounded(distinct(dark))
}
