package execute

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/plan"
)

// surgeTimeout bounds the wait for an extra replica to pull its image and pass its probes.
const surgeTimeout = 10 * time.Minute

// planSurges gives one extra replica to each Deployment that would go dark.
// Other kinds cannot be surged safely: a StatefulSet's extra pod is no stand-in.
func (x *executor) planSurges(ctx context.Context, dark []string) (surges []apis.Surge, err error) {
	for _, workload := range dark {
		namespace, name, ok := strings.Cut(workload, "/Deployment/")
		if !ok {
			continue
		}
		s := apis.Surge{Namespace: namespace, Name: name}
		scale := &autoscalingv1.Scale{}
		if err := x.Watcher.SubResource("scale").Get(ctx, deployment(s), scale); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil {
			s.From, s.To = scale.Spec.Replicas, scale.Spec.Replicas+1
			surges = append(surges, s)
		}
	}
	return surges, nil
}

// surge adds the extra replicas, and lets the drain begin once each is ready on a node that stays.
func (l *lane) surge(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal) error {
	var waiting string
	since := p.Status.Wave.Since.Time
	for _, s := range p.Status.Wave.Surged {
		if runs(snap, s, false) {
			continue
		}
		waiting = s.Namespace + "/" + s.Name
		if bought := lastBoughtFor(snap, s); bought.After(since) && bought.Sub(p.Status.Wave.Since.Time) < joinTimeout {
			since = bought
		}
		if err := l.rescale(ctx, s, s.From, s.To); err != nil {
			return err
		}
	}
	deadline := l.deadline(since, surgeTimeout)
	if waiting == "" {
		return l.endSurge(ctx, snap, p, deadline.Add(guardPatience))
	}
	if !time.Now().Before(deadline) {
		return l.rollBack(ctx, snap, p, apis.Failed, "no extra replica of "+waiting+" became ready in "+surgeTimeout.String())
	}
	l.wake(deadline)
	return nil
}

// endSurge lets the drain begin, unless a guard has appeared since the last check.
func (l *lane) endSurge(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, deadline time.Time) error {
	var guard error
	if !options(p).Override {
		guard = disrupt.Guarded(disrupt.Input{Planner: plan.New(snap, l.Catalog.Get(), time.Now())}, p.Spec.Kind, p.Status.Wave.Nodes)
	}
	if errors.Is(guard, disrupt.ErrBlocked) && time.Now().Before(deadline) {
		l.wake(deadline)
		return nil
	} else if guard != nil {
		return l.rollBack(ctx, snap, p, apis.Failed, "cancelled before any eviction: "+guard.Error())
	}
	_, err := l.edit(ctx, p, func(p *apis.Proposal) { reach(p, apis.Draining, "draining") })
	return err
}

// lastBoughtFor is when the newest node was bought that holds a pod of the Deployment, or may take a pending one.
// A spread that still counts the old replica can keep the extra one off the replacement, and then it needs a scale-up.
func lastBoughtFor(snap *cluster.Snapshot, s apis.Surge) (at time.Time) {
	own := func(pod *cluster.Pod) bool { return replicaOf(s, pod) }
	pending := slices.ContainsFunc(snap.Unbound, own)
	for _, n := range snap.Nodes {
		if n.Created.After(at) && (pending || slices.ContainsFunc(n.Pods, own)) {
			at = n.Created
		}
	}
	return at
}

func replicaOf(s apis.Surge, pod *cluster.Pod) bool {
	return pod.Owner == cluster.Owner{Kind: "Deployment", Name: s.Name} && pod.Namespace == s.Namespace && pod.Deleting.IsZero()
}

// unsurge takes an extra replica back as soon as the pods that it stood in for are evicted,
// before a node can be bought for their successors; or, on a roll-back, at once. It returns those that stay.
func (x *executor) unsurge(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, all bool) (left []apis.Surge, _ error) {
	for _, s := range p.Status.Wave.Surged {
		if !all && runs(snap, s, true) {
			left = append(left, s)
		} else if err := x.rescale(ctx, s, s.To, s.From); err != nil {
			return nil, err
		}
	}
	return left, nil
}

// runs reports whether the Deployment has a pod on a leaving node, or a ready one on a staying node.
func runs(snap *cluster.Snapshot, s apis.Surge, leaving bool) bool {
	return slices.ContainsFunc(snap.Nodes, func(n *cluster.Node) bool {
		return n.Leaving == leaving && slices.ContainsFunc(n.Pods, func(pod *cluster.Pod) bool {
			return replicaOf(s, pod) && (leaving || pod.Ready)
		})
	})
}

// rescale changes the replicas only from the expected count, so that someone else's change stands.
func (x *executor) rescale(ctx context.Context, s apis.Surge, from, to int32) error {
	scale := &autoscalingv1.Scale{}
	if err := x.Watcher.SubResource("scale").Get(ctx, deployment(s), scale); err != nil || scale.Spec.Replicas != from {
		return client.IgnoreNotFound(err)
	}
	scale.Spec.Replicas = to
	return x.Watcher.SubResource("scale").Update(ctx, deployment(s), client.WithSubResourceBody(scale))
}

func deployment(s apis.Surge) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}}
}
