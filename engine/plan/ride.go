package plan

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// topUpAll finds the items that accept an offer once for all its bins.
func (q *problem) topUpAll(u *purchase, bins []*bin, others []int) {
	riders := map[*offer][]int{}
	for _, b := range bins {
		list, known := riders[b.offer]
		if !known {
			list = slices.DeleteFunc(slices.Clone(others), func(i int) bool { return u.items[i].class.whereOf(b.offer) == 0 })
			riders[b.offer] = list
		}
		q.topUp(u, b, list)
	}
}

// topUp fills a bin's spare room with items of later rounds.
func (q *problem) topUp(u *purchase, b *bin, others []int) {
	if len(others) == 0 || len(b.offer.pool.minValues) > 0 {
		return
	}
	var tally pack.Tally
	for _, pick := range b.picks {
		tally.Add(u.items[pick.Item].ties, pick.Count)
	}
	free := b.offer.room
	free.Add(&b.load, -1)
	for _, i := range others {
		it := &u.items[i]
		if u.left[i] == 0 || !it.need.Fits(&free) || b.class.whereOf(b.offer)&it.class.whereOf(b.offer) == 0 {
			continue
		}
		if n := tally.Allows(it.ties, it.need.Copies(&free, u.left[i])); n > 0 {
			b.picks, b.class = append(b.picks, pack.Pick{Item: i, Count: n}), q.meet(b.class, it.class)
			b.load.Add(&it.need, n)
			free.Add(&it.need, -n)
			tally.Add(it.ties, n)
			u.left[i] -= n
		}
	}
}

// stretch swaps a bin for the nth roomier offer with as many vCPUs, if more items can then ride on it.
// A little more memory can spare a whole node of a heavier pool; more cores would undo the weights.
func (q *problem) stretch(u *purchase, b *bin, others []int, nth int) {
	old, picks := b.offer, len(b.picks)
	last := old
	for _, o := range b.class.options {
		if o.pool != old.pool || o.tier != old.tier || o.size.VCPUs != old.size.VCPUs || old.prepaid ||
			o.room[dimMemory] <= last.room[dimMemory] || !b.load.Fits(&o.room) || !u.budget.affords(o.offer) {
			continue
		}
		last = o.offer
		if nth--; nth > 0 {
			continue
		}
		b.offer = last
		if q.topUp(u, b, others); len(b.picks) == picks {
			b.offer = old
			return
		}
		u.budget.charge(old, -1)
		u.budget.charge(last, 1)
		u.cost += last.cost - old.cost
		return
	}
}
