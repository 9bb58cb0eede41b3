package plan

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// problem is one Request, made ready for attempts.
type problem struct {
	*Planner
	Request
	preferences bool
	// groups can be placed, and stand in placing order. all has every group, by index.
	groups, all []*group
	// removed are the hosts of Remove, and moved the bound pods of Pods whose host stays.
	removed []*host
	moved   []*cluster.Pod
	// dynamic selects the pools that grow with demand, and launchable what this request may buy in them.
	dynamic, launchable selection

	counters  []*counter
	byTerm    map[*term]*counter
	watched   termIndex
	hostRules int
	domains   map[domainsKey][]int
}

// Solve places pods on the nodes that exist or are starting, and buys the cheapest nodes that it can find for the rest.
func (p *Planner) Solve(req Request) *Plan {
	if len(req.Pods) == 0 {
		return &Plan{}
	}
	plan := p.solve(req)
	if !req.Quick && len(plan.Launch)+len(plan.Unschedulable) > 0 {
		return cmp.Or(p.recall(req), plan)
	}
	return plan
}

func (p *Planner) solve(req Request) *Plan {
	q := p.newProblem(req, !p.Snapshot.Settings().IgnorePreferences)
	best := q.search()
	if !q.preferences || !slices.ContainsFunc(q.groups, func(g *group) bool { return len(g.stances) > 1 }) ||
		best.missing() == 0 && (req.Quick || len(best.bins) == 0) {
		return best.plan()
	}
	// Planning without the preferences gives their price, and shows whether they cost other pods their place.
	plain := p.newProblem(req, false).search()
	if plain.missing() < best.missing() {
		return plain.plan()
	}
	plan := best.plan()
	plan.PreferencesPerHour = plan.PricePerHour
	for _, b := range plain.bins {
		plan.PreferencesPerHour -= b.offer.price
	}
	plan.PreferencesPerHour = max(0, plan.PreferencesPerHour.Round())
	return plan
}

func (p *Planner) newProblem(req Request, preferences bool) *problem {
	p.topology()
	q := &problem{Planner: p, Request: req, preferences: preferences, all: p.groupsOf(req.Pods)}
	q.removed = p.hostsOf(req.Remove)
	q.dynamic, q.launchable = p.launchable(req)
	gone := make(map[string]bool, len(q.removed))
	for _, h := range q.removed {
		gone[h.Name] = true
	}
	for _, pod := range req.Pods {
		if pod.Node != "" && !gone[pod.Node] && p.fleet.byName[pod.Node] != nil {
			q.moved = append(q.moved, pod)
		}
	}
	q.groups = make([]*group, 0, len(q.all))
	for _, g := range q.all {
		if g.obstacle == nil {
			q.addStances(g)
			q.groups = append(q.groups, g)
		}
	}
	q.link()
	inPlacingOrder(q.groups)
	return q
}

// hostsOf leaves out repeats, and the nodes that the Snapshot does not have.
func (p *Planner) hostsOf(nodes []*cluster.Node) (hosts []*host) {
	for _, n := range nodes {
		if h := p.hosts().byName[n.Name]; h != nil {
			hosts = append(hosts, h)
		}
	}
	slices.SortFunc(hosts, func(a, b *host) int { return a.index - b.index })
	return slices.Compact(hosts)
}

// launchable states a request's pools and pins as requirements.
func (p *Planner) launchable(req Request) (dynamic, launchable selection) {
	var static []string
	for _, pl := range p.poolList() {
		if pl.static() {
			static = append(static, pl.Name)
		}
	}
	dynamic = anyNode
	if len(static) > 0 {
		dynamic = selection{{newRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpNotIn, static...)}}
	}
	launchable = dynamic.and(selection{pinTerm(req.Pins[""])})
	if req.Pools != nil {
		launchable = launchable.and(selection{{newRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpIn, req.Pools...)}})
	}
	if pinned := slices.DeleteFunc(slices.Sorted(maps.Keys(req.Pins)), func(name string) bool { return name == "" }); len(pinned) > 0 {
		each := selection{{newRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpNotIn, pinned...)}}
		for _, name := range pinned {
			each = append(each, append(pinTerm(req.Pins[name]), equals(karpv1.NodePoolLabelKey, name)))
		}
		launchable = launchable.and(each)
	}
	return dynamic, launchable
}

