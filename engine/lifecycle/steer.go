package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
)

// kube-scheduler knows nothing of a plan. Left alone it fills the first node that opens with
// whichever pods it tries first, and the rest no longer fit the nodes bought for them. So a new
// node is reserved with a taint, as many pods as its demand names are invited with a toleration,
// and the taint goes when they are bound. The scheduler still judges every placement.
//
// status.nominatedNodeName would be lighter, but the scheduler drops it after any failed attempt,
// and counts a node's nominees against each other's topology spread.

const (
	// longestIdle is how long invited pods may fail to come when nothing explains it. It is twice the scheduler's longest back-off.
	longestIdle = 20 * time.Second
	// longestReservation ends a reservation whatever explains the wait.
	longestReservation = 3 * time.Minute
	// mostInvitations in one round keeps the first nodes of a large plan from waiting for the last.
	mostInvitations = 500
)

// contested reports whether a pod that n was bought for waits beside pods of another shape.
func contested(snap *cluster.Snapshot, n *cluster.Node) bool {
	if len(n.Demand) == 0 {
		return false
	}
	pods := snap.Pending()
	return slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return n.Demand[p.Key] > 0 }) &&
		slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return p.Key != pods[0].Key })
}

func reservationFor(claim *karpv1.NodeClaim) corev1.Taint {
	return corev1.Taint{Key: apis.ReservedTaint, Value: claim.Name, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.Now())}
}

func isReservation(t corev1.Taint) bool { return t.Key == apis.ReservedTaint }

// reservation is a reserved node and the waiting pods that may enter it.
type reservation struct {
	*cluster.Node
	taint corev1.Taint
	// invited have their toleration, and inviting are about to get it.
	invited, inviting []*cluster.Pod
}

// idleSince holds, by claim, since when nothing has explained why a reservation lasts.
type idleSince map[string]time.Time

// offerSteering looks after the reservations among the nodes that are not initialized yet.
func (c *controller) offerSteering(ctx context.Context, snap *cluster.Snapshot, arriving []*cluster.Node) {
	var reservations []*reservation
	for _, n := range arriving {
		if n.Object == nil {
			continue
		}
		if i := slices.IndexFunc(n.Object.Spec.Taints, isReservation); i >= 0 {
			reservations = append(reservations, &reservation{Node: n, taint: n.Object.Spec.Taints[i]})
		}
	}
	if len(reservations) > 0 {
		c.steering.offer(ctx, "", "", snap, func(ctx context.Context, idle *idleSince) (time.Duration, error) {
			return c.steer(ctx, snap, arriving, reservations, idle)
		})
	}
}

func (c *controller) steer(ctx context.Context, snap *cluster.Snapshot, arriving []*cluster.Node, reservations []*reservation, idle *idleSince) (time.Duration, error) {
	assign(snap, reservations)
	// A spread over zones moves only once each zone has a node, and a busy scheduler takes its time.
	incomplete, lastBinding := map[string]bool{}, time.Time{}
	for _, n := range arriving {
		if lastBinding = later(lastBinding, n.LastPodEvent); !usable(n) {
			incomplete[n.Claim.Labels[apis.ProposalLabel]] = true
		}
	}
	var work crash.ErrGroup
	work.SetLimit(16)
	stillIdle, budget := idleSince{}, mostInvitations
	for _, r := range reservations {
		awaited := slices.Concat(r.invited, r.inviting)
		explained := len(r.inviting) > 0 || !usable(r.Node) || incomplete[r.Claim.Labels[apis.ProposalLabel]] && slices.ContainsFunc(awaited, dependsOnOthers)
		since, known := (*idle)[r.Claim.Name]
		if explained || !known {
			since = time.Now()
		}
		stillIdle[r.Claim.Name] = since
		switch expired := r.taint.TimeAdded == nil || time.Since(r.taint.TimeAdded.Time) >= longestReservation; {
		case len(awaited) == 0 || expired || time.Since(later(since, lastBinding)) >= longestIdle || r.keepsOutAgent(snap):
			work.Go(func() error { return c.unreserve(ctx, r) })
		case budget > 0 && len(r.inviting) > 0:
			budget -= len(r.inviting)
			work.Go(func() error { return c.invite(ctx, r) })
		}
	}
	*idle = stillIdle
	return time.Second, work.Wait()
}

