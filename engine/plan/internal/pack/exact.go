package pack

// The exact method is used below these numbers of steps: always below the first,
// and below the second, about a third of a millisecond, if the effort allows.
const minExactSteps, maxExactSteps = 1_500, 120_000

// exactSteps counts the pairs of a subset of picks and a subset of that.
func exactSteps(picks []Pick) float64 {
	steps := 1.0
	for _, pick := range picks {
		steps *= float64(pick.Count+1) * float64(pick.Count+2) / 2
	}
	return steps
}

// exact finds the cheapest packing by dynamic programming over subsets. A subset is
// numbered by its counts, read as the digits of one number.
func (p *packer) exact(picks []Pick) (bins []Bin) {
	p.steps += int(exactSteps(picks)) / 2
	stride := make([]int, len(picks)+1)
	stride[0] = 1
	for i, pick := range picks {
		stride[i+1] = stride[i] * (pick.Count + 1)
	}
	type subset struct {
		// kind holds the whole subset in one bin, or is -1. first is one bin of its best packing.
		kind, first int32
		alone, best float64
	}
	sets := make([]subset, stride[len(picks)])
	digits, part := make([]Pick, len(picks)), make([]int, len(picks))
	for i, pick := range picks {
		digits[i].Item = pick.Item
	}
	var load Vec
	for s := 1; s < len(sets); s++ {
		low := 0
		for ; digits[low].Count == picks[low].Count; low++ {
			load.Add(&p.items[picks[low].Item].Need, -digits[low].Count)
			digits[low].Count = 0
		}
		digits[low].Count++
		load.Add(&p.items[picks[low].Item].Need, 1)
		set := &sets[s]
		set.kind, set.alone, set.best = -1, inf, inf
		if from := sets[s-stride[low]].kind; from >= 0 && p.allowed(digits) {
			if k := p.cheapest(&load, digits, int(from)); k >= 0 {
				set.kind, set.alone = int32(k), p.kinds[k].Cost
			}
		}
		// Some bin holds the lowest item, so only parts with one of those are tried.
		clear(part)
		part[low] = 1
		for t, i := stride[low], low; i < len(picks); {
			if cost := sets[t].alone + sets[s-t].best; cost < set.best {
				set.best, set.first = cost, int32(t)
			}
			for i = low; i < len(picks); i++ {
				if part[i] < digits[i].Count {
					part[i]++
					t += stride[i]
					break
				}
				least := 0
				if i == low {
					least = 1
				}
				t -= (part[i] - least) * stride[i]
				part[i] = least
			}
		}
	}
	for s := len(sets) - 1; s > 0; s -= int(sets[s].first) {
		t := int(sets[s].first)
		b := Bin{Kind: int(sets[t].kind)}
		for i, pick := range picks {
			if n := t / stride[i] % (pick.Count + 1); n > 0 {
				b.Picks = append(b.Picks, Pick{pick.Item, n})
				b.Load.Add(&p.items[pick.Item].Need, n)
			}
		}
		bins = append(bins, b)
	}
	return bins
}

// allowed reports whether the ties let picks share a bin.
func (p *packer) allowed(picks []Pick) bool {
	if !p.tied {
		return true
	}
	ok := true
	for _, pick := range picks {
		ties := p.items[pick.Item].Ties
		ok = ok && p.tally.Allows(ties, pick.Count) == pick.Count
		p.tally.Add(ties, pick.Count)
	}
	for _, pick := range picks {
		p.tally.Add(p.items[pick.Item].Ties, -pick.Count)
	}
	return ok
}
