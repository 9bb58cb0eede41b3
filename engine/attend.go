package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/timing"
)

// resident reports whether a console or `joiner run` holds the Lease.
func (e *Engine) resident(ctx context.Context) bool {
	holder := e.liveHolder(ctx)
	return holder != "" && !strings.HasSuffix(holder, passing)
}

// liveHolder looks for a renewal of the Lease, which is surer and quicker than waiting for it to run out.
func (e *Engine) liveHolder(ctx context.Context) string {
	var first time.Time
	for began, patience := time.Now(), e.renewEvery(); time.Since(began) < patience; {
		lease := &coordinationv1.Lease{}
		err := e.watcher.Get(ctx, client.ObjectKey{Namespace: apis.LeaseNamespace, Name: apis.LeaseName}, lease)
		switch {
		case err != nil || !companion.Held(lease, time.Now()):
			return ""
		case first.IsZero():
			// The holder's own duration says how often it renews.
			first, patience = lease.Spec.RenewTime.Time, 3*renewal(time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second)
		case !first.Equal(lease.Spec.RenewTime.Time):
			return *lease.Spec.HolderIdentity
		}
		_ = timing.Sleep(ctx, e.renewEvery()/8)
	}
	return ""
}

// Unattended reports whether the work is left to this process: beside a Karpenter, with no other joiner acting.
func (e *Engine) Unattended(ctx context.Context) bool {
	// The second look is for a Lease that this process won while the first was waiting.
	return e.policy(e.watcher.State.Snapshot()).Companion && (e.acting.Load() || e.liveHolder(ctx) == "" || e.acting.Load())
}

// SeeThrough finishes or undoes what would otherwise be left half done beside a Karpenter: running
// proposals, and the marks of those that have ended. It first tells announce of each proposal.
// A migration is left to its own command.
func (e *Engine) SeeThrough(ctx context.Context, announce func(id string)) error {
	unfinished := func(snap *cluster.Snapshot) (ids []string) {
		for _, p := range snap.Proposals {
			released := p.Status.Phase == apis.Paused && p.Spec.Decision != nil && len(e.policy(snap).PausesOf(p.Spec.Kind, p.Spec.Pools...)) == 0
			if p.Spec.Kind != apis.Migration && (p.Status.Phase == "" || p.Status.Phase == apis.Running || released) {
				ids = append(ids, p.Name)
			}
		}
		return ids
	}
	clean := func(snap *cluster.Snapshot) bool {
		return len(unfinished(snap)) == 0 && len(execute.Leftovers(snap, time.Now())) == 0
	}
	if !e.policy(e.watcher.State.Snapshot()).Companion {
		return nil
	}
	snap, err := e.look(ctx)
	if err != nil || clean(snap) || !e.watcher.Health().Fresh() || !e.Unattended(ctx) {
		return err
	}
	for _, id := range unfinished(snap) {
		announce(id)
	}
	e.engage()
	// One that a budget or a guard keeps from beginning could wait for days, and has nothing to undo.
	busy := time.Now()
	return e.until(ctx, func(snap *cluster.Snapshot) bool {
		if slices.ContainsFunc(snap.Proposals, func(p *apis.Proposal) bool { return p.Status.Wave != nil }) {
			busy = time.Now()
		}
		return clean(snap) || time.Since(busy) > 3*e.cfg.LeaseDuration
	})
}
