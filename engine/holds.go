package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/execute"
)

func (e *Engine) asking() companion.Asking {
	if e.cfg.Host == Command {
		return companion.LeaveAsked
	}
	return companion.HoldAsked
}

// keepHolds holds Karpenter as the supervision says: on pools created later too, and again if something undoes it.
func (e *Engine) keepHolds(ctx context.Context) {
	for {
		changed := e.watcher.Changed()
		snap, err := e.watcher.Current(ctx)
		if err != nil {
			return
		}
		policy := e.policy(snap)
		again := policy.NextChange()
		var problem *string
		if err := companion.Apply(ctx, e.watcher, snap.Pools, policy, e.asking()); err != nil && ctx.Err() == nil {
			problem, again = new(err.Error()), time.Now().Add(5*time.Second)
			e.cfg.Log.Error("cannot hold Karpenter", "error", err)
			execute.Sleep(ctx, time.Second)
		}
		if e.holdProblem.Swap(problem) != problem {
			e.refresh()
		}
		execute.Sleep(ctx, 50*time.Millisecond)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-execute.At(again):
		}
	}
}

// releaseAsked lets Karpenter go as a console closes, since nobody will be left to ask.
func (e *Engine) releaseAsked(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := e.applyHolds(ctx, companion.ReleaseAsked); err != nil {
		e.holdProblem.Store(new(err.Error()))
	}
}

// HoldProblem says, after Run has returned, why holds may have been left behind, or is empty.
func (e *Engine) HoldProblem() string {
	if p := e.holdProblem.Load(); p != nil {
		return *p
	}
	return ""
}

// applyHolds reads afresh, so it needs no watch.
func (e *Engine) applyHolds(ctx context.Context, asking companion.Asking) error {
	var pools karpv1.NodePoolList
	var supervisions apis.SupervisionList
	if err := e.watcher.List(ctx, &pools); err != nil {
		return err
	}
	if err := e.watcher.List(ctx, &supervisions); err != nil {
		return err
	}
	state := cluster.NewState()
	for i := range pools.Items {
		state.Put(&pools.Items[i])
	}
	for i := range supervisions.Items {
		state.Put(&supervisions.Items[i])
	}
	snap := state.Snapshot()
	policy := e.policy(snap)
	policy.Companion = true
	return companion.Apply(ctx, e.watcher, snap.Pools, policy, asking)
}

// settleHolds makes a change of the supervision reach Karpenter before the operator is told that it
// has. The patches are safe to repeat, so this does not wait for the Lease, which a dead process may hold.
func (e *Engine) settleHolds(ctx context.Context, resumed bool) error {
	asking := e.asking()
	if resumed && e.cfg.Host == Command && e.heldForAsking() && !e.holderAlive(ctx) {
		asking = companion.ReleaseAsked
	}
	if err := e.applyHolds(ctx, asking); err != nil {
		return fmt.Errorf("it is recorded, but Karpenter's pools could not be changed to match: %w", err)
	}
	return nil
}

func (e *Engine) heldForAsking() bool {
	return slices.ContainsFunc(e.watcher.State.Snapshot().Pools, func(pool *karpv1.NodePool) bool {
		h, _ := companion.HoldOf(pool) // applying the holds reports a damaged one
		return len(h.Asked) > 0
	})
}

// holderAlive watches the Lease for a renewal, which is surer and quicker than waiting for it to run out.
func (e *Engine) holderAlive(ctx context.Context) bool {
	seen := e.watcher.State.Snapshot().Leases.In(apis.LeaseNamespace, apis.LeaseName)
	if !companion.Held(seen, time.Now()) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 3*e.renewEvery())
	defer cancel()
	return e.until(ctx, func(snap *cluster.Snapshot) bool {
		lease := snap.Leases.In(apis.LeaseNamespace, apis.LeaseName)
		return lease != seen && companion.Held(lease, time.Now())
	}) == nil
}

// Unattended reports whether a proposal is left to this process: beside a Karpenter, with no other joiner acting.
func (e *Engine) Unattended(ctx context.Context) bool {
	return e.policy(e.watcher.State.Snapshot()).Companion && (!e.holderAlive(ctx) || e.acting.Load())
}
