package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// enoughCandidates is how many feasible nodes are scored for a pod: kube-scheduler's minimum.
const enoughCandidates = 100

// scheduler binds waiting pods to nodes. The cluster's lock guards it.
type scheduler struct {
	cluster *Cluster
	hosts   map[string]*host
	ring    []*host // searched from cursor onwards, so that every node gets its turn
	cursor  int

	waiting map[*entry]struct{}
	// pinned holds the waiting pods that can go to one node only.
	pinned index[string]
	// repelling holds the bound pods that have a required anti-affinity.
	repelling map[*entry]struct{}
}

func (s *scheduler) init(c *Cluster) {
	*s = scheduler{cluster: c, hosts: map[string]*host{}, waiting: map[*entry]struct{}{}, pinned: index[string]{}, repelling: map[*entry]struct{}{}}
}

func (s *scheduler) queue() { s.queueAfter(pace(len(s.waiting))) }

func (s *scheduler) queueAfter(delay time.Duration) {
	if len(s.waiting) > 0 {
		s.cluster.later("schedule", types.NamespacedName{}, delay, s.pass)
	}
}

func (s *scheduler) nodeChanged(name string, node *corev1.Node) {
	h := s.hosts[name]
	switch {
	case node == nil:
		delete(s.hosts, name)
		s.ring = slices.DeleteFunc(s.ring, func(other *host) bool { return other == h })
	case h == nil:
		s.hosts[name] = &host{node: node, allocatable: amountsOf(node.Status.Allocatable)}
		s.ring = append(s.ring, s.hosts[name])
	default:
		h.node, h.allocatable = node, amountsOf(node.Status.Allocatable)
	}
	s.queue()
}

func occupies(pod *corev1.Pod) bool { return pod != nil && pod.Spec.NodeName != "" && !finished(pod) }

func waits(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && active(pod) &&
		len(pod.Spec.SchedulingGates) == 0 && pod.Spec.SchedulerName == corev1.DefaultSchedulerName
}

func (s *scheduler) podChanged(e *entry, was, is *corev1.Pod) {
	if waits(was) {
		delete(s.waiting, e)
		s.pinned.set(pinnedTo(was), e, false)
	}
	if waits(is) {
		s.waiting[e] = struct{}{}
		if node := pinnedTo(is); node != "" {
			s.pinned.set(node, e, true)
		}
	}
	stays := occupies(was) && occupies(is) && was.Spec.NodeName == is.Spec.NodeName
	if occupies(was) && !stays {
		s.hosts[was.Spec.NodeName].account(was, -1)
		delete(s.repelling, e)
	}
	if occupies(is) && !stays {
		s.hosts[is.Spec.NodeName].account(is, 1)
		if len(antiAffinityOf(is)) > 0 {
			s.repelling[e] = struct{}{}
		}
	}
	if !stays || active(was) != active(is) {
		s.queue()
	}
}

// pass tries every waiting pod. After a burst of writes it lets others have the lock, and then goes on.
func (s *scheduler) pass() {
	// Replicas are alike, so once one has found no node the others need not look.
	// A toleration is the one thing that can be added to a replica later.
	type alike struct {
		replicaSet  types.UID
		tolerations string
	}
	failed := map[alike]string{}
	writes := 0
	for _, e := range slices.SortedFunc(maps.Keys(s.waiting), schedulingOrder) {
		pod := e.pod()
		var replicaSet types.UID
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == replicaSetKind.Kind {
			replicaSet = owner.UID
		}
		like := alike{replicaSet: replicaSet}
		for _, t := range pod.Spec.Tolerations {
			like.tolerations += t.Key + "=" + t.Value + ","
		}
		why := failed[like]
		var chosen *host
		if why == "" {
			chosen, why = s.choose(pod)
		}
		if chosen == nil && replicaSet != "" {
			failed[like] = why
		}
		switch {
		case chosen != nil:
			s.cluster.put(s.cluster.pods, boundTo(pod, chosen.node.Name))
		case podCondition(pod, corev1.PodScheduled).Reason != corev1.PodReasonUnschedulable:
			s.cluster.put(s.cluster.pods, withCondition(pod, corev1.PodCondition{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: why,
			}))
		default:
			continue
		}
		if writes++; writes == burst {
			s.queueAfter(0)
			return
		}
	}
}

// schedulingOrder puts nominated pods ahead of their equals, which keeps their room for them.
func schedulingOrder(a, b *entry) int {
	p, q := a.pod(), b.pod()
	return cmp.Or(
		cmp.Compare(corev1helpers.PodPriority(q), corev1helpers.PodPriority(p)),
		cmp.Compare(min(len(q.Status.NominatedNodeName), 1), min(len(p.Status.NominatedNodeName), 1)),
		byAge(a, b))
}

// choose returns the node for pod, or says why there is none.
func (s *scheduler) choose(pod *corev1.Pod) (*host, string) {
	needs := s.needsOf(pod)
	if h := s.hosts[pod.Status.NominatedNodeName]; h != nil && needs.refusal(h) == "" {
		return h, ""
	}
	candidates := s.ring
	if node := pinnedTo(pod); node != "" {
		if candidates = nil; s.hosts[node] != nil {
			candidates = []*host{s.hosts[node]}
		}
	}
	var best *host
	refusals, feasible := map[string]int{}, 0
	for range candidates {
		s.cursor++
		h := candidates[s.cursor%len(candidates)]
		if why := needs.refusal(h); why != "" {
			refusals[why]++
			continue
		}
		if best == nil || needs.score(h) > needs.score(best) {
			best = h
		}
		if feasible++; feasible == enoughCandidates {
			break
		}
	}
	if best != nil {
		return best, ""
	}
	if len(refusals) == 0 {
		return nil, "no nodes available to schedule pods"
	}
	var reasons []string
	for _, why := range slices.Sorted(maps.Keys(refusals)) {
		reasons = append(reasons, fmt.Sprintf("%d %s", refusals[why], why))
	}
	return nil, fmt.Sprintf("0/%d nodes are available: %s.", len(s.ring), strings.Join(reasons, ", "))
}
