package gate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func at(d time.Duration) metav1.Time { return metav1.NewTime(noon.Add(d)) }

// proposal is a minute old, in pool default, and costs $1.00 an hour, or $1.10 with its fallbacks.
func proposal(kind apis.Kind, edits ...func(*apis.Proposal)) *apis.Proposal {
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: at(-time.Minute)},
		Spec: apis.ProposalSpec{Kind: kind, Pools: []string{"default"}, Revision: 2, Change: apis.Change{PricePerHour: 1, CeilingPerHour: 1.1}}}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func decided(verdict apis.Verdict, revision int) func(*apis.Proposal) {
	return func(p *apis.Proposal) {
		p.Spec.Decision = &apis.Decision{Verdict: verdict, By: "ada", At: at(-10 * time.Second), Revision: revision}
	}
}

func TestPresetsGiveEachKindItsMode(t *testing.T) {
	for preset, want := range map[apis.Preset]string{
		"":              "auto auto ask ask ask ask",
		apis.Guarded:    "auto auto ask ask ask ask",
		apis.Supervised: "ask ask ask ask ask ask",
		apis.Automatic:  "auto auto auto auto auto auto",
	} {
		var got []string
		for _, kind := range apis.Kinds {
			got = append(got, string(gate.Policy{SupervisionSpec: &apis.SupervisionSpec{Preset: preset}}.Mode(kind, "default")))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("preset %q gives %v, want %s", preset, got, want)
		}
	}
	if mode := (gate.Policy{SupervisionSpec: &apis.SupervisionSpec{}, Companion: true}).Mode(apis.Drift, "default"); mode != apis.Auto {
		t.Errorf("beside a Karpenter, drift is %s before anyone chose a preset", mode)
	}
}

