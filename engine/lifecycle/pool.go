package lifecycle

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
)

const (
	// usageEvery spaces the writes of a pool's usage while its nodes come and go.
	usageEvery = 2 * time.Second
	// resolveGrace is how long a pool keeps its conditions while its class is being resolved.
	// Turning Unknown for a moment at each edit of the class would withdraw the pool's proposals.
	resolveGrace = 30 * time.Second
)

// poolMemory holds when the usage was last written, and since when the class is unresolved.
type poolMemory struct{ counted, unresolved time.Time }

// poolUsage sums the launched nodes of a pool that are not being deleted.
type poolUsage struct {
	nodes    int64
	capacity cluster.Resources
}

func (u poolUsage) plus(n *cluster.Node) poolUsage {
	return poolUsage{u.nodes + 1, u.capacity.Add(n.Capacity)}
}

type poolInputs struct {
	pool                                  *karpv1.NodePool
	class                                 *aks.AKSNodeClass
	health                                verdict
	nodes, milliCPU, memory, otherAmounts int64
}

func (c *controller) offerPools(ctx context.Context, snap *cluster.Snapshot, usage map[string]poolUsage) {
	for _, pool := range snap.Pools {
		ref, u := pool.Spec.Template.Spec.NodeClassRef, usage[pool.Name]
		if !cluster.IsAKS(ref) {
			continue
		}
		in := poolInputs{pool, snap.ClassOf(ref), c.failures.verdictOn(snap, pool.Name), u.nodes, u.capacity.MilliCPU, u.capacity.Memory, u.capacity.Storage + u.capacity.Pods}
		for _, a := range u.capacity.Extended {
			in.otherAmounts += a.Value
		}
		c.pools.offer(ctx, string(pool.UID), pool.Name, in, func(ctx context.Context, m *poolMemory) (time.Duration, error) {
			return c.updatePool(ctx, snap, in, u, m)
		})
	}
}

func (c *controller) updatePool(ctx context.Context, snap *cluster.Snapshot, in poolInputs, u poolUsage, m *poolMemory) (again time.Duration, err error) {
	if status, _, _ := classReadiness("", in.class); status != metav1.ConditionUnknown {
		m.unresolved = time.Time{}
	} else if m.unresolved.IsZero() {
		m.unresolved = time.Now()
	}
	if left := time.Until(m.unresolved.Add(resolveGrace)); left > 0 {
		return left, nil
	}
	pool, err := cluster.EditStatus(ctx, c.Watcher, in.pool, func(pool *karpv1.NodePool) {
		setPoolConditions(ctx, pool, in)
		resources := u.capacity.List()
		resources[corev1.ResourceName("nodes")] = *resource.NewQuantity(u.nodes, resource.DecimalSI)
		if equality.Semantic.DeepEqual(resources, pool.Status.Resources) && pool.Status.Nodes != nil && *pool.Status.Nodes == u.nodes {
			return
		}
		if again = max(time.Until(m.counted.Add(usageEvery)), 0); again == 0 {
			pool.Status.Resources, pool.Status.Nodes, m.counted = resources, &u.nodes, time.Now()
		}
	})
	if err != nil {
		return 0, err
	}
	before := in.pool.DeepCopy().StatusConditions()
	for _, now := range pool.Status.Conditions {
		if was := before.Get(now.Type); now.IsFalse() && !was.IsFalse() {
			c.Events.Warning(events.Pool(pool), now.Type, now.Type+" is False: "+now.Message)
		} else if now.IsTrue() && !was.IsTrue() {
			c.Events.Normal(events.Pool(pool), now.Type, now.Type+" is True")
		}
	}
	return again, c.stampHash(ctx, snap, pool)
}

func setPoolConditions(ctx context.Context, pool *karpv1.NodePool, in poolInputs) {
	conditions := pool.StatusConditions()
	if err := pool.RuntimeValidate(ctx); err == nil {
		conditions.SetTrue(karpv1.ConditionTypeValidationSucceeded)
	} else if known := conditions.Get(karpv1.ConditionTypeValidationSucceeded); !known.IsFalse() || known.ObservedGeneration != pool.Generation {
		// The order of several faults in the message varies, so it is written once for each generation.
		conditions.SetFalse(karpv1.ConditionTypeValidationSucceeded, "NodePoolValidationFailed", err.Error())
	}
	switch status, reason, message := classReadiness(pool.Spec.Template.Spec.NodeClassRef.Name, in.class); status {
	case metav1.ConditionTrue:
		conditions.SetTrue(karpv1.ConditionTypeNodeClassReady)
	case metav1.ConditionFalse:
		conditions.SetFalse(karpv1.ConditionTypeNodeClassReady, reason, message)
	default:
		conditions.SetUnknownWithReason(karpv1.ConditionTypeNodeClassReady, reason, message)
	}
	const health = karpv1.ConditionTypeNodeRegistrationHealthy
	classGeneration := pool.Status.NodeClassObservedGeneration
	if in.class != nil {
		pool.Status.NodeClassObservedGeneration = in.class.Generation
	}
	switch known := conditions.Get(health); {
	case in.health == healthy:
		conditions.SetTrue(health)
	case in.health != verdict{}:
		conditions.SetFalse(health, in.health.reason, "a claim was removed because "+in.health.message)
	case known == nil || known.ObservedGeneration != pool.Generation || classGeneration != pool.Status.NodeClassObservedGeneration:
		conditions.SetUnknown(health)
	}
}

// stampHash keeps the pool's hash annotations. Hashes of different versions cannot be compared, so
// the claims of another Karpenter release first get today's, unless they have drifted already.
func (c *controller) stampHash(ctx context.Context, snap *cluster.Snapshot, pool *karpv1.NodePool) error {
	const hashKey, versionKey = karpv1.NodePoolHashAnnotationKey, karpv1.NodePoolHashVersionAnnotationKey
	hash := pool.Hash()
	if pool.Annotations[versionKey] != karpv1.NodePoolHashVersion {
		for _, n := range snap.Nodes {
			if n.Claim == nil || n.Pool != pool.Name || n.Claim.Annotations[versionKey] == karpv1.NodePoolHashVersion {
				continue
			}
			if _, err := amend(ctx, c.Watcher, n.Claim, func(claim *karpv1.NodeClaim) {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, versionKey, karpv1.NodePoolHashVersion)
				if !n.Is(karpv1.ConditionTypeDrifted) {
					claim.Annotations[hashKey] = hash
				}
			}); err != nil {
				return err
			}
		}
	}
	_, err := cluster.Edit(ctx, c.Watcher, pool, func(pool *karpv1.NodePool) {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, hashKey, hash)
		pool.Annotations[versionKey] = karpv1.NodePoolHashVersion
	})
	return err
}
