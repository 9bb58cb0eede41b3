package disrupt

import (
	"cmp"
	"math"
	"slices"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// gradeStep is how much two prices for the same room must differ to outweigh the pods that move.
const gradeStep = 1.04

// dearness grades a pool's nodes by their price for the room that its pods can use: memory beyond
// what those ask for with each core is worth nothing, nor is the reverse. The first moves use up
// the spare room whichever nodes they take, so their order decides which nodes are left.
func (s *survey) dearness(p *pool) func(*cluster.Node) float64 {
	var demand cluster.Resources
	room := make(map[*cluster.Node]cluster.Resources, len(p.nodes))
	for _, n := range p.nodes {
		var own cluster.Resources
		for _, pod := range n.Pods {
			if pod.Reschedulable() {
				own.MilliCPU, own.Memory = own.MilliCPU+pod.Requests.MilliCPU, own.Memory+pod.Requests.Memory
			}
		}
		demand, room[n] = demand.Add(own), n.Allocatable.Sub(n.Requested).Add(own)
	}
	rates, best := make(map[*cluster.Node]float64, len(p.nodes)), math.Inf(1)
	for n, r := range room {
		held := min(share(r.MilliCPU, demand.MilliCPU), share(r.Memory, demand.Memory))
		if price := float64(s.Planner.Price(n)); price > 0 && held > 0 {
			rates[n], best = price/held, min(best, price/held)
		}
	}
	return func(n *cluster.Node) float64 {
		return math.Floor(math.Log(max(1, rates[n]/best)) / math.Log(gradeStep))
	}
}

// promise guesses a node's saving for each pod moved. The tenth is for a cheaper series.
func (f *pass) promise(n *cluster.Node) float64 {
	used := max(cluster.Percent(n.Requested.MilliCPU, n.Allocatable.MilliCPU), cluster.Percent(n.Requested.Memory, n.Allocatable.Memory))
	return float64(f.Planner.Price(n)) * float64(110-min(used, 100)) / weight(n)
}

// sortByScore puts the highest first, and keeps the order of equals.
func sortByScore(nodes []*cluster.Node, score func(*cluster.Node) float64) {
	scores := make(map[*cluster.Node]float64, len(nodes))
	for _, n := range nodes {
		scores[n] = score(n)
	}
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(scores[b], scores[a]) })
}
