package plan

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// attempt is one try at a problem. It first gives each pod a host or a cell, one at a time as
// the scheduler would, so that every rule about domains holds. That leaves packing the cells'
// pods, in which only rules about one node remain.
type attempt struct {
	*problem
	// leaning breaks ties between cells: see pickCell.
	leaning int
	rng     *rand.Rand
	// rations holds back the groups that an earlier attempt could not buy for.
	rations map[*group]ration

	// placed counts by group the pods that have a host or a cell, and sent those that have a cell.
	placed, sent []int
	visited      []*host
	existing     []Placement
	lots         []*lot
	gangs        []*gang
	// load is the CPU sent to each region.
	load map[region]float64
	// stopped is the rule that last kept a group from every cell.
	stopped map[*group]*rule
	*purchase
}

// region is a cell's domain on its first axis.
type region struct {
	axis   *axis
	domain int
}

func (c *cell) region() region { return region{c.axes[0], c.domains[0]} }

// ration lets at most pods of a group have new nodes, and only from a stance on.
type ration struct{ stance, pods int }

// lot is pods of one group that go to new nodes of one cell.
type lot struct {
	*group
	stance *stance
	cell   *cell
	class  *class
	pods   []*cluster.Pod
}

// The leanings. Any higher one draws lots.
const (
	leanEven = iota
	leanTogether
)

func (a *attempt) waiting(g *group) int { return len(g.pods) - a.placed[g.index] }

func (a *attempt) next(g *group, n int) []*cluster.Pod {
	a.placed[g.index] += n
	end := a.placed[g.index]
	return g.pods[end-n : end : end]
}

// assign goes round the groups until none can move, and only then lets them give up a preference.
func (a *attempt) assign() {
	a.resetCounters()
	a.vacate()
	defer a.leave()
	a.keepPromises()
	open := slices.Clone(a.groups)
	for depth := 1; len(open) > 0; {
		moved, deeper := false, false
		open = slices.DeleteFunc(open, func(g *group) bool {
			before := a.waiting(g)
			a.advance(g, g.stances[:min(depth, len(g.stances))])
			moved = moved || a.waiting(g) < before && g.tangled()
			deeper = deeper || a.waiting(g) > 0 && depth < len(g.stances)
			return a.waiting(g) == 0 || !g.tangled() && depth >= len(g.stances)
		})
		if !moved && !deeper {
			return
		}
		if !moved {
			depth++
		}
	}
}

// target is a cell that holds a pod of some group, with the lot that gathers those pods.
type target struct {
	lot   *lot
	best  *offer
	order float64
}

// advance places as many pods of g as it can, each under the first stance that allows it.
func (a *attempt) advance(g *group, stances []stance) {
	type progress struct {
		finder
		targets []target
		known   bool
	}
	state := make([]progress, len(stances))
pods:
	for a.waiting(g) > 0 {
		for i := range stances {
			st, s := &stances[i], &state[i]
			if h := a.find(&s.finder, g, st); h != nil {
				a.seat(g, st, h)
				continue pods
			}
			allowed := a.waiting(g)
			if r, ok := a.rations[g]; ok {
				if allowed = min(allowed, r.pods-a.sent[g.index]); i < r.stance || allowed <= 0 {
					continue
				}
			}
			if !s.known {
				s.targets, s.known = a.targets(g, st), true
			}
			if a.send(g, st, s.targets, allowed) {
				continue pods
			}
		}
		return
	}
}

func (a *attempt) targets(g *group, st *stance) (targets []target) {
	var axes []*axis
	add := func(x *axis) {
		if !x.hostname && !slices.Contains(axes, x) {
			axes = append(axes, x)
		}
	}
	for _, r := range st.rules {
		add(r.axis)
	}
	for _, c := range g.counted {
		add(c.axis)
	}
	cells := a.cellsOf(st.choice.and(a.launchable), axes)
	for i := range cells {
		class := a.classFor(g, st, cells[i].choice)
		if best := class.first(&g.need); best != nil {
			t := target{lot: &lot{group: g, stance: st, cell: &cells[i], class: class}, best: best}
			if a.leaning > leanTogether {
				t.order = a.rng.Float64()
			}
			targets = append(targets, t)
		}
	}
	return targets
}

// classFor takes from a choice's class what only this group cannot use.
func (a *attempt) classFor(g *group, st *stance, c *choice) *class {
	class := a.classOf(c)
	for _, pl := range a.pools {
		if a.unmetMinValues(pl, class, &g.need) != nil {
			class = a.subset(class, func(o option) places { return keepIf(o.pool != pl) })
		}
	}
	for _, r := range st.rules {
		if r.kind == antiAffinity && r.axis.hostname && slices.ContainsFunc(a.Snapshot.Daemons, r.selects) {
			class = a.subset(class, func(o option) places { return keepIf(!slices.ContainsFunc(o.daemons.shapes, r.selects)) })
		}
	}
	return class
}

