package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

// console returns the engine that an operator would be looking at, or nil.
func (w *world) console() *engine.Engine {
	living := w.engines.living()
	if len(living) == 0 {
		return nil
	}
	return living[len(living)-1].engine.Load()
}

// reason returns a text that tells one answer from all others, in the cluster and in the history.
func (w *world) reason() string {
	w.answers++
	return fmt.Sprint("answer-", w.answers)
}

// submit sends an intent. One that is refused or times out is part of the soak.
func (w *world) submit(intent view.Intent, what string) {
	e := w.console()
	if e == nil {
		return
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), 30*time.Second)
	defer cancel()
	message, err := e.Do(ctx, intent)
	if err != nil {
		message = "failed: " + err.Error()
	}
	w.timeline.note("operator", "%s: %s", what, message)
}

func (w *world) approve(p *view.Proposal, now bool) {
	reason := w.reason()
	w.audit.allow(reason, p.Change)
	w.submit(view.Approve{Shown: p, Now: now, Reason: reason}, reason)
}

// answer goes through the queue, now and then as it was at the last look.
func (w *world) answer(r *rand.Rand) {
	if e := w.console(); e != nil && (w.seen == nil || r.IntN(5) > 0) {
		w.seen = e.View()
	}
	if w.seen == nil {
		return
	}
	for _, p := range w.seen.Proposals {
		switch die := r.IntN(10); {
		case die < 6 && p.Status.Phase != apis.Running:
			w.approve(p, false)
		case die == 6:
			w.approve(p, true)
		case die == 7:
			reason := w.reason()
			w.submit(view.Reject{Shown: p, Reason: reason}, reason)
		case die == 8 && p.Status.Phase != apis.Running:
			w.submit(view.Choose{ID: p.ID, Pin: pick(r, apis.Pin{}, apis.Pin{InstanceType: "Standard_D4as_v5"})}, "choose")
		}
	}
}

func (w *world) force(r *rand.Rand) {
	e, vms := w.console(), w.Azure.VMs()
	if e == nil {
		return
	}
	in := view.Force{Kind: apis.ScaleUp, Request: apis.Request{Pool: pick(r, pools...), Count: r.IntN(3)}, Reason: w.reason()}
	if len(vms) > 0 && r.IntN(3) > 0 {
		in.Kind = pick(r, apis.Consolidation, apis.Replacement)
		in.Request = apis.Request{Nodes: []string{pick(r, vms...).Name, pick(r, vms...).Name}, Override: r.IntN(5) == 0}
		if in.Kind == apis.Replacement {
			in.Request.Batch = r.IntN(2)
		}
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), 30*time.Second)
	defer cancel()
	if preview, err := e.Preview(ctx, in); err == nil {
		in.Shown = preview.Change
		w.audit.allow(in.Reason, *in.Shown)
		w.submit(in, in.Reason)
	}
}

func randomScope(r *rand.Rand) apis.Scope {
	return apis.Scope{Kind: pick(r, "", "", apis.Disruption, pick(r, apis.Kinds...), pick(r, apis.Kinds...)), Pool: pick(r, "", "", pick(r, pools...))}
}

func (w *world) pause(r *rand.Rand) {
	reason := w.reason()
	w.submit(view.Suspend{Scope: randomScope(r), For: pick(r, 0, 2*time.Minute, 10*time.Minute, time.Hour), Reason: reason}, reason)
}

func (w *world) resume(r *rand.Rand) {
	reason := w.reason()
	w.submit(view.Resume{Scope: pick(r, apis.Scope{}, randomScope(r)), Reason: reason}, reason)
}

func (w *world) changeMode(r *rand.Rand) {
	w.submit(pick[view.Intent](r,
		view.SetPreset{Preset: pick(r, "auto", "auto", "guarded", "supervised")},
		view.SetMode{Scope: randomScope(r), Mode: pick(r, "auto", "ask")},
		view.SetMode{Scope: randomScope(r), Mode: "ask", UnderPerHour: pick[apis.Price](r, 0, 0.3), After: pick(r, 0, 5*time.Minute)},
		view.Configure{CeilingPerHour: new(pick[apis.Price](r, 0, 1, 3))}), "mode")
}
