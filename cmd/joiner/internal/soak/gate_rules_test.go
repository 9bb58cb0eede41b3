package soak

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis"
)

var (
	errPaused     = errors.New("started while paused")
	errUnapproved = errors.New("started unapproved")
	errBeyond     = errors.New("beyond its approval")
)

// inFlight is how old the facts behind a write may be: a watch lags, and a throttled request is sent again.
const inFlight = 10 * time.Second

func (a *auditor) judgeProposal(was, p *apis.Proposal) {
	if d := p.Spec.Decision; d != nil {
		a.reasons[d.Reason] = true
	}
	wave := p.Status.Wave
	if wave == nil {
		return
	}
	opens := was == nil || was.Status.Waves != p.Status.Waves
	if opens {
		a.counts[string(p.Spec.Kind)]++
	}
	if p.Spec.Kind == apis.Eviction {
		if opens && !a.lost[wave.Nodes[0]] {
			a.breach(errUnapproved, "%s drains %s, which Azure does not want back", p.Name, wave.Nodes[0])
		}
		return
	}
	reaches := func(stage apis.Stage) bool { return wave.Stage == stage && (opens || was.Status.Wave.Stage != stage) }
	if opens || reaches(apis.Draining) {
		a.judgeGate(p)
	}
	if opens {
		a.judgeBudget(p)
		a.judgeCeiling(p)
		for _, node := range wave.Nodes {
			if !slices.ContainsFunc(a.approved(p).Remove, func(l apis.Leaving) bool { return l.Node == node }) {
				a.breach(errBeyond, "%s removes %s, which it did not show", p.Name, node)
			}
		}
	}
	if reaches(apis.Draining) {
		a.judgeCapacity(p)
	}
}

// approved is what the operator saw when they answered p, or what p shows if nobody has.
func (a *auditor) approved(p *apis.Proposal) apis.Change {
	if d := p.Spec.Decision; d != nil && d.Verdict != apis.Reject {
		return a.allowed[d.Reason]
	}
	return p.Spec.Change
}

func forced(p *apis.Proposal) bool {
	return p.Spec.Decision != nil && (p.Spec.Decision.Verdict == apis.Force || p.Spec.Request != nil)
}

// judgeGate accepts a step that any recent version of the settings allows.
func (a *auditor) judgeGate(p *apis.Proposal) {
	var refusal error
	for _, s := range slices.Backward(a.settings) {
		switch {
		case s.pauses(p):
			refusal = errPaused
		case p.Spec.Decision == nil && s.unattended(p), p.Spec.Decision != nil && p.Spec.Decision.Verdict != apis.Reject:
			return
		default:
			refusal = errUnapproved
		}
		if time.Since(s.since) > inFlight {
			break
		}
	}
	a.breach(refusal, "%s (%s in %v) at stage %s", p.Name, p.Spec.Kind, p.Spec.Pools, p.Status.Wave.Stage)
}

func covers(s apis.Scope, kind apis.Kind, pool string) bool {
	return (s.Pool == "" || s.Pool == pool) && (s.Kind == "" || s.Kind == kind || s.Kind == apis.Disruption && kind != apis.ScaleUp)
}

func (s settings) pauses(p *apis.Proposal) bool {
	for _, pause := range s.Pauses {
		if pause.Until != nil && !time.Now().Before(pause.Until.Time) || forced(p) && !pause.At.After(p.Spec.Decision.At.Time) {
			continue
		}
		for _, pool := range p.Spec.Pools {
			if covers(pause.Scope, p.Spec.Kind, pool) || p.Spec.Kind == apis.Empty && covers(pause.Scope, apis.Consolidation, pool) {
				return true
			}
		}
	}
	return false
}

// unattended reports whether a mode or a standing rule lets p run in each of its pools.
func (s settings) unattended(p *apis.Proposal) bool {
	kind := p.Spec.Kind
	for _, pool := range p.Spec.Pools {
		auto := s.Preset == apis.Automatic || s.Preset == apis.Guarded && (kind == apis.ScaleUp || kind == apis.Empty)
		widestFirst := []apis.Scope{{}, {Kind: apis.Disruption}, {Kind: kind}, {Pool: pool}, {Kind: apis.Disruption, Pool: pool}, {Kind: kind, Pool: pool}}
		for _, scope := range widestFirst {
			for _, m := range s.Modes {
				if m.Scope == scope && covers(scope, kind, pool) {
					auto = m.Mode == apis.Auto
				}
			}
		}
		if !auto && !slices.ContainsFunc(s.Rules, func(r apis.Rule) bool {
			return covers(r.Scope, kind, pool) && time.Since(p.CreationTimestamp.Time) >= r.After.Duration &&
				(r.UnderPerHour == 0 || ceiling(p.Spec.Change) < r.UnderPerHour)
		}) {
			return false
		}
	}
	return len(p.Spec.Pools) > 0 && p.Spec.Request == nil
}

func ceiling(c apis.Change) apis.Price { return max(c.PricePerHour, c.CeilingPerHour) }

// judgeLaunch checks a new claim against the wave that announced it.
func (a *auditor) judgeLaunch(claim *karpv1.NodeClaim) {
	a.counts["claims"]++
	var offerings []apis.Offering
	err := json.Unmarshal([]byte(claim.Annotations[apis.OfferingsAnnotation]), &offerings)
	a.offerings[claim.Name] = offerings
	a.judgeLimit(claim.Labels[karpv1.NodePoolLabelKey])
	p := a.proposals[claim.Labels[apis.ProposalLabel]]
	if err != nil || p == nil || p.Status.Wave == nil || !slices.Contains(p.Status.Wave.Claims, claim.Name) {
		a.breach(errUnapproved, "no running proposal stands behind claim %s", claim.Name)
		return
	}
	if time.Since(p.Status.Wave.Since.Time) > inFlight && (p.Spec.Decision == nil || p.Spec.Decision.Verdict != apis.Reject) {
		a.judgeGate(p) // the launch was interrupted, and is taken up again
	}
	var worst apis.Price
	for _, other := range a.claims {
		if other.Labels[apis.ProposalLabel] == p.Name && other.DeletionTimestamp == nil {
			_, price := a.atMost(other)
			worst += price
		}
	}
	if most := ceiling(a.approved(p)); worst.Exceeds(most) {
		a.breach(errBeyond, "the nodes of %s may cost %s, and it showed at most %s", p.Name, worst, most)
	}
}

// atMost returns what a claim's VM takes and costs, or may if it has none yet.
func (a *auditor) atMost(claim *karpv1.NodeClaim) (vcpus int, price apis.Price) {
	offerings := a.offerings[claim.Name]
	if claim.Status.ProviderID != "" {
		offerings = []apis.Offering{{InstanceType: claim.Labels[corev1.LabelInstanceTypeStable], CapacityType: claim.Labels[karpv1.CapacityTypeLabelKey]}}
	}
	for _, o := range offerings {
		size := a.catalog.Size(o.InstanceType)
		vcpus, price = max(vcpus, size.VCPUs), max(price, size.Price(o.CapacityType))
	}
	return vcpus, price
}

// judgeCreates checks that Azure was asked only for what a claim listed.
func (a *auditor) judgeCreates(calls []emulator.Call) {
	defer a.lock()()
	for _, call := range calls {
		if call.Offering != (apis.Offering{}) && !slices.ContainsFunc(a.offerings[claimOf(call.Name)], func(o apis.Offering) bool {
			o.PricePerHour = 0
			return o == call.Offering
		}) {
			a.breach(errBeyond, "VM %s was created as %v", call.Name, call.Offering)
		}
	}
}
