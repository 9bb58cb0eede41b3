package plan

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// menu is the offers that are worth a look for some classes: those that no cheaper one can stand in for.
type menu struct {
	kinds  []pack.Kind
	offers []*offer
}

// menuOf lists the offers of one tier by cost. Resources that demand has none of are ignored.
func (p *Planner) menuOf(classes []*class, tier int, demand *pack.Vec) *menu {
	key := binary.AppendVarint(nil, int64(tier))
	for _, amount := range demand {
		key = append(key, byte(min(amount, 1)))
	}
	for _, c := range classes {
		key = binary.AppendUvarint(key, uint64(c.id))
	}
	m := p.menus[string(key)]
	if m == nil {
		m = newMenu(classes, demand, func(o *offer) (float64, bool) { return o.cost, o.tier == tier })
		p.menus[string(key)] = m
	}
	return m
}

// newMenu takes the cost of each offer, and whether to list it at all, from costOf.
func newMenu(classes []*class, demand *pack.Vec, costOf func(*offer) (float64, bool)) *menu {
	type entry struct {
		*offer
		cost float64
		// at is where the offer's places in each class start in wheres.
		at int
	}
	var entries []entry
	var wheres []places
	for next := make([]int, len(classes)); ; {
		var o *offer
		for i, c := range classes {
			if next[i] < len(c.options) && (o == nil || c.options[next[i]].rank < o.rank) {
				o = c.options[next[i]].offer
			}
		}
		if o == nil {
			break
		}
		if cost, listed := costOf(o); listed {
			entries = append(entries, entry{o, cost, len(wheres)})
		}
		for i, c := range classes {
			var where places
			if next[i] < len(c.options) && c.options[next[i]].offer == o {
				where = c.options[next[i]].where
				next[i]++
			}
			wheres = append(wheres, where)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.cost, b.cost) })
	m := &menu{}
	serves := make([]bool, len(classes))
	for _, e := range entries {
		room := e.room
		for d, amount := range demand {
			if amount == 0 {
				room[d] = 0
			}
		}
		own := wheres[e.at : e.at+len(classes)]
		var all places
		for _, where := range own {
			all |= where
		}
		for all != 0 {
			// Places that no class tells apart are one kind.
			place, same := all.first(), all
			for i, where := range own {
				if serves[i] = where&(1<<place) != 0; serves[i] {
					same &= where
				} else {
					same &^= where
				}
			}
			if all &^= same; !m.covers(&room, serves) {
				m.kinds, m.offers = append(m.kinds, pack.Kind{Room: room, Cost: e.cost, Serves: slices.Clone(serves)}), append(m.offers, e.offer)
			}
		}
	}
	return m
}

// covers reports whether a kind has at least this room and serves at least these classes.
func (m *menu) covers(room *pack.Vec, serves []bool) bool {
next:
	for k := len(m.kinds) - 1; k >= 0; k-- {
		if kind := &m.kinds[k]; room.Fits(&kind.Room) {
			for c, s := range serves {
				if s && !kind.Serves[c] {
					continue next
				}
			}
			return true
		}
	}
	return false
}
