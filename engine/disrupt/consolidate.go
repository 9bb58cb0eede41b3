package disrupt

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

const (
	// A pass tries whatIfWork / nodes what-ifs, within these bounds, as each looks at every node.
	whatIfWork, minWhatIfs, maxWhatIfs = 300_000, 200, 800
	// maxMove is the most nodes in one consolidation, so that an operator can still review it.
	maxMove = 50
	// turn is how long one part of a pool has the attention, when it is too large for one pass.
	turn = 30 * time.Second
)

const underutilized = karpv1.DisruptionReasonUnderutilized

// consolidate looks for savings: first the moves that are waiting for an answer, then within
// each pool, so that pools can be supervised apart, and last across pools.
func (f *pass) consolidate(pools []*pool) {
	candidates := map[string]*cluster.Node{}
	bounced := f.bounced()
	for _, p := range pools {
		for _, n := range f.open(p) {
			if f.passes(n, f.idle(n, apis.Consolidation)) && f.passes(n, bounced[n.Name], f.unaffordable(n, apis.Consolidation)) &&
				f.sound(n) && f.cause(n, apis.Empty) == "" {
				candidates[n.Name] = n
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f.Prefer)) {
		var nodes []*cluster.Node
		for _, name := range distinct(f.Prefer[key]) {
			nodes = append(nodes, candidates[name])
		}
		if strings.HasPrefix(key, string(apis.Consolidation)+"/") && len(nodes) > 0 && !slices.Contains(nodes, nil) && f.admits(nil, nodes...) == nil {
			f.commit(nodes, key)
		}
	}
	busy := f.underway()
	for _, a := range f.result.Actions {
		for _, pool := range a.Pools {
			busy[pool] = busy[pool] || a.Kind == apis.Consolidation
		}
	}
	for name, n := range candidates {
		if busy[n.Pool] {
			f.keep(n, "pool "+n.Pool+" is consolidated one move at a time, and another comes first")
			delete(candidates, name)
		}
	}
	ranked := slices.SortedFunc(maps.Values(candidates), byName)
	sortByScore(ranked, f.promise)
	work := min(max(whatIfWork/max(1, len(f.snap.Nodes)), minWhatIfs), maxWhatIfs)
	var spare []*cluster.Node
	for _, p := range pools {
		own := slices.DeleteFunc(slices.Clone(ranked), func(n *cluster.Node) bool { return n.Pool != p.Name })
		if len(own) > 0 {
			f.work = max(4, work*len(own)/len(ranked))
			if !f.consolidatePool(p, own) {
				spare = append(spare, own[:min(len(own), 2)]...)
			}
		}
	}
	if slices.ContainsFunc(spare, func(n *cluster.Node) bool { return n.Pool != spare[0].Pool }) {
		f.work = work / 10
		sortByScore(spare, f.promise)
		f.commit(f.merge(spare).nodes, "")
	}
	for _, n := range ranked {
		if f.passes(n, f.admits(nil, n)) {
			f.keep(n, "nodes that promise a larger saving come first")
		}
	}
}

// consolidatePool proposes one move, and reports whether it found any.
func (f *pass) consolidatePool(p *pool, ranked []*cluster.Node) bool {
	var paying, rest []*cluster.Node
	yield := map[*cluster.Node]float64{}
	view, dearness := slices.Clone(f.inView(ranked, f.work/2)), f.dearness(p)
	sortByScore(view, dearness)
	for _, n := range view {
		if len(paying) >= 4*min(p.allowance(underutilized), maxMove) {
			break
		}
		if !f.passes(n, f.admits(nil, n)) {
			continue
		}
		if m := f.try([]*cluster.Node{n}); f.passes(n, m.refusal) {
			paying, yield[n] = append(paying, n), m.yield()
		} else {
			rest = append(rest, n)
		}
	}
	sortByScore(paying, func(n *cluster.Node) float64 { return yield[n] })
	sortByScore(paying, dearness)
	m := f.grow(move{}, paying)
	if m.nodes == nil {
		sortByScore(rest, f.promise)
		m = f.merge(rest)
	}
	// A node that saves nothing alone may fill the room left on another's replacement.
	if m.nodes != nil {
		m = f.grow(m, rest)
	}
	if m.nodes == nil || len(m.plan.Launch) > 0 {
		weighed := slices.Concat(paying, rest)
		sortByScore(weighed, dearness)
		if other := f.gather(weighed); other.saving.Exceeds(m.saving) {
			m = other
		}
	}
	return f.commit(m.nodes, "")
}

// landingTime is how long a running consolidation keeps the next from its pool. A drain that
// takes longer is stuck.
const landingTime = 10 * time.Minute

// underway names the pools with a consolidation whose nodes have yet to be drained. The scheduler
// may put their pods on any room, so a second move could not count on the room that it was planned
// with. And until the last has gone, it would get only the scraps of the budget.
func (s *survey) underway() map[string]bool {
	pools := map[string]bool{}
	for _, p := range s.snap.Proposals {
		if wave := p.Status.Wave; p.Spec.Kind == apis.Consolidation && wave != nil {
			for _, name := range wave.Nodes {
				if n := s.snap.Node(name); n != nil && !n.Is(karpv1.ConditionTypeInstanceTerminating) && !s.reached(wave.Since.Add(landingTime)) {
					pools[n.Pool] = true
				}
			}
		}
	}
	return pools
}

// inView returns at most n of ranked: the best half, and the others in turns, so that nodes
// that cannot move never hide those that can.
func (f *pass) inView(ranked []*cluster.Node, n int) []*cluster.Node {
	if len(ranked) <= n {
		return ranked
	}
	f.reached(f.now.Truncate(turn).Add(turn))
	best, others := ranked[:n/2], ranked[n/2:]
	from := int(uint64(f.now.Unix()) / uint64(turn.Seconds()) * uint64(n-n/2) % uint64(len(others)))
	return slices.Concat(best, others[from:], others[:from])[:n]
}

// admits says why nodes cannot join a move that holds set.
func (f *pass) admits(set []*cluster.Node, nodes ...*cluster.Node) *refusal {
	all := slices.Concat(set, nodes)
	for _, n := range nodes {
		if f.going[n.Name] || slices.Contains(set, n) {
			return invalid("it is in another move")
		}
		samePool := 0
		for _, o := range all {
			if o.Pool == n.Pool {
				samePool++
			}
		}
		if p := f.pools[n.Pool]; samePool > p.allowance(underutilized) {
			return p.overBudget(underutilized)
		}
		if r := f.world.awaited(n); r != nil {
			return r
		}
	}
	return f.rationed.check(nodes...)
}

func (f *pass) try(nodes []*cluster.Node) move {
	f.work -= 1 + len(nodes)/4 // larger moves cost more to plan
	r := request(slices.SortedFunc(slices.Values(nodes), byName), apis.Pin{}, f.unfit)
	r.Quick = true
	m := f.weigh(f.world, r)
	m.nodes = nodes
	return m
}

// pays reports whether the nodes that with has beyond without add enough to the saving.
func (f *pass) pays(with, without move, nodes ...*cluster.Node) bool {
	return with.refusal == nil && !f.required(nodes).Exceeds(with.saving-without.saving)
}

// grow adds to a move each of the candidates that pays for itself.
func (f *pass) grow(m move, candidates []*cluster.Node) move {
	rationed := f.rationed.forMove()
	rationed.take(m.nodes...)
	for _, n := range candidates {
		if len(m.nodes) == maxMove || f.work <= 0 && m.nodes != nil {
			break
		}
		if f.admits(m.nodes, n) != nil || rationed.check(n) != nil {
			continue
		}
		if next := f.try(append(slices.Clip(m.nodes), n)); f.pays(next, m, n) {
			m = next
			rationed.take(n)
		}
	}
	return m
}

// merge looks for nodes that save together although none does alone: runs of neighbours in
// the ranking, at growing lengths, and then pairs from further apart. It takes the best that it finds.
func (f *pass) merge(ranked []*cluster.Node) move {
	ranked = slices.DeleteFunc(slices.Clone(ranked), func(n *cluster.Node) bool { return f.admits(nil, n) != nil })
	var groups [][]*cluster.Node
	for from := 0; from < len(ranked) && len(groups) < f.work/3; from++ {
		for size := 2; size <= min(len(ranked)-from, maxMove) && f.admits(nil, ranked[from:from+size]...) == nil; size += 1 + size/6 {
			groups = append(groups, ranked[from:from+size])
		}
	}
	for j := 2; j < len(ranked) && len(groups) < f.work; j++ {
		for _, n := range ranked[:j-1] {
			groups = append(groups, []*cluster.Node{n, ranked[j]})
		}
	}
	var best move
	for _, group := range groups {
		if f.work <= 0 {
			break
		}
		if f.admits(nil, group...) != nil {
			continue
		}
		if m := f.try(group); m.refusal == nil && (best.nodes == nil || m.yield() > best.yield()) {
			best = m
		}
	}
	return f.prune(best)
}

// maxGathered is how many nodes of a zone are tried in every combination.
const maxGathered = 7

// gather returns the move that saves most among the first nodes of any one zone. Such nodes can
// share one large replacement, which wastes less on daemons and gaps than several small ones.
func (f *pass) gather(ranked []*cluster.Node) (best move) {
	groups, gathered := map[string][][]*cluster.Node{}, map[string]int{}
	for _, n := range ranked {
		zone := n.Zone()
		if gathered[zone]++; gathered[zone] > maxGathered {
			continue
		}
		for _, group := range groups[zone] {
			rationed := f.rationed.forMove()
			if rationed.take(group...); f.work <= 0 || f.admits(group, n) != nil || rationed.check(n) != nil {
				continue
			}
			m := f.try(append(slices.Clip(group), n))
			groups[zone] = append(groups[zone], m.nodes)
			if m.refusal == nil && m.saving.Exceeds(best.saving) {
				best = m
			}
		}
		groups[zone] = append(groups[zone], []*cluster.Node{n})
	}
	return f.prune(best)
}

// prune takes out of a move the nodes that only ride along.
func (f *pass) prune(m move) move {
	for _, n := range slices.Backward(m.nodes) {
		if len(m.nodes) > 1 {
			less := f.try(slices.DeleteFunc(slices.Clone(m.nodes), func(o *cluster.Node) bool { return o == n }))
			if less.refusal == nil && !f.pays(m, less, n) {
				m = less
			}
		}
	}
	return m
}

// commit plans a move in full and proposes it, under key if that is set.
func (f *pass) commit(nodes []*cluster.Node, key string) bool {
	if len(nodes) == 0 {
		return false
	}
	// The executor names nodes in this order, and must arrive at the same plan.
	nodes = slices.SortedFunc(slices.Values(nodes), byName)
	key = cmp.Or(key, keyOf(apis.Consolidation, nodes))
	m := f.decide(f.world, request(nodes, f.Pins[key], f.unfit))
	if m.refusal != nil {
		return false
	}
	a := f.describe(apis.Consolidation, nodes, m.plan)
	a.Key = key
	f.add(a)
	f.rationed.take(nodes...)
	for _, n := range nodes {
		f.charge(n)
	}
	return true
}
