package plan

import (
	"iter"
	"math"
	"slices"

	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// purchase is the nodes bought for some items.
type purchase struct {
	items []item
	// left counts by item what has no node; unplaced sums the pods of those.
	left     []int
	unplaced int
	bins     []*bin
	cost     float64
	budget   budget
	// tight is true once an account could not pay; refusal is the last that could not.
	tight   bool
	refusal int
	// frugal spares the accounts rather than money. ranked buys for one priority at a time.
	// modest buys a large size only for an item that no other of its tier holds.
	frugal, ranked, modest bool
	// tiered is true if it bought in one tier while items waited for another.
	tiered bool
	// stretch, from 1 up, picks the roomier offer that such a tier's first bin is swapped for.
	stretch int
}

// bin is a node to buy. class is every option that all its items accept.
type bin struct {
	offer *offer
	class *class
	load  pack.Vec
	picks []pack.Pick
}

// buy packs the items at the least cost. If limits or quota leave some over, it tries whether the
// right ones were left, and whether other sizes would have held more.
func (q *problem) buy(items []item, effort int) *purchase {
	// In a larger plan the last node of a tier hardly matters.
	const stretchedBins = 12
	best := q.purchase(purchase{items: items}, effort)
	if best.tiered && len(best.bins) <= stretchedBins && !q.Quick {
		for nth := 1; nth <= 2; nth++ {
			if u := q.purchase(purchase{items: items, stretch: nth}, effort/4); u.unplaced <= best.unplaced && u.cost < best.cost {
				best = u
			}
		}
	}
	if best.unplaced == 0 || !best.tight {
		return best
	}
	ranked := slices.ContainsFunc(items, func(it item) bool { return it.priority != items[0].priority })
	frugal := q.purchase(purchase{items: items, tight: true, frugal: true}, effort/4)
	if frugal.unplaced == 0 {
		return frugal
	}
	if ranked {
		best = q.purchase(purchase{items: items, tight: true, ranked: true}, effort/4)
		frugal = q.purchase(purchase{items: items, tight: true, ranked: true, frugal: true}, effort/4)
	}
	// Where some pods wait anyway, a few more are not worth any price.
	const premium = 1.25
	total := 0
	for i := range items {
		total += items[i].pods(items[i].count)
	}
	if frugal.unplaced < best.unplaced && frugal.cost*float64(total-best.unplaced) <= premium*best.cost*float64(total-frugal.unplaced) {
		return frugal
	}
	return best
}

func (it *item) pods(n int) int {
	if it.whole {
		return n * len(it.lots)
	}
	return n
}

func (q *problem) purchase(u purchase, effort int) *purchase {
	u.budget, u.left, u.refusal = q.budgetWithout(q.removed), make([]int, len(u.items)), -1
	for i := range u.items {
		u.left[i] = u.items[i].count
	}
	return q.withoutLargeNodes(q.buyLeft(u, effort), effort/4)
}

func (b *bin) large() bool { return b.offer.size.VCPUs > largeVCPUs && !b.offer.prepaid }

// withoutLargeNodes buys smaller nodes for the pods of the large ones, unless the plan would cost largePremium more.
func (q *problem) withoutLargeNodes(u *purchase, effort int) *purchase {
	if u.frugal || !slices.ContainsFunc(u.bins, (*bin).large) {
		return u
	}
	v := *u
	v.bins, v.left, v.budget.left, v.modest, v.unplaced = nil, slices.Clone(u.left), slices.Clone(u.budget.left), true, 0
	price := u.cost
	for _, b := range u.bins {
		if !b.large() {
			v.bins = append(v.bins, b)
			continue
		}
		v.budget.charge(b.offer, -1)
		v.cost, price = v.cost-b.offer.cost, price-b.offer.cost+float64(b.offer.price)
		for _, pick := range b.picks {
			v.left[pick.Item] += pick.Count
		}
	}
	if modest := q.buyLeft(v, effort); modest.unplaced <= u.unplaced && modest.cost <= price*(1+largePremium) {
		return modest
	}
	return u
}

// buyLeft buys in rounds. Each packs the items of one tier as if money were the only limit,
// and keeps the bins until an account runs out; the next round sees only what is still affordable.
func (q *problem) buyLeft(u purchase, effort int) *purchase {
	// Up to this many pods, a round that may be cut short is still worth the search.
	const searchedPods = 300
	stuck := make([]bool, len(u.items))
	for round := 0; ; round++ {
		r := q.nextRound(&u, stuck)
		if len(r.items) == 0 {
			break
		}
		if round == 0 && len(r.others) > 0 {
			effort /= 2 // several tiers share it
		}
		var bins iter.Seq[pack.Bin]
		switch {
		case !u.tight:
			bins = slices.Values(pack.Pack(r.menu.kinds, r.items, effort))
		case r.demand[dimPods] <= searchedPods:
			bins = slices.Values(pack.Pack(r.menu.kinds, r.items, effort/(1+round)))
		default:
			bins = pack.Stream(r.menu.kinds, r.items)
		}
		for packed := range bins {
			b := &bin{offer: r.menu.offers[packed.Kind], picks: slices.Clone(packed.Picks)}
			for i := range b.picks {
				b.picks[i].Item = r.index[b.picks[i].Item]
			}
			if !q.commit(&u, b, stuck) {
				break
			}
		}
		q.topUpAll(&u, u.bins[r.firstBin:], r.others)
		if len(r.others) > 0 && len(u.bins) > r.firstBin {
			if u.tiered = true; u.stretch > 0 {
				q.stretch(&u, slices.MinFunc(u.bins[r.firstBin:], func(a, b *bin) int { return a.offer.rank - b.offer.rank }), r.others, u.stretch)
			}
		}
	}
	for i, n := range u.left {
		u.unplaced += u.items[i].pods(n)
	}
	return &u
}

// round is the items to pack next. index gives their place in the purchase; others are those of later rounds.
type round struct {
	items         []pack.Item
	index, others []int
	demand        pack.Vec
	menu          *menu
	firstBin      int
}

// nextRound takes the items of the least preferred tier first. Their nodes must be bought
// anyway, and the room left in them may spare a node of a better tier.
func (q *problem) nextRound(u *purchase, stuck []bool) (r round) {
	affordable, small := map[*class]*class{}, map[*class]*class{}
	narrowed := func(known map[*class]*class, c *class, keep func(*offer) bool) *class {
		if known[c] == nil {
			known[c] = q.subset(c, func(o option) places { return keepIf(keep(o.offer)) })
		}
		return known[c]
	}
	classOf := func(it *item) *class {
		c := it.class
		if u.tight {
			c = narrowed(affordable, c, u.budget.affords)
		}
		if u.modest {
			modest := narrowed(small, c, func(o *offer) bool { return o.size.VCPUs <= largeVCPUs })
			if best := modest.first(&it.need); best != nil && best.tier == c.first(&it.need).tier {
				return modest
			}
		}
		return c
	}
	type turn struct{ priority, tier int }
	turns, first := make([]turn, len(u.items)), turn{math.MinInt, math.MinInt}
	for i := range u.items {
		if u.left[i] == 0 || stuck[i] {
			continue
		}
		it := &u.items[i]
		best := classOf(it).first(&it.need)
		if stuck[i] = best == nil; stuck[i] {
			continue
		}
		t := turn{tier: best.tier}
		if u.ranked {
			t.priority = int(it.priority)
		}
		if turns[i] = t; t.priority > first.priority || t.priority == first.priority && t.tier > first.tier {
			first = t
		}
	}
	var classes []*class
	for i := range u.items {
		switch it := &u.items[i]; {
		case u.left[i] == 0 || stuck[i]:
		case turns[i] != first:
			r.others = append(r.others, i)
		default:
			at := slices.Index(classes, classOf(it))
			if at < 0 {
				at, classes = len(classes), append(classes, classOf(it))
			}
			if r.items == nil {
				r.items, r.index = make([]pack.Item, 0, len(u.items)-i), make([]int, 0, len(u.items)-i)
			}
			r.items, r.index = append(r.items, pack.Item{Need: it.need, Class: at, Count: u.left[i], Ties: it.ties}), append(r.index, i)
			r.demand.Add(&it.need, u.left[i])
		}
	}
	r.firstBin = len(u.bins)
	if u.frugal {
		r.menu = newMenu(classes, &r.demand, func(o *offer) (float64, bool) { return u.budget.strain(o) + o.cost*1e-4, o.tier == first.tier })
	} else if len(r.items) > 0 {
		r.menu = q.menuOf(classes, first.tier, &r.demand)
	}
	return r
}

// commit buys a bin, or as much of it as minValues allows. It reports false if an account cannot pay.
func (q *problem) commit(u *purchase, b *bin, stuck []bool) bool {
	pl, tier := b.offer.pool, b.offer.tier
	for q.measure(u, b); q.unmetMinValues(pl, b.class, &b.load) != nil; {
		switch last := &b.picks[len(b.picks)-1]; {
		case last.Count > 1:
			last.Count -= (last.Count + 3) / 4
		case len(b.picks) > 1:
			b.picks = b.picks[:len(b.picks)-1]
		default:
			stuck[last.Item] = true
			return true
		}
		q.measure(u, b)
		for _, o := range b.class.options {
			if o.pool == pl && o.tier == tier && b.load.Fits(&o.room) && u.budget.affords(o.offer) {
				b.offer = o.offer
				break
			}
		}
	}
	if short := u.budget.short(b.offer); short >= 0 {
		if u.tight = true; !u.budget.accounts[short].reservation {
			u.refusal = short
		}
		return false
	}
	u.budget.charge(b.offer, 1)
	u.bins, u.cost = append(u.bins, b), u.cost+b.offer.cost
	for _, pick := range b.picks {
		u.left[pick.Item] -= pick.Count
	}
	return true
}

func (q *problem) measure(u *purchase, b *bin) {
	b.class, b.load = u.items[b.picks[0].Item].class, pack.Vec{}
	for _, pick := range b.picks {
		b.class = q.meet(b.class, u.items[pick.Item].class)
		b.load.Add(&u.items[pick.Item].need, pick.Count)
	}
}
