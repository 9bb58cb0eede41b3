package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/words"
)

// Satisfies reports whether labels meet every requirement, and if not, the key of the first that they fail.
// Keys are read through their aliases, such as beta.kubernetes.io/arch.
func Satisfies(labels map[string]string, requirements []karpv1.NodeSelectorRequirementWithMinValues) (unmet string, ok bool) {
	for _, in := range requirements {
		if r := newRequirement(in.Key, in.Operator, in.Values...); !r.metBy(labels) {
			return r.key, false
		}
	}
	return "", true
}

// requirement is only ever tested against one value or its absence. Requirements are never
// merged, so a contradiction matches nothing and no operator forgets another.
type requirement struct {
	key    string
	op     corev1.NodeSelectorOperator
	values []string
}

func newRequirement(key string, op corev1.NodeSelectorOperator, values ...string) requirement {
	key = cmp.Or(karpv1.NormalizedLabels[key], key)
	if i := slices.Index(values, ""); i >= 0 && key == corev1.LabelTopologyZone {
		values = slices.Clone(values)
		values[i] = aks.NoZone
	}
	return requirement{key, op, values}
}

func equals(key, value string) requirement {
	return newRequirement(key, corev1.NodeSelectorOpIn, value)
}

func (r requirement) allows(value string, present bool) bool {
	switch r.op {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(r.values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.values, value)
	case corev1.NodeSelectorOpExists:
		return present
	case corev1.NodeSelectorOpDoesNotExist:
		return !present
	}
	if !present || len(r.values) != 1 {
		return false
	}
	n, err := strconv.Atoi(value)
	bound, boundErr := strconv.Atoi(r.values[0])
	if err != nil || boundErr != nil {
		return false
	}
	return r.op == corev1.NodeSelectorOpGt && n > bound || r.op == corev1.NodeSelectorOpLt && n < bound ||
		r.op == karpv1.NodeSelectorOpGte && n >= bound || r.op == karpv1.NodeSelectorOpLte && n <= bound
}

func (r requirement) metBy(labels map[string]string) bool {
	value, present := labels[r.key]
	return r.allows(value, present)
}

// String is for people: a long list of values is cut short.
func (r requirement) String() string {
	if len(r.values) == 0 {
		return r.key + " " + string(r.op)
	}
	return r.key + " " + string(r.op) + " [" + words.Some(r.values, 6) + "]"
}

// selection is a choice of terms, each of which is requirements that must all hold.
type selection [][]requirement

var anyNode = selection{nil}

// nameField is the one field that a node selector term can match.
const nameField = "metadata.name"

func selectionOf(terms ...corev1.NodeSelectorTerm) (s selection) {
	for _, t := range terms {
		var term []requirement
		for _, e := range slices.Concat(t.MatchExpressions, t.MatchFields) {
			term = append(term, newRequirement(e.Key, e.Operator, e.Values...))
		}
		if len(term) > 0 { // an empty term matches no node
			s = append(s, term)
		}
	}
	return s
}

// required is what a pod's node selector and required node affinity allow.
func required(selector map[string]string, affinity *corev1.Affinity) selection {
	s := anyNode
	if len(selector) > 0 {
		s = selection{equalities(selector)}
	}
	if affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		s = s.and(selectionOf(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms...))
	}
	return s
}

func equalities(labels map[string]string) (term []requirement) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		term = append(term, equals(key, labels[key]))
	}
	return term
}

func pinTerm(pin apis.Pin) (term []requirement) {
	for _, r := range []requirement{equals(corev1.LabelInstanceTypeStable, pin.InstanceType),
		equals(karpv1.CapacityTypeLabelKey, pin.CapacityType), {corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, []string{pin.Zone}}} {
		if r.values[0] != "" {
			term = append(term, r)
		}
	}
	return term
}

func (s selection) and(o selection) (both selection) {
	for _, a := range s {
		for _, b := range o {
			// Terms that contradict are dropped, or many volumes of three zones each would multiply.
			if term := slices.Concat(a, b); len(s) == 1 || len(o) == 1 || !contradicts(term) {
				both = append(both, term)
			}
		}
	}
	return both
}

func contradicts(term []requirement) bool {
	return slices.ContainsFunc(term, func(r requirement) bool {
		return r.op == corev1.NodeSelectorOpIn && !slices.ContainsFunc(r.values, func(v string) bool { return allowsAll(term, r.key, v) })
	})
}

// allowsAll reports whether every requirement on key allows value.
func allowsAll(term []requirement, key, value string) bool {
	return !slices.ContainsFunc(term, func(r requirement) bool { return r.key == key && !r.allows(value, true) })
}

func (s selection) matches(name string, labels map[string]string) bool {
	return slices.ContainsFunc(s, func(term []requirement) bool {
		return !slices.ContainsFunc(term, func(r requirement) bool {
			if r.key == nameField {
				return !r.allows(name, true)
			}
			return !r.metBy(labels)
		})
	})
}

// appendKey writes text that is equal only for equal selections.
func (s selection) appendKey(b []byte) []byte {
	for _, term := range s {
		for _, r := range term {
			b = appendWords(appendWords(b, r.key, string(r.op)), r.values...)
		}
		b = append(b, 2)
	}
	return b
}

func appendWords(b []byte, words ...string) []byte {
	for _, w := range words {
		b = append(append(b, w...), 0)
	}
	return append(b, 1)
}
