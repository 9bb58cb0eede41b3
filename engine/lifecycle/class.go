package lifecycle

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/events"
)

const (
	// classFinalizer is the Azure provider's. It keeps a class for as long as a claim uses it.
	classFinalizer = "karpenter.azure.com/termination"
	// tagsAnnotation, on a NodeClaim, is a digest of the class's tags as the VM last got them.
	tagsAnnotation = "joiner.sh/tags"
	// resolveEvery is how soon a new image or Kubernetes version is noticed.
	resolveEvery = time.Minute
)

type classInputs struct {
	class *aks.AKSNodeClass
	// catalog changes when the provider has read the cloud again.
	catalog      *catalog.Catalog
	unused, calm bool
}

func (c *controller) offerClasses(ctx context.Context, snap *cluster.Snapshot, calm bool) {
	for _, class := range snap.Classes {
		in := classInputs{class, c.Catalog.Get(), class.DeletionTimestamp != nil && len(claimsOf(snap, class)) == 0, calm}
		c.classes.offer(ctx, string(class.UID), class.Name, in, func(ctx context.Context, _ *none) (time.Duration, error) {
			if in.unused {
				return 0, release(ctx, c.Watcher, class, classFinalizer)
			}
			return interval(resolveEvery, calm), c.resolve(ctx, class)
		})
		c.tags.offer(ctx, string(class.UID), class.Name, class, func(ctx context.Context, _ *none) (time.Duration, error) {
			return interval(collectEvery, calm), c.retag(ctx, snap, class)
		})
	}
}

func claimsOf(snap *cluster.Snapshot, class *aks.AKSNodeClass) (nodes []*cluster.Node) {
	for _, n := range snap.Nodes {
		if n.Claim != nil && snap.ClassOf(n.Claim.Spec.NodeClassRef) == class {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// resolve writes the class's status. After an error the last good one stays.
func (c *controller) resolve(ctx context.Context, class *aks.AKSNodeClass) error {
	if class.DeletionTimestamp != nil {
		return nil
	}
	status, err := c.Provider.Resolve(ctx, class)
	if err != nil {
		return err
	}
	// A conflict is not retried here: the status would be that of an older spec.
	class, err = cluster.EditStatus(ctx, c.Watcher, class, func(class *aks.AKSNodeClass) {
		conditions := slices.DeleteFunc(class.Status.Conditions, func(old metav1.Condition) bool {
			return meta.FindStatusCondition(status.Conditions, old.Type) == nil
		})
		for _, condition := range status.Conditions {
			condition.ObservedGeneration, condition.LastTransitionTime = class.Generation, metav1.Now()
			meta.SetStatusCondition(&conditions, condition)
		}
		class.Status, class.Status.Conditions = status, conditions
	})
	if err != nil {
		return err
	}
	return hold(ctx, c.Watcher, class, classFinalizer)
}

func tagsDigest(class *aks.AKSNodeClass) string {
	if len(class.Spec.Tags) == 0 {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", class.Spec.Tags)) // fmt sorts the keys
	return fmt.Sprintf("%x", sum[:8])
}

func markTags(claim *karpv1.NodeClaim, digest string) {
	if claim.Annotations[tagsAnnotation] != digest {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, tagsAnnotation, digest)
	}
}

// retag patches the VMs whose tags are out of date, a few at a time so that launches keep their share of the cloud's rate.
func (c *controller) retag(ctx context.Context, snap *cluster.Snapshot, class *aks.AKSNodeClass) error {
	if status, _, _ := classReadiness(class.Name, class); status != metav1.ConditionTrue {
		return nil
	}
	digest := tagsDigest(class)
	var work crash.ErrGroup
	work.SetLimit(4)
	for _, n := range claimsOf(snap, class) {
		if n.Deleting || !n.Is(karpv1.ConditionTypeRegistered) || n.Claim.Annotations[tagsAnnotation] == digest {
			continue
		}
		work.Go(func() error {
			if err := c.Provider.Retag(ctx, n.Claim, class); err != nil {
				c.Events.Warning(events.Claim(n.Claim), "FailedTagging", err.Error())
				return err
			}
			_, err := amend(ctx, c.Watcher, n.Claim, func(claim *karpv1.NodeClaim) { markTags(claim, digest) })
			return err
		})
	}
	return work.Wait()
}
