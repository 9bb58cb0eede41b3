package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/joiner-aks/joiner/engine/cluster"
)

func (l *loader) remember(pods ...*cluster.Pod) {
	for _, p := range pods {
		l.pods[podKey{p.Namespace, p.Name}] = p
	}
}

func (l *loader) addPod(d *document, in *corev1.Pod) {
	key := podKey{in.Namespace, in.Name}
	if !l.checkPod(d, "spec", &in.Spec) {
		return
	}
	if d.dumped() {
		cluster.Admit(in, nil, nil)
	} else {
		l.admit(in)
		l.addEphemeralClaims(in.Name, in)
		if old := l.pods[key]; old != nil && in.Spec.NodeName == "" {
			in.Spec.NodeName = old.Node // applying a running pod again does not move it
		}
	}
	if p := l.convertPod(d, in); p != nil {
		l.putPod(p)
	} else {
		delete(l.pods, key)
		l.state.Remove(in)
	}
}

func (l *loader) putPod(p *cluster.Pod) {
	l.state.PutPod(p)
	l.remember(p)
}

// convertPod returns nil for a finished pod. No scheduler will look at the files, so an unbound
// pod counts as pending; and a bound one that says nothing of its health is taken as ready.
func (l *loader) convertPod(d *document, in *corev1.Pod) *cluster.Pod {
	p := cluster.NewPod(in)
	switch {
	case p == nil:
	case p.Node != "":
		p.Ready = p.Ready || len(in.Status.Conditions) == 0 && in.Status.Phase != corev1.PodPending
	case len(in.Spec.SchedulingGates) > 0:
		l.note(d, "gets no node until its scheduling gate %s is lifted", in.Spec.SchedulingGates[0].Name)
	default:
		p.Unschedulable = true
	}
	return p
}

func (l *loader) admit(pod *corev1.Pod) {
	cluster.Admit(pod, l.base.LimitRanges, l.base.RuntimeClasses)
	spec := &pod.Spec
	spec.PriorityClassName = cmp.Or(spec.PriorityClassName, l.defaultPriority)
	if value, ok := l.priorities[spec.PriorityClassName]; ok && spec.Priority == nil {
		spec.Priority = &value
	}
}

// checkPod refuses what an API server would, where it would otherwise give a wrong plan.
// path leads to spec.
func (l *loader) checkPod(d *document, path string, spec *corev1.PodSpec) bool {
	before := len(l.errs)
	check := func(field string, i int, r *corev1.ResourceRequirements) {
		for _, problem := range quantityProblems(r) {
			at := path + "."
			if field != "" {
				at += fmt.Sprintf("%s[%d].", field, i)
			}
			if problem.fatal || !d.dumped() {
				l.fail(d.errorf("%sresources.%s", at, problem.text))
			} else {
				l.note(d, "%sresources.%s", at, problem.text)
			}
		}
	}
	for i := range spec.Containers {
		check("containers", i, &spec.Containers[i].Resources)
	}
	for i := range spec.InitContainers {
		check("initContainers", i, &spec.InitContainers[i].Resources)
	}
	if spec.Resources != nil {
		check("", 0, spec.Resources)
	}
	if !d.dumped() {
		for _, problem := range placementProblems(spec) {
			l.fail(d.errorf("%s.%s", path, problem))
		}
	}
	return len(l.errs) == before && !l.full()
}

// quantityProblem is fatal if no plan can be made of it, whoever wrote it.
type quantityProblem struct {
	text  string
	fatal bool
}

// maxQuantity keeps the sums over maxPods pods within an int64: 8 TiB, or 8 billion cores.
const maxQuantity = 1 << 43