// effort is the number of packer steps, of a few nanoseconds each, to spend on bettering a first answer.
func (q *problem) effort() int {
	if q.Quick {
		return 12_000
	}
	return min(400_000+150*len(q.Pods), 4_000_000)
}

// search returns the best of a few attempts. How the pods that a spread leaves over are dealt
// to zones decides whole nodes in a small plan, and next to nothing in a large one.
func (q *problem) search() *attempt {
	const triedPods, mostTries = 1200, 8
	tries := min(mostTries, triedPods/len(q.Pods))
	if q.Quick {
		tries = min(tries, 2)
	}
	if !slices.ContainsFunc(q.counters, func(c *counter) bool { return !c.axis.hostname }) {
		tries = 1
	}
	effort := q.effort()
	if q.hostRules > 0 {
		// Such rules force many small nodes, where a first answer is furthest from the best.
		if effort *= 3; !q.Quick {
			effort = max(effort, min(8_000*len(q.Pods), 8_000_000))
		}
	}
	if tries < 2 {
		return q.settle(leanEven, effort)
	}
	best := q.settle(leanEven, effort/tries)
	try := func(leaning, effort int) {
		if a := q.settle(leaning, effort); cmp.Or(a.missing()-best.missing(), cmp.Compare(a.cost+nodeCost/2, best.cost)) < 0 {
			best = a
		}
	}
	for leaning := leanTogether; leaning < tries && len(best.load) > 0; leaning++ {
		try(leaning, effort/tries)
	}
	if !q.Quick && len(best.bins) > 0 {
		try(best.leaning, effort)
	}
	return best
}

// missing counts the pods that could have a node and got none.
func (a *attempt) missing() int {
	n := a.unplaced
	for _, g := range a.groups {
		n += a.waiting(g)
	}
	return n
}

// settle repeats an attempt until every pod that the rules counted has a node. When limits or
// quota leave some without, their groups give up a preference, or else ask for less.
func (q *problem) settle(leaning, effort int) *attempt {
	// After this many rounds rations are halved, which bounds the rounds by the logarithm of the pods.
	const patientRounds = 8
	rations, refusal := map[*group]ration{}, -1
	for round := 0; ; round++ {
		a := &attempt{problem: q, leaning: leaning, rations: rations, placed: make([]int, len(q.all)), sent: make([]int, len(q.all)),
			load: map[region]float64{}, stopped: map[*group]*rule{}}
		if leaning > leanTogether {
			a.rng = rand.New(rand.NewPCG(uint64(leaning), 0))
		}
		a.assign()
		if a.purchase = (&purchase{}); len(a.lots)+len(a.gangs) > 0 {
			a.purchase = q.buy(a.newItems(), effort/(1+round))
		}
		if a.refusal < 0 || a.budget.ledger == nil {
			a.refusal = refusal
		}
		refusal = a.refusal
		short := map[*group]int{}
		for l, pods := range a.leftOver {
			if l.stance != l.loosest() || l.tangled() && l.bindsOthers() {
				short[l.group] += len(pods)
			}
		}
		if len(short) == 0 {
			return a
		}
		for g, n := range short {
			r := ration{stance: rations[g].stance + 1, pods: len(g.pods)}
			if r.stance >= len(g.stances) {
				r = ration{stance: len(g.stances) - 1, pods: a.sent[g.index] - n}
			}
			if round >= patientRounds && r.pods < len(g.pods) {
				r.pods /= 2
			}
			rations[g] = r
		}
	}
}

// bindsOthers reports whether the place of other pods may rest on this lot's having a node.
func (l *lot) bindsOthers() bool {
	return len(l.cell.axes) > 0 || slices.ContainsFunc(l.counted, func(c *counter) bool { return c.gathers })
}
