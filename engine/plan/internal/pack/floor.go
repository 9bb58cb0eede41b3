package pack

import (
	"cmp"
	"slices"
)

// floor values each item so that no bin holds more value than it costs. No packing costs less than their total.
type floor struct {
	price Vec
	// rates lists for each class its kinds, by what they charge for one unit of value.
	rates [][]rate
	total float64
}

type rate struct {
	room *Vec
	cost float64
}

// of values an item at the rate of the best kind that holds it.
func (f *floor) of(it *Item) float64 {
	for _, r := range f.rates[it.Class] {
		if it.Need.Fits(r.room) {
			return r.cost * f.price.dot(&it.Need)
		}
	}
	return 0
}

// floorOf returns the best floor among a few prices: those of the relaxation of all picks and of the
// narrowest classes alone, and each rare resource by itself, which is exact for pods of one GPU.
func (p *packer) floorOf(picks []Pick) (best floor) {
	const narrowest = 4
	demands := make([]Vec, len(p.lanes))
	var all Vec
	for _, pick := range picks {
		it := &p.items[pick.Item]
		demands[it.Class].Add(&it.Need, pick.Count)
		all.Add(&it.Need, pick.Count)
	}
	lanes := slices.DeleteFunc(slices.Clone(p.order), func(l *lane) bool { return demands[l.class] == Vec{} })
	try := func(price Vec) {
		f := floor{price: price, rates: make([][]rate, len(p.lanes))}
		for _, l := range lanes {
			rates := make([]rate, 0, len(l.kinds))
			for _, k := range l.kinds {
				if value := price.dotWithin(&p.kinds[k].Room, &all); value > 0 {
					rates = append(rates, rate{&p.kinds[k].Room, p.kinds[k].Cost / value})
				}
			}
			slices.SortFunc(rates, func(a, b rate) int { return cmp.Compare(a.cost, b.cost) })
			f.rates[l.class] = rates
			p.steps += 20 * len(l.kinds)
		}
		for _, pick := range picks {
			f.total += f.of(&p.items[pick.Item]) * float64(pick.Count)
		}
		if best.rates == nil || f.total > best.total {
			best = f
		}
	}
	try(p.lp.solve(p.kinds, lanes[len(lanes)-1].kinds, &all, &all, 0).price)
	if len(lanes) > 1 {
		for _, l := range lanes[:min(len(lanes)-1, narrowest)] {
			try(p.lp.solve(p.kinds, l.kinds, &demands[l.class], &all, 0).price)
		}
	}
	for d := 3; d < p.dims; d++ {
		if all[d] > 0 {
			var alone Vec
			alone[d] = 1
			try(alone)
		}
	}
	return best
}

// Bound returns a cost that no packing goes below. For few items it is that of the best packing.
func Bound(kinds []Kind, items []Item) (total float64) {
	p := newPacker(kinds, items)
	for _, picks := range p.independent() {
		if exactSteps(picks) <= maxExactSteps {
			total += p.cost(p.exact(picks))
		} else {
			total += p.floorOf(picks).total
		}
	}
	return total
}
