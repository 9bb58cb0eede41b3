// Package monitor shows a headless engine to the outside: health checks, Prometheus metrics,
// and a webhook for proposals that start to wait.
package monitor

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

// Monitor implements execute.Observer.
type Monitor struct {
	counters
	registry *prometheus.Registry
	source   atomic.Pointer[view.Source]
	webhook  string
	waiting  chan *apis.Proposal
	log      *slog.Logger
}

// New returns a Monitor. The webhook may be empty.
func New(webhook, version string, log *slog.Logger) *Monitor {
	m := &Monitor{registry: prometheus.NewRegistry(), webhook: webhook, waiting: make(chan *apis.Proposal, 256), log: log}
	m.register(version)
	return m
}

// Run reports on source, and calls the webhook, until ctx ends.
func (m *Monitor) Run(ctx context.Context, source view.Source) {
	m.source.Store(&source)
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-m.waiting:
			m.notify(ctx, source.View().Banner.Context, p)
		}
	}
}

// view returns the newest View, or nil while there is no complete one.
func (m *Monitor) view() *view.View {
	if source := m.source.Load(); source != nil && !(*source).View().Banner.Loading {
		return (*source).View()
	}
	return nil
}

// Handlers returns what to serve at each address. The two may be the same, or empty for none.
func (m *Monitor) Handlers(healthAddress, metricsAddress string) map[string]*http.ServeMux {
	muxes := map[string]*http.ServeMux{healthAddress: http.NewServeMux(), metricsAddress: http.NewServeMux()}
	muxes[metricsAddress].Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	muxes[healthAddress].HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	muxes[healthAddress].HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if v := m.view(); v == nil {
			http.Error(w, "still loading", http.StatusServiceUnavailable)
		} else if v.Banner.Problem != "" {
			http.Error(w, v.Banner.Problem, http.StatusServiceUnavailable)
		}
	})
	delete(muxes, "")
	return muxes
}
