package pack

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// candidate is an item on offer to the bin that is being filled.
type candidate struct {
	need        Vec
	item, class int
	left, taken int
	ties        []Tie
	// worth scales its value; value guides the swaps. Its fit with the free room is
	// a cosine times favour, and weight is favour over its length.
	worth, value, favour, weight float64
	// bins is how many bins its ties force.
	bins int
}

// offer collects the candidates for the lead's next bin, and returns the lead's most valuable item.
func (p *packer) offer(lead *lane, o *outlook) (anchor int) {
	p.offered = p.offered[:0]
	add := func(l *lane, size int, worth float64) {
		for _, i := range p.window(l, size) {
			it := &p.items[i]
			c := candidate{need: it.Need, item: i, class: it.Class, left: p.left[i], ties: it.Ties, worth: worth,
				value: worth * o.guide.dot(&it.Need)}
			c.favour = math.Pow(c.value+1e-12, p.temper.size)
			if worth < 1 {
				c.favour *= p.temper.guests * worth * worth
			}
			if len(it.Ties) > 0 {
				c.bins = p.binsFor(i)
			}
			p.offered = append(p.offered, c)
		}
	}
	add(lead, window, 1)
	top := 0
	for i := range p.offered {
		if p.offered[i].value > p.offered[top].value {
			top = i
		}
	}
	p.offered[0], p.offered[top] = p.offered[top], p.offered[0]
	for _, l := range p.order {
		if worth := lead.worth[l.class]; l != lead && worth > 0 && len(p.offered) < 6*window {
			add(l, window/2, min(worth, 0.999))
		}
	}
	p.steps += 8 * len(p.offered)
	return p.offered[0].item
}

// filling is one bin while it is filled.
type filling struct {
	*packer
	free Vec
	// target is the load to aim for, and scale weighs each resource's distance from it.
	room, target, scale Vec
	held                []*candidate
	// dearest is the candidates by falling value, once a swap has needed that.
	dearest []*candidate
}

// fill packs a bin of one kind, and returns it as the cheapest kind that holds the same, with its value.
func (p *packer) fill(k int, o *outlook) (b Bin, value float64) {
	kind := &p.kinds[k]
	f := filling{packer: p, free: kind.Room, room: kind.Room}
	for d := range p.dims {
		if f.target[d] = kind.Room[d] * o.use[d]; f.target[d] > 0 {
			// Only a resource that is nearly all used up steers the fill.
			use := o.use[d] * o.use[d]
			f.scale[d] = use * use * use * use / (f.target[d] * f.target[d])
		}
	}
	p.open = p.open[:0]
	for i := range p.offered {
		c := &p.offered[i]
		if c.taken = 0; kind.Serves[c.class] && c.need.Fits(&kind.Room) {
			size := 1e-12
			for d := range p.dims {
				size += c.need[d] * c.need[d] * f.scale[d]
			}
			c.weight = c.favour / math.Sqrt(size)
			p.open = append(p.open, c)
		}
	}
	all := p.open
	f.held = make([]*candidate, 0, len(all))
	f.put(&p.offered[0], 1)
	// Items that need about as many bins as are left must have their share of each.
	for _, c := range all {
		if c.bins > 1 && float64(c.bins) > 0.9*o.bins-1 {
			f.put(c, f.spare(c))
		}
	}
	open := slices.Clone(all)
	f.pour(open)
	for range 12 {
		if o.guide.dot(&f.free) < 0.0005*kind.Cost || !f.swap(all, o) {
			break
		}
		copy(open, all)
		f.pour(open)
	}
	b.Picks = make([]Pick, 0, len(f.held))
	forced := 1.0
	for _, c := range all {
		if c.taken > 0 {
			b.Picks = append(b.Picks, Pick{c.item, c.taken})
			b.Load.Add(&c.need, c.taken)
			value += c.worth * o.price.dot(&c.need) * float64(c.taken)
			p.tally.Add(c.ties, -c.taken)
		} else if c.worth == 1 && float64(c.bins) >= o.minBins {
			forced = 0
		}
	}
	b.Kind = p.cheapest(&b.Load, b.Picks, 0)
	p.steps += 8*len(p.offered) + 2*b.Kind
	return b, value + forced*o.binPrice
}

// spare is how many more of c the bin can take.
func (f *filling) spare(c *candidate) int {
	return f.tally.Allows(c.ties, c.need.Copies(&f.free, c.left-c.taken))
}

func (f *filling) put(c *candidate, n int) {
	if c.taken == 0 && n > 0 {
		f.held = append(f.held, c)
	}
	c.taken += n
	f.free.Add(&c.need, -n)
	f.tally.Add(c.ties, n)
	if c.taken == 0 && n < 0 {
		f.held = slices.DeleteFunc(f.held, func(h *candidate) bool { return h == c })
	}
}

// pour adds, until nothing fits, the item that points most the way that the free room does. It reorders open.
func (f *filling) pour(open []*candidate) {
	for {
		var way Vec
		for d := range f.dims {
			way[d] = max(f.target[d]-f.room[d]+f.free[d], 0.2*f.free[d]*f.target[d]/(f.room[d]+1)) * f.scale[d]
		}
		best, top := -1, -1.0
		f.steps += len(open) + 8
		for i := 0; i < len(open); {
			c := open[i]
			score := c.need[0]*way[0] + c.need[1]*way[1] + c.need[2]*way[2]
			for d := 3; d < f.dims; d++ {
				score += c.need[d] * way[d]
			}
			if score *= c.weight; score > top {
				if c.taken == c.left || !f.holds(&c.need, &f.free) {
					open[i], open = open[len(open)-1], open[:len(open)-1]
					continue
				}
				best, top = i, score
			}
			i++
		}
		if best < 0 {
			return
		}
		c := open[best]
		if n := f.spare(c); n > 0 {
			f.put(c, min(n, max(1, c.need.Copies(&f.free, math.MaxInt32)/4)))
		} else {
			open[best], open = open[len(open)-1], open[:len(open)-1]
		}
	}
}

func (p *packer) holds(need, room *Vec) bool {
	return need[0] <= room[0] && need[1] <= room[1] && need[2] <= room[2] && (p.dims == 3 || need.Fits(room))
}

// swap makes the exchange of one held item for one other that gains the most value, if any does.
func (f *filling) swap(all []*candidate, o *outlook) bool {
	if f.dearest == nil {
		f.dearest = slices.Clone(all)
		slices.SortStableFunc(f.dearest, func(a, b *candidate) int { return cmp.Compare(b.value, a.value) })
	}
	// No more can be gained than the free room is worth, so only a narrow band of values is searched.
	slack := o.guide.dot(&f.free) * (1 + 1e-9)
	var out, in *candidate
	gain := 1e-12
	for _, h := range f.held {
		if h.bins > 1 || h == &f.offered[0] && h.taken == 1 {
			continue
		}
		room, most := f.free, h.value/h.worth*(1+1e-9)+slack
		room.Add(&h.need, 1)
		f.tally.Add(h.ties, -1)
		for _, c := range f.dearest[sort.Search(len(all), func(i int) bool { return f.dearest[i].value <= most }):] {
			if c.value-h.value <= gain {
				break
			}
			if c.taken < c.left && f.holds(&c.need, &room) && f.tally.Allows(c.ties, 1) == 1 {
				out, in, gain = h, c, c.value-h.value
			}
		}
		f.tally.Add(h.ties, 1)
		f.steps += len(all)/2 + 4
	}
	if in != nil {
		f.put(out, -1)
		f.put(in, 1)
	}
	return in != nil
}
