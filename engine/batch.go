package engine

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// batch gathers new pending pods, because a burst planned together buys better.
type batch struct {
	idle, longest time.Duration
	// complete reports whether a pod's workload has made all the pods that it wants.
	complete func(*cluster.Snapshot, *cluster.Pod) bool

	// pending and starting are the pods and the uninitialized claims last seen; nil before the first look.
	pending, starting map[types.UID]bool
	// opened is zero while no batch is open. lone is true while it holds one pod with no sibling to come.
	opened, latest time.Time
	lone           bool
}

// due takes in the cluster as it is now, and returns when the open batch closes, or zero.
// Pods that were waiting before the first look have waited enough.
func (b *batch) due(snap *cluster.Snapshot, now time.Time) time.Time {
	arrivals := 0
	var arrived *cluster.Pod
	pending, starting := make(map[types.UID]bool, len(b.pending)), map[types.UID]bool{}
	for _, p := range snap.Pending() {
		if pending[p.UID] = true; b.pending != nil && !b.pending[p.UID] {
			arrivals, arrived = arrivals+1, p
		}
	}
	for _, n := range snap.Nodes {
		if n.Claim == nil {
			continue
		}
		if !n.Initialized {
			starting[n.Claim.UID] = true
		} else if b.starting[n.Claim.UID] && len(pending) > 0 {
			arrivals += 2 // the scheduler is about to fill this node, so give it a whole window
		}
	}
	b.pending, b.starting = pending, starting
	if arrivals > 0 {
		b.latest, b.lone = now, b.opened.IsZero() && arrivals == 1 && b.complete(snap, arrived)
		if b.opened.IsZero() {
			b.opened = now
		}
	}
	if b.opened.IsZero() {
		return time.Time{}
	}
	idle := b.idle
	// A lone pod waits only long enough for the next workload of the same kubectl apply to show.
	if b.lone && !slices.ContainsFunc(snap.Unbound, func(p *cluster.Pod) bool { return !p.Unschedulable && !p.Daemon() }) {
		idle /= 4
	}
	if end := b.opened.Add(b.longest); end.Before(b.latest.Add(idle)) {
		return end
	}
	return b.latest.Add(idle)
}

func (b *batch) close() { b.opened = time.Time{} }

// complete asks a pod's Deployment how many pods it wants, because a burst begins with a single one.
// Of other controllers it knows nothing, so their pods get the whole window.
func (e *Engine) complete(ctx context.Context, snap *cluster.Snapshot, pod *cluster.Pod) bool {
	if pod.Owner.Kind != "Deployment" {
		return pod.Owner.Kind == ""
	}
	if !e.acting.Load() {
		return false // nothing is gained by asking
	}
	ctx, cancel := context.WithTimeout(ctx, e.cfg.BatchIdle)
	defer cancel()
	var scale autoscalingv1.Scale
	owner := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Owner.Name}}
	if e.watcher.SubResource("scale").Get(ctx, owner, &scale) != nil {
		return false
	}
	missing := scale.Spec.Replicas
	count := func(pods []*cluster.Pod) {
		for _, p := range pods {
			if p.Owner == pod.Owner && p.Namespace == pod.Namespace && p.Deleting.IsZero() {
				missing--
			}
		}
	}
	count(snap.Unbound)
	for _, n := range snap.Nodes {
		count(n.Pods)
	}
	return missing <= 0
}
