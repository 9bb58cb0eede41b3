package plan

import "github.com/joiner-aks/joiner/engine/cluster"

// deal hands out the pods of an item, n at a time, in order.
type deal struct{ lot, pod int }

// next returns false as soon as give does.
func (d *deal) next(it *item, n int, give func(*lot, []*cluster.Pod) bool) bool {
	for ; d.lot < len(it.lots) && n > 0; d.lot, d.pod = d.lot+1, 0 {
		l := it.lots[d.lot]
		take := len(l.pods) - d.pod
		if !it.whole {
			take = min(n, take)
			n -= take
		}
		if !give(l, l.pods[d.pod:d.pod+take]) {
			return false
		}
		if d.pod += take; d.pod < len(l.pods) {
			break
		}
	}
	return true
}

// bought yields the pods that have a bin, which are the first of each item.
func (u *purchase) bought(yield func(*lot, []*cluster.Pod) bool) {
	for i, left := range u.left {
		if it := &u.items[i]; !new(deal).next(it, it.count-left, yield) {
			return
		}
	}
}

// leftOver yields the pods that have none.
func (u *purchase) leftOver(yield func(*lot, []*cluster.Pod) bool) {
	for i, left := range u.left {
		if left == 0 {
			continue
		}
		d, it := deal{}, &u.items[i]
		d.next(it, it.count-left, func(*lot, []*cluster.Pod) bool { return true })
		if !d.next(it, left, yield) {
			return
		}
	}
}

// fill passes each pod that has a bin to into, with that bin's index. It goes through the items in
// their order, since those of a large backlog do not fit the processor's cache.
func (u *purchase) fill(into func(bin int, l *lot, pods []*cluster.Pod)) {
	type share struct{ bin, count int32 }
	ends := make([]int32, len(u.items)+1)
	for _, b := range u.bins {
		for _, pick := range b.picks {
			ends[pick.Item+1]++
		}
	}
	for i := range u.items {
		ends[i+1] += ends[i]
	}
	shares := make([]share, ends[len(u.items)])
	for i, b := range u.bins {
		for _, pick := range b.picks {
			shares[ends[pick.Item]] = share{int32(i), int32(pick.Count)}
			ends[pick.Item]++
		}
	}
	from := int32(0)
	for i := range u.items {
		var d deal
		for _, s := range shares[from:ends[i]] {
			d.next(&u.items[i], int(s.count), func(l *lot, pods []*cluster.Pod) bool { into(int(s.bin), l, pods); return true })
		}
		from = ends[i]
	}
}