func usable(n *cluster.Node) bool {
	if n.Object == nil {
		return false
	}
	reason, _ := starting(n)
	return reason == "" && len(n.Undeclared()) == 0
}

func dependsOnOthers(p *cluster.Pod) bool {
	return len(p.Spread) > 0 || p.Affinity != nil && p.Affinity.PodAffinity != nil
}

// keepsOutAgent reports whether the reservation alone keeps out a daemon that the node may need
// before it can take pods, such as a device plugin or what removes a startup taint.
func (r *reservation) keepsOutAgent(snap *cluster.Snapshot) bool {
	return !usable(r.Node) && slices.ContainsFunc(snap.Daemons, func(daemon *cluster.Shape) bool {
		return !daemon.Tolerates(&r.taint) && !slices.ContainsFunc(r.Object.Spec.Taints, func(t corev1.Taint) bool {
			return !isReservation(t) && t.Effect != corev1.TaintEffectPreferNoSchedule && !daemon.Tolerates(&t)
		})
	})
}

// assign finds waiting pods for what each node's demand still lacks, first among those invited
// nowhere. When a pod has gone elsewhere, the one left over may be invited to the wrong zone, so
// the others are asked too. No node has more invitations open than it has places.
func assign(snap *cluster.Snapshot, reservations []*reservation) {
	byClaim := map[string]*reservation{}
	for _, r := range reservations {
		byClaim[r.Claim.Name] = r
	}
	free, spoken := map[string][]*cluster.Pod{}, map[string][]*cluster.Pod{}
	for _, p := range snap.Pending() {
		group := free
		for _, claim := range p.Invited {
			if r := byClaim[claim]; r != nil {
				r.invited, group = append(r.invited, p), spoken
			}
		}
		group[p.Key] = append(group[p.Key], p)
	}
	for _, r := range reservations {
		lacking := maps.Clone(r.Demand)
		for _, p := range slices.Concat(r.Pods, r.invited) {
			if lacking[p.Key] > 0 {
				lacking[p.Key]--
			}
		}
		for key, count := range lacking {
			for _, group := range []map[string][]*cluster.Pod{free, spoken} {
				for ; count > 0 && len(group[key]) > 0; group[key] = group[key][1:] {
					if p := group[key][0]; !slices.Contains(p.Invited, r.Claim.Name) {
						r.inviting, count = append(r.inviting, p), count-1
					}
				}
			}
		}
	}
}

// invite gives up the reservation if a pod cannot be changed, which costs only packing.
func (c *controller) invite(ctx context.Context, r *reservation) error {
	toleration := fmt.Sprintf(`{"key":%q,"operator":"Equal","value":%q,"effect":%q}`, r.taint.Key, r.taint.Value, r.taint.Effect)
	for _, p := range r.inviting {
		patch := `[{"op":"add","path":"/spec/tolerations/-","value":` + toleration + `}]`
		if len(p.Tolerations)+len(p.Invited) == 0 {
			patch = `[{"op":"add","path":"/spec/tolerations","value":[` + toleration + `]}]`
		}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}
		if err := c.Watcher.Patch(ctx, pod, client.RawPatch(types.JSONPatchType, []byte(patch))); client.IgnoreNotFound(err) != nil {
			if ctx.Err() == nil {
				c.Log.Warn("pods cannot be steered to their planned node, so some may need another", "node", r.Name, "pod", p.ID(), "error", err)
			}
			return c.unreserve(ctx, r)
		}
	}
	return nil
}

func (c *controller) unreserve(ctx context.Context, r *reservation) error {
	_, err := amend(ctx, c.Watcher, r.Object, func(node *corev1.Node) { node.Spec.Taints = without(node.Spec.Taints, isReservation) })
	return client.IgnoreNotFound(err)
}
