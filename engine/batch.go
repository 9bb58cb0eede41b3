package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// batch gathers new pending pods, because a burst planned together buys better.
type batch struct {
	idle, longest time.Duration

	// pending and starting are the pods and the uninitialized claims last seen; nil before the first look.
	pending, starting map[types.UID]bool
	// opened is zero while no batch is open. size counts its arrivals.
	opened, latest time.Time
	size           int
}

// due takes in the cluster as it is now, and returns when the open batch closes, or zero.
// Pods that were waiting before the first look have waited enough.
func (b *batch) due(snap *cluster.Snapshot, now time.Time) time.Time {
	arrivals := 0
	pending, starting := make(map[types.UID]bool, len(b.pending)), map[types.UID]bool{}
	for _, p := range snap.Pending() {
		if pending[p.UID] = true; b.pending != nil && !b.pending[p.UID] {
			arrivals++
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
		if b.opened.IsZero() {
			b.opened = now
		}
		b.latest, b.size = now, b.size+arrivals
	}
	if b.opened.IsZero() {
		return time.Time{}
	}
	idle := b.idle
	// Controllers create the pods of a burst within milliseconds of each other, so a pod that
	// stays alone, with none queued at the scheduler, has nothing to wait for.
	if b.size == 1 && !slices.ContainsFunc(snap.Unbound, func(p *cluster.Pod) bool { return !p.Unschedulable && !p.Daemon() }) {
		idle /= 4
	}
	if end := b.opened.Add(b.longest); end.Before(b.latest.Add(idle)) {
		return end
	}
	return b.latest.Add(idle)
}

func (b *batch) close() { b.opened, b.size = time.Time{}, 0 }
