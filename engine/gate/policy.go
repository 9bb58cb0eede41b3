// Package gate decides who may proceed: modes, pauses, standing rules and approvals.
// Its rulings are pure. Its Desk stores what operators say, and History reads it back.
package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
)

// Policy is a cluster's supervision at one moment.
type Policy struct {
	*apis.SupervisionSpec
	Now time.Time
	// Companion is true beside a running Karpenter. Until an operator chooses a preset there,
	// everything is auto, which means that Karpenter decides.
	Companion bool
}

// ActivePreset returns the preset in force.
func (p Policy) ActivePreset() apis.Preset {
	if p.Companion {
		return cmp.Or(p.Preset, apis.Automatic)
	}
	return cmp.Or(p.Preset, apis.Guarded)
}

// Mode returns the mode of a kind in a pool, pauses aside.
func (p Policy) Mode(kind apis.Kind, pool string) apis.Mode {
	mode, _ := p.setting(kind, pool)
	return mode
}

// setting also returns the narrowness of the scope that gave the mode, or -1 for the preset.
func (p Policy) setting(kind apis.Kind, pool string) (mode apis.Mode, narrowest int) {
	mode, narrowest = apis.Ask, -1
	if preset := p.ActivePreset(); preset == apis.Automatic || preset == apis.Guarded && (kind == apis.ScaleUp || kind == apis.Empty) {
		mode = apis.Auto
	}
	for _, m := range p.Modes {
		if applies(m.Scope, kind, pool) && narrowness(m.Scope) >= narrowest {
			mode, narrowest = m.Mode, narrowness(m.Scope)
		}
	}
	return mode, narrowest
}

// Asks reports whether a kind is in ask mode in any of pools.
func (p Policy) Asks(kind apis.Kind, pools []string) bool {
	return slices.ContainsFunc(orAny(pools), func(pool string) bool { return p.Mode(kind, pool) == apis.Ask })
}

// ActivePauses lists the pauses that have not ended.
func (p Policy) ActivePauses() []apis.Pause {
	return slices.DeleteFunc(slices.Clone(p.Pauses), func(pause apis.Pause) bool {
		return pause.Until != nil && !p.Now.Before(pause.Until.Time)
	})
}

// PausesOf lists the active pauses that stop a kind in any of pools.
func (p Policy) PausesOf(kind apis.Kind, pools ...string) []apis.Pause {
	return slices.DeleteFunc(p.ActivePauses(), func(pause apis.Pause) bool {
		return !slices.ContainsFunc(orAny(pools), func(pool string) bool { return stops(pause, kind, pool) })
	})
}

func stops(pause apis.Pause, kind apis.Kind, pool string) bool {
	return applies(pause.Scope, kind, pool) || kind == apis.Empty && applies(pause.Scope, apis.Consolidation, pool)
}

// NextChange is when the next pause ends, or zero.
func (p Policy) NextChange() (next time.Time) {
	for _, pause := range p.ActivePauses() {
		if pause.Until != nil {
			next = timing.Earlier(next, pause.Until.Time)
		}
	}
	return next
}

func orAny(pools []string) []string {
	if len(pools) == 0 {
		return []string{""}
	}
	return pools
}

func applies(s apis.Scope, kind apis.Kind, pool string) bool {
	return (s.Pool == "" || s.Pool == pool) && (s.Kind == "" || s.Kind == kind || s.Kind == apis.Disruption && kind != apis.ScaleUp && kind != "")
}

// within reports whether all of inner lies in outer.
func within(inner, outer apis.Scope) bool { return applies(outer, inner.Kind, inner.Pool) }

// narrowness ranks a pool above a kind, and one kind above all disruption.
func narrowness(s apis.Scope) (n int) {
	if s.Pool != "" {
		n = 4
	}
	switch s.Kind {
	case "":
		return n
	case apis.Disruption:
		return n + 1
	}
	return n + 2
}

// DescribeScope gives "everything", "drift" or "drift in pool gpu".
func DescribeScope(s apis.Scope) string {
	what := cmp.Or(string(s.Kind), "everything")
	if s.Pool != "" {
		return what + " in pool " + s.Pool
	}
	return what
}

// DescribePause says who paused what, until when and why.
func DescribePause(p apis.Pause) string {
	text := fmt.Sprintf("%s is paused by %s", DescribeScope(p.Scope), p.By)
	if p.Until != nil {
		text += " until " + Clock(p.Until.Time)
	}
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

// DescribeRule gives "scale-up under $2.000/h after 5m0s".
func DescribeRule(r apis.Rule) string {
	text := DescribeScope(r.Scope)
	if r.UnderPerHour > 0 {
		text += " under " + r.UnderPerHour.String()
	}
	if r.After.Duration > 0 {
		text += " after " + r.After.Duration.String()
	}
	return text
}

// Clock writes a time the same way for every reader, wherever they are.
func Clock(t time.Time) string { return t.UTC().Format("Jan 2 15:04 UTC") }
