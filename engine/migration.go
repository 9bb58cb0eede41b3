package engine

import (
	"context"
	"fmt"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/view"
)

// Attend makes a command act beside a Karpenter whenever no other joiner does, as its own intent would.
func (e *Engine) Attend() {
	if !e.cfg.ReadOnly && e.policy(e.watcher.State.Snapshot()).Companion {
		e.engage()
	}
}

// CreatePool creates a NodePool, and waits until whoever launches nodes has accepted it.
func (e *Engine) CreatePool(ctx context.Context, pool *karpv1.NodePool, patience time.Duration) error {
	if role, _ := e.role(e.watcher.State.Snapshot()); role == view.Observer {
		return errNobodyActs
	}
	if err := e.awaitStored(ctx); err != nil {
		return err
	}
	if err := e.watcher.Create(ctx, pool); err != nil {
		return fmt.Errorf("cannot create NodePool %s: %w", pool.Name, err)
	}
	if e.policy(e.watcher.State.Snapshot()).Companion {
		// A pause covers pools created later, and no other joiner may be there to see to it.
		if err := e.settleHolds(ctx, false); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := e.until(ctx, func(snap *cluster.Snapshot) bool {
		stored := snap.Pools.Get(pool.Name)
		return stored != nil && len(stored.Status.Conditions) > 0 && plan.New(snap, e.cfg.Catalog.Get(), time.Now()).PoolProblem(pool.Name) == ""
	}); err != nil {
		return fmt.Errorf("NodePool %s was created but is not ready; see `joiner why nodepool/%[1]s`: %w", pool.Name, err)
	}
	return nil
}
