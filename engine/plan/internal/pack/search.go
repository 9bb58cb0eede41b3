package pack

import (
	"cmp"
	"slices"
)

// closeEnough is the distance from the floor at which the search stops, once it has had leastRounds to tidy the last bins.
const closeEnough, leastRounds = 0.002, 4

// improve repacks a few bins at a time, the wasteful ones more often, until the step count reaches limit.
func (p *packer) improve(bins []Bin, f *floor, limit int) []Bin {
	waste := func(b *Bin) float64 {
		w := p.kinds[b.Kind].Cost
		for _, pick := range b.Picks {
			w -= f.of(&p.items[pick.Item]) * float64(pick.Count)
		}
		return w
	}
	type scored struct {
		Bin
		waste float64
	}
	list := make([]scored, len(bins))
	for i := range bins {
		list[i] = scored{bins[i], waste(&bins[i])}
	}
	total, slice := p.cost(bins), min(max((limit-p.steps)/8, 10_000), 150_000)
	for round, stale := 0, 0; p.steps < limit && (round < leastRounds || total > f.total*(1+closeEnough)) && stale < 4+6*len(list); round++ {
		slices.SortStableFunc(list, func(a, b scored) int { return cmp.Compare(b.waste, a.waste) })
		p.steps += 30 * len(list)
		n := min(len(list), 2+p.rng.IntN(3))
		if round == 0 {
			n = min(len(list), 5)
		}
		var old []Bin
		for i := range n {
			if round > 0 {
				u := p.rng.Float64()
				j := i + int(u*u*float64(len(list)-i))
				list[i], list[j] = list[j], list[i]
			}
			old = append(old, list[i].Bin)
		}
		p.varyTemper()
		stale++
		// An equal cost is taken too: it moves the waste about, which lets a later round gather it.
		before := p.cost(old)
		fresh := p.repack(merge(old), before+1e-9, min(limit, p.steps+slice))
		if fresh == nil {
			continue
		}
		if saved := before - p.cost(fresh); saved > 1e-9 {
			total, stale = total-saved, 0
		}
		list = slices.Delete(list, 0, n)
		for i := range fresh {
			list = append(list, scored{fresh[i], waste(&fresh[i])})
		}
	}
	bins = bins[:0]
	for _, s := range list {
		bins = append(bins, s.Bin)
	}
	return bins
}

func merge(bins []Bin) (picks []Pick) {
	for _, b := range bins {
		picks = append(picks, b.Picks...)
	}
	slices.SortFunc(picks, func(a, b Pick) int { return a.Item - b.Item })
	out := picks[:1]
	for _, pick := range picks[1:] {
		if last := &out[len(out)-1]; last.Item == pick.Item {
			last.Count += pick.Count
		} else {
			out = append(out, pick)
		}
	}
	return out
}

// search is a depth-first search over which kind to fill next.
type search struct {
	*packer
	picks      []Pick
	floor      floor
	limit      int
	path, best []Bin
	bound      float64
}

// repack returns a packing of picks that costs less than bound, or nil.
func (p *packer) repack(picks []Pick, bound float64, limit int) []Bin {
	if steps := exactSteps(picks); steps <= 8*minExactSteps || len(picks) == 1 && steps <= float64(2*(limit-p.steps)) {
		if bins := p.exact(picks); p.cost(bins) < bound {
			return bins
		}
		return nil
	}
	p.load(picks)
	s := search{packer: p, picks: picks, floor: p.floorOf(picks), limit: limit, bound: bound}
	// Each pass may stray further from the best-looking bins than the one before.
	for detours := 0; detours < 8 && p.steps < limit; detours += 1 + detours {
		s.descend(0, s.floor.total, detours)
	}
	return s.best
}

// descend packs what is left, which is worth at least rest, after spending spent.
func (s *search) descend(spent, rest float64, detours int) {
	last := Bin{Picks: make([]Pick, 0, len(s.picks))}
	for _, pick := range s.picks {
		if n := s.left[pick.Item]; n > 0 {
			last.Picks = append(last.Picks, Pick{pick.Item, n})
			last.Load.Add(&s.items[pick.Item].Need, n)
		}
	}
	s.steps += 3*len(s.picks) + len(s.kinds)
	if len(last.Picks) == 0 {
		s.record(spent, s.path)
		return
	}
	if last.Kind = s.cheapest(&last.Load, last.Picks, 0); last.Kind >= 0 && s.allowed(last.Picks) {
		s.record(spent+s.kinds[last.Kind].Cost, append(s.path, last))
	}
	if s.steps > s.limit || spent+max(rest, 2*s.kinds[0].Cost) >= s.bound {
		return
	}
	for _, o := range s.options(s.lead(), 1+detours) {
		cost, after := spent+s.kinds[o.Kind].Cost, rest
		for _, pick := range o.Picks {
			after -= s.floor.of(&s.items[pick.Item]) * float64(pick.Count)
		}
		if cost+after >= s.bound {
			continue
		}
		s.take(&o.Bin)
		s.path = append(s.path, o.Bin)
		s.descend(cost, after, detours)
		s.path = s.path[:len(s.path)-1]
		s.untake(&o.Bin)
		if detours--; detours < 0 {
			return
		}
	}
}

func (s *search) record(cost float64, bins []Bin) {
	if cost < s.bound {
		s.bound, s.best = cost-1e-9, slices.Clone(bins)
	}
}
