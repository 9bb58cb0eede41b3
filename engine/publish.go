package engine

import (
	"context"
	"time"

	"github.com/joiner-aks/joiner/engine/report"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
)

// View returns the newest View.
func (e *Engine) View() *view.View {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.view
}

// Updated returns a channel that closes when there is a newer View.
func (e *Engine) Updated() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.updated
}

// Await returns the first View that satisfies done.
func (e *Engine) Await(ctx context.Context, done func(*view.View) bool) (*view.View, error) {
	for {
		updated := e.Updated()
		if v := e.View(); done(v) {
			return v, nil
		}
		select {
		case <-ctx.Done():
			return e.View(), ctx.Err()
		case <-updated:
		}
	}
}

func (e *Engine) refresh() {
	select {
	case e.nudge <- struct{}{}:
	default:
	}
}

// identity is the part of the banner that the cluster has no say in.
func (e *Engine) identity() view.Banner {
	b := view.Banner{Context: e.cfg.Context, Subscription: e.cfg.Subscription, Sandbox: e.cfg.Stage != nil, ReadOnly: e.cfg.ReadOnly, Role: view.Observer}
	if user := e.user.Load(); user != nil {
		b.User = *user
	}
	return b
}

// publish builds a View after each change. Readers pull it, so a slow terminal slows nothing.
func (e *Engine) publish(ctx context.Context) {
	var builder report.Builder
	for {
		changed, foreseen, repriced := e.watcher.Changed(), e.outlook.Updated(), e.cfg.Catalog.Changed()
		began := time.Now()
		in := e.reportInput()
		if in.Banner.Role == view.Attached {
			e.recall(in.Snapshot)
		}
		v := builder.Build(in)
		if was, now := e.View().Banner.Problem, v.Banner.Problem; was == "" && now != "" {
			e.cfg.Log.Error("not acting until the cluster can be read in full", "problem", now)
		} else if was != "" && now == "" {
			e.cfg.Log.Info("the cluster can be read again")
		}
		e.mu.Lock()
		close(e.updated)
		e.view, e.updated = v, make(chan struct{})
		e.mu.Unlock()
		// Ages and Leases change what is shown with no event.
		again := timing.Earlier(in.Policy.NextChange(), began.Add(e.cfg.LeaseDuration))
		pause := max(50*time.Millisecond, min(20*time.Since(began), 500*time.Millisecond))
		if v.Banner.Loading {
			pause = min(10*time.Since(began), 50*time.Millisecond) + time.Millisecond
		}
		if timing.Sleep(ctx, pause) != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-foreseen:
		case <-repriced:
		case <-e.nudge:
		case <-timing.At(again):
		}
	}
}

func (e *Engine) reportInput() report.Input {
	// The health comes first: data that is called complete must not be older than that verdict.
	health := e.watcher.Health()
	forecast, survey := e.outlook.Get()
	snap := e.watcher.State.Snapshot()
	in := report.Input{Banner: e.identity(), Snapshot: snap, Catalog: e.cfg.Catalog.Get(), Health: health, Policy: e.policy(snap),
		Forecast: forecast, Survey: survey, Acting: e.acting.Load(), Namespace: e.cfg.Namespace, HoldProblem: e.HoldProblem()}
	in.Banner.Role, in.Banner.InCharge = e.role(snap)
	return in
}
