package gate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

// Retention. Withdrawn proposals that nobody answered say little, so they go first.
const (
	keepFinished  = 500
	keepWithdrawn = 20
	keepFor       = 30 * 24 * time.Hour
)

// Outdated lists the finished proposals that the history no longer keeps.
func Outdated(proposals []*apis.Proposal, now time.Time) (old []*apis.Proposal) {
	finished := slices.DeleteFunc(slices.Clone(proposals), func(p *apis.Proposal) bool { return !p.Status.Phase.Finished() })
	slices.SortStableFunc(finished, func(a, b *apis.Proposal) int { return Ended(b).Compare(Ended(a)) })
	kept, withdrawn := 0, 0
	for _, p := range finished {
		count, limit := &kept, keepFinished
		if unanswered(p) {
			count, limit = &withdrawn, keepWithdrawn
		}
		if *count++; *count > limit || now.Sub(Ended(p)) > keepFor {
			old = append(old, p)
		}
	}
	return old
}

func unanswered(p *apis.Proposal) bool {
	return p.Status.Phase == apis.Withdrawn && p.Spec.Decision == nil && len(p.Spec.Earlier) == 0 && p.Status.Started == nil
}

// Ended is when a finished proposal finished.
func Ended(p *apis.Proposal) time.Time { return cmp.Or(p.Status.Finished, &p.CreationTimestamp).Time }

// Show gives a proposal as consoles see it.
func Show(p *apis.Proposal) *view.Proposal {
	shown := &view.Proposal{ID: p.Name, Key: p.Spec.Key, Kind: p.Spec.Kind, Pools: p.Spec.Pools, Revision: p.Spec.Revision,
		Created: p.CreationTimestamp.Time, Change: p.Spec.Change, Status: p.Status, Decision: Standing(p), Pin: p.Spec.Pin}
	if p.Status.Phase == "" {
		shown.Status.Phase, shown.Status.Message = apis.Running, "about to start"
	}
	return shown
}

var verdicts = map[apis.Verdict]string{apis.Approve: "approved", apis.Reject: "rejected", apis.Force: "forced"}

// History tells who did what and why, newest first.
func History(proposals []*apis.Proposal, log []apis.LogEntry) []view.Event {
	events := []view.Event{}
	for _, entry := range log {
		verb, what, _ := strings.Cut(entry.Action, " ")
		events = append(events, view.Event{At: entry.At.Time, Action: verb, By: entry.By, What: what, Why: entry.Reason})
	}
	for _, p := range proposals {
		shown := Show(p)
		add := func(at time.Time, action, by, why string, nodes []string) {
			events = append(events, view.Event{At: at, Action: action, Kind: p.Spec.Kind, By: by, What: p.Spec.Change.Summary,
				Why: why, Nodes: nodes, ID: p.Name, Proposal: shown})
		}
		// Only the newest plan is stored, and the last event must not pass it off as that of an earlier revision.
		about := func(revision int) {
			if revision < p.Spec.Revision {
				events[len(events)-1].What += " (revised since)"
			}
		}
		if p.Spec.Kind == apis.Removal {
			add(Ended(p), "removed", p.Status.AllowedBy, p.Spec.Change.Why, p.Status.Removed)
			continue
		}
		if p.Spec.Request == nil {
			add(p.CreationTimestamp.Time, "proposed", "joiner", p.Spec.Change.Why, nil)
			about(1)
		}
		for _, d := range p.Spec.Earlier {
			add(d.At.Time, verdicts[d.Verdict], d.By, d.Reason, nil)
			about(d.Revision)
		}
		if d := shown.Decision; d != nil {
			add(d.At.Time, verdicts[d.Verdict], d.By, d.Reason, nil)
		} else if p.Status.Started != nil {
			add(p.Status.Started.Time, "started", p.Status.AllowedBy, "", nil)
		}
		if phase := p.Status.Phase; phase.Finished() && (phase != apis.Rejected || p.Status.Started != nil) {
			add(Ended(p), strings.ToLower(string(phase)), p.Status.AllowedBy, p.Status.Message, slices.Concat(p.Status.Removed, p.Status.Added))
		}
	}
	// Stored times are whole seconds, so equal ones keep the order in which they were added.
	slices.SortStableFunc(events, func(a, b view.Event) int { return a.At.Truncate(time.Second).Compare(b.At.Truncate(time.Second)) })
	slices.Reverse(events)
	return events
}
