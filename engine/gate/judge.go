package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
)

// Ruling says whether a proposal may proceed.
type Ruling struct {
	// Phase is Running if it may, else Waiting, Paused or Rejected.
	Phase apis.Phase
	// By is the user, mode or rule that lets it run. Message says why it may not.
	By, Message string
	// Again is when time alone changes the ruling, or zero.
	Again time.Time
}

// Circumstances are the facts beyond the proposal that a ruling rests on.
type Circumstances struct {
	// CostPerHour is the price of the managed nodes now.
	CostPerHour apis.Price
	// Into names the pools that it would launch in, beyond those that it shows.
	Into []string
	// Caution, if set, says why an operator must look even in auto mode.
	Caution string
}

// Judge rules on a proposal, before it starts and again before each step that cannot be undone.
func (p Policy) Judge(proposal *apis.Proposal, c Circumstances) Ruling {
	spec := &proposal.Spec
	if spec.Kind == apis.Eviction {
		return Ruling{Phase: apis.Running, By: "Azure"}
	}
	decision := Standing(proposal)
	if decision != nil && decision.Verdict == apis.Reject {
		return Ruling{Phase: apis.Rejected, Message: "rejected by " + decision.By}
	}
	forced := Forced(proposal)
	pools := slices.Concat(spec.Pools, c.Into)
	for i := range spec.Change.Launch {
		pools = append(pools, spec.Change.Launch[i].Pool)
	}
	for _, pause := range p.PausesOf(spec.Kind, pools...) {
		// Forcing goes past the pauses that the operator could see, not past a later stop.
		if !forced || !slices.ContainsFunc(decision.Passes, func(seen apis.Pause) bool {
			return seen.Scope == pause.Scope && seen.By == pause.By && seen.At.Equal(&pause.At)
		}) {
			r := Ruling{Phase: apis.Paused, Message: DescribePause(pause)}
			if pause.Until != nil {
				r.Again = pause.Until.Time
			}
			return r
		}
	}
	if forced && decision.Verdict == apis.Force {
		return Ruling{Phase: apis.Running, By: decision.By}
	}
	if rise := worstRise(&spec.Change); p.CeilingPerHour > 0 && proposal.Status.Started == nil && rise > 0 &&
		(c.CostPerHour + rise).Exceeds(p.CeilingPerHour) {
		return Ruling{Phase: apis.Waiting, Message: fmt.Sprintf("could take the cost above the ceiling of %s; raise it or force this", p.CeilingPerHour)}
	}
	switch {
	case decision != nil:
		return Ruling{Phase: apis.Running, By: decision.By}
	case c.Caution != "":
		return Ruling{Phase: apis.Waiting, Message: c.Caution}
	case spec.Request != nil:
		return Ruling{Phase: apis.Waiting, Message: "waits for approval"}
	}
	return p.unanswered(proposal)
}

// unanswered lets a proposal run if every one of its pools is in auto mode or has a rule that holds.
func (p Policy) unanswered(proposal *apis.Proposal) Ruling {
	spec, by := &proposal.Spec, "auto mode"
	for _, pool := range orAny(spec.Pools) {
		mode, setAt := p.setting(spec.Kind, pool)
		if mode == apis.Auto {
			continue
		}
		wait, allowed := Ruling{Phase: apis.Waiting, Message: "waits for approval"}, false
		for _, rule := range p.Rules {
			// A narrower ask overrides a wider rule, as it would a wider mode.
			if !applies(rule.Scope, spec.Kind, pool) || narrowness(rule.Scope) < setAt || rule.UnderPerHour <= 0 && rule.After.Duration <= 0 ||
				rule.UnderPerHour > 0 && !rule.UnderPerHour.Exceeds(Ceiling(&spec.Change)) {
				continue
			}
			due := proposal.CreationTimestamp.Add(rule.After.Duration)
			if rule.After.Duration <= 0 || !p.Now.Before(due) {
				by, allowed = "rule: "+DescribeRule(rule), true
				break
			}
			wait.Again = timing.Earlier(wait.Again, due)
			wait.Message = "waits for approval, or proceeds at " + Clock(wait.Again)
		}
		if !allowed {
			return wait
		}
	}
	return Ruling{Phase: apis.Running, By: by}
}

// Standing returns the decision if it answers the revision that the proposal now holds.
// A rejection always stands.
func Standing(p *apis.Proposal) *apis.Decision {
	if d := p.Spec.Decision; d != nil && (d.Revision == p.Spec.Revision || d.Verdict == apis.Reject) {
		return d
	}
	return nil
}

// Forced reports whether a proposal skips budgets and timers.
func Forced(p *apis.Proposal) bool {
	d := Standing(p)
	return d != nil && (d.Verdict == apis.Force || d.Verdict == apis.Approve && p.Spec.Request != nil)
}

// Ceiling is the most that a change's new nodes may cost.
func Ceiling(c *apis.Change) apis.Price { return max(c.CeilingPerHour, c.PricePerHour) }

func worstRise(c *apis.Change) apis.Price {
	rise := Ceiling(c)
	for _, n := range c.Remove {
		rise -= n.PricePerHour
	}
	return rise.Round()
}

// Uncovered says how now goes beyond what was approved, or is empty if it does not.
func Uncovered(approved, now *apis.Change) string {
	for _, n := range now.Remove {
		if !slices.ContainsFunc(approved.Remove, func(a apis.Leaving) bool { return a.Node == n.Node }) {
			return "it would now remove " + n.Node + " as well"
		}
	}
	if now.PricePerHour.Exceeds(approved.PricePerHour) {
		return fmt.Sprintf("it now costs %s, and %s was approved (%s)", now.PricePerHour, approved.PricePerHour, approved.Summary)
	}
	return ""
}
