// Package report turns a snapshot, and what the planners made of it, into a View.
package report

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

// Input is everything that a View shows.
type Input struct {
	// Banner has what only the process knows: its context, user and role.
	Banner view.Banner
	// Snapshot has the pools as they are stored, holds included.
	Snapshot *cluster.Snapshot
	Catalog  *catalog.Catalog
	Health   cluster.Health
	Policy   gate.Policy
	// Forecast and Survey are nil until their first pass.
	Forecast *execute.Forecast
	Survey   *execute.Survey
	// Acting is true while this process holds the Lease.
	Acting                 bool
	Namespace, HoldProblem string
}

// Builder makes one View after another, reusing what has not changed. Its zero value is ready.
type Builder struct {
	rows  map[*cluster.Node]*view.Node
	fates fates
	sizes sizeCache

	proposals   []*apis.Proposal
	supervision *apis.Supervision
	history     []view.Event

	samples []view.Sample
	// firstSeen is when each piece of advice was first given.
	firstSeen map[string]time.Time
}

// Build makes the next View.
func (b *Builder) Build(in Input) *view.View {
	v := &view.View{At: in.Policy.Now, Banner: banner(in), Alerts: []view.Alert{}}
	if in.Survey == nil {
		in.Survey = &execute.Survey{}
	}
	v.Proposals = b.open(in)
	v.Nodes = b.nodes(in, v)
	v.Pending = b.pending(in, v)
	v.Pools = pools(in, v.Nodes)
	v.Sizes, v.Quotas = b.sizes.get(in)
	supervision := in.Snapshot.Supervisions.Get(apis.SupervisionName)
	if b.history == nil || supervision != b.supervision || !slices.Equal(b.proposals, in.Snapshot.Proposals) {
		b.proposals, b.supervision, b.history = in.Snapshot.Proposals, supervision, gate.History(in.Snapshot.Proposals, in.Policy.Log)
	}
	v.History = b.history
	if !v.Banner.Loading {
		v.Samples = b.sample(v)
		v.Alerts = alerts(in, v)
	}
	return v
}

func banner(in Input) view.Banner {
	b, cat := in.Banner, in.Catalog
	b.Region, b.PriceSource, b.PricesAsOf, b.Estimated = cat.Region, cat.Source, cat.PricesAsOf, cat.Estimated
	b.Mode, b.Pauses, b.CeilingPerHour = string(in.Policy.ActivePreset()), in.Policy.ActivePauses(), in.Policy.CeilingPerHour
	if len(in.Policy.Modes)+len(in.Policy.Rules) > 0 {
		b.Mode += "+"
	}
	b.Loading, b.Problem = !in.Health.Settled(), Problem(in.Health)
	b.Planned = !b.Loading && in.Forecast != nil && in.Survey != nil
	for _, k := range in.Health {
		switch k.Standing {
		case cluster.Stale:
			b.StaleSince = timing.Earlier(b.StaleSince, k.Since)
		case cluster.Forbidden:
			b.Forbidden = append(b.Forbidden, k.Resource)
		case cluster.Missing:
			b.Missing = append(b.Missing, k.Resource)
		}
	}
	b.Forbidden = slices.Compact(b.Forbidden)
	b.Installed = !slices.Contains(b.Missing, "proposals") && !slices.Contains(b.Missing, "supervisions")
	if d := in.Snapshot.Deployments.In(in.Namespace, "inflate"); d != nil && d.Spec.Replicas != nil {
		b.Inflate = int(*d.Spec.Replicas)
	}
	asked := false
	for _, pool := range in.Snapshot.Pools {
		if h, err := companion.HoldOf(pool); err == nil && len(h.Kinds(in.Policy.Now)) > 0 {
			b.Holds, asked = append(b.Holds, strings.Join(h.Kinds(in.Policy.Now), ", ")+" held in pool "+pool.Name), asked || len(h.Asked) > 0
		}
	}
	b.Leaving = leaving(in, asked)
	return b
}

