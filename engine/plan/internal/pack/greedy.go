package pack

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// window is how many items of a class one bin chooses among, which makes time linear in the
// number of items. This and the other constants of a fill were tuned on the benchmark's scenarios.
const window = 96

// temper is the leanings of a fill, which the search varies.
type temper struct {
	// size is the power of an item's value that its fit is multiplied by.
	size float64
	// guests scales the fit of items that could also go elsewhere.
	guests float64
	// evenness is the pull towards the average size, where ties force many bins.
	evenness float64
}

// usualTemper hardly favours large items. Taking those first uses up the lopsided
// ones, which the cheapest kinds need: at ten times this, plans cost up to 2% more.
var usualTemper = temper{size: 0.03, guests: 0.8, evenness: 0.02}

func (p *packer) varyTemper() {
	v := p.rng.Float64()
	p.temper = temper{size: 0.25 * p.rng.Float64(), guests: 0.6 + 0.45*p.rng.Float64(), evenness: 0.04 * v * v}
}

type packer struct {
	kinds []Kind
	items []Item
	// dims is one more than the last resource that an item needs; tied is whether any has ties.
	dims int
	tied bool
	// lanes is indexed by class. order puts the classes with the fewest kinds first.
	lanes, order []*lane
	// left is how many of each item are still to be packed, and slot where it stands in its lane.
	left, slot []int
	// yield is the share of its promised value that each kind held when it was last filled.
	yield  []float64
	steps  int
	rng    *rand.Rand
	temper temper

	tally, crowd Tally
	lp           simplex
	offered      []candidate
	open         []*candidate
	ranked       []ranked
}

// lane is the unpacked items of one class.
type lane struct {
	class int
	kinds []int
	// items[:live] have some left. The window is the end of those.
	items  []int
	live   int
	demand Vec
	// total is the demand before anything is packed, and ownCost its bulkCost once that is known.
	total   Vec
	ownCost float64
	// worth is, for each class, what its items save by riding in this lane's bins, relative to the lane's own.
	worth []float64
}

// window returns at least size items of a lane, and more until they count four times as many.
func (p *packer) window(l *lane, size int) []int {
	from := l.live
	for count := 0; from > 0 && (l.live-from < size || count < 4*size); count += p.left[l.items[from]] {
		from--
	}
	return l.items[from:l.live]
}

func newPacker(kinds []Kind, items []Item) *packer {
	p := &packer{kinds: kinds, items: items, dims: 3, left: make([]int, len(items)), slot: make([]int, len(items)),
		yield: make([]float64, len(kinds)), rng: rand.New(rand.NewPCG(1, 2)), temper: usualTemper}
	for i := range items {
		p.tied = p.tied || len(items[i].Ties) > 0
		for d := p.dims; d < Dims; d++ {
			if items[i].Need[d] > 0 {
				p.dims = d + 1
			}
		}
	}
	for k, kind := range kinds {
		for c, serves := range kind.Serves {
			if k == 0 {
				p.lanes = append(p.lanes, &lane{class: c})
			}
			if serves {
				p.lanes[c].kinds = append(p.lanes[c].kinds, k)
			}
		}
	}
	for i := range items {
		p.lanes[items[i].Class].total.Add(&items[i].Need, items[i].Count)
	}
	p.order = slices.Clone(p.lanes)
	slices.SortStableFunc(p.order, func(a, b *lane) int { return len(a.kinds) - len(b.kinds) })
	return p
}

// load makes picks the items to pack.
func (p *packer) load(picks []Pick) {
	for k := range p.yield {
		p.yield[k] = 1
	}
	for _, l := range p.lanes {
		l.items, l.demand = l.items[:0], Vec{}
	}
	for _, pick := range picks {
		it := &p.items[pick.Item]
		l := p.lanes[it.Class]
		l.items = append(l.items, pick.Item)
		l.demand.Add(&it.Need, pick.Count)
		p.left[pick.Item] = pick.Count
	}
	for _, l := range p.lanes {
		if l.live = len(l.items); l.live > window/2 {
			// Each window is then a fair sample, but for the items that need many bins, which must start early.
			p.rng.Shuffle(l.live, func(i, j int) { l.items[i], l.items[j] = l.items[j], l.items[i] })
			if p.tied {
				slices.SortStableFunc(l.items, func(a, b int) int { return p.binsFor(a)/3 - p.binsFor(b)/3 })
			}
		}
		for at, i := range l.items {
			p.slot[i] = at
		}
	}
}

