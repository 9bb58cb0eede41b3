package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/words"
)

// Explain returns the funnel from every size to a planned node's, and its ranking: the chosen
// size, then the runners-up, then the cheaper sizes that came closest.
func (p *Planner) Explain(n *Node) ([]apis.FunnelStep, []apis.Candidate) {
	return p.explain(n, p.budgetWithout(nil))
}

func (p *Planner) explain(n *Node, b budget) ([]apis.FunnelStep, []apis.Candidate) {
	const runnersUp, cheaper = 5, 4
	pl := p.pool(n.Pool)
	if pl == nil {
		return nil, nil
	}
	groups, needs := p.groupsOf(n.Pods), n.needs
	if needs == nil {
		for _, g := range groups {
			needs = append(needs, g.required().selection)
		}
	}
	s := p.siftPool(pl)
	s.siftPods(groups, needs)
	s.siftMarket(b, n.InstanceType)
	chosen := apis.Candidate{Offering: n.Offering, CPUPercent: cluster.Percent(n.Requested.MilliCPU, n.Allocatable.MilliCPU),
		MemoryPercent: cluster.Percent(n.Requested.Memory, n.Allocatable.Memory)}
	if size := p.Catalog.Size(n.InstanceType); size != nil {
		chosen.VCPUs, chosen.MemoryGiB = size.VCPUs, size.MemoryGiB
	}
	ranked, why := []apis.Candidate{chosen}, "the cheapest of these"
	if n.Prepaid {
		why = "covered by a reservation"
	}
	var missed []apis.Candidate
	for _, c := range s.candidates() {
		switch {
		case c.InstanceType == n.InstanceType:
		case c.Lost != "":
			if c.PricePerHour > 0 && c.PricePerHour < n.PricePerHour {
				missed = append(missed, c)
			}
		case len(ranked) <= runnersUp:
			if c.Lost = lostTo(n, c); c.PricePerHour < n.PricePerHour && !n.Prepaid {
				why = "chosen, although one is cheaper"
			}
			ranked = append(ranked, c)
		}
	}
	// A size that is only too small says most when it nearly fits, so the dearest of those are shown.
	tooSmall := func(c apis.Candidate) bool { return max(c.CPUPercent, c.MemoryPercent) > 100 }
	slices.SortStableFunc(missed, func(a, b apis.Candidate) int {
		if tooSmall(a) && tooSmall(b) {
			return max(a.CPUPercent, a.MemoryPercent) - max(b.CPUPercent, b.MemoryPercent)
		}
		return falseFirst(tooSmall(a), tooSmall(b))
	})
	small := slices.IndexFunc(missed, tooSmall)
	if small > cheaper/2 {
		missed = slices.Delete(missed, cheaper/2, small)
	}
	steps := append(s.steps, apis.FunnelStep{Reason: "Chosen", Detail: n.InstanceType + ", " + why, Left: 1})
	return steps, append(ranked, missed[:min(len(missed), cheaper)]...)
}

// lostTo says why a size that would have held a node's pods was not taken.
func lostTo(n *Node, c apis.Candidate) string {
	more := (c.PricePerHour - n.PricePerHour).Round()
	switch {
	case n.Prepaid:
		return "no reservation covers it"
	case more > 0 && n.PricePerHour > 0:
		return fmt.Sprintf("%s dearer (+%.0f%%)", more, float64(100*more/n.PricePerHour))
	case more >= 0:
		return "no cheaper"
	case c.VCPUs > largeVCPUs:
		return fmt.Sprintf("over %d vCPUs, and saves the plan under 1%%", largeVCPUs)
	}
	return fmt.Sprintf("%s cheaper, but was not available to this node", -more)
}

// PoolProblem says why a pool can launch nothing, or is empty.
func (p *Planner) PoolProblem(name string) string {
	pl := p.pool(name)
	switch {
	case pl == nil:
		return "it does not exist"
	case pl.unready != "":
		return pl.unready
	case slices.ContainsFunc(p.offerList(), func(o *offer) bool { return o.pool == pl }):
		return ""
	}
	steps := p.siftPool(pl).steps
	last := steps[len(steps)-1]
	switch {
	case len(steps) == 1:
		return "the catalogue has no sizes"
	case last.Reason == "PoolRequirement":
		return fmt.Sprintf("%s, which none of the %s left by then meets", last.Detail, words.Count(steps[len(steps)-2].Left, "size"))
	}
	return "it has no size " + last.Detail
}

