package engine

import (
	"context"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/timing"
)

// pacer decides when a costly pass is worth repeating: when its input has changed or a time has
// come, and never so often that a busy cluster makes it take more than its share of a core.
type pacer struct {
	snap         *cluster.Snapshot
	cat          *catalog.Catalog
	again, ready time.Time
}

// next returns when the pass should next run, or zero if it need not.
func (p *pacer) next(snap *cluster.Snapshot, cat *catalog.Catalog) time.Time {
	switch {
	case p.snap == nil:
		return time.Now()
	case p.snap.Version != snap.Version || p.cat != cat || !p.again.IsZero() && p.again.Before(p.ready):
		return p.ready
	}
	return p.again
}

// run makes the pass, which returns when time alone would change its result,
// then rests for the given multiple of what it cost.
func (p *pacer) run(snap *cluster.Snapshot, cat *catalog.Catalog, least time.Duration, rest int, pass func(*plan.Planner) time.Time) {
	began := time.Now()
	p.snap, p.cat, p.again = snap, cat, pass(plan.New(snap, cat, began))
	for _, b := range cat.Blocks {
		if b.Until.After(began) {
			p.again = timing.Earlier(p.again, b.Until)
		}
	}
	p.ready = time.Now().Add(max(least, time.Duration(rest)*time.Since(began)))
}

// rest is how much longer than a pass took the engine rests after it. One that only explains
// the cluster can be far less eager than one that acts.
func (e *Engine) rest() int {
	if e.acting.Load() {
		return 4
	}
	return 100
}

// follow calls step for each change of the cluster or the catalogue, at most once a pause,
// and at the time that step returns.
func (e *Engine) follow(ctx context.Context, pause time.Duration, step func(*cluster.Snapshot, *catalog.Catalog) time.Time) {
	for {
		changed, repriced := e.watcher.Changed(), e.cfg.Catalog.Changed()
		snap, err := e.look(ctx)
		if err != nil {
			return
		}
		again := step(snap, e.cfg.Catalog.Learn(snap))
		if timing.Sleep(ctx, pause) != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-repriced:
		case <-timing.At(again):
		}
	}
}

// forecast keeps the plan for the pending pods up to date.
func (e *Engine) forecast(ctx context.Context) {
	b := batch{idle: e.cfg.BatchIdle, longest: e.cfg.BatchMax,
		complete: func(snap *cluster.Snapshot, pod *cluster.Pod) bool { return e.complete(ctx, snap, pod) }}
	var p pacer
	e.follow(ctx, 20*time.Millisecond, func(snap *cluster.Snapshot, cat *catalog.Catalog) time.Time {
		now := time.Now()
		due := b.due(snap, now)
		if due.IsZero() {
			due = p.next(snap, cat)
			if !due.IsZero() && p.snap != nil && !slices.Equal(p.snap.Proposals, snap.Proposals) {
				due = now // someone waits to see the effect of a decision
			}
		}
		if due.IsZero() || due.After(time.Now()) {
			return due
		}
		b.close()
		p.run(snap, cat, 250*time.Millisecond, e.rest(), func(planner *plan.Planner) time.Time {
			e.outlook.Set(execute.Foresee(planner), nil)
			return time.Time{}
		})
		return p.next(snap, cat)
	})
}

// survey keeps the disruption pass up to date, apart from the forecast so that it never delays one.
func (e *Engine) survey(ctx context.Context) {
	var p pacer
	e.follow(ctx, 250*time.Millisecond, func(snap *cluster.Snapshot, cat *catalog.Catalog) time.Time {
		if due := p.next(snap, cat); due.IsZero() || due.After(time.Now()) {
			return due
		}
		p.run(snap, cat, 500*time.Millisecond, e.rest(), func(planner *plan.Planner) time.Time {
			s := execute.Inspect(planner)
			e.outlook.Set(nil, s)
			return s.Again
		})
		return p.next(snap, cat)
	})
}
