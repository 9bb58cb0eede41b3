package execute

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/words"
)

// buy runs act on the newest data while no other lane buys.
func (x *executor) buy(ctx context.Context, id string, act func(*plan.Planner, *apis.Proposal) error) error {
	select {
	case x.buying <- struct{}{}:
		defer func() { <-x.buying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	snap, err := x.Current(ctx)
	if err != nil {
		return err
	}
	p := snap.Proposals.Get(id)
	if p == nil || p.Status.Phase.Finished() {
		return nil
	}
	return act(plan.New(snap, x.Catalog.Learn(snap), time.Now()), p)
}

// begin checks a proposal again and, if it still holds and is still covered, starts its next wave.
func (l *lane) begin(ctx context.Context, id string) error {
	return l.buy(ctx, id, func(planner *plan.Planner, stored *apis.Proposal) error {
		snap := planner.Snapshot
		if stored.Status.Wave != nil || l.judge(snap, stored).Phase != apis.Running {
			return nil
		}
		a, err := nextStep(planner, stored)
		if err != nil {
			return l.cannotBegin(ctx, snap, stored, err)
		}
		p := stored.DeepCopy()
		if gate.Standing(p) == nil && p.Status.Started == nil && !inWaves(p) {
			p.Spec.SetDecision(nil)
			restate(p, &a)
		} else if why := beyond(p, &a); why != "" {
			return l.askAgain(ctx, planner, stored, &a, why)
		}
		ruling := l.judge(snap, p, a.Plan.Launch...) // the new plan may break a rule or the ceiling, or reach into a paused pool
		if ruling.Phase != apis.Running {
			l.postpone(snap, p)
			_, err := l.edit(ctx, stored, func(next *apis.Proposal) {
				next.Spec, next.Status.Phase, next.Status.Message = p.Spec, ruling.Phase, ruling.Message
			})
			return err
		}
		delete(l.tried, id)
		openWave(p, &a, ruling)
		if p, err = l.edit(ctx, stored, func(next *apis.Proposal) { next.Spec, next.Status = p.Spec, p.Status }); err != nil {
			return err
		}
		keepWithin(a.Plan.Launch, gate.Ceiling(&p.Spec.Change)-p.Status.SpentPerHour)
		return l.launch(ctx, snap, p, p.Status.Wave.Claims, a.Plan.Launch)
	})
}

func openWave(p *apis.Proposal, a *disrupt.Action, ruling gate.Ruling) {
	now, s := metav1.Now(), &p.Status
	if s.Started == nil {
		s.Started = &now
	}
	s.Waves++
	s.Phase, s.AllowedBy, s.Message, s.Changed = apis.Running, ruling.By, "starting", ""
	s.Wave = &apis.Wave{Stage: apis.Launching, Since: now, Claims: claimNames(p, a.Plan.Launch, 0)}
	for _, n := range a.Remove {
		s.Wave.Nodes = append(s.Wave.Nodes, n.Name)
	}
}

func (l *lane) cannotBegin(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, cause error) error {
	worked := len(p.Status.Removed) > 0
	switch {
	case errors.As(cause, new(notYet)):
		l.postpone(snap, p)
		_, err := l.edit(ctx, p, func(p *apis.Proposal) { p.Status.Phase, p.Status.Message = apis.Running, cause.Error() })
		return err
	case errors.Is(cause, ErrNothingToDo) && worked:
		return l.finish(ctx, p, apis.Done, outcome(p))
	case worked || p.Spec.Request != nil && !errors.Is(cause, ErrNothingToDo):
		return l.finish(ctx, p, apis.Failed, cause.Error())
	}
	return l.finish(ctx, p, apis.Withdrawn, cause.Error())
}

// askAgain takes back an approval that no longer covers the action.
func (l *lane) askAgain(ctx context.Context, planner *plan.Planner, p *apis.Proposal, a *disrupt.Action, why string) error {
	if p.Status.Started != nil || paced(p.Spec.Kind) {
		// The next disruption pass proposes what is left, at today's price.
		return l.finish(ctx, p, apis.Failed, "stopped: "+why)
	}
	if inWaves(p) {
		whole, err := Requested(planner, p.Spec.Kind, *p.Spec.Request, pinOf(p))
		if err != nil {
			return l.finish(ctx, p, apis.Failed, err.Error())
		}
		a = &whole
	}
	_, err := l.edit(ctx, p, func(p *apis.Proposal) {
		restate(p, a)
		p.Spec.SetDecision(nil)
		p.Status.Phase, p.Status.Message, p.Status.Changed = apis.Waiting, "waits for approval again", why
	})
	return err
}

func outcome(p *apis.Proposal) string {
	added, removed := words.Count(len(p.Status.Added), "node"), words.Count(len(p.Status.Removed), "node")
	switch {
	case len(p.Status.Removed) == 0:
		return fmt.Sprintf("added %s at %s", added, p.Status.SpentPerHour)
	case p.Spec.Kind == apis.Migration:
		return fmt.Sprintf("drained %s and added %s", removed, added)
	case len(p.Status.Added) == 0:
		return "removed " + removed
	}
	return fmt.Sprintf("removed %s and added %s at %s", removed, added, p.Status.SpentPerHour)
}
