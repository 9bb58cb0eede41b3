// Package lifecycle turns a NodeClaim into a VM and a Node, and back, and keeps the status of
// pools and node classes. It chooses no node to add, and removes only those that have failed to
// start or lost their VM, Node or claim. Every step is derived from the cluster and safe to
// repeat, so the process may be killed anywhere.
package lifecycle

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/timing"
)

// Config is what Run works with. Events, Log and Record may be nil.
type Config struct {
	Watcher  *cluster.Watcher
	Catalog  *catalog.Store
	Provider cloud.Provider
	Events   *events.Recorder
	Log      *slog.Logger
	// Record puts a deleted claim in the history. The claim is kept, without its VM, until that succeeds.
	Record func(context.Context, *cluster.Snapshot, *cluster.Node) error
}

type controller struct {
	Config
	// began is when this process took over. Time before it counts against no claim that was waiting for joiner.
	began time.Time
	// stirred is when a node was last coming, going or not Ready.
	stirred  time.Time
	failures *failures
	runner   *runner

	nodes    *tasks[nodeInputs, nodeMemory]
	finishes *tasks[none, none]
	steering *tasks[*cluster.Snapshot, idleSince]
	pools    *tasks[poolInputs, poolMemory]
	classes  *tasks[classInputs, none]
	tags     *tasks[*aks.AKSNodeClass, none]
	garbage  *tasks[bool, sightings]
}

type none struct{}

// A cluster whose nodes have all been Ready for calmAfter leaves nothing behind in the cloud, so
// the cloud is read only every calmEvery. Listing a thousand VMs takes megabytes.
const calmAfter, calmEvery = 30 * time.Minute, 15 * time.Minute

func interval(usual time.Duration, calm bool) time.Duration {
	if calm {
		return calmEvery
	}
	return usual
}

// Run works until ctx ends and all that it started has stopped. Only the Lease holder may call it.
func Run(ctx context.Context, cfg Config) {
	c := newController(cfg)
	defer c.runner.wait()
	for {
		// Results come before the snapshot, so that it holds what those tasks wrote.
		c.runner.collect()
		changed, offered := c.Watcher.Changed(), c.Catalog.Changed()
		snap, err := c.Watcher.Current(ctx)
		if err != nil {
			return
		}
		due := timing.At(c.pass(ctx, snap))
		// The rest bounds what a busy cluster costs: a pass takes time for every node.
		if timing.Sleep(ctx, 20*time.Millisecond+time.Duration(len(snap.Nodes))*50*time.Microsecond) != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-offered:
		case <-c.runner.ended:
		case <-due:
		}
	}
}

func newController(cfg Config) *controller {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	r := newRunner(cfg.Log)
	return &controller{Config: cfg, began: time.Now(), stirred: time.Now(), failures: newFailures(cfg.Catalog), runner: r,
		nodes: newTasks[nodeInputs, nodeMemory](r, "node"), finishes: newTasks[none, none](r, "bootstrap"),
		steering: newTasks[*cluster.Snapshot, idleSince](r, "steering"), pools: newTasks[poolInputs, poolMemory](r, "pool"),
		classes: newTasks[classInputs, none](r, "node class"), tags: newTasks[*aks.AKSNodeClass, none](r, "tags"),
		garbage: newTasks[bool, sightings](r, "garbage collection")}
}

