package sim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// outageTolerance is how long admission lets a pod stay on a node that is down, unless it says otherwise.
const outageTolerance = 5 * time.Minute

func (c *Cluster) queueNode(name string, delay time.Duration) {
	c.later("node", types.NamespacedName{Name: name}, delay, func() { c.syncNode(name) })
}

// queueHost looks at a pod's node again when the pod has left it, since a
// daemon must be replaced, or has arrived on one that does not exist.
func (c *Cluster) queueHost(was, is *corev1.Pod) {
	switch {
	case is == nil:
		if node := cmp.Or(was.Spec.NodeName, pinnedTo(was)); node != "" {
			c.queueNode(node, 0)
		}
	case is.Spec.NodeName != "" && (was == nil || was.Spec.NodeName == "") && c.scheduler.hosts[is.Spec.NodeName] == nil:
		c.queueNode(is.Spec.NodeName, 0)
	}
}

// syncNode does for one node the work of the node lifecycle, taint eviction, pod GC and DaemonSet controllers.
func (c *Cluster) syncNode(name string) {
	node := lookup[*corev1.Node](c.nodes, "", name)
	if node == nil {
		for _, e := range slices.Concat(c.byNode.oldestFirst(name), c.scheduler.pinned.oldestFirst(name)) {
			if owner := c.controllerOf(e.obj); e.pod().Spec.NodeName != "" || owner != nil && owner.kind == c.daemonSets {
				c.delete(e, new(int64(0)))
			}
		}
		return
	}
	if taints := taintsFor(node); !same(taints, node.Spec.Taints) {
		node = shallowCopy(node)
		node.Spec.Taints = taints
		c.put(c.nodes, node)
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute {
			c.enforce(name, taint)
		}
	}
	c.placeDaemons(node)
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

// taintsFor returns the node's taints, with those that mirror its state brought up to date.
func taintsFor(node *corev1.Node) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	set := func(key string, effect corev1.TaintEffect, wanted bool) {
		taint := corev1.Taint{Key: key, Effect: effect, TimeAdded: new(now())}
		i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
		if wanted && i < 0 {
			taints = append(taints, taint)
		} else if !wanted && i >= 0 {
			taints = slices.Delete(taints, i, i+1)
		}
	}
	set(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable)
	if status := readiness(node); status != "" {
		for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
			set(corev1.TaintNodeNotReady, effect, status == corev1.ConditionFalse)
			set(corev1.TaintNodeUnreachable, effect, status == corev1.ConditionUnknown)
		}
	}
	return taints
}

// enforce deletes the pods of a node whose tolerance of a NoExecute taint has run out.
func (c *Cluster) enforce(node string, taint corev1.Taint) {
	outage := taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	since := cmp.Or(taint.TimeAdded, new(now())).Time
	for _, e := range c.byNode.oldestFirst(node) {
		if outage && ready(e.pod()) {
			c.put(c.pods, withCondition(e.pod(), corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}))
		}
		var tolerance time.Duration
		if t := toleration(e.pod(), &taint); t != nil && t.TolerationSeconds == nil {
			continue
		} else if t != nil {
			tolerance = time.Duration(*t.TolerationSeconds) * time.Second
		} else if outage {
			tolerance = outageTolerance
		}
		if left := time.Until(since.Add(tolerance)); left > 0 {
			c.queueNode(node, left)
		} else {
			c.delete(e, nil)
		}
	}
}

func toleration(pod *corev1.Pod, taint *corev1.Taint) *corev1.Toleration {
	for i := range pod.Spec.Tolerations {
		if t := &pod.Spec.Tolerations[i]; t.ToleratesTaint(klog.Background(), taint, false) {
			return t
		}
	}
	return nil
}

// tolerates reports whether the node's taints and cordon let pod be scheduled there.
func tolerates(pod *corev1.Pod, node *corev1.Node) bool {
	for i := range node.Spec.Taints {
		if taint := &node.Spec.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && toleration(pod, taint) == nil {
			return false
		}
	}
	return !node.Spec.Unschedulable || toleration(pod, &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) != nil
}
