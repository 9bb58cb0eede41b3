package sim

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// eventLifetime is the API server's default --event-ttl.
const eventLifetime = time.Hour

// react queues the work that a change calls for.
func (c *Cluster) react(e *entry, before, after client.Object) {
	obj := cmp.Or(after, before)
	if after == nil && len(c.byOwner[obj.GetUID()]) > 0 {
		c.later("collect", types.NamespacedName{Name: string(obj.GetUID())}, 0, func() { c.collect(obj.GetUID()) })
	}
	switch e.kind {
	case c.pods:
		was, _ := before.(*corev1.Pod)
		is, _ := after.(*corev1.Pod)
		c.scheduler.podChanged(e, was, is)
		c.queueController(obj)
		c.queueBudgets(was, is)
		c.queueHost(was, is)
	case c.nodes:
		node, _ := after.(*corev1.Node)
		c.scheduler.nodeChanged(obj.GetName(), node)
		c.queueNode(obj.GetName(), 0)
	case c.replicaSets:
		c.queueSync(e.kind, keyOf(obj), 0)
		c.queueController(obj)
	case c.deployments, c.budgets:
		c.queueSync(e.kind, keyOf(obj), 0)
	case c.daemonSets:
		if before == nil || after != nil && before.GetGeneration() != after.GetGeneration() {
			c.later("daemons", types.NamespacedName{}, 0, c.placeAllDaemons)
			c.queueSync(e.kind, keyOf(obj), 0)
		}
	case c.claims, c.volumes:
		c.scheduler.queue()
	case c.events:
		if before == nil {
			c.queueSync(e.kind, keyOf(obj), eventLifetime)
		}
	case c.namespaces:
		if after == nil {
			c.later("empty namespace", keyOf(obj), 0, func() { c.emptyNamespace(obj.GetName()) })
		}
	case c.crds:
		if after == nil {
			c.retire(obj.GetName())
		}
	}
}

// later runs step with the cluster locked, once for any number of calls that precede it.
func (c *Cluster) later(what string, of types.NamespacedName, delay time.Duration, step func()) {
	c.agenda.add(jobID{what, of}, delay, func(context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		step()
	})
}

// pace is the delay before a step that visits n pods. Small clusters settle
// without the clock moving; large ones batch, or each pod's change would cost
// a visit to all the others.
func pace(n int) time.Duration {
	if n < 500 {
		return 0
	}
	return 250 * time.Millisecond
}

func (c *Cluster) queueSync(k *kind, key types.NamespacedName, delay time.Duration) {
	c.later(k.resource, key, delay, func() {
		e := k.objects[key]
		if e == nil || e.obj.GetDeletionTimestamp() != nil {
			return
		}
		switch k {
		case c.deployments:
			c.syncDeployment(e)
		case c.replicaSets:
			c.syncReplicaSet(e)
		case c.daemonSets:
			c.syncDaemonSetStatus(e)
		case c.budgets:
			c.syncBudget(e)
		case c.events:
			c.remove(e)
		}
	})
}

func (c *Cluster) queueController(obj client.Object) {
	if owner := c.controllerOf(obj); owner != nil && owner.kind != c.events {
		c.queueSync(owner.kind, keyOf(owner.obj), pace(len(c.byOwner[owner.obj.GetUID()])))
	}
}

func (c *Cluster) controllerOf(obj client.Object) *entry {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return c.resolve(obj.GetNamespace(), *ref)
	}
	return nil
}

// resolve returns the owner that ref names, or nil if it is gone.
func (c *Cluster) resolve(namespace string, ref metav1.OwnerReference) *entry {
	k := c.byGVK[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)]
	if k == nil {
		return nil
	}
	if !k.namespaced {
		namespace = ""
	}
	if e := k.objects[types.NamespacedName{Namespace: namespace, Name: ref.Name}]; e != nil && e.obj.GetUID() == ref.UID {
		return e
	}
	return nil
}

// collect deletes the dependents of an owner that has gone, unless they have another.
func (c *Cluster) collect(owner types.UID) {
	for _, e := range c.byOwner.oldestFirst(owner) {
		exists := func(ref metav1.OwnerReference) bool { return c.resolve(e.obj.GetNamespace(), ref) != nil }
		if slices.ContainsFunc(e.obj.GetOwnerReferences(), exists) {
			c.disown(e, owner)
		} else {
			c.delete(e, nil)
		}
	}
}

func (c *Cluster) disown(e *entry, owner types.UID) {
	next := shallowCopy(e.obj)
	next.SetOwnerReferences(slices.DeleteFunc(slices.Clone(next.GetOwnerReferences()), func(ref metav1.OwnerReference) bool { return ref.UID == owner }))
	c.put(e.kind, next)
}

func (c *Cluster) emptyNamespace(name string) {
	for _, k := range c.kinds {
		for key, e := range k.objects {
			if key.Namespace == name {
				c.delete(e, nil)
			}
		}
	}
}
