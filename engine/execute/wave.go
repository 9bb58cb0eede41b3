package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/drain"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
)

const (
	// settle is how long a tainted node is watched before it is judged again: the scheduler may
	// have been binding a pod to it, and the pod watch runs apart from the node watch.
	settle = time.Second
	// guardPatience is how long a wave with its capacity ready waits for a PDB to allow an eviction.
	guardPatience = 5 * time.Minute
	// checkLasts is how long after the last check a claim may still be deleted on the strength of it.
	checkLasts = 30 * time.Second
)

// followWave takes a wave that removes nodes one step further. Until the drain begins,
// a pause, a rejection or a failed check undoes the wave.
func (l *lane) followWave(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, ruling gate.Ruling) error {
	wave := p.Status.Wave
	switch {
	case wave.Stage == apis.Draining:
		return l.drain(ctx, snap, p, ruling)
	case ruling.Phase != apis.Running:
		return l.rollBack(ctx, snap, p, ruling.Phase, ruling.Message)
	}
	if err := l.taint(ctx, snap, p); err != nil {
		return err
	}
	joined, waiting, err := l.joining(ctx, snap, p)
	lost := len(joined)+waiting < len(wave.Claims)
	switch deadline := l.deadline(wave.Since.Time, joinTimeout); {
	case err != nil:
		return err
	case wave.Stage == apis.Launching && lost:
		l.postpone(snap, p)
		return l.rollBack(ctx, snap, p, apis.Running, "interrupted while launching; starting the wave again")
	case wave.Stage == apis.Launching:
		return l.launch(ctx, snap, p, nil, nil)
	case lost:
		return l.rollBack(ctx, snap, p, apis.Failed, "a replacement did not join"+l.causes(snap, p))
	case wave.Stage == apis.Surging && slices.ContainsFunc(joined, func(n *cluster.Node) bool { return !n.Ready || n.Leaving }):
		return l.rollBack(ctx, snap, p, apis.Failed, "a replacement stopped being ready")
	case wave.Stage == apis.Surging:
		return l.surge(ctx, snap, p)
	case waiting > 0 && time.Now().After(deadline):
		return l.rollBack(ctx, snap, p, apis.Failed, fmt.Sprintf("a replacement was not ready after %s", joinTimeout))
	case waiting > 0:
		l.wake(deadline.Add(time.Second))
		return nil
	}
	return l.commit(ctx, snap, p, joined)
}

// commit is the last check: the capacity is ready, and no pod has moved yet.
func (l *lane) commit(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, joined []*cluster.Node) error {
	key := p.Name
	if last, ok := l.tried[key]; !ok || time.Since(last.at) < settle {
		if !ok {
			l.tried[key] = attempt{at: time.Now()}
		}
		l.wake(l.tried[key].at.Add(settle))
		return nil
	}
	cat := l.Catalog.Get()
	for _, n := range joined {
		if drift, born := disrupt.DriftOf(snap, cat, n); born && p.Spec.Kind == apis.Drift {
			return l.rollBack(ctx, snap, p, apis.Failed, "the replacement "+n.Name+" was born drifted: "+drift.Detail)
		}
	}
	nodes := slices.DeleteFunc(slices.Clone(p.Status.Wave.Nodes), func(name string) bool {
		n := snap.Node(name)
		return n == nil || n.Deleting
	})
	var a disrupt.Action
	var err error
	if len(nodes) > 0 {
		in, _ := disruptInput(plan.New(snap, cat, time.Now()))
		opts := options(p)
		opts.Ready = true
		a, err = disrupt.Simulate(in, p.Spec.Kind, nodes, opts)
	}
	if errors.Is(err, disrupt.ErrBlocked) && time.Now().Before(l.deadline(readySince(p, joined), guardPatience)) {
		l.tried[key] = attempt{at: time.Now()}
		l.wake(time.Now().Add(settle))
		_, err := l.edit(ctx, p, func(p *apis.Proposal) { p.Status.Message = err.Error() })
		return err
	} else if err != nil {
		phase := apis.Withdrawn
		if len(p.Status.Wave.Claims) > 0 || len(p.Status.Removed) > 0 || p.Spec.Request != nil {
			phase = apis.Failed
		}
		return l.rollBack(ctx, snap, p, phase, "cancelled before any eviction: "+err.Error())
	}
	delete(l.tried, key)
	var surges []apis.Surge
	if d := gate.Standing(p); snap.Settings().SurgeFirst || d != nil && d.SurgeFirst {
		if surges, err = l.planSurges(ctx, a.Change.Dark); err != nil {
			return err
		}
	}
	_, err = l.edit(ctx, p, func(p *apis.Proposal) {
		if p.Status.Wave.Surged = surges; len(surges) > 0 {
			reach(p, apis.Surging, "waiting for extra replicas")
		} else {
			reach(p, apis.Draining, "draining")
		}
	})
	return err
}

func readySince(p *apis.Proposal, joined []*cluster.Node) time.Time {
	since := p.Status.Wave.Since.Time
	for _, n := range joined {
		if c := n.Condition("Initialized"); c != nil && c.LastTransitionTime.After(since) {
			since = c.LastTransitionTime.Time
		}
	}
	return since
}

