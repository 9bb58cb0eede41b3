package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/events"
)

// Both are the Azure provider's.
const collectEvery, leastGarbageAge = 2 * time.Minute, 5 * time.Minute

// sightings holds when each unclaimed instance was first listed: a network interface has no creation time.
type sightings map[string]time.Time

// collect removes VMs without a claim, claims without a VM, and Nodes without either. The cloud
// is listed before the cluster is read, so that any VM in the list has its claim in the snapshot.
func (c *controller) collect(ctx context.Context, seen *sightings) error {
	listing, cancel := context.WithTimeout(ctx, collectEvery)
	defer cancel()
	instances, err := c.Provider.List(listing)
	if err != nil {
		return err
	}
	snap, err := c.Watcher.Current(ctx)
	// Without their CRD all claims seem to be gone, and every VM would look like garbage.
	if err != nil || c.Watcher.Health().Of("nodeclaims").Standing != cluster.Live {
		return err
	}
	var work crash.ErrGroup
	work.SetLimit(16)
	running, claimed := map[string]bool{}, map[string]bool{}
	for _, instance := range instances {
		running[instance.Claim] = running[instance.Claim] || !instance.Remnant
	}
	for _, n := range snap.Nodes {
		if n.Claim != nil {
			claimed[n.Claim.Name] = true
		}
		if vm, ok := vmOf(n); ok && !running[vm] && !n.Ready && !n.Deleting {
			work.Go(func() error { return c.collectNode(ctx, n, vm) })
		}
	}
	unclaimed := sightings{}
	for _, instance := range instances {
		if !instance.Own || claimed[instance.Claim] {
			continue
		}
		born := instance.Created
		if born.IsZero() {
			born = (*seen)[instance.Claim]
		}
		if born.IsZero() {
			born = time.Now()
		}
		if unclaimed[instance.Claim] = born; time.Since(born) >= leastGarbageAge {
			work.Go(func() error { return c.collectInstance(ctx, snap, instance) })
		}
	}
	*seen = unclaimed
	if err := work.Wait(); err != nil && ctx.Err() == nil {
		c.Log.Warn("garbage is left for the next round", "error", err)
	}
	return nil
}

// vmOf names the claim under which the cloud knows a node's VM. It is false for a node that has
// none yet, and for one, such as an agent pool's, that the cloud would not list.
func vmOf(n *cluster.Node) (claim string, ok bool) {
	var id string
	if n.Claim != nil {
		claim, id, ok = n.Claim.Name, n.Claim.Status.ProviderID, cluster.IsAKS(n.Claim.Spec.NodeClassRef)
	} else if claim, ok = cluster.ClaimNameOf(n.Object); n.Object.Spec.ProviderID == "" {
		return claim, ok
	} else {
		id = n.Object.Spec.ProviderID
	}
	return claim, ok && strings.HasSuffix(strings.ToLower(id), "/"+cloud.NodeName(claim))
}

// collectNode asks for the VM again, because it may have been made since the listing.
func (c *controller) collectNode(ctx context.Context, n *cluster.Node, vm string) error {
	if !c.hasNoVM(ctx, vm) {
		return nil
	}
	if n.Claim == nil {
		c.Log.Info("deleting a Node that has neither VM nor claim", "node", n.Name)
		return discard(ctx, c.Watcher, n.Object)
	}
	if n.CapacityType() == karpv1.CapacityTypeSpot {
		return c.remove(ctx, n.Claim, "its spot VM was evicted or deleted")
	}
	return c.remove(ctx, n.Claim, "its VM no longer exists")
}

// collectInstance deletes a VM without a claim. One that has joined may hold pods, so its Node
// is deleted under the finalizer instead, which leads to terminateAbandoned.
func (c *controller) collectInstance(ctx context.Context, snap *cluster.Snapshot, instance cloud.Instance) error {
	if unclaimed, err := c.unclaimed(ctx, instance.Claim); !unclaimed {
		return err
	}
	n := snap.Node(cloud.NodeName(instance.Claim))
	if n == nil || n.Object == nil || instance.Remnant {
		c.Log.Info("deleting what a claim has left in the cloud", "claim", instance.Claim)
		return c.deleteVM(ctx, instance.Claim)
	}
	if n.Deleting {
		return nil
	}
	c.Log.Info("draining a node that has no claim", "node", n.Name)
	c.Events.Warning(events.Node(n), "GarbageCollected", "The node has no NodeClaim, so it is drained and its VM deleted")
	if err := hold(ctx, c.Watcher, n.Object, karpv1.TerminationFinalizer); err != nil {
		return err
	}
	return discard(ctx, c.Watcher, n.Object)
}

// unclaimed asks the API server itself, as the last check before a VM is deleted.
func (c *controller) unclaimed(ctx context.Context, claim string) (bool, error) {
	err := c.Watcher.Get(ctx, client.ObjectKey{Name: claim}, &karpv1.NodeClaim{})
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}

// abandoned reports whether a Node without a claim waits for joiner to let it go.
func abandoned(n *cluster.Node) bool {
	return n.Deleting && strings.HasPrefix(n.Name, cloud.NodeName("")) && slices.Contains(n.Object.Finalizers, karpv1.TerminationFinalizer)
}

// terminateAbandoned drains such a Node, and deletes its VM if joiner made it.
func (c *controller) terminateAbandoned(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node, m *nodeMemory) (time.Duration, error) {
	vm := strings.TrimPrefix(n.Name, cloud.NodeName(""))
	if w, err := c.vacate(ctx, snap, n, vm, time.Time{}, m); w.again != 0 || err != nil {
		return w.again, err
	}
	unclaimed, err := c.unclaimed(ctx, vm)
	if err != nil {
		return 0, err
	}
	instance, err := c.Provider.Get(ctx, vm)
	if err == nil && instance.Own && unclaimed {
		err = c.deleteVM(ctx, vm)
	}
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		return 0, err
	}
	return 0, c.releaseNode(ctx, n)
}