// leaving says what stops when this process does.
func leaving(in Input, asked bool) (text string) {
	if !in.Acting {
		return ""
	}
	if in.Banner.Role == view.Lead {
		text = "This console leads. Unless another joiner takes over, no node will be launched, drained or removed. "
	} else if asked {
		text = "Ask mode ends: Karpenter will launch and disrupt on its own again. "
	}
	running := 0
	for _, p := range in.Snapshot.Proposals {
		if p.Status.Phase == apis.Running {
			running++
		}
	}
	if running > 0 {
		text += words.Count(running, "running proposal") + " will wait for the next joiner that acts. "
	}
	if in.Policy.Companion && !in.Policy.NextChange().IsZero() && len(in.Policy.PausesOf(apis.ScaleUp, PoolNames(in.Snapshot)...)) > 0 {
		text += "The hold on scale-up will stay past its time, until `joiner resume`. "
	}
	return text[:max(0, len(text)-1)]
}

// PoolNames lists the NodePools.
func PoolNames(snap *cluster.Snapshot) (names []string) {
	for _, pool := range snap.Pools {
		names = append(names, pool.Name)
	}
	return names
}

// Problem says why the data is not fresh and what to do, or is empty.
func Problem(h cluster.Health) string {
	if stale := h.With(cluster.Stale); len(stale) > 0 {
		if apierrors.IsUnauthorized(stale[0].Err) {
			return "the API server no longer accepts your credentials; sign in again and joiner carries on"
		}
		return fmt.Sprintf("cannot watch %s: %v", stale[0].Resource, stale[0].Err)
	}
	if forbidden := h.With(cluster.Forbidden); len(forbidden) > 0 && !h.Fresh() && h.Settled() {
		return "you may not list " + forbidden[0].Resource
	}
	return ""
}

// open lists the stored proposals that are not finished, then the advice of this process.
func (b *Builder) open(in Input) []*view.Proposal {
	list, stored := []*view.Proposal{}, map[string]bool{}
	for _, p := range in.Snapshot.Proposals {
		if !p.Status.Phase.Finished() {
			list, stored[p.Spec.Key] = append(list, gate.Show(p)), true
		}
	}
	actions := in.Survey.Actions
	if in.Forecast != nil {
		actions = slices.Concat(in.Forecast.Actions, actions)
	}
	held, seen := attended(in), map[string]time.Time{}
	for i := range actions {
		a := &actions[i]
		if stored[a.Key] || a.Kind == apis.Eviction || !advises(in, a, held) {
			continue
		}
		seen[a.Key] = cmp.Or(b.firstSeen[a.Key], in.Policy.Now)
		// The ID follows from the plan, so `joiner approve ID` means the plan that was listed, or nothing.
		id := sha256.Sum256(fmt.Append(nil, a.Key, a.Change.Summary, a.Change.PricePerHour, a.Change.Remove))
		list = append(list, &view.Proposal{ID: fmt.Sprintf("advice-%x", id[:3]), Key: a.Key, Kind: a.Kind, Pools: a.Pools, Revision: 1,
			Created: seen[a.Key], Change: a.Change, Advice: true,
			Status: apis.ProposalStatus{Phase: apis.Waiting, Message: "advice: joiner does nothing unless you approve it"}})
	}
	b.firstSeen = seen
	slices.SortStableFunc(list, func(a, b *view.Proposal) int { return a.Created.Compare(b.Created) })
	return list
}

// advises reports whether an action is one that no engine will store as a proposal.
func advises(in Input, a *disrupt.Action, held bool) bool {
	switch in.Banner.Role {
	case view.Observer:
		return true
	case view.Companion:
		return !held || !execute.Holdable(in.Policy, a)
	}
	return false
}

// The plots show ten minutes.
const (
	sampleEvery = 5 * time.Second
	samplesKept = 120
)

// sample fills in the points since the last View, during which nothing changed, and updates the newest.
func (b *Builder) sample(v *view.View) []view.Sample {
	now := view.Sample{At: v.At.Truncate(sampleEvery), Pending: v.Banner.Pending, Nodes: v.Banner.Nodes, CostPerHour: v.Banner.CostPerHour}
	samples := slices.Clone(b.samples)
	if len(samples) > 0 {
		last := samples[len(samples)-1]
		if !last.At.Before(now.At) {
			samples, now.At = samples[:len(samples)-1], last.At
		}
		if oldest := now.At.Add(-samplesKept * sampleEvery); last.At.Before(oldest) {
			last.At = oldest
		}
		for last.At = last.At.Add(sampleEvery); last.At.Before(now.At); last.At = last.At.Add(sampleEvery) {
			samples = append(samples, last)
		}
	}
	samples = append(samples, now)
	b.samples = samples[max(0, len(samples)-samplesKept):]
	return b.samples
}
