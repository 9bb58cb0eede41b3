package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/view"
)

// leaseDuration is long because renewing the usual one for days would be most of a seed's cost.
const leaseDuration = 30 * time.Minute

// enginePrefix starts the user name of every engine.
const enginePrefix = "joiner-"

// dialTimeout is client-go's.
const dialTimeout = 30 * time.Second

var errCutOff = errors.New("connection refused")

// engines holds the processes that have not been killed.
type engines struct {
	running sync.WaitGroup
	// lag delays every event of their watches.
	lag atomic.Int64

	mu      sync.Mutex
	alive   []*process
	started int
}

// process is one `joiner run`.
type process struct {
	user   string
	ctx    context.Context
	stop   context.CancelFunc
	engine atomic.Pointer[engine.Engine]
	// dead cuts it off from both APIs, and isolated from Kubernetes alone.
	dead, isolated atomic.Bool
	// writesLeft counts down its writes to either API. At the last it dies, before it reads the reply.
	writesLeft atomic.Int64
}

// kill cuts the process off first, so that it cannot clean up.
func (p *process) kill() {
	p.dead.Store(true)
	p.stop()
}

func (w *world) startEngine() {
	es, p := &w.engines, &process{}
	p.ctx, p.stop = context.WithCancel(w.t.Context())
	es.mu.Lock()
	defer es.mu.Unlock()
	es.started++
	p.user, es.alive = fmt.Sprint(enginePrefix, es.started), append(es.alive, p)
	es.running.Go(func() {
		for p.ctx.Err() == nil {
			if err := w.serve(p); err != nil { // its Deployment would restart it
				w.timeline.note(p.user, "%v", err)
				time.Sleep(time.Minute)
			}
		}
	})
}

func (w *world) serve(p *process) error {
	cfg, log := w.Config(p.user), slog.New(narrator{w.timeline, p.user})
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return link{p, next, &w.engines.lag} })
	api, err := cluster.NewClient(cfg)
	if err != nil {
		return err
	}
	store := catalog.NewStore(w.Catalog)
	options := w.AzureOptions(api, cfg, store)
	options.Log, options.Transport = log, link{p, options.Transport, nil}
	provider, err := azure.Connect(p.ctx, options)
	if err != nil {
		return err
	}
	e, err := engine.New(engine.Config{REST: cfg, Catalog: store, Provider: provider, Host: engine.Headless, LeaseDuration: leaseDuration, Log: log})
	if err != nil {
		return err
	}
	p.engine.Store(e)
	var running sync.WaitGroup
	running.Go(func() { provider.Run(p.ctx) })
	e.Run(p.ctx)
	running.Wait()
	return nil
}

// living lists the processes, oldest first.
func (es *engines) living() []*process {
	es.mu.Lock()
	defer es.mu.Unlock()
	es.alive = slices.DeleteFunc(es.alive, func(p *process) bool { return p.ctx.Err() != nil })
	return slices.Clone(es.alive)
}

// leader returns a process that believes that it leads, or nil.
func (es *engines) leader() *process {
	for _, p := range es.living() {
		if e := p.engine.Load(); e != nil && e.View().Banner.Role == view.Lead {
			return p
		}
	}
	return nil
}

// succeed starts the successor of a dead leader, unless a standby is there. Its Lease is made to
// run out at once, as the usual one would have by now.
func (w *world) succeed() {
	if len(w.engines.living()) > 0 {
		return
	}
	w.Cluster.Add(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: apis.LeaseNamespace, Name: apis.LeaseName}})
	w.startEngine()
}

// link is a process's connection to Kubernetes or, without a lag, to Azure.
type link struct {
	*process
	next http.RoundTripper
	lag  *atomic.Int64
}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.lag != nil && l.isolated.Load() {
		_ = timing.Sleep(r.Context(), dialTimeout)
		return nil, errCutOff
	}
	if l.dead.Load() {
		return nil, errCutOff
	}
	reply, err := l.next.RoundTrip(r)
	switch {
	case err != nil:
	case r.Method != http.MethodGet && l.writesLeft.Add(-1) == 0:
		l.kill()
		return nil, errors.Join(errCutOff, reply.Body.Close())
	case l.lag != nil && r.URL.Query().Has("watch"):
		reply.Body = &lagging{ReadCloser: reply.Body, lag: l.lag}
	}
	return reply, err
}

// lagging holds back a watch that has been idle, and then lets it catch up.
type lagging struct {
	io.ReadCloser
	lag *atomic.Int64
}

func (l *lagging) Read(p []byte) (int, error) {
	asked := time.Now()
	n, err := l.ReadCloser.Read(p)
	if lag := l.lag.Load(); lag > 0 && time.Since(asked) > 0 {
		time.Sleep(rand.N(time.Duration(lag)))
	}
	return n, err
}
