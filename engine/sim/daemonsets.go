package sim

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

var daemonSetKind = appsv1.SchemeGroupVersion.WithKind("DaemonSet")

// daemonTolerations are what the DaemonSet controller adds to every pod.
var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeDiskPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

func (c *Cluster) placeAllDaemons() {
	for _, e := range c.nodes.oldestFirst() {
		c.queueNode(e.obj.GetName(), 0)
	}
}

// placeDaemons gives node one pod of each DaemonSet that belongs on it, and
// removes those that no longer do. A changed template applies to new pods only.
func (c *Cluster) placeDaemons(node *corev1.Node) {
	running := map[types.UID]*entry{}
	for e := range c.byNode[node.Name] {
		if owner := metav1.GetControllerOfNoCopy(e.obj); owner != nil {
			running[owner.UID] = e
		}
	}
	for e := range c.scheduler.pinned[node.Name] {
		if owner := metav1.GetControllerOfNoCopy(e.obj); owner != nil {
			running[owner.UID] = e
		}
	}
	for _, e := range c.daemonSets.oldestFirst() {
		ds := e.obj.(*appsv1.DaemonSet)
		pod := daemonPod(ds)
		switch existing := running[ds.UID]; {
		case existing != nil && !selects(pod, node):
			c.delete(existing, nil)
		case existing == nil && ds.DeletionTimestamp == nil && selects(pod, node) && tolerates(pod, node):
			c.insert(c.pods, pinTo(pod, node.Name))
		}
	}
}

func daemonPod(ds *appsv1.DaemonSet) *corev1.Pod {
	pod := podFrom(&ds.Spec.Template, ds, daemonSetKind)
	pod.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, daemonTolerations)
	return pod
}

func selects(pod *corev1.Pod, node *corev1.Node) bool {
	ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // an invalid term matches nothing
	return ok
}

// pinTo leaves the scheduler one node to choose from, which is how DaemonSets place their pods.
func pinTo(pod *corev1.Pod, node string) *corev1.Pod {
	affinity := *cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}}
	pod.Spec.Affinity = &affinity
	return pod
}

// pinnedTo undoes pinTo. It returns "" for a pod that is not pinned.
func pinnedTo(pod *corev1.Pod) string {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	terms := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	if len(terms) != 1 || len(terms[0].MatchFields) != 1 {
		return ""
	}
	if name := terms[0].MatchFields[0]; name.Operator == corev1.NodeSelectorOpIn && len(name.Values) == 1 {
		return name.Values[0]
	}
	return ""
}

func (c *Cluster) syncDaemonSetStatus(e *entry) {
	ds := e.obj.(*appsv1.DaemonSet)
	pods := c.activePods(ds.UID)
	total, up := int32(len(pods)), countReady(pods)
	status := appsv1.DaemonSetStatus{
		ObservedGeneration: ds.Generation, DesiredNumberScheduled: total, CurrentNumberScheduled: total,
		UpdatedNumberScheduled: total, NumberReady: up, NumberAvailable: up, NumberUnavailable: total - up,
	}
	if !same(status, ds.Status) {
		ds = shallowCopy(ds)
		ds.Status = status
		c.put(c.daemonSets, ds)
	}
}
