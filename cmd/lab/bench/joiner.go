//go:build unix

package main

import (
	"time"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

func joiner(in *input, cat *catalog.Catalog) solver {
	state := cluster.NewState(in.class)
	for _, pool := range in.pools {
		state.Put(pool)
	}
	for _, d := range in.daemons {
		state.Put(d.daemonSet())
	}
	for pod := range in.pods {
		state.Put(pod)
	}
	// Karpenter's instance types are also built before the clock starts.
	for _, size := range cat.Sizes {
		size.Labels()
	}
	snap := state.Snapshot()
	return func() (func() result, error) {
		p := plan.New(snap, cat, time.Now())
		got := p.Solve(plan.Request{Pods: p.Demand()})
		return func() result {
			r := result{Price: float64(got.PricePerHour), LowerBound: float64(got.LowerBound), Nodes: len(got.Launch)}
			for _, w := range got.Unschedulable {
				r.Waiting += len(w.Pods)
			}
			return r
		}, nil
	}
}