// drain removes the wave's nodes and waits until they are gone. Deleting a claim cannot be undone, but
// a pause, a rejection or a long interruption spares the claims that are not yet deleted, and the first
// two also stop a node that joiner drains itself, in a migration.
func (l *lane) drain(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, ruling gate.Ruling) error {
	if left, err := l.unsurge(ctx, snap, p, false); err != nil {
		return err
	} else if len(left) < len(p.Status.Wave.Surged) { // or the owner's next scale-up would be taken back too
		if p, err = l.edit(ctx, p, func(p *apis.Proposal) { p.Status.Wave.Surged = left }); err != nil {
			return err
		}
	}
	if ruling.Phase != apis.Running || time.Since(p.Status.Wave.Since.Time) > checkLasts && p.Spec.Kind != apis.Eviction {
		begun := slices.DeleteFunc(slices.Clone(p.Status.Wave.Nodes), func(name string) bool {
			n := snap.Node(name)
			return n != nil && n.Claim != nil && !n.Deleting
		})
		if len(begun) == 0 {
			return l.rollBack(ctx, snap, p, ruling.Phase, cmp.Or(ruling.Message, "interrupted before the first eviction; checking again"))
		} else if len(begun) < len(p.Status.Wave.Nodes) {
			_, err := l.edit(ctx, p, func(p *apis.Proposal) { p.Status.Wave.Nodes = begun })
			return err
		}
	}
	var left []string
	for _, name := range p.Status.Wave.Nodes {
		n := snap.Node(name)
		if n == nil {
			continue
		}
		if n.Claim == nil && !n.Deleting && ruling.Phase != apis.Running {
			return l.rollBack(ctx, snap, p, ruling.Phase, ruling.Message)
		}
		state, err := l.remove(ctx, snap, p, n)
		if err != nil {
			return err
		}
		if state != "" {
			left = append(left, state)
		}
	}
	_, err := l.edit(ctx, p, func(p *apis.Proposal) {
		if len(left) > 0 {
			p.Status.Message = "draining " + strings.Join(left[:min(len(left), 3)], ", ")
			if len(left) > 3 {
				p.Status.Message += " and more"
			}
			return
		}
		l.account(p, made(snap, p))
		p.Status.Removed, p.Status.Wave = append(p.Status.Removed, p.Status.Wave.Nodes...), nil
		if p.Status.Message = outcome(p); !inWaves(p) || len(p.Status.Removed) == len(p.Spec.Change.Remove) {
			end(p, apis.Done, outcome(p))
		}
	})
	return err
}

// remove takes one node a step towards gone, and says what is left to wait for, if anything.
func (l *lane) remove(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, n *cluster.Node) (string, error) {
	deadline := drainDeadline(p, n)
	if n.Claim != nil {
		cause := byProposal + p.Name + " (" + string(p.Spec.Kind) + ")"
		if n.Claim.DeletionTimestamp == nil && n.Claim.Annotations[apis.CauseAnnotation] != cause {
			l.Observer.Disrupted(p, n)
			l.Events.Normal(events.Claim(n.Claim), "DisruptionTerminating", "Disrupting NodeClaim: "+Reason(p.Spec.Kind))
			l.Events.Normal(events.Node(n), "DisruptionTerminating", "Disrupting Node: "+Reason(p.Spec.Kind))
		}
		return n.Name, l.deleteClaim(ctx, n, cause, deadline)
	}
	if n.Deleting {
		return n.Name, nil
	}
	progress, err := drain.Step(ctx, l.Watcher, snap, n, deadline, l.Events)
	if err != nil {
		return "", err
	}
	if progress.Done {
		// The VM is not joiner's to delete, so the node is left empty and cordoned. Until
		// now the taint has done a cordon's work, so a drain that is stopped has none to undo.
		_, err := cluster.Edit(ctx, l.Watcher, n.Object, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		return "", client.IgnoreNotFound(err)
	}
	l.wake(time.Now().Add(retryAfter))
	if progress.Blocked != "" {
		return n.Name + " (" + progress.Blocked + ")", nil
	}
	return n.Name, nil
}

// drainDeadline is zero unless the drain may go past the guards: on an operator's override, or where
// the pods are lost anyway. Each pod still gets its grace period, if Azure leaves the time.
func drainDeadline(p *apis.Proposal, n *cluster.Node) time.Time {
	if p.Spec.Kind == apis.Eviction {
		return disrupt.Deadline(n)
	}
	if !options(p).Override && (p.Spec.Kind != apis.Repair || n.Ready) {
		return time.Time{}
	}
	var grace time.Duration
	for _, pod := range n.Pods {
		grace = max(grace, pod.GracePeriod)
	}
	return p.Status.Wave.Since.Add(grace)
}

// rollBack undoes a wave: its idle replacements go, its extra replicas too, and then the wave
// itself, after which tidy lifts its taints. A replacement that has taken pods stays as an ordinary node.
func (x *executor) rollBack(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, phase apis.Phase, message string) error {
	var inUse []*cluster.Node
	migrating := p.Spec.Kind == apis.Migration && p.Status.Wave.Stage == apis.Draining
	for _, n := range made(snap, p) {
		if len(n.Movable()) > 0 || migrating {
			inUse = append(inUse, n)
		} else if err := x.deleteClaim(ctx, n, "proposal "+p.Name+" no longer needs it: "+message, time.Time{}); err != nil {
			return err
		}
	}
	if _, err := x.unsurge(ctx, snap, p, true); err != nil {
		return err
	}
	_, err := x.edit(ctx, p, func(p *apis.Proposal) {
		x.account(p, inUse)
		for _, name := range p.Status.Wave.Nodes {
			if n := snap.Node(name); migrating && n != nil && n.Object.Spec.Unschedulable && len(n.Movable()) == 0 {
				p.Status.Removed = append(p.Status.Removed, name)
			}
		}
		p.Status.Phase, p.Status.Message, p.Status.Wave = phase, message, nil
		if phase.Finished() {
			end(p, phase, message)
		} else if len(p.Status.Removed)+len(p.Status.Added) == 0 {
			p.Status.Started = nil // nothing has happened, so it is an ordinary open proposal again
		}
	})
	return err
}