func quantityProblems(r *corev1.ResourceRequirements) (found []quantityProblem) {
	for i, list := range []corev1.ResourceList{r.Requests, r.Limits} {
		for name, q := range list {
			add := func(fatal bool, format string, args ...any) {
				found = append(found, quantityProblem{fmt.Sprintf("%s.%s: ", [...]string{"requests", "limits"}[i], name) + fmt.Sprintf(format, args...), fatal})
			}
			size := q.AsApproximateFloat64()
			if name == corev1.ResourceCPU {
				size *= 1000
			}
			switch _, requested := r.Requests[name]; {
			case size < 0:
				add(true, "%s is negative", &q)
			case size > maxQuantity && (i == 0 || !requested):
				add(true, "%s is past the limit of what joiner can add up; check its unit", &q)
			case slip(name, q) != "":
				add(false, "%s", slip(name, q))
			}
		}
	}
	slices.SortFunc(found, func(a, b quantityProblem) int { return cmp.Compare(a.text, b.text) })
	return found
}

// slip says why a quantity that Kubernetes may accept cannot be what was meant, or is empty.
func slip(name corev1.ResourceName, q resource.Quantity) string {
	switch size, bytes := q.AsApproximateFloat64(), name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage; {
	case bytes && size > 0 && size < 64<<10 && q.MilliValue()%1000 != 0:
		return fmt.Sprintf("%s is %g bytes, since m means thousandths; for mebibytes write Mi", &q, float64(q.MilliValue())/1000)
	case bytes && size > 0 && size < 1<<10:
		return fmt.Sprintf("%s is only that many bytes; give a unit such as Mi or Gi", &q)
	case !bytes && !knownResource(name):
		return "unknown resource" + didYouMean(string(name), "cpu", "memory", "ephemeral-storage", "nvidia.com/gpu")
	}
	return ""
}

func knownResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func didYouMean(word string, candidates ...string) string {
	if meant := closest(word, candidates); meant != "" {
		return "; did you mean " + meant + "?"
	}
	return "; use one of " + strings.Join(candidates, ", ")
}

// placementProblems checks the rules of placement, which would be misread if they were malformed.
func placementProblems(spec *corev1.PodSpec) (found []string) {
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	oneOf := func(field string, i int, value string, allowed ...string) {
		if !slices.Contains(allowed, value) {
			add("%s: unknown value %q%s", fmt.Sprintf(field, i), value, didYouMean(value, allowed...))
		}
	}
	if len(spec.Containers) == 0 {
		add("containers is missing")
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if value := spec.NodeSelector[key]; isTemplate(value) {
			add("nodeSelector.%s: %s: %s", key, value, unrendered)
		}
	}
	for i, t := range spec.Tolerations {
		oneOf("tolerations[%d].operator", i, cmp.Or(string(t.Operator), "Equal"), "Equal", "Exists", "Gt", "Lt")
		oneOf("tolerations[%d].effect", i, cmp.Or(string(t.Effect), "NoSchedule"), "NoSchedule", "PreferNoSchedule", "NoExecute")
	}
	for i, c := range spec.TopologySpreadConstraints {
		oneOf("topologySpreadConstraints[%d].whenUnsatisfiable", i, string(c.WhenUnsatisfiable), "DoNotSchedule", "ScheduleAnyway")
		if c.MaxSkew < 1 || c.TopologyKey == "" {
			add("topologySpreadConstraints[%d] needs a topologyKey and a maxSkew of at least 1", i)
		}
		if _, err := metav1.LabelSelectorAsSelector(c.LabelSelector); err != nil {
			add("topologySpreadConstraints[%d].labelSelector: %v", i, err)
		}
	}
	if spec.Affinity == nil {
		return found
	}
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	if a := spec.Affinity.NodeAffinity; a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		if _, err := nodeaffinity.NewNodeSelector(a.RequiredDuringSchedulingIgnoredDuringExecution); err != nil {
			add("affinity.nodeAffinity.%s.%v", required, err)
		}
	}
	terms := func(field string, terms []corev1.PodAffinityTerm) {
		for i, t := range terms {
			if _, err := metav1.LabelSelectorAsSelector(t.LabelSelector); err != nil {
				add("affinity.%s.%s[%d].labelSelector: %v", field, required, i, err)
			} else if t.TopologyKey == "" {
				add("affinity.%s.%s[%d].topologyKey is missing", field, required, i)
			}
		}
	}
	if a := spec.Affinity.PodAffinity; a != nil {
		terms("podAffinity", a.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if a := spec.Affinity.PodAntiAffinity; a != nil {
		terms("podAntiAffinity", a.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return found
}
