package engine

import (
	"context"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/lifecycle"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
)

// contend takes the Lease whenever it can, once the engine is engaged, and acts while it holds it.
func (e *Engine) contend(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-e.engaged:
	}
	host, _ := os.Hostname() // only a hint for people; the suffix makes it unique
	identity := host + "_" + rand.String(8)
	if e.cfg.Host == Command {
		identity += passing
	}
	for e.until(ctx, e.mayAct) == nil {
		e.standBy(ctx)
		if err := e.term(ctx, identity); err != nil {
			e.cfg.Log.Error("cannot contend for the Lease", "error", err)
		}
		if timing.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// mayAct keeps a leader from acting beside another engine, and a companion from acting without one.
func (e *Engine) mayAct(snap *cluster.Snapshot) bool {
	other := companion.Detect(snap, time.Now())
	if e.cfg.Provider != nil {
		return !other.Alive
	}
	return other.Who != ""
}

// until waits for a condition on the cluster. Leases run out with no event, so it also looks now and then.
func (e *Engine) until(ctx context.Context, holds func(*cluster.Snapshot) bool) error {
	if err := e.await(ctx, "leases", "nodepools"); err != nil {
		return err
	}
	for {
		changed := e.watcher.Changed()
		if holds(e.watcher.State.Snapshot()) {
			return ctx.Err()
		}
		if timing.Sleep(ctx, 100*time.Millisecond) != nil {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(e.cfg.LeaseDuration):
		}
	}
}

// renewal is how often a Lease of some duration is renewed, in client-go's usual proportion.
func renewal(lease time.Duration) time.Duration { return lease * 2 / 15 }

func (e *Engine) renewEvery() time.Duration { return renewal(e.cfg.LeaseDuration) }

// term waits for the Lease and acts until it is lost, ctx ends or the engine may no longer act.
// The work stops before the Lease is released, so a successor never overlaps with it.
func (e *Engine) term(ctx context.Context, identity string) error {
	leases, err := coordinationv1.NewForConfig(e.cfg.REST)
	if err != nil {
		return err
	}
	role := view.Companion
	if e.cfg.Provider != nil {
		role = view.Lead
	}
	won := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: apis.LeaseNamespace, Name: apis.LeaseName}, Client: leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity}, Labels: map[string]string{apis.RoleLabel: string(role)},
		},
		LeaseDuration: e.cfg.LeaseDuration, RenewDeadline: e.cfg.LeaseDuration * 2 / 3, RetryPeriod: e.renewEvery(),
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { close(won) }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	work, stop := context.WithCancel(ctx)
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	var wg crash.WaitGroup
	wg.Go(func() { elector.Run(election); stop() })
	wg.Go(func() { _ = e.until(work, func(s *cluster.Snapshot) bool { return !e.mayAct(s) }); stop() })
	select {
	case <-work.Done():
	case <-won:
		e.cfg.Log.Info("holding the Lease", "role", role, "identity", identity)
		e.setActing(true)
		e.act(work)
		e.setActing(false)
		e.cfg.Log.Info("no longer holding the Lease")
	}
	stop()
	resign()
	wg.Wait()
	e.release(ctx, leases.Leases(apis.LeaseNamespace), identity)
	return nil
}

// release spares a standby the wait. client-go can do this too, but then does it before it tells
// the holder that the Lease is lost. If it fails, the Lease simply runs out.
func (e *Engine) release(ctx context.Context, leases coordinationv1.LeaseInterface, identity string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	lease, err := leases.Get(ctx, apis.LeaseName, metav1.GetOptions{})
	if err == nil && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity == identity {
		lease.Spec.HolderIdentity = new("")
		_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
}

func (e *Engine) setActing(acting bool) {
	e.acting.Store(acting)
	e.refresh()
}

// act runs everything that only the Lease holder may, until ctx ends.
func (e *Engine) act(ctx context.Context) {
	var wg crash.WaitGroup
	defer wg.Wait()
	if e.cfg.Provider == nil {
		wg.Go(func() { e.keepHolds(ctx) })
	}
	snap, err := e.current(ctx)
	if err != nil {
		return
	}
	recorder := events.New(e.watcher)
	wg.Go(func() { recorder.Run(ctx) })
	acting := execute.Config{Watcher: e.watcher, Current: e.current, Catalog: e.cfg.Catalog, Outlook: &e.outlook,
		Companion: e.cfg.Provider == nil, Raises: e.cfg.Host != Command, Events: recorder, Observer: e.cfg.Observer, Log: e.cfg.Log}
	if e.cfg.Provider != nil {
		e.recall(snap)
		wg.Go(func() { e.share(ctx) })
		wg.Go(func() { e.retireHolds(ctx) })
		wg.Go(func() { e.explain(ctx, recorder) })
		wg.Go(func() {
			lifecycle.Run(ctx, lifecycle.Config{Watcher: e.watcher, Catalog: e.cfg.Catalog, Provider: e.cfg.Provider, Events: recorder, Log: e.cfg.Log,
				Record: acting.RecordRemoval})
		})
	}
	execute.Run(ctx, acting)
}
