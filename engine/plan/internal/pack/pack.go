// Package pack solves vector bin packing with priced bins. It knows nothing of Kubernetes.
//
// A linear program prices each resource, bins are filled one at a time for the most value
// for their cost, and a search then repacks the most wasteful few together. Inputs of few
// items are solved exactly. Effort is counted in steps, so the result never depends on a clock.
package pack

import (
	"iter"
	"math"
	"slices"
)

// Dims is the number of resources. The first three are expected to be in constant use.
const Dims = 8

// Vec holds whole numbers, which a float64 keeps exactly up to 2^53.
type Vec [Dims]float64

// Fits reports whether room holds v.
func (v *Vec) Fits(room *Vec) bool {
	return v[0] <= room[0] && v[1] <= room[1] && v[2] <= room[2] && v[3] <= room[3] &&
		v[4] <= room[4] && v[5] <= room[5] && v[6] <= room[6] && v[7] <= room[7]
}

// Add adds n times o to v.
func (v *Vec) Add(o *Vec, n int) {
	for d := range v {
		v[d] += o[d] * float64(n)
	}
}

// Copies returns how many of v room holds, up to most.
func (v *Vec) Copies(room *Vec, most int) int {
	for d := range v {
		if v[d] > 0 && v[d]*float64(most) > room[d] {
			most = max(0, int(room[d]/v[d]))
		}
	}
	return most
}

func (v *Vec) dot(o *Vec) (sum float64) {
	for d := range v {
		sum += v[d] * o[d]
	}
	return sum
}

// dotWithin is the dot product with o cut down to ceiling.
func (v *Vec) dotWithin(o, ceiling *Vec) (sum float64) {
	for d := range v {
		if v[d] > 0 {
			sum += v[d] * min(o[d], ceiling[d])
		}
	}
	return sum
}

// Kind is a bin that can be bought any number of times.
type Kind struct {
	Room Vec
	Cost float64
	// Serves says, for each class of item, whether it may go in.
	Serves []bool
}

// Item is Count like things.
type Item struct {
	Need         Vec
	Class, Count int
	Ties         []Tie
}

// Pick is a number of one item, by its index.
type Pick struct{ Item, Count int }

// Bin is a bought kind, by its index, and what it holds.
type Bin struct {
	Kind  int
	Load  Vec
	Picks []Pick
}

// Tie binds an item to a rule: a bin that holds an owner of the rule holds at most Cap members.
type Tie struct {
	Rule, Cap, Members int
	Owner              bool
}

// Tally counts the members and owners of each rule in one bin.
type Tally struct {
	rules []struct{ members, owners int }
}

// Add counts n more items with these ties, or fewer if n is negative.
func (t *Tally) Add(ties []Tie, n int) {
	for _, tie := range ties {
		if tie.Rule >= len(t.rules) {
			t.rules = slices.Grow(t.rules, tie.Rule+1)[:tie.Rule+1]
		}
		r := &t.rules[tie.Rule]
		r.members += tie.Members * n
		if tie.Owner {
			r.owners += n
		}
	}
}

// Allows returns how many more items with these ties the rules allow, up to most.
func (t *Tally) Allows(ties []Tie, most int) int {
	for _, tie := range ties {
		spare, owned := tie.Cap, tie.Owner
		if tie.Rule < len(t.rules) {
			spare, owned = spare-t.rules[tie.Rule].members, owned || t.rules[tie.Rule].owners > 0
		}
		switch {
		case !owned:
		case spare < tie.Members:
			return 0
		case tie.Members > 0:
			most = min(most, spare/tie.Members)
		}
	}
	return most
}

// Pack returns bins that hold every item, searching for about effort steps after a first
// answer. Kinds are sorted by cost, and each item must fit some kind on its own.
func Pack(kinds []Kind, items []Item, effort int) (bins []Bin) {
	p := newPacker(kinds, items)
	parts := p.independent()
	total := 0
	for _, it := range items {
		total += it.Count
	}
	for _, picks := range parts {
		count := 0
		for _, pick := range picks {
			count += pick.Count
		}
		// Half goes by size and half evenly, since a small part has the most to gain for each item.
		share := effort/2/len(parts) + int(float64(effort/2)*float64(count)/float64(total))
		bins = append(bins, p.solve(picks, share)...)
	}
	return bins
}

// Stream yields the bins of a first answer one at a time, for a caller that may stop early.
func Stream(kinds []Kind, items []Item) iter.Seq[Bin] {
	return func(yield func(Bin) bool) {
		p := newPacker(kinds, items)
		p.load(slices.Concat(p.independent()...))
		p.greedy(yield)
	}
}

func (p *packer) solve(picks []Pick, effort int) (bins []Bin) {
	if exactSteps(picks) <= float64(min(max(effort, minExactSteps), maxExactSteps)) {
		return p.exact(picks)
	}
	// Ties shape the whole answer, so one this far from the floor is made again in other tempers, with half the effort.
	const farOff, restarts = 0.015, 16
	construct := func() (bins []Bin) {
		p.load(picks)
		return slices.Collect(p.greedy)
	}
	p.temper = usualTemper
	start := p.steps
	bins = construct()
	each, limit, f := p.steps-start, p.steps+effort, p.floorOf(picks)
	for i := 0; p.tied && i < restarts && p.steps+each < limit-effort/2 && p.cost(bins) > f.total*(1+farOff); i++ {
		p.varyTemper()
		if again := construct(); p.cost(again) < p.cost(bins) {
			bins = again
		}
	}
	return p.improve(bins, &f, limit)
}

// independent splits the items into parts that share no kind.
func (p *packer) independent() (parts [][]Pick) {
	if len(p.items) == 0 {
		return nil
	}
	part := make([]int, len(p.lanes))
	for c := range part {
		part[c] = c
	}
	root := func(c int) int {
		for part[c] != c {
			c = part[c]
		}
		return c
	}
	for _, k := range p.kinds {
		first := slices.Index(k.Serves, true)
		for c, serves := range k.Serves {
			if serves {
				part[root(c)] = root(first)
			}
		}
	}
	sizes := make([]int, len(part))
	for i := range p.items {
		sizes[root(p.items[i].Class)]++
	}
	for _, size := range sizes {
		parts = append(parts, make([]Pick, 0, size))
	}
	for i := range p.items {
		if it := &p.items[i]; it.Count > 0 {
			r := root(it.Class)
			parts[r] = append(parts[r], Pick{i, it.Count})
		}
	}
	return slices.DeleteFunc(parts, func(picks []Pick) bool { return len(picks) == 0 })
}

// cheapest returns the first kind from index from on that holds load and serves picks, or -1.
func (p *packer) cheapest(load *Vec, picks []Pick, from int) int {
next:
	for k := from; k < len(p.kinds); k++ {
		if kind := &p.kinds[k]; load.Fits(&kind.Room) {
			for _, pick := range picks {
				if pick.Count > 0 && !kind.Serves[p.items[pick.Item].Class] {
					continue next
				}
			}
			return k
		}
	}
	return -1
}

func (p *packer) cost(bins []Bin) (sum float64) {
	for i := range bins {
		sum += p.kinds[bins[i].Kind].Cost
	}
	return sum
}

var inf = math.Inf(1)