// FitPool lists every size: those that a pool can launch now by price, then the others with the reason.
func (p *Planner) FitPool(name string) []apis.Candidate {
	pl := p.pool(name)
	if pl == nil {
		return nil
	}
	s := p.siftPool(pl)
	s.siftMarket(p.budgetWithout(nil), "")
	return s.candidates()
}

// FitPod lists every size as a node for one pod: the usable ones by price, then the others with
// the reason. Each size is shown in the pool that would launch it, or in which it came closest.
func (p *Planner) FitPod(pod *cluster.Pod) []apis.Candidate {
	groups := p.groupsOf([]*cluster.Pod{pod})
	g := groups[0]
	var best *sieve
	var rows []apis.Candidate
	pools := slices.Clone(p.poolList())
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(b.weight, a.weight) })
	weights := make([]int32, len(p.Catalog.Sizes))
	for _, pl := range pools {
		s := p.siftPool(pl)
		barred := ""
		if t := untolerated(g.Shape, pl.Spec.Template.Spec.Taints, true); g.obstacle != nil {
			barred = g.obstacle.Detail
		} else if t != nil {
			barred = fmt.Sprintf("pool %s has the taint %s", pl.Name, t.ToString())
		} else if pl.static() || pl.unready != "" {
			barred = fmt.Sprintf("pool %s launches nothing for pods: %s", pl.Name, cmp.Or(pl.unready, "it is static"))
		}
		s.filter("Pool", barred, func(*sifted) (places, string) { return keepIf(barred == ""), barred })
		s.siftPods(groups, []selection{g.required().selection})
		s.siftMarket(p.budgetWithout(nil), "")
		best = cmp.Or(best, s)
		for i := range s.sizes {
			// Pools differ in their number of requirements, so progress is counted from the pod's own filters on.
			z, old := s.sizes[i], &best.sizes[i]
			if z.passed = max(0, z.passed-len(pl.requirements)); z.lost == "" {
				z.passed = len(s.sizes) + 100
			}
			if s == best || z.passed > old.passed || z.lost == "" && weights[i] == pl.weight && z.options[0].price < old.options[0].price {
				*old, weights[i] = z, pl.weight
			}
		}
	}
	if best != nil {
		rows = best.candidates()
	}
	return rows
}

// Review ranks a node's size for the pods that it holds or was bought for, and gives the price
// of the best plan for those pods on new nodes. The Launch is nil for a node of no known pool or
// size, and the price is 0 if there are no such pods or some would get no node.
func (p *Planner) Review(n *cluster.Node) (*apis.Launch, apis.Price) {
	h := p.hostOf(n)
	if p.pool(n.Pool) == nil || h.size == nil {
		return nil, 0
	}
	planned := &Node{Pool: n.Pool, Offering: h.offering, Pods: n.Movable(), Allocatable: h.allocatable, Prepaid: p.Prepaid(n)}
	planned.PricePerHour = p.Price(n)
	p.prepare(h)
	planned.Requested = h.allocatable.Sub(h.free)
	if len(n.Demand) > 0 {
		held := map[string]int{}
		for _, pod := range planned.Pods {
			held[pod.Key]++
		}
		for _, pod := range p.Demand() {
			if held[pod.Key] < n.Demand[pod.Key] && pod.Node != n.Name {
				held[pod.Key]++
				planned.Pods, planned.Requested = append(planned.Pods, pod), planned.Requested.Add(pod.Requests)
			}
		}
	}
	launch := summarize([]*Node{planned})
	launch.Funnel, launch.Ranked = p.explain(planned, p.budgetWithout([]*host{h}))
	best := p.Solve(Request{Pods: planned.Pods, Remove: []*cluster.Node{n}, Avoid: func(*cluster.Node) bool { return true }})
	if len(best.Unschedulable) > 0 {
		return &launch, 0
	}
	return &launch, best.PricePerHour
}
