package sim

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"
	"slices"
)

// amounts is a resource list as integers, with the two that every pod asks for kept out of the map.
type amounts struct {
	milliCPU, memory, pods int64
	others                 map[corev1.ResourceName]int64
}

func amountsOf(list corev1.ResourceList) amounts {
	var a amounts
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			a.milliCPU = quantity.MilliValue()
		case corev1.ResourceMemory:
			a.memory = quantity.Value()
		case corev1.ResourcePods:
			a.pods = quantity.Value()
		default:
			if a.others == nil {
				a.others = map[corev1.ResourceName]int64{}
			}
			a.others[name] = quantity.Value()
		}
	}
	return a
}

func requestsOf(pod *corev1.Pod) amounts {
	return amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

type hostPort struct {
	udp    bool
	number int32
}

func hostPortsOf(pod *corev1.Pod) []hostPort {
	var ports []hostPort
	for i := range pod.Spec.Containers {
		for _, port := range pod.Spec.Containers[i].Ports {
			if port.HostPort != 0 {
				ports = append(ports, hostPort{port.Protocol == corev1.ProtocolUDP, port.HostPort})
			}
		}
	}
	return ports
}

// host is a node with the sum of what its pods hold.
type host struct {
	node        *corev1.Node
	allocatable amounts
	// used and ports are summed when the scheduler first looks at the node, so seeding does not pay for them.
	used  *amounts
	ports map[hostPort]int64
}

func (h *host) account(pod *corev1.Pod, sign int64) {
	if h == nil || h.used == nil {
		return
	}
	requests := requestsOf(pod)
	h.used.milliCPU += sign * requests.milliCPU
	h.used.memory += sign * requests.memory
	h.used.pods += sign
	for name, amount := range requests.others {
		h.used.others[name] += sign * amount
	}
	for _, port := range hostPortsOf(pod) {
		h.ports[port] += sign
	}
}

func (c *Cluster) ensureSummed(h *host) {
	if h.used != nil {
		return
	}
	h.used, h.ports = &amounts{others: map[corev1.ResourceName]int64{}}, map[hostPort]int64{}
	for e := range c.byNode[h.node.Name] {
		if occupies(e.pod()) {
			h.account(e.pod(), 1)
		}
	}
}

// freeShare is the least-allocated score of the node with one more pod on it.
func (h *host) freeShare(requests amounts) float64 {
	free := func(total, used int64) float64 { return float64(total-used) / float64(max(total, 1)) }
	return free(h.allocatable.milliCPU, h.used.milliCPU+requests.milliCPU) + free(h.allocatable.memory, h.used.memory+requests.memory)
}

// needs is what one pod requires of a node, worked out once for all nodes.
type needs struct {
	cluster  *Cluster
	pod      *corev1.Pod
	requests amounts
	ports    []hostPort
	affinity nodeaffinity.RequiredNodeAffinity
	volumes  []*corev1.PersistentVolume
	rules    []topologyRule
}

func (s *scheduler) needsOf(pod *corev1.Pod) *needs {
	c := s.cluster
	n := &needs{cluster: c, pod: pod, requests: requestsOf(pod), ports: hostPortsOf(pod), affinity: nodeaffinity.GetRequiredNodeAffinity(pod)}
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		if claim := lookup[*corev1.PersistentVolumeClaim](c.claims, pod.Namespace, v.PersistentVolumeClaim.ClaimName); claim != nil {
			if pv := lookup[*corev1.PersistentVolume](c.volumes, "", claim.Spec.VolumeName); pv != nil {
				n.volumes = append(n.volumes, pv)
			}
		}
	}
	n.rules = s.topologyRules(pod)
	return n
}

// score ranks the nodes that take the pod. As in kube-scheduler, a PreferNoSchedule taint outweighs free room.
func (n *needs) score(h *host) float64 {
	if slices.ContainsFunc(h.node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }) {
		return h.freeShare(n.requests) - 3
	}
	return h.freeShare(n.requests)
}

// refusal says, in kube-scheduler's words, why the pod cannot go on h, or "" if it can.
func (n *needs) refusal(h *host) string {
	if !tolerates(n.pod, h.node) {
		return "node(s) had untolerated taint(s)"
	}
	if ok, _ := n.affinity.Match(h.node); !ok {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	n.cluster.ensureSummed(h)
	lacks := func(wanted, used, total int64) bool { return wanted > 0 && used+wanted > total }
	switch {
	case lacks(1, h.used.pods, h.allocatable.pods):
		return "Too many pods"
	case lacks(n.requests.milliCPU, h.used.milliCPU, h.allocatable.milliCPU):
		return "Insufficient cpu"
	case lacks(n.requests.memory, h.used.memory, h.allocatable.memory):
		return "Insufficient memory"
	}
	for name, wanted := range n.requests.others {
		if lacks(wanted, h.used.others[name], h.allocatable.others[name]) {
			return "Insufficient " + string(name)
		}
	}
	for _, port := range n.ports {
		if h.ports[port] > 0 {
			return "node(s) didn't have free ports for the requested pod ports"
		}
	}
	for _, pv := range n.volumes {
		if volume.CheckNodeAffinity(pv, h.node.Labels) != nil {
			return "node(s) didn't match PersistentVolume's node affinity"
		}
	}
	for _, rule := range n.rules {
		if !rule.allows(h.node) {
			return rule.refusal
		}
	}
	return ""
}
