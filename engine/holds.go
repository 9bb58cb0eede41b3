package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/report"
	"github.com/joiner-aks/joiner/engine/timing"
)

// asking says what this process does about ask mode. One that could raise no proposal places no hold for it.
func (e *Engine) asking() companion.Asking {
	if e.cfg.Host == Command || !e.barred().Fresh() {
		return companion.LeaveAsked
	}
	return companion.HoldAsked
}

func (e *Engine) barred() cluster.Health { return e.watcher.Health().With(cluster.Forbidden) }

// keepHolds holds Karpenter as the supervision says: on pools created later too, and again if something
// undoes it. It needs no other kind to be fresh, so a timed pause ends whatever else cannot be read.
func (e *Engine) keepHolds(ctx context.Context) {
	keeper := companion.Keeper{Client: e.watcher}
	e.placedHolds.Store(true)
	defer e.holdProblem.Store(nil)
	for e.await(ctx, "nodepools", "supervisions") == nil {
		changed := e.watcher.Changed()
		snap := e.watcher.State.Snapshot()
		policy := e.policy(snap)
		err := keeper.Keep(ctx, snap.Pools, policy, e.asking())
		if err == nil && !e.barred().Fresh() && slices.ContainsFunc(apis.Kinds, func(kind apis.Kind) bool { return policy.Asks(kind, report.PoolNames(snap)) }) {
			err = errors.New("ask mode needs proposals, and " + report.Problem(e.barred()))
		}
		again, pause := policy.NextChange(), 50*time.Millisecond
		var problem *string
		if err != nil && ctx.Err() == nil {
			problem, again, pause = new(err.Error()), timing.Earlier(again, time.Now().Add(5*time.Second)), time.Second
			e.cfg.Log.Error("cannot hold Karpenter", "error", err)
		}
		if e.holdProblem.Swap(problem) != problem {
			e.refresh()
		}
		if timing.Sleep(ctx, pause) != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-timing.At(again):
		}
	}
}

// standBy puts ask mode in force before the Lease is won, since a command that holds it for hours would not.
func (e *Engine) standBy(ctx context.Context) {
	if e.cfg.Provider != nil || e.asking() != companion.HoldAsked || !e.underCommand() {
		return
	}
	e.placedHolds.Store(true)
	if err := companion.Apply(ctx, e.watcher, companion.HoldAsked); err != nil {
		e.cfg.Log.Error("cannot hold Karpenter", "error", err)
	}
}

func (e *Engine) underCommand() bool {
	lease := e.watcher.State.Snapshot().Leases.In(apis.LeaseNamespace, apis.LeaseName)
	return companion.Held(lease, time.Now()) && strings.HasSuffix(*lease.Spec.HolderIdentity, passing)
}

// retireHolds lifts the holds on a Karpenter that joiner has taken over from, once nothing is paused.
func (e *Engine) retireHolds(ctx context.Context) {
	held := func(pool *karpv1.NodePool) bool { return pool.Annotations[apis.HoldAnnotation] != "" }
	due := func(snap *cluster.Snapshot) bool {
		return slices.ContainsFunc(snap.Pools, held) && len(e.policy(snap).ActivePauses()) == 0
	}
	for e.await(ctx, "supervisions") == nil && e.until(ctx, due) == nil {
		if err := companion.Release(ctx, e.watcher); err != nil && ctx.Err() == nil {
			e.cfg.Log.Warn("cannot lift the holds on Karpenter", "error", err)
		}
		_ = timing.Sleep(ctx, time.Minute)
	}
}

// leave lets Karpenter go as a console closes, unless another joiner is there to ask.
// The watches have stopped by then, so it reads afresh.
func (e *Engine) leave(ctx context.Context) {
	if e.cfg.Host != Console || e.cfg.Provider != nil || e.keepsHolds.Load() || !e.placedHolds.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*e.cfg.LeaseDuration)
	defer cancel()
	if companion.Asked(e.watcher.State.Snapshot().Pools) {
		_ = timing.Sleep(ctx, e.renewEvery()*9/4) // the longest that a standby takes to see the Lease free
	}
	if e.resident(ctx) {
		return
	}
	if err := e.releaseAsked(ctx); err != nil {
		e.holdProblem.Store(new(err.Error()))
	}
}

// releaseAsked also withdraws the questions that are open, since Karpenter will now answer them itself.
func (e *Engine) releaseAsked(ctx context.Context) error {
	if err := companion.Apply(ctx, e.watcher, companion.ReleaseAsked); err != nil {
		return err
	}
	if err := execute.WithdrawUnanswered(ctx, e.watcher, "left to Karpenter, as no joiner is there to ask"); err != nil {
		e.cfg.Log.Warn("cannot withdraw the open proposals", "error", err)
	}
	return nil
}

// HoldProblem says why the holds are not as they should be, or is empty. After Run has
// returned, it says why some may have been left behind.
func (e *Engine) HoldProblem() string {
	if p := e.holdProblem.Load(); p != nil {
		return *p
	}
	return ""
}

// settleHolds makes a change of the supervision reach Karpenter before the operator is told that it
// has. The patches are safe to repeat, so this does not wait for the Lease, which a dead process may hold.
func (e *Engine) settleHolds(ctx context.Context, resumedAll bool) error {
	e.placedHolds.Store(true)
	err := companion.Apply(ctx, e.watcher, e.asking())
	if apierrors.IsForbidden(err) && e.resident(ctx) {
		// An operator may have the right to decide and no more. The Lease holder then patches the pools.
		for end := time.Now().Add(5 * time.Second); err != nil && time.Now().Before(end) && timing.Sleep(ctx, 250*time.Millisecond) == nil; {
			err = companion.Apply(ctx, e.watcher, e.asking())
		}
	} else if resumedAll && e.asking() == companion.LeaveAsked && companion.Asked(e.watcher.State.Snapshot().Pools) && !e.resident(ctx) {
		err = e.releaseAsked(ctx)
	}
	if err != nil {
		return fmt.Errorf("it is recorded, but Karpenter's pools could not be changed to match: %w", err)
	}
	return nil
}

// passing ends the Lease identity of a command, which cannot be left to keep ask mode going.
const passing = "_command"