// send gives pods of g a cell: one pod if the next might need another cell, else up to most.
func (a *attempt) send(g *group, st *stance, targets []target, most int) bool {
	if slices.ContainsFunc(st.rules, boundRule.gathers) || slices.ContainsFunc(g.counted, func(c *counter) bool { return c.gathers }) {
		return a.gather(g, st, targets)
	}
	t := a.pickCell(g, st, targets)
	if t == nil {
		return false
	}
	if len(t.lot.cell.axes) > 0 {
		most = 1
	}
	if pods := a.dispatch(t.lot, most); t.lot.pods == nil {
		t.lot.pods, a.lots = pods, append(a.lots, t.lot)
	} else {
		t.lot.pods = append(t.lot.pods, pods...)
	}
	return true
}

// dispatch counts the next n pods of a lot's group into its cell.
func (a *attempt) dispatch(l *lot, n int) []*cluster.Pod {
	a.sent[l.index] += n
	l.count(l.stance, spot{cell: l.cell})
	if len(l.cell.domains) > 0 {
		a.load[l.cell.region()] += l.need[dimCPU] + 1
	}
	return a.next(l.group, n)
}

// pickCell returns the allowed target of the best tier and price. Among equals it takes the
// emptiest domain, for an even spread, or the fullest, which needs fewer nodes.
func (a *attempt) pickCell(g *group, st *stance, targets []target) (best *target) {
	for i := range targets {
		t := &targets[i]
		if r := a.broken(g, st, spot{cell: t.lot.cell}, false); r != nil {
			a.stopped[g] = r
			continue
		}
		if c := t.lot.cell; len(c.axes) > 0 && a.leaning == leanEven {
			t.order = a.load[c.region()]
		} else if len(c.axes) > 0 && a.leaning == leanTogether {
			t.order = -a.load[c.region()]
		}
		if best == nil || cmp.Or(t.best.tier-best.best.tier, dearer(t.best.cost, best.best.cost), cmp.Compare(t.order, best.order)) < 0 {
			best = t
		}
	}
	return best
}

// dearer compares costs, taking those within 1% as equal.
func dearer(a, b float64) int { return falseFirst(a > b*1.01, b > a*1.01) }

// gang is pods that a hostname affinity keeps on one new node.
type gang struct {
	lots  []*lot
	class *class
	need  pack.Vec
	tally pack.Tally
}

func (r boundRule) gathers() bool { return r.kind == affinity && r.axis.hostname }

// gather places one pod that has a hostname affinity, or that is the object of one.
func (a *attempt) gather(g *group, st *stance, targets []target) bool {
	join := func(to *gang) bool {
		need := to.need
		need.Add(&g.need, 1)
		fitting := slices.DeleteFunc(slices.Clone(targets), func(t target) bool {
			return to.class != nil && a.meet(to.class, t.lot.class).first(&need) == nil || slices.ContainsFunc(to.lots, t.lot.clashes)
		})
		t := a.pickCell(g, st, fitting)
		if t == nil || to.tally.Allows(t.lot.hostTies(), 1) == 0 {
			return false
		}
		l := *t.lot
		l.pods = a.dispatch(&l, 1)
		to.lots, to.need, to.class = append(to.lots, &l), need, a.meet(cmp.Or(to.class, l.class), l.class)
		to.tally.Add(l.hostTies(), 1)
		return true
	}
	// lonely returns an affinity that neither the gang nor a daemon meets, and that the pod cannot start by itself.
	lonely := func(in *gang) *rule {
		for _, r := range st.rules {
			if r.gathers() && !slices.ContainsFunc(in.lots, func(l *lot) bool { return slices.Contains(l.counted, r.counter) }) &&
				(r.self == 0 || !r.counter.members.empty()) && !a.daemonMeets(r, targets) {
				return r.rule
			}
		}
		return nil
	}
	fresh := &gang{}
	unmet := lonely(fresh)
	if unmet == nil {
		if !join(fresh) {
			return false
		}
		a.gangs = append(a.gangs, fresh)
		return true
	}
	// Each pod starts at another gang, so that they grow evenly.
	for i := range a.gangs {
		if to := a.gangs[(i+a.sent[g.index])%len(a.gangs)]; lonely(to) == nil && join(to) {
			return true
		}
	}
	a.stopped[g] = unmet
	return false
}

// daemonMeets reports whether every node of the targets runs a daemon that the rule selects.
func (a *attempt) daemonMeets(r boundRule, targets []target) bool {
	return slices.ContainsFunc(a.Snapshot.Daemons, r.selects) && !slices.ContainsFunc(targets, func(t target) bool {
		return slices.ContainsFunc(t.lot.class.options, func(o option) bool { return !slices.ContainsFunc(o.daemons.shapes, r.selects) })
	})
}
