package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

const (
	tourBootTime = 600 * time.Millisecond
	// tourStepLimit is many times what a step takes, so that a busy machine does not fail the tour.
	tourStepLimit = time.Minute
)

// tour plays an operator: it changes the sandbox, approves what the engine proposes, and tells
// what it sees in the View. It prints nothing that did not happen.
type tour struct {
	*session
	out   io.Writer
	began time.Time
	// shown is the revision of each proposal that was printed; told holds the other lines, to print each once.
	shown   map[string]int
	told    map[string]bool
	nodes   map[string]*view.Node
	pending int
	// done counts the proposals of each kind that have been carried out.
	done map[apis.Kind]int
}

func playTour(ctx context.Context, out io.Writer, cfg engine.Config, preset string) error {
	t := &tour{out: out, began: time.Now(), shown: map[string]int{}, told: map[string]bool{}, done: map[apis.Kind]int{}}
	var err error
	if t.session, err = openSandbox(ctx, cfg, sandbox.Options{BootTime: tourBootTime, Budget: "100%"}, preset); err != nil {
		return err
	}
	defer t.stop()
	v, err := t.Await(ctx, func(v *view.View) bool { return v.Banner.Planned && v.Banner.Role == view.Lead })
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "A simulated cluster and an emulated Azure, in mode %s.\n%s\n", v.Banner.Mode, pricesLine(v.Banner))
	fmt.Fprintf(out, "\nInflate has 0 replicas: %s\n", standing(v))
	for _, step := range []struct {
		title  string
		intent view.Intent
		kind   apis.Kind
		ends   func(*view.View) bool
	}{
		{"Inflate goes to 1 replica", view.Inflate{Replicas: 1}, apis.ScaleUp, func(v *view.View) bool { return inflated(v) == 1 }},
		{"Inflate goes to 6 replicas", view.Inflate{Replicas: 6}, apis.ScaleUp, func(v *view.View) bool { return inflated(v) == 6 }},
		{"Inflate goes to 0 replicas", view.Inflate{}, apis.Empty, func(v *view.View) bool { return len(managed(v)) == 0 }},
		{"A fragmented cluster is consolidated", view.Fragment, apis.Consolidation, func(v *view.View) bool { return len(managed(v)) > 0 }},
		{"A new node image is rolled out", view.NewImage, apis.Drift, func(v *view.View) bool {
			return !slices.ContainsFunc(managed(v), func(n *view.Node) bool { return n.Drift != "" })
		}},
	} {
		fmt.Fprintf(out, "\n%s\n", step.title)
		if err := t.play(ctx, step.intent, step.kind, step.ends); err != nil {
			return fmt.Errorf("the tour failed at %q: %w", step.title, err)
		}
	}
	fmt.Fprintf(out, "\nThe tour took %.0f s. Run `joiner demo --inflate 6` in a terminal to take the controls.\n", time.Since(t.began).Seconds())
	return nil
}

// play makes one change, and follows it until a proposal of the kind is done and the cluster is as it should be.
func (t *tour) play(ctx context.Context, intent view.Intent, kind apis.Kind, ends func(*view.View) bool) error {
	ctx, cancel := context.WithTimeout(ctx, tourStepLimit)
	defer cancel()
	message, err := t.Do(ctx, intent)
	if err != nil {
		return err
	}
	t.say("you", "%s", message)
	before := t.done[kind]
	v, timedOut := t.Await(ctx, func(v *view.View) bool {
		t.watch(v)
		if err = t.decide(ctx, v, kind, t.done[kind] == before); err != nil {
			return true
		}
		running := slices.ContainsFunc(v.Proposals, func(p *view.Proposal) bool { return p.Status.Phase == apis.Running })
		return t.done[kind] > before && !running && v.Banner.Pending == 0 && ends(v)
	})
	if timedOut != nil {
		return fmt.Errorf("no %s was completed (%s): %w", kind, standing(v), timedOut)
	}
	if err == nil {
		t.say("result", "%s", standing(v))
	}
	return err
}