// binsFor is the number of bins that an item's ties force on what is left of it.
func (p *packer) binsFor(i int) int {
	each := max(1, (&Tally{}).Allows(p.items[i].Ties, p.left[i]))
	return (p.left[i] + each - 1) / each
}

func (p *packer) take(b *Bin) {
	for _, pick := range b.Picks {
		it := &p.items[pick.Item]
		l := p.lanes[it.Class]
		l.demand.Add(&it.Need, -pick.Count)
		if p.left[pick.Item] -= pick.Count; p.left[pick.Item] == 0 {
			l.live--
			last, at := l.items[l.live], p.slot[pick.Item]
			l.items[at], l.items[l.live] = last, pick.Item
			p.slot[last], p.slot[pick.Item] = at, l.live
		}
	}
}

// untake undoes the latest take.
func (p *packer) untake(b *Bin) {
	for _, pick := range b.Picks {
		it := &p.items[pick.Item]
		l := p.lanes[it.Class]
		l.demand.Add(&it.Need, pick.Count)
		if p.left[pick.Item] == 0 {
			l.live++
		}
		p.left[pick.Item] += pick.Count
	}
}

// lead is the narrowest class that has items left, or nil.
func (p *packer) lead() *lane {
	for _, l := range p.order {
		if l.live > 0 {
			return l
		}
	}
	return nil
}

func (p *packer) greedy(yield func(Bin) bool) {
	for l := p.lead(); l != nil; l = p.lead() {
		b := p.options(l, 1)[0].Bin
		p.take(&b)
		if !yield(b) {
			return
		}
	}
}

// option is a filled bin. Its merit is the value that it holds for its cost: at best about 1.
type option struct {
	Bin
	merit float64
}

type ranked struct {
	kind int
	// promise is the merit of a perfect fill, and bonus what breaks ties between kinds.
	promise, bonus, rank float64
}

// options fills the most promising kinds around the lead's largest item, and returns the best first.
// It tries at least want kinds, and more while one might still do better.
func (p *packer) options(lead *lane, want int) (found []option) {
	const tolerance, patience = 0.001, 12_000
	o := p.outlook(lead)
	anchor := p.offer(lead, &o)
	p.ranked = p.ranked[:0]
	for _, k := range lead.kinds {
		if kind := &p.kinds[k]; p.items[anchor].Need.Fits(&kind.Room) {
			value := o.price.dotWithin(&kind.Room, &o.ceiling) + o.binPrice
			r := ranked{kind: k, promise: value / kind.Cost, bonus: o.bonus(k, kind.Cost)}
			r.rank = r.promise*p.yield[k] + r.bonus
			p.ranked = append(p.ranked, r)
			p.yield[k] += (1 - p.yield[k]) / 16
		}
	}
	p.steps += 40 * len(lead.kinds)
	best, start := -inf, p.steps
	for tried := 0; len(p.ranked) > 0; tried++ {
		top := 0
		for i := range p.ranked {
			if p.ranked[i].rank > p.ranked[top].rank {
				top = i
			}
		}
		r := p.ranked[top]
		if tried >= want && (r.rank < best+tolerance || tried >= 3 && p.steps-start > patience) {
			break
		}
		p.ranked = slices.Delete(p.ranked, top, top+1)
		b, value := p.fill(r.kind, &o)
		p.yield[r.kind] = min(1, value/p.kinds[r.kind].Cost/r.promise)
		cost := p.kinds[b.Kind].Cost
		merit := value/cost + o.bonus(b.Kind, cost)
		best = max(best, merit)
		if !slices.ContainsFunc(found, func(f option) bool { return f.Kind == b.Kind && f.Load == b.Load }) {
			found = append(found, option{b, merit})
		}
	}
	slices.SortStableFunc(found, func(a, b option) int { return cmp.Compare(b.merit, a.merit) })
	return found
}

