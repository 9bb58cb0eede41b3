package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
)

const (
	// launchTimeout is Karpenter's. It ends retries, but never a create that is under way.
	launchTimeout = 5 * time.Minute
	// leastAttempts is for a large burst, whose last claims spend the timeout waiting for the cloud's rate limit.
	leastAttempts = 3
	// cloudTimeout bounds one long operation. The bootstrap script gives up after 15 minutes.
	cloudTimeout = 20 * time.Minute
	// ConditionBootstrapped, on a claim that joiner launched, is True once the VM has its
	// extensions and they have reported success. While it is Unknown, a new leader resumes that.
	ConditionBootstrapped = "Bootstrapped"
)

// launch gives a claim its VM, from the first of its offerings that can be had.
func (c *controller) launch(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node, m *nodeMemory) (time.Duration, error) {
	claim, class := n.Claim, snap.ClassOf(n.Claim.Spec.NodeClassRef)
	deadline := later(claim.CreationTimestamp.Time, c.began).Add(launchTimeout)
	if status, reason, message := classReadiness(claim.Spec.NodeClassRef.Name, class); status != metav1.ConditionTrue {
		// A class may be applied just after its claim, so a missing one gets time.
		if status == metav1.ConditionFalse && class != nil || !time.Now().Before(deadline) {
			return 0, c.fail(ctx, claim, karpv1.ConditionTypeLaunched, reason, "it could not be launched: "+message)
		}
		return time.Until(deadline), c.waiting(ctx, claim, karpv1.ConditionTypeLaunched, reason, message)
	}
	instance, err := c.create(ctx, n, class, m)
	m.attempts++
	switch failure := classified(err); {
	case err == nil:
		c.failures.launched()
		return 0, c.recordLaunch(ctx, claim, class, instance)
	case ctx.Err() != nil:
		return 0, err
	case failure.Class == cloud.Unavailable:
		c.Events.Warning(events.Claim(claim), reasonNoCapacity, failure.Message)
		return 0, c.fail(ctx, claim, karpv1.ConditionTypeLaunched, reasonNoCapacity, failure.Message)
	case failure.Class == cloud.Refused:
		c.Log.Warn("launch refused", "claim", claim.Name, "error", err, "requestID", failure.RequestID)
		c.failures.refused(failure)
		return 0, c.fail(ctx, claim, karpv1.ConditionTypeLaunched, reasonOf(err, "LaunchFailed"), "its launch was refused: "+err.Error())
	case failure.Class == cloud.Bootstrap || m.attempts >= leastAttempts && !time.Now().Before(deadline):
		reason, cause := reasonOf(err, "LaunchFailed"), "it could not be launched: "+err.Error()
		c.failures.failedToStart(snap, n, reason, cause)
		return 0, c.fail(ctx, claim, karpv1.ConditionTypeLaunched, reason, cause)
	}
	return 0, errors.Join(err, c.waiting(ctx, claim, karpv1.ConditionTypeLaunched, reasonOf(err, "LaunchFailed"), err.Error()))
}

const reasonNoCapacity = "InsufficientCapacityError"

// create returns an error of class Unavailable once no offering is left.
func (c *controller) create(ctx context.Context, n *cluster.Node, class *aks.AKSNodeClass, m *nodeMemory) (cloud.Instance, error) {
	try := func(o apis.Offering) (cloud.Instance, error) {
		ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
		defer cancel()
		return c.Provider.Launch(ctx, cloud.Request{Claim: n.Claim, Class: class, Offering: o, Labels: nodeLabels(c.Catalog.Get(), n.Claim, class, o)})
	}
	offerings, why := candidates(c.Catalog.Get(), n, class)
	for _, o := range offerings {
		name := describe(o)
		if obstacle := cmp.Or(m.unavailable[name], obstacle(c.Catalog.Get(), o)); obstacle != "" {
			why = "none of its offerings could be had; the last, " + name + ": " + obstacle
			continue
		}
		instance, err := try(o)
		failure := classified(err)
		if failure.Class != cloud.Unavailable {
			return instance, err
		}
		c.Catalog.Block(failure.Blocks...)
		if m.unavailable == nil {
			m.unavailable = map[string]string{}
		}
		m.unavailable[name], why = err.Error(), "none of its offerings could be had; the last, "+name+": "+err.Error()
		c.Log.Info("offering unavailable", "claim", n.Claim.Name, "offering", name, "error", err, "requestID", failure.RequestID)
		c.Events.Warning(events.Claim(n.Claim), reasonNoCapacity, name+": "+err.Error())
	}
	// An earlier attempt may have made the VM before another claim's failure blocked its offering.
	existing, err := c.Provider.Get(ctx, n.Claim.Name)
	if errors.Is(err, cloud.ErrNotFound) {
		return existing, &cloud.Error{Class: cloud.Unavailable, Code: reasonNoCapacity, Message: why}
	} else if err != nil {
		return existing, err
	}
	return try(existing.Offering)
}

