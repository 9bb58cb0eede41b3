package disrupt

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/words"
)

const unlimited = math.MaxInt32

var reasons = []karpv1.DisruptionReason{
	karpv1.DisruptionReasonEmpty, karpv1.DisruptionReasonUnderutilized, karpv1.DisruptionReasonDrifted,
}

// reasonOf gives the budget reason that paces a kind. Karpenter has none for expiry or for an
// operator's replacement, which are most like drift.
func reasonOf(kind apis.Kind) karpv1.DisruptionReason {
	switch kind {
	case apis.Empty:
		return karpv1.DisruptionReasonEmpty
	case apis.Consolidation:
		return karpv1.DisruptionReasonUnderutilized
	}
	return karpv1.DisruptionReasonDrifted
}

// window is one of a pool's budgets, with its percentage and schedule worked out.
type window struct {
	karpv1.Budget
	nodes    int
	schedule cron.Schedule
	length   time.Duration
}

func (w window) covers(reason karpv1.DisruptionReason) bool {
	return w.Reasons == nil || slices.Contains(w.Reasons, reason)
}

// at reports whether the window is open at t, and the next time at which that may change.
// A schedule that never fires is always open, as in Karpenter.
func (w window) at(t time.Time) (open bool, until time.Time) {
	if w.schedule == nil {
		return true, time.Time{}
	}
	hit := w.schedule.Next(t.UTC().Add(-w.length))
	if hit.IsZero() || hit.After(t) {
		return hit.IsZero(), hit
	}
	return true, hit.Add(w.length)
}

// budgets is all of one pool's. If one cannot be read, they allow nothing.
type budgets struct {
	windows []window
	err     error
}

func readBudgets(list []karpv1.Budget, nodes int) (b budgets) {
	if list == nil {
		list = []karpv1.Budget{{Nodes: "10%"}}
	}
	for _, budget := range list {
		w := window{Budget: budget}
		w.nodes, b.err = intstr.GetScaledValueFromIntOrPercent(new(karpv1.GetIntStrFromValue(budget.Nodes)), nodes, true)
		if b.err == nil && budget.Schedule != nil {
			w.schedule, b.err = cron.ParseStandard("TZ=UTC " + *budget.Schedule)
		}
		if b.err != nil {
			return budgets{windows: []window{{}}, err: b.err}
		}
		if budget.Duration != nil {
			w.length = budget.Duration.Duration
		}
		b.windows = append(b.windows, w)
	}
	return b
}

// limit is how many nodes may be out at t, and the next time at which a window opens or closes.
func (b budgets) limit(reason karpv1.DisruptionReason, t time.Time) (nodes int, edge time.Time) {
	nodes = unlimited
	for _, w := range b.windows {
		if w.covers(reason) {
			open, until := w.at(t)
			if edge = timing.Earlier(edge, until); open {
				nodes = min(nodes, w.nodes)
			}
		}
	}
	return nodes, edge
}

// maxEdges lets the search for a change cross a day of a schedule that fires every minute.
const maxEdges = 1500

// next is the first limit after now that differs, and its time. The time is zero if none does.
func (b budgets) next(reason karpv1.DisruptionReason, now time.Time) (int, time.Time) {
	current, edge := b.limit(reason, now)
	for i := 0; i < maxEdges && !edge.IsZero(); i++ {
		nodes, after := b.limit(reason, edge)
		if nodes != current {
			return nodes, edge
		}
		edge = after
	}
	return current, time.Time{}
}

// warnings points out budgets that do not do what they seem to.
func (b budgets) warnings(pool string) (out []string) {
	if b.err != nil {
		return []string{fmt.Sprintf("pool %s: a disruption budget cannot be read, so its budgets allow nothing: %v", pool, b.err)}
	}
	for _, reason := range reasons {
		covering := slices.DeleteFunc(slices.Clone(b.windows), func(w window) bool { return !w.covers(reason) })
		// A window of no nodes is a blackout, whose owner expects no limit outside it.
		if len(covering) > 0 && !slices.ContainsFunc(covering, func(w window) bool { return w.schedule == nil || w.nodes == 0 }) {
			out = append(out, fmt.Sprintf("pool %s: disruption for reason %s is unlimited outside the window %q for %s; "+
				`to confine it to the window, add a budget of "0" nodes for the other hours`,
				pool, reason, *covering[0].Schedule, covering[0].length))
		}
	}
	return out
}

// allowance is how many more of the pool's nodes may start to go for a reason.
func (p *pool) allowance(reason karpv1.DisruptionReason) int { return p.left(p.limits[reason].Now) }

func (p *pool) left(limit int) int {
	if limit == unlimited {
		return unlimited
	}
	return max(0, limit-p.consumed)
}

// shown is the allowance as operators see it.
func (p *pool) shown(reason karpv1.DisruptionReason) Allowance {
	a := p.limits[reason]
	for _, nodes := range []*int{&a.Now, &a.Next} {
		if *nodes = p.left(*nodes); *nodes == unlimited {
			*nodes = -1
		}
	}
	return a
}

// overBudget says why no more of the pool's nodes can start to go.
func (p *pool) overBudget(reason karpv1.DisruptionReason) *refusal {
	a := p.limits[reason]
	switch {
	case a.Now > 0:
		return blocked("the disruption budget of pool %s allows %s at a time for reason %s, and other nodes come first",
			p.Name, words.Count(a.Now, "node"), reason)
	case a.Changes.IsZero():
		return blocked("the disruption budget of pool %s allows no node for reason %s", p.Name, reason)
	}
	return blocked("the disruption budget of pool %s allows no node for reason %s until %s", p.Name, reason, stamp(a.Changes))
}
