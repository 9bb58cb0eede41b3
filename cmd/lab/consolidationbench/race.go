package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/timing"
)

// result is one engine's run from one state.
type result struct {
	State, Engine string
	Pods          int
	// Afresh is the price of joiner's plan for all the pods on an empty cluster: about the best that can be had.
	Afresh apis.Price
	// Course has an entry for the start and for each change of the nodes.
	Course []point
	// Evictions counts the pods that had to be made again. Stranded counts the pods that any sample
	// saw marked unschedulable, however briefly; it says nothing of how long, nor of those left at the end.
	Evictions, Stranded int
	// Settled is false if the time ran out first.
	Settled bool
}

type point struct {
	Seconds      float64
	Nodes        int
	PricePerHour apis.Price
	Evictions    int
}

func (r result) end() point { return r.Course[len(r.Course)-1] }

// reaches is when the cost last fell to price, or false if it did not end there or below.
func (r result) reaches(price apis.Price) (seconds float64, ok bool) {
	for _, p := range slices.Backward(r.Course) {
		if p.PricePerHour.Exceeds(price) {
			break
		}
		seconds, ok = p.Seconds, true
	}
	return seconds, ok
}

func (r result) evictionsPerDollar() float64 {
	return float64(r.Evictions) / float64(r.Course[0].PricePerHour-r.end().PricePerHour)
}

// rest lets both engines' holds on new nodes run out before the race: 20 s in Karpenter.
const rest = 25 * time.Second

func race(ctx context.Context, s state, engine string, o options) (res result, err error) {
	r, err := rig.Start(ctx, rig.Options{BootTime: o.boot, NoPools: true, NoEmulator: engine == karpenter})
	if err != nil {
		return res, err
	}
	defer r.Stop()
	defer func() {
		for _, p := range r.Processes() {
			if err != nil && p.Name == engine {
				err = fmt.Errorf("%w\nlog of %s:\n%s", err, engine, p.Tail(20))
			}
		}
	}()
	cat := catalog.Builtin(catalog.BuiltinRegion)
	l := s.layout(cat, o.nodes, o.seed)
	pool, err := startEngine(ctx, r, engine, o.boot)
	if err != nil {
		return res, err
	}
	if err := build(ctx, r.Client, pool, l); err != nil {
		return res, err
	}
	watcher := cluster.NewWatcher(r.Client)
	watching, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() { watcher.Run(watching); close(stopped) }()
	defer func() { stop(); <-stopped }()
	if err := timing.Sleep(ctx, rest); err != nil {
		return res, err
	}
	snap, err := watcher.Current(ctx)
	if err != nil {
		return res, err
	}
	best := afresh(snap, cat)
	if err := release(ctx, r.Client, pool, o.budget); err != nil {
		return res, err
	}
	res, err = follow(ctx, watcher, cat, l.pods, o)
	res.State, res.Engine, res.Afresh = s.name, engine, best
	return res, err
}

func afresh(snap *cluster.Snapshot, cat *catalog.Catalog) apis.Price {
	empty := &cluster.Snapshot{Daemons: snap.Daemons, Classes: []*aks.AKSNodeClass{sample.NodeClass("default")}, Pools: []*karpv1.NodePool{sample.DefaultPool()}}
	var pods []*cluster.Pod
	for _, n := range snap.Nodes {
		if n.Pool != "" {
			pods = append(pods, n.Movable()...)
		}
	}
	return plan.New(empty, cat, time.Now()).Solve(plan.Request{Pods: pods}).PricePerHour
}

// follow samples the cluster until every pod is ready and the nodes have stayed the same for o.quiet.
func follow(ctx context.Context, watcher *cluster.Watcher, cat *catalog.Catalog, pods int, o options) (result, error) {
	res := result{Pods: pods}
	seen, stranded := map[types.UID]bool{}, map[types.UID]bool{}
	start := time.Now()
	for lastBusy := start; time.Since(start) < o.limit && !res.Settled; {
		snap, err := watcher.Current(ctx)
		if err != nil {
			return res, err
		}
		now, ready := point{Seconds: time.Since(start).Seconds()}, 0
		for _, n := range snap.Nodes {
			if n.Pool != "" && n.Launched() {
				now.Nodes++
				now.PricePerHour += cat.OfferingOf(n).PricePerHour
			}
			if n.Leaving || !n.Initialized {
				lastBusy = time.Now()
			}
			for _, p := range n.Pods {
				if p.Namespace == corev1.NamespaceDefault {
					if seen[p.UID] = true; p.Ready && p.Deleting.IsZero() {
						ready++
					}
				}
			}
		}
		for _, p := range snap.Pending() {
			stranded[p.UID] = true
		}
		now.PricePerHour, now.Evictions = now.PricePerHour.Round(), len(seen)-pods
		if len(res.Course) == 0 || now.PricePerHour != res.end().PricePerHour {
			res.Course, lastBusy = append(res.Course, now), time.Now()
		}
		res.Evictions, res.Stranded, res.Settled = now.Evictions, len(stranded), ready == pods && time.Since(lastBusy) > o.quiet
		if err := timing.Sleep(ctx, 200*time.Millisecond); err != nil {
			return res, err
		}
	}
	return res, nil
}