func describe(o apis.Offering) string {
	return fmt.Sprintf("%s (%s, zone %s)", o.InstanceType, o.CapacityType, o.Zone)
}

// recordLaunch writes the provider ID last, because that is what ends the launch.
func (c *controller) recordLaunch(ctx context.Context, claim *karpv1.NodeClaim, class *aks.AKSNodeClass, instance cloud.Instance) error {
	cat := c.Catalog.Get()
	claim, err := amend(ctx, c.Watcher, claim, func(claim *karpv1.NodeClaim) {
		claim.Labels = nodeLabels(cat, claim, class, instance.Offering)
		digest := tagsDigest(class)
		if instance.Adopted {
			digest = "unknown"
		}
		markTags(claim, digest)
	})
	if err != nil {
		return err
	}
	_, err = c.report(ctx, claim, func(claim *karpv1.NodeClaim) {
		claim.Status.ProviderID, claim.Status.ImageID = instance.ProviderID, instance.ImageID
		if size := cat.Size(instance.Offering.InstanceType); size != nil {
			capacity, allocatable := cat.Resources(size, class)
			claim.Status.Capacity, claim.Status.Allocatable = capacity.List(), allocatable.List()
		}
		conditions := claim.StatusConditions()
		conditions.SetTrue(karpv1.ConditionTypeLaunched)
		conditions.SetUnknownWithReason(karpv1.ConditionTypeRegistered, reasonNoNode, messageNoNode)
		conditions.SetUnknownWithReason(ConditionBootstrapped, "Bootstrapping", "the VM has not reported yet")
	})
	if err == nil {
		c.Log.Info("launched", "claim", claim.Name, "offering", describe(instance.Offering))
	}
	return err
}

func unfinished(n *cluster.Node) bool {
	bootstrapped := n.Condition(ConditionBootstrapped)
	return !n.Deleting && bootstrapped != nil &&
		(bootstrapped.Status == metav1.ConditionUnknown || bootstrapped.Status == metav1.ConditionFalse && !n.Initialized)
}

// finish waits for the VM's bootstrap, beside registration. A node that is in service although
// its bootstrap failed is only reported: evicting its pods is for an operator to decide.
func (c *controller) finish(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node) error {
	if known := n.Condition(ConditionBootstrapped); known.Status == metav1.ConditionFalse {
		return c.remove(ctx, n.Claim, known.Message)
	}
	limited, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	failure := c.Provider.Finish(limited, n.Claim.Name)
	if failure == nil {
		_, err := c.report(ctx, n.Claim, func(claim *karpv1.NodeClaim) { claim.StatusConditions().SetTrue(ConditionBootstrapped) })
		return err
	}
	reason := reasonOf(failure, "BootstrapFailed")
	if classified(failure).Class != cloud.Bootstrap {
		return errors.Join(failure, c.waiting(ctx, n.Claim, ConditionBootstrapped, reason, failure.Error()))
	}
	cause := "its VM failed to bootstrap: " + failure.Error()
	claim, err := c.report(ctx, n.Claim, func(claim *karpv1.NodeClaim) {
		claim.StatusConditions().SetFalse(ConditionBootstrapped, reason, cause)
	})
	if err != nil || claim.DeepCopy().StatusConditions().IsTrue(karpv1.ConditionTypeInitialized) {
		return err
	}
	c.failures.failedToStart(snap, n, reason, cause)
	return c.remove(ctx, claim, cause)
}

// classReadiness says whether nodes of a class can be launched, in the terms of a pool's NodeClassReady.
func classReadiness(name string, class *aks.AKSNodeClass) (status metav1.ConditionStatus, reason, message string) {
	subject := "AKSNodeClass " + name
	if class == nil {
		return metav1.ConditionFalse, "NodeClassNotFound", subject + " does not exist"
	}
	if class.DeletionTimestamp != nil {
		return metav1.ConditionFalse, "NodeClassTerminating", subject + " is being deleted"
	}
	switch ready := meta.FindStatusCondition(class.Status.Conditions, aks.ConditionReady); {
	case ready == nil || ready.Status == metav1.ConditionUnknown || ready.ObservedGeneration != class.Generation:
		return metav1.ConditionUnknown, "NodeClassReadinessUnknown", subject + " has not been resolved yet"
	case ready.Status == metav1.ConditionFalse:
		return metav1.ConditionFalse, ready.Reason, subject + " is not ready: " + ready.Message
	}
	return metav1.ConditionTrue, "", ""
}