// outlook is what the relaxation says about the items that are left.
type outlook struct {
	relaxation
	// ceiling is the most that one bin could hold; use is how much of the bought room the demand takes.
	ceiling, use Vec
	// guide is price with a little added for resources in surplus, lest they be left for last.
	guide Vec
	// minBins is how many bins the ties force; cost is that of the relaxation.
	minBins, cost float64
	evenness      float64
}

// peerWorth is the worth from which a class counts as being as well off in a lane's bins as in its own.
const peerWorth = 0.97

func (p *packer) outlook(lead *lane) (o outlook) {
	if lead.worth == nil {
		p.appraise(lead)
	}
	// Peers can ride with any narrower class, so the lead plans for its share of them.
	var peers Vec
	narrow := 0.0
	for _, l := range p.order {
		if l != lead && lead.worth[l.class] >= peerWorth {
			peers.Add(&l.demand, 1)
		} else if l == lead || lead.worth[l.class] == 0 {
			narrow += l.demand[2]
		}
	}
	share := lead.demand[2] / narrow
	demand := lead.demand
	for d := range demand {
		o.ceiling[d] = demand[d] + peers[d]
		demand[d] += share * peers[d]
	}
	if p.tied {
		o.minBins, o.evenness = p.forcedBins(lead), p.temper.evenness
	}
	o.relaxation = p.lp.solve(p.kinds, lead.kinds, &demand, &o.ceiling, o.minBins)
	var bought Vec
	for _, buy := range o.buys {
		o.cost += buy.amount * p.kinds[buy.kind].Cost
		for d := range p.dims {
			bought[d] += buy.amount * p.kinds[buy.kind].Room[d]
		}
	}
	for d := range p.dims {
		if demand[d] > 0 {
			o.use[d] = min(1, demand[d]/bought[d])
			o.guide[d] = o.price[d] + 0.1*o.use[d]*o.use[d]*o.cost/demand[d]
		}
	}
	return o
}

// bonus favours the kinds that the relaxation buys most of, which keeps the rest of the demand as
// cheap as it was. Where ties force many bins it favours the average size, so that each gets its share.
func (o *outlook) bonus(kind int, cost float64) float64 {
	if o.binPrice > 0 {
		return -o.evenness * math.Abs(math.Log(cost*o.bins/o.cost))
	}
	for _, buy := range o.buys {
		if buy.kind == kind && buy.amount >= 1 {
			return 0.004 * buy.amount / o.bins
		}
	}
	return 0
}

// appraise compares, for each class that is packed after the lead, what it costs in its own
// kinds with what it would cost in those that it shares with the lead.
func (p *packer) appraise(lead *lane) {
	lead.worth = make([]float64, len(p.lanes))
	var shared []int
	for _, l := range p.order[slices.Index(p.order, lead)+1:] {
		shared = slices.DeleteFunc(append(shared[:0], lead.kinds...), func(k int) bool { return !p.kinds[k].Serves[l.class] })
		if len(shared) == 0 {
			continue
		}
		if l.ownCost == 0 {
			l.ownCost = p.bulkCost(l, l.kinds)
		}
		if cost := p.bulkCost(l, shared); cost > 0 {
			lead.worth[l.class] = min(1, l.ownCost/cost)
		}
	}
}

// bulkCost is the cost of all of a class's items in fractions of some kinds.
func (p *packer) bulkCost(l *lane, kinds []int) float64 {
	unbounded := Vec{inf, inf, inf, inf, inf, inf, inf, inf}
	r := p.lp.solve(p.kinds, kinds, &l.total, &unbounded, 0)
	return r.price.dot(&l.total)
}

// forcedBins is the most bins that one rule needs for the lane's window.
func (p *packer) forcedBins(l *lane) (bins float64) {
	items := p.window(l, window)
	for _, i := range items {
		p.crowd.Add(p.items[i].Ties, p.left[i])
	}
	for _, i := range items {
		for _, tie := range p.items[i].Ties {
			if r := p.crowd.rules[tie.Rule]; tie.Owner && tie.Members > 0 {
				bins = max(bins, math.Ceil(float64(min(r.members, r.owners))/float64(tie.Cap)))
			}
		}
	}
	for _, i := range items {
		p.crowd.Add(p.items[i].Ties, -p.left[i])
	}
	return bins
}