func TestRulings(t *testing.T) {
	type spec = apis.SupervisionSpec
	scope := func(kind apis.Kind, pool string) apis.Scope { return apis.Scope{Kind: kind, Pool: pool} }
	paused := func(s apis.Scope, since time.Duration) spec {
		return spec{Preset: apis.Automatic, Pauses: []apis.Pause{{Scope: s, By: "bo", At: at(since)}}}
	}
	ruled := func(under apis.Price, after time.Duration) spec {
		return spec{Preset: apis.Supervised, Rules: []apis.Rule{{Scope: scope(apis.ScaleUp, ""), UnderPerHour: under, After: metav1.Duration{Duration: after}}}}
	}
	passing := func(p *apis.Proposal) { p.Spec.Decision.Passes = []apis.Pause{{By: "bo", At: at(-time.Hour)}} }
	intoGPU := func(p *apis.Proposal) { p.Spec.Change.Launch = []apis.Launch{{Pool: "gpu"}} }
	askDrift := spec{Modes: []apis.ModeSetting{{Mode: apis.Ask}, {Scope: scope(apis.Drift, ""), Mode: apis.Ask}}, Rules: []apis.Rule{{UnderPerHour: 5}}}
	twoPools := func(p *apis.Proposal) { p.Spec.Pools = append(p.Spec.Pools, "gpu") }
	gpuAsks := spec{Preset: apis.Automatic, Modes: []apis.ModeSetting{{Scope: scope("", "gpu"), Mode: apis.Ask}, {Scope: scope(apis.Drift, ""), Mode: apis.Auto}}}
	for _, c := range []struct {
		name     string
		spec     spec
		proposal *apis.Proposal
		want     apis.Phase
	}{
		{"ask waits", spec{}, proposal(apis.Drift), apis.Waiting},
		{"an approval runs", spec{}, proposal(apis.Drift, decided(apis.Approve, 2)), apis.Running},
		{"an approval of another revision does not", spec{}, proposal(apis.Drift, decided(apis.Approve, 1)), apis.Waiting},
		{"a rejection of any revision stands in auto", spec{}, proposal(apis.ScaleUp, decided(apis.Reject, 1)), apis.Rejected},
		{"a pause stops an approval", paused(scope("", ""), -time.Hour), proposal(apis.Drift, decided(apis.Approve, 2)), apis.Paused},
		{"forcing passes an earlier pause", paused(scope("", ""), -time.Hour), proposal(apis.Drift, decided(apis.Force, 2), passing), apis.Running},
		{"any other pause stops a force, whatever its clock says", paused(scope("", ""), -2*time.Hour), proposal(apis.Drift, decided(apis.Force, 2), passing), apis.Paused},
		{"a pause of the pool that it launches in", paused(scope("", "gpu"), 0), proposal(apis.Consolidation, intoGPU), apis.Paused},
		{"a narrower ask beats a wider rule", askDrift, proposal(apis.Drift), apis.Waiting},
		{"and leaves it for the other kinds", askDrift, proposal(apis.Expiry), apis.Running},
		{"pausing consolidation pauses empty", paused(scope(apis.Consolidation, ""), 0), proposal(apis.Empty), apis.Paused},
		{"pausing disruption spares scale-up", paused(scope(apis.Disruption, ""), 0), proposal(apis.ScaleUp), apis.Running},
		{"pausing disruption stops a replacement", paused(scope(apis.Disruption, ""), 0), proposal(apis.Replacement, decided(apis.Force, 2)), apis.Paused},
		{"another pool's pause", paused(scope("", "gpu"), 0), proposal(apis.Drift), apis.Running},
		{"one paused pool of two", paused(scope("", "gpu"), 0), proposal(apis.Consolidation, twoPools), apis.Paused},
		{"a spot eviction never waits", paused(scope("", ""), 0), proposal(apis.Eviction), apis.Running},
		{"a pause ends", spec{Pauses: []apis.Pause{{Until: new(at(0))}}}, proposal(apis.ScaleUp), apis.Running},
		{"a pool's mode beats a kind's", gpuAsks, proposal(apis.Drift, twoPools), apis.Waiting},
		{"under a price", ruled(2, 0), proposal(apis.ScaleUp), apis.Running},
		{"the price includes the fallbacks", ruled(1.05, 0), proposal(apis.ScaleUp), apis.Waiting},
		{"a rule for another kind", ruled(2, 0), proposal(apis.Drift), apis.Waiting},
		{"after a wait", ruled(0, time.Minute), proposal(apis.ScaleUp), apis.Running},
		{"both conditions must hold", ruled(2, 5*time.Minute), proposal(apis.ScaleUp), apis.Waiting},
		{"a rule with no condition allows nothing", ruled(0, 0), proposal(apis.ScaleUp), apis.Waiting},
		{"the ceiling stops an approval", spec{CeilingPerHour: 11}, proposal(apis.ScaleUp, decided(apis.Approve, 2)), apis.Waiting},
		{"up to the ceiling", spec{CeilingPerHour: 11.1}, proposal(apis.ScaleUp), apis.Running},
		{"forcing passes the ceiling", spec{CeilingPerHour: 11}, proposal(apis.ScaleUp, decided(apis.Force, 2)), apis.Running},
	} {
		ruling := gate.Policy{SupervisionSpec: &c.spec, Now: noon}.Judge(c.proposal, gate.Circumstances{CostPerHour: 10})
		if ruling.Phase != c.want {
			t.Errorf("%s: %s (%s), want %s", c.name, ruling.Phase, ruling.Message, c.want)
		}
	}
}

func TestRetentionKeepsDecisionsOverWithdrawals(t *testing.T) {
	var all []*apis.Proposal
	add := func(n int, phase apis.Phase, age time.Duration) {
		for i := range n {
			all = append(all, proposal(apis.ScaleUp, func(p *apis.Proposal) {
				p.Name, p.Status.Phase, p.Status.Finished = fmt.Sprint(phase, age, i), phase, new(at(-age))
			}))
		}
	}
	add(1000, apis.Withdrawn, time.Minute)
	add(510, apis.Done, time.Hour)
	add(1, apis.Waiting, 90*24*time.Hour)
	add(1, apis.Rejected, 31*24*time.Hour)
	dropped := map[apis.Phase]int{}
	for _, p := range gate.Outdated(all, noon) {
		dropped[p.Status.Phase]++
	}
	if got, want := fmt.Sprint(dropped), "map[Done:10 Rejected:1 Withdrawn:980]"; got != want {
		t.Errorf("dropped %s, want %s", got, want)
	}
}
