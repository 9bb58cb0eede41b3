package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// kube-scheduler knows nothing of a plan. Left alone it fills the first node that opens with
// whichever pods it tries first, and the rest no longer fit the nodes bought for them. But it
// tries a pod's nominated node first, and keeps the room there free of others. So the pods that
// a node was bought for are nominated to it just before its unregistered taint is lifted.

const (
	// longestHold bounds how long a Node stays closed for the sake of its plan.
	longestHold = 30 * time.Second
	// nominationLead lets the scheduler's watch of pods get ahead of its watch of nodes.
	nominationLead = 200 * time.Millisecond
	// mostNominations in one round keeps the first nodes of a large plan from waiting for the last.
	mostNominations = 1000
)

// openInputs changes whenever the set of nodes that may open can have.
type openInputs struct{ snap *cluster.Snapshot }

func (c *controller) offerOpening(ctx context.Context, snap *cluster.Snapshot, starting []*cluster.Node) {
	if len(starting) == 0 {
		return
	}
	c.opener.offer(ctx, "", "", openInputs{snap}, func(ctx context.Context, _ *none) (time.Duration, error) {
		due, again := dueToOpen(starting)
		if len(due) == 0 {
			return again, nil
		}
		if c.nominate(ctx, assign(snap, due)) > 0 && !sleep(ctx, nominationLead) {
			return 0, ctx.Err()
		}
		var work errgroup.Group
		for _, n := range due {
			work.Go(func() error {
				_, err := amend(ctx, c.Watcher, n.Object, open)
				return client.IgnoreNotFound(err)
			})
		}
		return again, work.Wait()
	})
}

// dueToOpen picks the nodes to open now, and says when the next hold ends. A node is held while
// it could take no pod anyway: the scheduler drops the nomination of a pod that it tries in vain.
func dueToOpen(starting []*cluster.Node) (due []*cluster.Node, again time.Duration) {
	pods := 0
	for _, n := range starting {
		if len(n.Demand) == 0 || n.Object == nil || !attached(n.Object, n.Claim) || opened(n.Object) || pods >= mostNominations {
			continue
		}
		if left := time.Until(n.Object.CreationTimestamp.Add(longestHold)); left > 0 && !usable(n) {
			if again == 0 || left < again {
				again = left
			}
			continue
		}
		due = append(due, n)
		for _, count := range n.Demand {
			pods += count
		}
	}
	return due, again
}

func usable(n *cluster.Node) bool {
	return n.Ready && !slices.ContainsFunc(n.Object.Spec.Taints, func(t corev1.Taint) bool { return cluster.Transient(t) && !isUnregistered(t) })
}

type nomination struct {
	pod  *cluster.Pod
	node string
}

// assign picks waiting pods for what each node's demand still lacks. Pods with volumes are left
// to the scheduler: replicas share a shape but not the zone of their disks.
func assign(snap *cluster.Snapshot, nodes []*cluster.Node) (nominations []nomination) {
	free := map[string][]*cluster.Pod{}
	promised := map[string][]*cluster.Pod{}
	for _, p := range snap.Pending() {
		if n := snap.Node(p.Nominated); n != nil && !n.Leaving {
			promised[n.Name] = append(promised[n.Name], p)
		} else if len(p.Claims) == 0 {
			free[p.Key] = append(free[p.Key], p)
		}
	}
	for _, n := range nodes {
		lacking := maps.Clone(n.Demand)
		for _, p := range slices.Concat(n.Pods, promised[n.Name]) {
			lacking[p.Key]--
		}
		for key, count := range lacking {
			count = min(max(count, 0), len(free[key]))
			for _, p := range free[key][:count] {
				nominations = append(nominations, nomination{p, n.Name})
			}
			free[key] = free[key][count:]
		}
	}
	return nominations
}

// nominate returns how many pods it steered. A failure costs only packing, so it holds no node back.
func (c *controller) nominate(ctx context.Context, nominations []nomination) int {
	var work errgroup.Group
	work.SetLimit(16)
	for _, n := range nominations {
		work.Go(func() error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: n.pod.Namespace, Name: n.pod.Name}}
			patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"nominatedNodeName":%q}}`, n.pod.UID, n.node)
			return client.IgnoreNotFound(c.Watcher.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)))
		})
	}
	if err := work.Wait(); err != nil && ctx.Err() == nil {
		c.Log.Warn("not every pod could be nominated to its planned node", "error", err)
	}
	return len(nominations)
}
