package plan

import (
	"cmp"
	"maps"
	"slices"
)

// keepPromises gives starting nodes the pods that they were bought for. The plan that bought them
// met the spread and affinity rules as a whole, which a part of it need not, so those are not tested again.
func (a *attempt) keepPromises() {
	if len(a.fleet.starting) == 0 {
		return
	}
	promised := map[string][]*host{}
	for _, h := range a.fleet.starting {
		for key := range h.Demand {
			promised[key] = append(promised[key], h)
		}
	}
	// A promise names only a shape, so of one shape's groups those that volumes tie down most go first.
	groups := slices.DeleteFunc(slices.Clone(a.groups), func(g *group) bool { return promised[g.Key] == nil })
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Or(a.volumes.freedom()-b.volumes.freedom(), len(b.volumes.drivers)-len(a.volumes.drivers))
	})
	for _, g := range groups {
		st := g.loosest()
		apart := stance{rules: slices.DeleteFunc(slices.Clone(st.rules), func(r boundRule) bool {
			return r.kind == affinity || r.kind == spread && !r.axis.hostname
		})}
		for _, h := range promised[g.Key] {
			owed := h.Demand[g.Key]
			for _, pod := range slices.Concat(h.Pods, a.visit(h).came) {
				if pod.Key == g.Key {
					owed--
				}
			}
			for at := (spot{host: h}); owed > 0 && a.waiting(g) > 0 && a.takes(h, g, st.choice) &&
				a.broken(g, &apart, at, true) == nil && a.broken(g, &apart, at, false) == nil; owed-- {
				a.seat(g, st, h)
			}
		}
	}
}

// recall returns the plan that bought the starting nodes, if planning without them gives exactly those
// again, or else nil. Claims do not record where that plan put its other pods, and topology rules
// can make the room that it found on existing nodes hard to find in any other order.
func (p *Planner) recall(req Request) *Plan {
	starting := slices.DeleteFunc(slices.Clone(p.fleet.starting), func(h *host) bool {
		return len(h.Offerings) == 0 || slices.Contains(req.Remove, h.Node) || req.Avoid != nil && req.Avoid(h.Node)
	})
	if len(starting) == 0 || slices.ContainsFunc(starting, func(h *host) bool { return len(h.Movable()) > 0 }) {
		return nil
	}
	req.Remove = slices.Clone(req.Remove)
	for _, h := range starting {
		req.Remove = append(req.Remove, h.Node)
	}
	earlier := p.solve(req)
	if len(earlier.Launch) != len(starting) {
		return nil
	}
	plan := &Plan{Existing: earlier.Existing, Unschedulable: earlier.Unschedulable, Notes: earlier.Notes}
	for _, n := range earlier.Launch {
		demand := map[string]int{}
		for _, pod := range n.Pods {
			demand[pod.Key]++
		}
		i := slices.IndexFunc(starting, func(h *host) bool {
			return h.Pool == n.Pool && h.Offerings[0] == n.Offering && maps.Equal(h.Demand, demand) && n.Requested.Fits(h.allocatable)
		})
		if i < 0 {
			return nil
		}
		plan.Existing = append(plan.Existing, Placement{starting[i].Node, n.Pods})
		starting = slices.Delete(starting, i, i+1)
	}
	slices.SortFunc(plan.Existing, func(a, b Placement) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	return plan
}
