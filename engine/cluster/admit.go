package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Admit does to a pod made from a template what the API server would do: limits stand in
// for missing requests, then the namespace's LimitRanges, then the RuntimeClass adds its
// overhead, selector and tolerations. It changes pod.
func Admit(pod *corev1.Pod, ranges []*corev1.LimitRange, runtimes []*nodev1.RuntimeClass) {
	spec := &pod.Spec
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			r := &containers[i].Resources
			fill(&r.Requests, r.Limits)
			for _, lr := range ranges {
				for _, item := range lr.Spec.Limits {
					if lr.Namespace == pod.Namespace && item.Type == corev1.LimitTypeContainer {
						fill(&r.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
					}
				}
			}
		}
	}
	if r := spec.Resources; r != nil && len(r.Limits) > 0 {
		fill(&r.Requests, resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}), r.Limits)
	}
	for _, rc := range runtimes {
		if spec.RuntimeClassName == nil || *spec.RuntimeClassName != rc.Name {
			continue
		}
		if rc.Overhead != nil {
			spec.Overhead = rc.Overhead.PodFixed
		}
		if rc.Scheduling != nil {
			fill(&spec.NodeSelector, rc.Scheduling.NodeSelector)
			spec.Tolerations = append(spec.Tolerations, rc.Scheduling.Tolerations...)
		}
	}
}

// fill gives m each missing key from the first of defaults that has it.
func fill[M ~map[K]V, K comparable, V any](m *M, defaults ...M) {
	for _, d := range defaults {
		if len(d) > 0 {
			merged := maps.Clone(d)
			maps.Copy(merged, *m)
			*m = merged
		}
	}
}
