package plan

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// lowerBound prices the launched pods by what they require alone, on any offer of any pool.
func (a *attempt) lowerBound() apis.Price {
	items := make([]pack.Item, 0, len(a.groups))
	var classes []*class
	var demand pack.Vec
	at := make([]int, len(a.all))
	for l, pods := range a.bought {
		if at[l.index] == 0 {
			class := a.classOf(l.required().and(a.launchable))
			if c := a.classOf(l.cell.choice); a.meet(class, c) != c {
				class = c // a preference for "no zone" reaches beyond what the pod gets unasked
			}
			if !slices.Contains(classes, class) {
				classes = append(classes, class)
			}
			items = append(items, pack.Item{Need: l.need, Class: slices.Index(classes, class)})
			at[l.index] = len(items)
		}
		items[at[l.index]-1].Count += len(pods)
		demand.Add(&l.need, len(pods))
	}
	if len(items) == 0 {
		return 0
	}
	m := newMenu(classes, &demand, func(o *offer) (float64, bool) { return float64(o.price), true })
	return apis.Price(pack.Bound(m.kinds, items)).Round()
}