// decide prints each proposal that belongs to the step, and approves it.
func (t *tour) decide(ctx context.Context, v *view.View, kind apis.Kind, first bool) error {
	for _, p := range v.Proposals {
		waits := p.Status.Phase == apis.Waiting && p.Decision == nil
		wanted := p.Kind == apis.ScaleUp || p.Kind == kind && (first || kind == apis.Empty)
		if t.shown[p.ID] >= p.Revision || waits && !wanted || !waits && t.shown[p.ID] > 0 {
			continue
		}
		t.shown[p.ID] = p.Revision
		t.describe(p)
		if waits {
			if _, err := t.Do(ctx, view.Approve{Shown: p}); err != nil {
				return err
			}
			t.say("approval", "%s approved by %s", p.ID, demoUser)
		}
	}
	for _, e := range v.History {
		switch {
		case e.Action == "failed":
			return fmt.Errorf("%s failed: %s", e.ID, e.Why)
		case e.Action == "started":
			t.once("approval", "%s allowed by %s", e.ID, e.By)
		case e.Action == "done" && t.once("done", "%s %s", e.ID, e.Why):
			t.done[e.Kind]++
		}
	}
	return nil
}

func (t *tour) describe(p *view.Proposal) {
	if p.Kind == apis.ScaleUp {
		t.say("batch", "%s planned together", words.Count(p.Pods, "pod"))
	}
	t.say("proposal", "%s (%s): %s, %s", p.ID, p.Kind, p.Summary, costChange(&p.Change))
	if p.Why != "" {
		t.say("", "  why: %s", p.Why)
	}
	for _, l := range p.Launch {
		t.say("", "  SKU: %d × %s at %s, %s in %s", l.Count, l.InstanceType, l.PricePerHour, l.CapacityType, l.Zone)
		if len(l.Ranked) > 1 && p.Kind == apis.ScaleUp {
			t.say("", "  not %s at %s: %s", l.Ranked[1].InstanceType, l.Ranked[1].PricePerHour, l.Ranked[1].Lost)
		}
	}
}

// watch tells of pods that wait, and of nodes that come and go.
func (t *tour) watch(v *view.View) {
	if v.Banner.Pending > t.pending {
		t.say("pods", "%d pending", v.Banner.Pending)
	}
	t.pending = v.Banner.Pending
	nodes := map[string]*view.Node{}
	for _, n := range managed(v) {
		nodes[n.Claim] = n
		if n.Proposal == "" || n.Labels[apis.ProposalLabel] == "" {
			continue // a scene put it there
		}
		t.once("launch", "NodeClaim %s: %s", n.Claim, n.InstanceType)
		if n.Status == view.Ready {
			t.once("ready", "node %s joined", n.Name)
		}
	}
	for claim := range t.nodes {
		if nodes[claim] == nil {
			t.say("removal", "NodeClaim %s is gone, with its node and VM", claim)
		}
	}
	t.nodes = nodes
}

func (t *tour) say(label, format string, args ...any) {
	fmt.Fprintf(t.out, "%5.1fs  %-8s  %s\n", time.Since(t.began).Seconds(), label, view.Clean(fmt.Sprintf(format, args...)))
}

func (t *tour) once(label, format string, args ...any) bool {
	line := fmt.Sprintf(format, args...)
	fresh := !t.told[line]
	if t.told[line] = true; fresh {
		t.say(label, "%s", line)
	}
	return fresh
}

func managed(v *view.View) []*view.Node {
	return slices.DeleteFunc(slices.Clone(v.Nodes), func(n *view.Node) bool { return n.Claim == "" })
}

func inflated(v *view.View) (running int) {
	for _, n := range v.Nodes {
		for _, pod := range n.Pods {
			if pod.Owner.Name == "inflate" && pod.Ready {
				running++
			}
		}
	}
	return running
}

func standing(v *view.View) string {
	return fmt.Sprintf("%d pending, %d inflate running, %s, %s in all", v.Banner.Pending, inflated(v),
		words.Count(len(managed(v)), "managed node"), v.Banner.CostPerHour)
}
