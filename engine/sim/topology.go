package sim

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// topologyRule is a hard constraint on a pod that depends on where other pods are.
type topologyRule struct {
	allows  func(*corev1.Node) bool
	refusal string
}

func (s *scheduler) topologyRules(pod *corev1.Pod) []topologyRule {
	var rules []topologyRule
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			rules = append(rules, s.spreadRule(pod, spread))
		}
	}
	for _, term := range antiAffinityOf(pod) {
		taken := s.domainsHolding(pod, term)
		rules = append(rules, topologyRule{
			func(node *corev1.Node) bool { return !taken[domainOf(node, term.TopologyKey)] },
			"node(s) didn't match pod anti-affinity rules",
		})
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		for _, term := range a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			taken := s.domainsHolding(pod, term)
			firstOfItsKind := len(taken) == 0 && s.termSelects(pod, term, pod)
			rules = append(rules, topologyRule{
				func(node *corev1.Node) bool {
					d := domainOf(node, term.TopologyKey)
					return taken[d] || firstOfItsKind && d != domain{}
				},
				"node(s) didn't match pod affinity rules",
			})
		}
	}
	if barred := s.domainsRepelling(pod); len(barred) > 0 {
		rules = append(rules, topologyRule{
			func(node *corev1.Node) bool {
				for key, value := range node.Labels {
					if barred[domain{key, value}] {
						return false
					}
				}
				return true
			},
			"node(s) didn't satisfy existing pods anti-affinity rules",
		})
	}
	return rules
}

// domain is a topology key with one of its values. A node that lacks the key is in the zero domain.
type domain struct{ key, value string }

func domainOf(node *corev1.Node, key string) domain {
	if value, ok := node.Labels[key]; ok {
		return domain{key, value}
	}
	return domain{}
}

func (s *scheduler) markDomain(domains map[domain]bool, pod *corev1.Pod, key string) {
	if h := s.hosts[pod.Spec.NodeName]; h != nil && occupies(pod) {
		if d := domainOf(h.node, key); d != (domain{}) {
			domains[d] = true
		}
	}
}

func antiAffinityOf(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// domainsHolding returns the domains with a pod that pod's term selects.
func (s *scheduler) domainsHolding(pod *corev1.Pod, term corev1.PodAffinityTerm) map[domain]bool {
	domains := map[domain]bool{}
	for _, namespace := range s.namespacesOf(pod, term) {
		for _, other := range s.cluster.podsMatching(namespace, selectorFor(pod, term.LabelSelector, term.MatchLabelKeys)) {
			s.markDomain(domains, other, term.TopologyKey)
		}
	}
	return domains
}

// domainsRepelling returns the domains that other pods' anti-affinity keeps pod out of.
func (s *scheduler) domainsRepelling(pod *corev1.Pod) map[domain]bool {
	domains := map[domain]bool{}
	for e := range s.repelling {
		for _, term := range antiAffinityOf(e.pod()) {
			if s.termSelects(e.pod(), term, pod) {
				s.markDomain(domains, e.pod(), term.TopologyKey)
			}
		}
	}
	return domains
}

func (s *scheduler) termSelects(owner *corev1.Pod, term corev1.PodAffinityTerm, pod *corev1.Pod) bool {
	return slices.Contains(s.namespacesOf(owner, term), pod.Namespace) &&
		selectorFor(owner, term.LabelSelector, term.MatchLabelKeys).Matches(labels.Set(pod.Labels))
}

func (s *scheduler) namespacesOf(pod *corev1.Pod, term corev1.PodAffinityTerm) []string {
	if term.NamespaceSelector == nil && len(term.Namespaces) == 0 {
		return []string{pod.Namespace}
	}
	names, selector := slices.Clone(term.Namespaces), selectorOf(term.NamespaceSelector)
	for key, e := range s.cluster.namespaces.objects {
		if selector.Matches(labels.Set(e.obj.GetLabels())) {
			names = append(names, key.Name)
		}
	}
	return names
}

// selectorFor narrows a selector to the pods that share pod's values of keys.
func selectorFor(pod *corev1.Pod, selector *metav1.LabelSelector, keys []string) labels.Selector {
	for _, key := range keys {
		if value, ok := pod.Labels[key]; ok && selector != nil {
			selector = &metav1.LabelSelector{MatchLabels: withLabel(selector.MatchLabels, key, value), MatchExpressions: selector.MatchExpressions}
		}
	}
	return selectorOf(selector)
}

func (s *scheduler) spreadRule(pod *corev1.Pod, spread corev1.TopologySpreadConstraint) topologyRule {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	honorsAffinity := spread.NodeAffinityPolicy == nil || *spread.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	honorsTaints := spread.NodeTaintsPolicy != nil && *spread.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	selector := selectorFor(pod, spread.LabelSelector, spread.MatchLabelKeys)

	onNode := map[string]int32{}
	for _, other := range s.cluster.podsMatching(pod.Namespace, selector) {
		if active(other) {
			onNode[other.Spec.NodeName]++
		}
	}
	counts := map[domain]int32{}
	for _, h := range s.ring {
		selected, _ := affinity.Match(h.node)
		if d := domainOf(h.node, spread.TopologyKey); d != (domain{}) && (selected || !honorsAffinity) && (!honorsTaints || tolerates(pod, h.node)) {
			counts[d] += onNode[h.node.Name]
		}
	}
	most := spread.MaxSkew
	if len(counts) > 0 && (spread.MinDomains == nil || len(counts) >= int(*spread.MinDomains)) {
		most += slices.Min(slices.Collect(maps.Values(counts)))
	}
	if selector.Matches(labels.Set(pod.Labels)) {
		most--
	}
	return topologyRule{
		func(node *corev1.Node) bool {
			count, eligible := counts[domainOf(node, spread.TopologyKey)]
			return eligible && count <= most
		},
		"node(s) didn't match pod topology spread constraints",
	}
}