// pass starts the work that snap calls for, and returns when a task is next due, or zero.
func (c *controller) pass(ctx context.Context, snap *cluster.Snapshot) time.Time {
	usage := map[string]poolUsage{}
	var arriving []*cluster.Node
	for _, n := range snap.Nodes {
		if !n.Ready || n.Deleting {
			c.stirred = time.Now()
		}
		if n.Claim == nil {
			if abandoned(n) {
				c.offerNode(ctx, snap, n, string(n.Object.UID))
			}
			continue
		}
		if !cluster.IsAKS(n.Claim.Spec.NodeClassRef) {
			continue
		}
		if !n.Deleting && n.Launched() {
			usage[n.Pool] = usage[n.Pool].plus(n)
		}
		if !n.Deleting && !n.Initialized {
			arriving = append(arriving, n)
		}
		if !settled(n) {
			c.offerNode(ctx, snap, n, string(n.Claim.UID))
		}
		if unfinished(n) {
			c.finishes.offer(ctx, string(n.Claim.UID), n.Claim.Name, none{}, func(ctx context.Context, _ *none) (time.Duration, error) {
				return 0, c.finish(ctx, snap, n)
			})
		}
	}
	c.offerSteering(ctx, snap, arriving)
	calm := time.Since(c.stirred) >= calmAfter
	c.offerClasses(ctx, snap, calm)
	c.offerPools(ctx, snap, usage)
	c.garbage.offer(ctx, "", "", calm, func(ctx context.Context, seen *sightings) (time.Duration, error) {
		err := c.collect(ctx, seen)
		return interval(collectEvery, calm && len(*seen) == 0), err
	})
	return c.runner.endPass()
}

// settled reports whether a claim's node is in service and needs nothing.
func settled(n *cluster.Node) bool {
	return !n.Leaving && n.Object != nil && n.Is(karpv1.ConditionTypeInitialized) && !n.Reserved() &&
		slices.Contains(n.Claim.Finalizers, karpv1.TerminationFinalizer) && slices.Contains(n.Object.Finalizers, karpv1.TerminationFinalizer)
}

// nodeInputs is all that a node's next step depends on, apart from time.
type nodeInputs struct {
	object *corev1.Node
	claim  *karpv1.NodeClaim
	class  *aks.AKSNodeClass
	// The rest is set only during a drain. A snapshot keeps each list in place until it changes.
	pods        *cluster.Node
	budgets     **cluster.PDB
	attachments **storagev1.VolumeAttachment
}

// nodeMemory saves calls between the steps of one node. Losing it is harmless.
type nodeMemory struct {
	// unavailable holds the offerings that were refused to this claim, and why.
	unavailable map[string]string
	attempts    int
	// tainted is when the drain began, and probed when the VM was last looked for.
	tainted, probed time.Time
	vmGone          bool
}

func head[T any](list []T) *T {
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}

func (c *controller) offerNode(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node, uid string) {
	in := nodeInputs{object: n.Object, claim: n.Claim}
	if n.Deleting {
		in.pods, in.budgets, in.attachments = n, head(snap.PDBs), head(snap.VolumeAttachments)
	} else {
		in.class = snap.ClassOf(n.Claim.Spec.NodeClassRef)
	}
	c.nodes.offer(ctx, uid, n.Name, in, func(ctx context.Context, m *nodeMemory) (time.Duration, error) {
		return c.step(ctx, snap, n, m)
	})
}

// step takes a node one stage further, and returns how long it can wait for a change, 0 being for ever.
func (c *controller) step(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node, m *nodeMemory) (time.Duration, error) {
	switch {
	case n.Claim == nil:
		return c.terminateAbandoned(ctx, snap, n, m)
	case n.Claim.DeletionTimestamp != nil:
		return c.terminate(ctx, snap, n, m)
	case !slices.Contains(n.Claim.Finalizers, karpv1.TerminationFinalizer):
		return 0, hold(ctx, c.Watcher, n.Claim, karpv1.TerminationFinalizer)
	case n.Deleting:
		return 0, c.remove(ctx, n.Claim, causeNodeDeleted)
	case n.Claim.Status.ProviderID == "":
		return c.launch(ctx, snap, n, m)
	case !n.Is(karpv1.ConditionTypeRegistered):
		return c.register(ctx, snap, n)
	case n.Object == nil:
		return c.confirmNodeGone(ctx, n.Claim)
	case !n.Is(karpv1.ConditionTypeInitialized):
		return c.initialize(ctx, snap, n)
	}
	return 0, c.adopt(ctx, n)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
