package plan

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/words"
)

// These bound a Change, which is stored in the cluster.
const (
	explainedLaunches = 12
	maxMoves          = 200
)

// Describe gives a plan as a proposal shows it.
func (p *Planner) Describe(plan *Plan) apis.Change {
	c := apis.Change{PricePerHour: plan.PricePerHour, LowerBoundPerHour: plan.LowerBound}
	type key struct {
		pool string
		apis.Offering
	}
	var groups [][]*Node
	index := map[key]int{}
	moves := map[apis.Move]int{}
	var digest uint64
	note := func(pods []*cluster.Pod, to string, launch int) {
		for _, pod := range pods {
			moves[apis.Move{Workload: pod.Workload(), From: pod.Node, To: to, Launch: launch}]++
			h := fnv.New64a()
			fmt.Fprint(h, pod.UID, pod.ID())
			digest += h.Sum64() * (h.Sum64()>>29 | 1) // a sum, so that order does not matter
		}
		c.Pods += len(pods)
	}
	for _, n := range plan.Launch {
		i, ok := index[key{n.Pool, n.Offering}]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[key{n.Pool, n.Offering}] = i
		}
		groups[i] = append(groups[i], n)
		note(n.Pods, "", i)
		ceiling := n.PricePerHour
		for _, f := range n.Fallbacks {
			ceiling = max(ceiling, f.PricePerHour)
		}
		c.CeilingPerHour += ceiling
	}
	launched := c.Pods
	for _, e := range plan.Existing {
		note(e.Pods, e.Node.Name, 0)
	}
	for i, nodes := range groups {
		l := summarize(nodes)
		if i < explainedLaunches {
			l.Funnel, l.Ranked = p.Explain(nodes[0])
		}
		c.Launch = append(c.Launch, l)
	}
	for m, n := range moves {
		m.Count = n
		c.Moves = append(c.Moves, m)
	}
	slices.SortFunc(c.Moves, func(a, b apis.Move) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), a.Launch-b.Launch)
	})
	c.Moves = slices.Clone(c.Moves[:min(len(c.Moves), maxMoves)])
	if c.Pods > 0 {
		c.Fingerprint = fmt.Sprintf("%016x", digest)
	}
	c.CeilingPerHour, c.Summary = c.CeilingPerHour.Round(), summary(plan.Launch, launched, c.Pods-launched)
	if plan.PreferencesPerHour > 0 {
		c.Risks = append(c.Risks, fmt.Sprintf("%s of the price goes to honouring the pods' preferences", plan.PreferencesPerHour))
	}
	return c
}

// summarize takes nodes of one pool and offering.
func summarize(nodes []*Node) apis.Launch {
	l := apis.Launch{Pool: nodes[0].Pool, Offering: nodes[0].Offering, Count: len(nodes)}
	var requested, allocatable cluster.Resources
	for _, n := range nodes {
		l.Pods += len(n.Pods)
		requested, allocatable = requested.Add(n.Requested), allocatable.Add(n.Allocatable)
	}
	l.CPUPercent, l.MemoryPercent = cluster.Percent(requested.MilliCPU, allocatable.MilliCPU), cluster.Percent(requested.Memory, allocatable.Memory)
	return l
}

func summary(nodes []*Node, launched, seated int) string {
	if len(nodes) == 0 {
		if seated == 0 {
			return "no new node"
		}
		return words.Count(seated, "pod") + " to existing nodes"
	}
	var sizes []string
	counts := map[string]int{}
	for _, n := range nodes {
		if counts[n.InstanceType]++; counts[n.InstanceType] == 1 {
			sizes = append(sizes, n.InstanceType)
		}
	}
	text := fmt.Sprintf("%d nodes of %d sizes", len(nodes), len(sizes))
	if len(sizes) <= 2 {
		text = fmt.Sprintf("%d × %s", counts[sizes[0]], sizes[0])
	}
	if len(sizes) == 2 {
		text += fmt.Sprintf(" + %d × %s", counts[sizes[1]], sizes[1])
	}
	if launched > 0 {
		text += " for " + words.Count(launched, "pod")
	}
	return text
}
