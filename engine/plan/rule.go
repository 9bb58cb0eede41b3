package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/joiner-aks/joiner/engine/cluster"
)

type ruleKind int

// The kinds stand in the order in which preferences are given up.
const (
	affinity ruleKind = iota
	antiAffinity
	spread
)

// rule is one spread constraint or pod affinity term of a shape.
type rule struct {
	*term
	kind ruleKind
	soft bool
	// self is 1 if the term selects the pod that has the rule.
	self                int
	weight              int32
	maxSkew, minDomains int
}

// repels reports whether the rule also keeps the pods that it selects away from its owner.
func (r *rule) repels() bool { return r.kind == antiAffinity && !r.soft }

// most is how many selected pods may share a node with an owner of a hostname rule. A spread
// is measured against an empty node, since one can always be added.
func (r *rule) most() int {
	if r.kind == spread {
		return r.maxSkew
	}
	return r.self
}

func (r *rule) String() string {
	name := [...]string{"pod affinity", "pod anti-affinity", "topology spread"}[r.kind]
	return fmt.Sprintf("%s over %s for pods with %s", name, r.axis.key, cmp.Or(r.selector.String(), "any labels"))
}

// rulesOf lists a shape's rules, the preferences first and in the order in which they are given up.
func (p *Planner) rulesOf(s *cluster.Shape) []*rule {
	a := cmp.Or(s.Affinity, &corev1.Affinity{})
	if len(s.Spread) == 0 && a.PodAffinity == nil && a.PodAntiAffinity == nil {
		return nil
	}
	rules, ok := p.topo.rules[s]
	if ok {
		return rules
	}
	add := func(kind ruleKind, hard []corev1.PodAffinityTerm, soft []corev1.WeightedPodAffinityTerm) {
		for _, t := range hard {
			rules = append(rules, &rule{term: p.affinityTerm(s, t), kind: kind})
		}
		for _, t := range soft {
			rules = append(rules, &rule{term: p.affinityTerm(s, t.PodAffinityTerm), kind: kind, soft: true, weight: t.Weight})
		}
	}
	if in := a.PodAffinity; in != nil {
		add(affinity, in.RequiredDuringSchedulingIgnoredDuringExecution, in.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if in := a.PodAntiAffinity; in != nil {
		add(antiAffinity, in.RequiredDuringSchedulingIgnoredDuringExecution, in.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for _, c := range s.Spread {
		sc := p.scope(scopeKey{axis: p.axis(c.TopologyKey), choice: p.choiceOf(s, true),
			affinity: c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor,
			taints:   c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor})
		r := &rule{term: p.term(sc, []string{s.Namespace}, c.LabelSelector, ownLabels(s, c.MatchLabelKeys)), kind: spread,
			soft: c.WhenUnsatisfiable == corev1.ScheduleAnyway, maxSkew: max(1, int(c.MaxSkew))}
		if c.MinDomains != nil {
			r.minDomains = int(*c.MinDomains)
		}
		rules = append(rules, r)
	}
	for _, r := range rules {
		if r.selects(s) {
			r.self = 1
		}
	}
	slices.SortStableFunc(rules, func(a, b *rule) int {
		return cmp.Or(falseFirst(b.soft, a.soft), cmp.Compare(a.kind, b.kind), cmp.Compare(a.weight, b.weight))
	})
	p.topo.rules[s] = rules
	return rules
}

func ownLabels(s *cluster.Shape, keys []string) map[string]string {
	if len(keys) == 0 {
		return nil
	}
	own := maps.Clone(s.Labels)
	maps.DeleteFunc(own, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return own
}

// affinityTerm merges the label keys into the selector, as the API server does for pods but not for templates.
func (p *Planner) affinityTerm(s *cluster.Shape, t corev1.PodAffinityTerm) *term {
	selector := t.LabelSelector
	if differ := ownLabels(s, t.MismatchLabelKeys); len(differ) > 0 && selector != nil {
		selector = selector.DeepCopy()
		for _, r := range equalities(differ) {
			selector.MatchExpressions = append(selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: r.key, Operator: metav1.LabelSelectorOpNotIn, Values: r.values})
		}
	}
	return p.term(p.scope(scopeKey{axis: p.axis(t.TopologyKey)}), p.namespacesOf(s, t), selector, ownLabels(s, t.MatchLabelKeys))
}

// namespacesOf returns nil for all namespaces.
func (p *Planner) namespacesOf(s *cluster.Shape, t corev1.PodAffinityTerm) []string {
	if t.NamespaceSelector == nil && len(t.Namespaces) == 0 {
		return []string{s.Namespace}
	}
	names := append([]string{}, t.Namespaces...)
	selector, err := metav1.LabelSelectorAsSelector(t.NamespaceSelector)
	if err != nil {
		return names
	}
	if selector.Empty() {
		return nil
	}
	matches := func(name string, own map[string]string) {
		if selector.Matches(labels.Merge(own, labels.Set{corev1.LabelMetadataName: name})) {
			names = append(names, name)
		}
	}
	for _, ns := range p.Snapshot.Namespaces {
		matches(ns.Name, ns.Labels)
	}
	// Files seldom hold the Namespace objects, whose name is a label all the same.
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		for _, name := range r.ValuesUnsorted() {
			if r.Key() == corev1.LabelMetadataName && p.Snapshot.Namespaces.Get(name) == nil {
				matches(name, nil)
			}
		}
	}
	return names
}
