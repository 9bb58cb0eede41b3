package execute

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
)

// detailsEvery limits how often a proposal is rewritten for pods that come and go
// while its nodes and price stay the same.
const detailsEvery = 10 * time.Second

// obstructsAfter is longer than a budget stays used up by one ordinary drain.
const obstructsAfter = 15 * time.Minute

// raise brings the proposals that have not started in line with the outlook.
func (l *lane) raise(ctx context.Context, snap *cluster.Snapshot) error {
	var actions []disrupt.Action
	var basis *cluster.Snapshot
	if forecast, survey := l.Outlook.Get(); l.scaleUp && forecast != nil {
		actions, basis = forecast.Actions, forecast.Snapshot
	} else if !l.scaleUp && survey != nil {
		actions, basis = survey.Actions, survey.Snapshot
	} else {
		return nil
	}
	var errs []error
	wanted := map[string]bool{}
	for i := range actions {
		a := &actions[i]
		if a.Kind == apis.Eviction || l.Companion && !Holdable(l.policy(snap), a) {
			continue
		}
		wanted[a.Key] = true
		if !overtaken(basis, snap, a.Key) {
			errs = append(errs, l.propose(ctx, snap, a))
		}
	}
	forget(l.refuted, wanted)
	for _, p := range snap.Proposals {
		// An approved proposal that is free to start is checked on its own terms instead.
		if l.owns(p.Spec.Kind) && unstarted(p) && p.Spec.Request == nil && !wanted[p.Spec.Key] && !overtaken(basis, snap, p.Spec.Key) &&
			(p.Spec.Decision == nil || p.Status.Phase == apis.Paused) && !rollingBack(basis, p) {
			message := "no longer needed"
			if p.Spec.Pin != nil {
				message = "nothing can be launched with the size or capacity type chosen"
			}
			errs = append(errs, l.finish(ctx, p, apis.Withdrawn, message))
		}
	}
	return errors.Join(errs...)
}

// rollingBack reports whether p's nodes still have the taint of an undone wave, which hides them from the disruption pass.
func rollingBack(snap *cluster.Snapshot, p *apis.Proposal) bool {
	return p.Status.Waves > 0 && slices.ContainsFunc(p.Spec.Change.Remove, func(leaving apis.Leaving) bool {
		n := snap.Node(leaving.Node)
		return n != nil && Marked(n)
	})
}

// Holdable reports whether a companion proposes an action itself: only where it holds
// Karpenter back, which it cannot do for expiry and repair.
func Holdable(policy gate.Policy, a *disrupt.Action) bool {
	return a.Kind != apis.Expiry && a.Kind != apis.Repair && policy.Asks(a.Kind, a.Pools)
}

// overtaken reports whether a proposal of this key has appeared, moved on or been pinned
// since the outlook was worked out from basis. A newer outlook is then on its way.
func overtaken(basis, snap *cluster.Snapshot, key string) bool {
	return slices.ContainsFunc(snap.Proposals, func(p *apis.Proposal) bool {
		if p.Spec.Key != key {
			return false
		}
		was := basis.Proposals.Get(p.Name)
		return was == nil || p.Status.Wave != nil && p.Status.Wave.Stage == apis.Launching ||
			was != p && (!reflect.DeepEqual(was.Status, p.Status) || !reflect.DeepEqual(was.Spec.Pin, p.Spec.Pin) || was.Spec.Revision != p.Spec.Revision)
	})
}

func (l *lane) propose(ctx context.Context, snap *cluster.Snapshot, a *disrupt.Action) error {
	for _, n := range a.Remove {
		if now := snap.Node(n.Name); now == nil || now.Leaving {
			return nil
		}
	}
	for _, p := range snap.Proposals {
		switch {
		case p.Status.Phase.Finished():
		case p.Spec.Key == a.Key && l.obstructs(p, a):
			return l.finish(ctx, p, apis.Withdrawn, "gave way to a proposal for further nodes, after: "+p.Status.Message)
		case p.Spec.Key == a.Key && unstarted(p):
			return l.revise(ctx, p, a)
		case p.Spec.Key == a.Key && paced(a.Kind):
			return nil // what it does not cover is proposed when it ends
		}
	}
	if rejection, until := Refusal(snap, a, time.Now()); rejection != nil {
		l.wake(until)
		return nil
	}
	p := &apis.Proposal{
		ObjectMeta: metav1.ObjectMeta{Name: gate.NewID(a.Kind), CreationTimestamp: metav1.Now()},
		Spec:       apis.ProposalSpec{Kind: a.Kind, Key: a.Key, Pools: a.Pools, Revision: 1, Change: *a.Change.DeepCopy()},
	}
	if !l.scaleUp && l.refutes(snap, a, p) {
		return nil
	}
	if ruling := l.judge(snap, p); ruling.Phase != apis.Running {
		p.Status.Phase, p.Status.Message = ruling.Phase, ruling.Message
	}
	if err := l.Watcher.Create(ctx, p); err != nil {
		return err
	}
	l.announce(p)
	return nil
}

// refutes makes the check that p would meet before it starts. The disruption pass counts on its other
// actions, for room under a limit say, and one that fails without them would be raised and withdrawn for ever.
func (l *lane) refutes(snap *cluster.Snapshot, a *disrupt.Action, p *apis.Proposal) bool {
	if l.refuted[a.Key] == a {
		return true
	}
	_, err := nextStep(plan.New(snap, l.Catalog.Get(), time.Now()), p)
	if err == nil || errors.As(err, new(notYet)) {
		return false
	}
	l.refuted[a.Key] = a
	l.Log.Debug("not proposing what could not start", "key", a.Key, "error", err)
	return true
}

// obstructs reports whether p has long been blocked and, as there is one proposal for a key,
// keeps nodes that it does not cover from getting theirs.
func (l *lane) obstructs(p *apis.Proposal, a *disrupt.Action) bool {
	blocked := l.tried[p.Name].first
	return p.Status.Phase == apis.Running && p.Status.Wave == nil && !blocked.IsZero() && time.Since(blocked) > obstructsAfter &&
		gate.Uncovered(&p.Spec.Change, &apis.Change{Remove: a.Change.Remove}) != ""
}

func (l *lane) revise(ctx context.Context, p *apis.Proposal, a *disrupt.Action) error {
	old := &p.Spec.Change
	if p.Spec.Decision != nil || equality.Semantic.DeepEqual(old, &a.Change) {
		return nil
	}
	if due := l.revised[p.Name].Add(detailsEvery); time.Now().Before(due) && old.PricePerHour == a.Change.PricePerHour &&
		slices.Equal(names(old.Remove), names(a.Change.Remove)) && p.Spec.Pin == nil {
		l.wake(due)
		return nil
	}
	l.revised[p.Name] = time.Now()
	_, err := l.edit(ctx, p, func(p *apis.Proposal) { restate(p, a) })
	return err
}

// restate makes a the proposal's next revision, if it differs.
func restate(p *apis.Proposal, a *disrupt.Action) {
	if !equality.Semantic.DeepEqual(&p.Spec.Change, &a.Change) {
		p.Spec.Change, p.Spec.Pools = *a.Change.DeepCopy(), slices.Clone(a.Pools)
		p.Spec.Revision++
	}
}
