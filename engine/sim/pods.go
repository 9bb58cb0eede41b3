package sim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// active reports whether pod counts as one of its controller's replicas.
func active(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !finished(pod) }

func ready(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func podCondition(pod *corev1.Pod, t corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == t {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// withCondition returns a shallow copy of pod that has the condition.
func withCondition(pod *corev1.Pod, condition corev1.PodCondition) *corev1.Pod {
	condition.LastTransitionTime = now()
	if old := podCondition(pod, condition.Type); old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	next := *pod
	others := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool { return c.Type == condition.Type })
	next.Status.Conditions = append(others, condition)
	return &next
}

func boundTo(pod *corev1.Pod, node string) *corev1.Pod {
	next := withCondition(pod, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	next.Spec.NodeName, next.Status.NominatedNodeName = node, ""
	return next
}

// started returns a shallow copy of pod as its kubelet reports it once it is Running and Ready.
func started(pod *corev1.Pod) *corev1.Pod {
	for _, t := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod = withCondition(pod, corev1.PodCondition{Type: t, Status: corev1.ConditionTrue})
	}
	pod.Status.Phase, pod.Status.StartTime, pod.Status.ContainerStatuses = corev1.PodRunning, new(now()), nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now()}},
		})
	}
	return pod
}

// podFrom returns a new pod of a controller. It shares the template's maps and slices.
func podFrom(template *corev1.PodTemplateSpec, owner client.Object, gvk schema.GroupVersionKind) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-",
			Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, gvk)},
		},
		Spec: template.Spec,
	}
}

// activePods returns the replicas that an owner has, in no order.
func (c *Cluster) activePods(owner types.UID) []*entry {
	var pods []*entry
	for e := range c.byOwner[owner] {
		if e.kind == c.pods && active(e.pod()) {
			pods = append(pods, e)
		}
	}
	return pods
}

func countReady(pods []*entry) (n int32) {
	for _, e := range pods {
		if ready(e.pod()) {
			n++
		}
	}
	return n
}
