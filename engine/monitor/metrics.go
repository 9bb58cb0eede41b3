package monitor

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/view"
)

// A metric has Karpenter's name where it means the same, so that dashboards carry over.
type counters struct{ created, disrupted, terminated, finished *prometheus.CounterVec }

func (m *Monitor) register(version string) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m.counters = counters{
		created:    counter("karpenter_nodeclaims_created_total", "NodeClaims created.", "reason", "nodepool"),
		disrupted:  counter("karpenter_nodeclaims_disrupted_total", "NodeClaims that a proposal deleted.", "reason", "nodepool", "capacity_type"),
		terminated: counter("karpenter_nodeclaims_terminated_total", "NodeClaims that are gone.", "nodepool", "capacity_type", "zone"),
		finished:   counter("joiner_proposals_finished_total", "Proposals that have ended.", "kind", "phase"),
	}
	promauto.With(m.registry).NewGauge(prometheus.GaugeOpts{Name: "joiner_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version}}).Set(1)
	m.registry.MustRegister(gauges{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func reason(p *apis.Proposal) string { return strings.ToLower(execute.Reason(p.Spec.Kind)) }

// Created counts a new claim.
func (c counters) Created(p *apis.Proposal, pool string) {
	c.created.WithLabelValues(reason(p), pool).Inc()
}

// Disrupted counts a claim that a proposal deletes.
func (c counters) Disrupted(p *apis.Proposal, n *cluster.Node) {
	c.disrupted.WithLabelValues(reason(p), n.Pool, n.CapacityType()).Inc()
}

// Gone counts a claim that no longer exists.
func (c counters) Gone(n *cluster.Node) {
	c.terminated.WithLabelValues(n.Pool, n.CapacityType(), n.Zone()).Inc()
}

// Finished counts a proposal that has ended.
func (c counters) Finished(p *apis.Proposal) {
	c.finished.WithLabelValues(string(p.Spec.Kind), string(p.Status.Phase)).Inc()
}

// gauges reads the newest View at each scrape.
type gauges struct{ *Monitor }

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	put := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	v := g.view()
	put("karpenter_cluster_state_synced", "1 while the cluster's data is complete and fresh.", flag(v != nil && v.Banner.Problem == ""), nil)
	if v == nil {
		return
	}
	b := v.Banner
	put("karpenter_cluster_state_node_count", "Nodes and NodeClaims.", float64(len(v.Nodes)), nil)
	put("joiner_leader", "1 while this process leads.", flag(b.Role == view.Lead), nil)
	put("joiner_pending_pods", "Pods that wait for capacity.", float64(b.Pending), nil)
	put("joiner_cost_per_hour_dollars", "The price of all nodes.", float64(b.CostPerHour), nil)
	put("joiner_holds", "NodePools in which Karpenter is held.", float64(len(b.Holds)), nil)
	oldest := 0.0
	if b.Pending > 0 {
		oldest = v.At.Sub(b.PendingSince).Seconds()
	}
	put("joiner_pending_oldest_seconds", "How long the oldest of them has waited.", oldest, nil)
	for _, kind := range slices.Concat(view.Kinds, []apis.Kind{apis.Eviction, apis.Replacement, apis.Migration}) {
		for _, phase := range []apis.Phase{apis.Waiting, apis.Paused, apis.Running} {
			count := 0.0
			for _, p := range v.Proposals {
				count += flag(p.Kind == kind && p.Status.Phase == phase && !p.Advice)
			}
			put("joiner_proposals", "Open proposals.", count, prometheus.Labels{"kind": string(kind), "phase": string(phase)})
		}
	}
	for _, q := range v.Quotas {
		put("joiner_quota_used_vcpus", "vCPUs in use, launches in flight included.", float64(q.Used), prometheus.Labels{"quota": q.Name})
		put("joiner_quota_limit_vcpus", "The subscription's limit.", float64(q.Limit), prometheus.Labels{"quota": q.Name})
	}
	for _, pool := range v.Pools {
		put("karpenter_nodepools_cost_total", "The price of a pool's nodes, in dollars an hour.", float64(pool.CostPerHour), prometheus.Labels{"nodepool": pool.Name})
		for _, u := range pool.Usage {
			labels := prometheus.Labels{"nodepool": pool.Name, "resource_type": u.Resource}
			if used, err := resource.ParseQuantity(u.Used); err == nil {
				put("karpenter_nodepools_usage", "The capacity of a pool's nodes.", used.AsApproximateFloat64(), labels)
			}
			if limit, err := resource.ParseQuantity(u.Limit); err == nil {
				put("karpenter_nodepools_limit", "A pool's limit.", limit.AsApproximateFloat64(), labels)
			}
		}
		for kind, mode := range pool.Modes {
			put("joiner_paused", "1 while a kind is paused in a pool.", flag(mode == "paused"), prometheus.Labels{"nodepool": pool.Name, "kind": string(kind)})
		}
		for _, a := range pool.Budgets {
			put("joiner_disruptions_allowed", "Nodes that the budgets let start now; -1 is unlimited.", float64(a.Now), prometheus.Labels{"nodepool": pool.Name, "reason": a.Reason})
		}
	}
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
