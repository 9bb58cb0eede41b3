// Package engine is the loop: it watches a cluster, works out what should happen, publishes
// that as a View, takes operators' intents, and acts while it holds the Lease.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
)

// Host is the kind of process that an engine runs in.
type Host int

// The hosts.
const (
	// Command ends as soon as its one intent is seen through.
	Command Host = iota
	// Console stays, but beside a Karpenter it writes nothing before the first intent.
	Console
	// Headless stays, and acts from the start.
	Headless
)

// The defaults are Karpenter's.
const (
	DefaultBatchIdle     = time.Second
	DefaultBatchMax      = 10 * time.Second
	DefaultLeaseDuration = 15 * time.Second
)

// Config is what an engine works with. Only REST and Catalog are required.
type Config struct {
	REST    *rest.Config
	Catalog *catalog.Store
	// Provider makes this engine lead.
	Provider cloud.Provider
	Host     Host
	ReadOnly bool
	// Context and Subscription are for the banner; Namespace is where inflate lives.
	Context, Subscription, Namespace string
	// BatchIdle and BatchMax bound how long new pending pods are gathered.
	BatchIdle, BatchMax time.Duration
	// LeaseDuration is how long a dead leader keeps the others waiting.
	LeaseDuration time.Duration
	// Stage plays the scenes of a sandbox, and is nil on a real cluster.
	Stage    func(context.Context, view.Scene) (string, error)
	Observer execute.Observer
	Log      *slog.Logger
}

// Engine implements view.Source.
type Engine struct {
	cfg     Config
	watcher *cluster.Watcher
	outlook execute.Outlook

	// engaged closes when the engine should contend for the Lease.
	engaged            chan struct{}
	engage             func()
	acting, keepsHolds atomic.Bool
	// placedHolds is true once this process may have held Karpenter.
	placedHolds atomic.Bool
	user        atomic.Pointer[string]
	// holdProblem is why the holds could not be applied, or nil.
	holdProblem atomic.Pointer[string]
	// nudge asks for a new View when nothing in the cluster has changed.
	nudge chan struct{}

	mu      sync.Mutex
	view    *view.View
	updated chan struct{}
}

// ErrReadOnly answers every intent of a read-only engine.
var ErrReadOnly = errors.New("joiner was started with --readonly")

// New returns an engine that has not touched the cluster yet.
func New(cfg Config) (*Engine, error) {
	cfg.BatchIdle, cfg.BatchMax = cmp.Or(cfg.BatchIdle, DefaultBatchIdle), cmp.Or(cfg.BatchMax, DefaultBatchMax)
	cfg.LeaseDuration, cfg.Namespace = cmp.Or(cfg.LeaseDuration, DefaultLeaseDuration), cmp.Or(cfg.Namespace, "default")
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Observer == nil {
		cfg.Observer = unobserved{}
	}
	if cfg.ReadOnly {
		if cfg.Provider != nil {
			return nil, errors.New("a read-only engine cannot lead")
		}
		cfg.REST = rest.CopyConfig(cfg.REST)
		cfg.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	}
	c, err := cluster.NewClient(cfg.REST)
	if err != nil {
		return nil, err
	}
	e := &Engine{cfg: cfg, watcher: cluster.NewWatcher(c), engaged: make(chan struct{}), nudge: make(chan struct{}, 1), updated: make(chan struct{})}
	e.engage = sync.OnceFunc(func() { close(e.engaged) })
	e.view = &view.View{At: time.Now(), Banner: e.identity()}
	e.view.Banner.Loading = true
	if !cfg.ReadOnly && (cfg.Provider != nil || cfg.Host == Headless) {
		e.engage()
	}
	return e, nil
}

// Run works until ctx ends, and returns once it has let go of the Lease.
func (e *Engine) Run(ctx context.Context) {
	var wg crash.WaitGroup
	for _, loop := range []func(context.Context){e.watcher.Run, e.forecast, e.survey, e.publish, e.contend} {
		wg.Go(func() { loop(ctx) })
	}
	wg.Wait()
	e.leave(ctx)
}

// current waits until it is safe to act, and returns the cluster without joiner's own holds.
func (e *Engine) current(ctx context.Context) (*cluster.Snapshot, error) {
	snap, err := e.watcher.Current(ctx)
	if err != nil {
		return nil, err
	}
	return companion.Unheld(snap), nil
}

// look is current for explaining only: it settles for whatever could be read.
func (e *Engine) look(ctx context.Context) (*cluster.Snapshot, error) {
	if err := e.await(ctx); err != nil {
		return nil, err
	}
	if e.watcher.Health().Fresh() {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if snap, err := e.current(brief); err == nil {
			return snap, nil
		}
	}
	return companion.Unheld(e.watcher.State.Snapshot()), ctx.Err()
}

// await waits for the first listing of some resources, or of all.
func (e *Engine) await(ctx context.Context, resources ...string) error {
	for {
		changed, loading := e.watcher.Changed(), false
		for _, k := range e.watcher.Health().With(cluster.Loading) {
			loading = loading || len(resources) == 0 || slices.Contains(resources, k.Resource)
		}
		if !loading {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}

// role works out what this process is to the cluster, and who launches its nodes.
func (e *Engine) role(snap *cluster.Snapshot) (role view.Role, inCharge string) {
	now := time.Now()
	other, lease := companion.Detect(snap, now), snap.Leases.In(apis.LeaseNamespace, apis.LeaseName)
	switch {
	case other.Alive && e.cfg.Provider != nil:
		return view.Standby, other.Who + ": " + other.How
	case e.cfg.Provider != nil && e.acting.Load():
		return view.Lead, "this joiner"
	case e.cfg.Provider != nil && companion.Held(lease, now):
		return view.Standby, "joiner on " + *lease.Spec.HolderIdentity
	case e.cfg.Provider != nil:
		return view.Standby, ""
	case other.Who != "":
		return view.Companion, other.Who + ": " + other.How
	case companion.Held(lease, now):
		return view.Attached, "joiner on " + *lease.Spec.HolderIdentity
	}
	return view.Observer, ""
}

func (e *Engine) policy(snap *cluster.Snapshot) gate.Policy {
	role, _ := e.role(snap)
	return gate.Policy{SupervisionSpec: snap.Settings(), Now: time.Now(), Companion: role == view.Companion}
}

// readOnly refuses, beneath every client of the engine, any request that could write.
type readOnly struct{ next http.RoundTripper }

func (r readOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return nil, fmt.Errorf("%s %s: %w", req.Method, req.URL.Path, ErrReadOnly)
	}
	return r.next.RoundTrip(req)
}

type unobserved struct{}

func (unobserved) Waiting(*apis.Proposal)                  {}
func (unobserved) Finished(*apis.Proposal)                 {}
func (unobserved) Created(*apis.Proposal, string)          {}
func (unobserved) Disrupted(*apis.Proposal, *cluster.Node) {}
func (unobserved) Gone(*cluster.Node)                      {}
