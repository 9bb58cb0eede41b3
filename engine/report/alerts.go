package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

const (
	// pendingTooLong is well past the two to three minutes that a VM takes to join.
	pendingTooLong = 5 * time.Minute
	// recently is how long a failure stays on the first screen.
	recently = 15 * time.Minute
	// mostOfAKind keeps a mass failure from burying everything else.
	mostOfAKind = 20
)

type alertList struct {
	Input
	list []view.Alert
}

func (a *alertList) add(severity view.Severity, since time.Time, cause view.Ref, format string, args ...any) {
	a.list = append(a.list, view.Alert{Severity: severity, Since: since, Cause: cause, Text: fmt.Sprintf(format, args...)})
}

func alerts(in Input, v *view.View) []view.Alert {
	a := &alertList{Input: in, list: []view.Alert{}}
	for _, group := range []func(*view.View){a.connection, a.holds, a.abandoned, a.proposals, a.pods, a.rivals, a.nodes, a.unknownSizes, a.supply, a.pools} {
		first := len(a.list)
		group(v)
		slices.SortStableFunc(a.list[first:], gravestFirst)
		if more := len(a.list) - first - mostOfAKind; more > 0 {
			a.list = a.list[:first+mostOfAKind]
			a.add(a.list[len(a.list)-1].Severity, time.Time{}, view.Ref{}, "and %d more like these", more)
		}
	}
	slices.SortStableFunc(a.list, gravestFirst)
	return a.list
}

func gravestFirst(x, y view.Alert) int {
	order := []view.Severity{view.Critical, view.Warning, view.Notice}
	return slices.Index(order, x.Severity) - slices.Index(order, y.Severity)
}

func (a *alertList) connection(v *view.View) {
	b := v.Banner
	if !b.StaleSince.IsZero() {
		a.add(view.Critical, b.StaleSince, view.Ref{}, "The data is stale, so nothing is launched or disrupted: %s", b.Problem)
	}
	for _, resource := range b.Forbidden {
		severity := view.Warning
		if (cluster.Health{{Resource: resource, Standing: cluster.Forbidden}}).Fresh() {
			severity = view.Notice // no decision rests on it
		}
		a.add(severity, time.Time{}, view.Ref{}, "You may not list %s, so %s", resource, affected(resource))
	}
	switch other := companion.Detect(a.Snapshot, v.At); {
	case slices.Contains(b.Missing, "nodepools"):
		a.add(view.Warning, time.Time{}, view.Ref{}, "This cluster does not serve karpenter.sh/v1 NodePools. To let joiner lead, run `joiner install`")
	case b.Role == view.Standby && other.Alive:
		a.add(view.Critical, time.Time{}, view.Ref{}, "joiner does not lead while %s runs: %s", other.Who, other.How)
	case b.Role == view.Observer && b.StaleSince.IsZero():
		a.add(view.Warning, time.Time{}, view.Ref{}, "Nothing launches nodes for the NodePools: start `joiner --lead` or `joiner run`")
	}
}

func (a *alertList) proposals(v *view.View) {
	for _, p := range v.Proposals {
		ref := view.Ref{Type: view.ProposalRef, Name: p.ID}
		switch {
		case p.Advice:
			a.add(view.Notice, p.Created, ref, "Advice: %s", p.Summary)
		case p.Status.Phase == apis.Waiting && p.Status.Changed != "":
			a.add(view.Warning, p.Created, ref, "%s asks again, as %s", p.ID, p.Status.Changed)
		case p.Status.Phase == apis.Waiting:
			a.add(view.Warning, p.Created, ref, "%s %s: %s", p.ID, p.Status.Message, p.Summary)
		}
	}
	for _, e := range v.History {
		if v.At.Sub(e.At) > recently {
			break
		}
		if e.Action == "failed" {
			a.add(view.Warning, e.At, view.Ref{Type: view.ProposalRef, Name: e.ID}, "%s failed: %s", e.ID, e.Why)
		}
	}
}

func (a *alertList) pods(v *view.View) {
	for _, g := range v.Pending {
		ref, pods := view.Ref{Type: view.PodRef, Name: g.Pods[0].ID()}, words.Count(g.Count, "pod")
		if g.Stuck {
			a.add(view.Critical, g.Since, ref, "%s of %s can get no node: %s", pods, g.Workload, g.Reason)
		} else if v.At.Sub(g.Since) > pendingTooLong {
			a.add(view.Critical, g.Since, ref, "%s of %s pending too long: %s", pods, g.Workload, g.Reason)
		}
	}
}

func (a *alertList) nodes(v *view.View) {
	var expiring, overdue []*view.Node
	for _, n := range v.Nodes {
		if n.Fault {
			a.add(view.Warning, time.Time{}, view.Ref{Type: view.NodeRef, Name: n.Name}, "%s is %s: %s", n.Name, n.Status, cmp.Or(n.Why, "its kubelet does not report Ready"))
		}
		switch {
		case n.Expires.IsZero() || n.Status != view.Ready:
		case v.At.After(n.Expires):
			overdue = append(overdue, n)
		case n.Expires.Sub(v.At) < 24*time.Hour:
			expiring = append(expiring, n)
		}
	}
	if len(overdue) > 0 {
		n := overdue[0]
		a.add(view.Warning, n.Expires, view.Ref{Type: view.NodeRef, Name: n.Name}, "%s past expireAfter, such as %s: %s",
			words.Count(len(overdue), "node"), n.Name, cmp.Or(n.Why, "it has not been replaced"))
	}
	if len(expiring) > 0 {
		first := slices.MinFunc(expiring, func(x, y *view.Node) int { return x.Expires.Compare(y.Expires) })
		a.add(view.Notice, time.Time{}, view.Ref{Type: view.NodeRef, Name: first.Name}, "%s due to expire within a day, first %s at %s",
			words.Count(len(expiring), "node"), first.Name, gate.Clock(first.Expires))
	}
}

func (a *alertList) supply(v *view.View) {
	for _, b := range activeBlocks(a.Input) {
		what := strings.Join(strings.Fields(fmt.Sprint(cmp.Or(b.InstanceType, b.QuotaFamily, "Every size"), " ", b.CapacityType, " ", b.Zone)), " ")
		severity, ref := view.Notice, view.Ref{}
		if b.InstanceType != "" {
			ref = view.Ref{Type: view.SizeRef, Name: b.InstanceType}
		} else if b.QuotaFamily == "" {
			severity = view.Critical
		}
		a.add(severity, time.Time{}, ref, "%s is not tried until %s: %s", what, gate.Clock(b.Until), b.Reason)
	}
	for _, q := range v.Quotas {
		if q.Used*10 >= q.Limit*9 {
			a.add(view.Warning, time.Time{}, view.Ref{}, "Quota %s is near its end: %d of %d vCPUs", q.Name, q.Used, q.Limit)
		}
	}
}

func (a *alertList) pools(v *view.View) {
	for _, p := range v.Pools {
		if p.Problem != "" {
			a.add(view.Warning, time.Time{}, view.Ref{Type: view.PoolRef, Name: p.Name}, "Pool %s cannot launch: %s", p.Name, p.Problem)
		}
	}
	for _, warning := range a.Survey.Warnings {
		a.add(view.Notice, time.Time{}, view.Ref{}, "%s", warning)
	}
}
