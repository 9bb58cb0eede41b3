package disrupt

import (
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
)

// The scheduler does not always pack as tightly as a plan. A scale-up then buys back what a
// consolidation removed, and the same move looks good again. Such a bounce shows in the history.
const (
	// bounceWithin is how soon after a consolidation a scale-up counts as caused by it.
	bounceWithin = time.Minute
	// bounceHold is how long the node that was bought back is left alone. It grows
	// fourfold with each bounce of the same workload, up to maxBounceHold.
	bounceHold, maxBounceHold = 15 * time.Minute, 7 * 24 * time.Hour
)

// bounced holds back, by name, the nodes that were bought for pods that a consolidation had just displaced.
func (s *survey) bounced() map[string]*refusal {
	moved, all := map[string][]*apis.Proposal{}, []*apis.Proposal{}
	for _, p := range s.snap.Proposals {
		if p.Spec.Kind == apis.Consolidation && p.Status.Started != nil {
			all = append(all, p)
			for _, w := range workloadsOf(p) {
				moved[w] = append(moved[w], p)
			}
		}
	}
	bounces, victims := map[string]int{}, map[string][]string{}
	for _, p := range s.snap.Proposals {
		if p.Spec.Kind != apis.ScaleUp || p.Status.Started == nil {
			continue
		}
		for _, w := range workloadsOf(p) {
			suspects := moved[w]
			// A pod that waits to leave a draining node loses its room to any pod that is moved.
			if slices.ContainsFunc(p.Spec.Change.Moves, func(m apis.Move) bool { return m.Workload == w && m.From != "" }) {
				suspects = all
			}
			if at := p.CreationTimestamp.Time; slices.ContainsFunc(suspects, func(c *apis.Proposal) bool {
				return !at.Before(c.Status.Started.Time) && (c.Status.Finished == nil || at.Before(c.Status.Finished.Add(bounceWithin)))
			}) {
				bounces[w]++
				victims[p.Name] = append(victims[p.Name], w)
			}
		}
	}
	held := map[string]*refusal{}
	for _, n := range s.snap.Nodes {
		if n.Claim == nil {
			continue
		}
		for _, w := range victims[n.Claim.Labels[apis.ProposalLabel]] {
			if until := n.Created.Add(timing.Fourfold(bounceHold, maxBounceHold, bounces[w])); !s.reached(until) {
				held[n.Name] = blocked("it was bought for pods of %s that a consolidation had just displaced, so it is left alone until %s", w, stamp(until))
			}
		}
	}
	return held
}

func workloadsOf(p *apis.Proposal) (out []string) {
	for _, m := range p.Spec.Change.Moves {
		out = append(out, m.Workload)
	}
	return distinct(out)
}
