package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// Load lays the input over state, which is empty or holds a live cluster, merging pools
// and classes as `kubectl apply` would and replacing other objects. Notes say what was assumed or left out. Every error is the input's fault, and leaves
// state unfit for use.
func Load(in Input, state *cluster.State) (notes []string, err error) {
	l := &loader{state: state, namespace: in.Namespace, live: state.Snapshot(), seen: map[identity]origin{}, skipped: map[string]int{},
		pods: map[podKey]*cluster.Pod{}, claims: map[podKey]bool{}, assumed: map[string]bool{},
		priorities: map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}}
	for _, n := range l.live.Nodes {
		l.remember(n.Pods...)
	}
	l.remember(l.live.Unbound...)
	read(in, &l.report, l.take)
	if len(l.errs) == 0 && len(l.seen) == 0 {
		l.fail(errors.New("the input holds nothing to plan: no pool, workload, pod or node"))
	}
	l.finish()
	return l.result()
}

type loader struct {
	report
	state     *cluster.State
	namespace string
	// live is the state before the input. base is that with all but pods and their claims added.
	live, base *cluster.Snapshot
	seen       map[identity]origin
	skipped    map[string]int
	waiting    [stages][]*document

	pods   map[podKey]*cluster.Pod
	claims map[podKey]bool
	// assumed holds the storage classes that were made up.
	assumed         map[string]bool
	priorities      map[string]int32
	defaultPriority string
}

type identity struct{ kind, namespace, name string }

// origin is where an object was last seen, and its document if that waits for its stage.
type origin struct {
	file    string
	waiting *document
}

type podKey struct{ namespace, name string }

func (l *loader) take(d *document) {
	k, ok := l.classify(d, l.namespace)
	if !ok {
		l.skipped[d.Kind]++
		return
	}
	id := identity{strings.Replace(d.Kind, "Provisioner", "NodePool", 1), d.Metadata.Namespace, d.Metadata.Name}
	if earlier, ok := l.seen[id]; ok {
		l.note(d, "replaces the one of that name earlier in %s", earlier.file)
		if earlier.waiting != nil {
			earlier.waiting.data = nil
		}
	}
	l.noteOldKeys(d)
	if k.stage == atOnce || d.Kind == "Pod" && d.dumped() {
		l.seen[id] = origin{file: d.file}
		l.add(d)
		return
	}
	d.data = d.data.Clone()
	if d.line == 0 {
		_ = d.data.Compact(lenient) // the reader has found it well formed
		d.data = d.data.Clone()
	}
	l.seen[id] = origin{d.file, d}
	l.waiting[k.stage] = append(l.waiting[k.stage], d)
}

// due returns the documents of a stage that no later one replaced, and forgets them.
func (l *loader) due(s stage) []*document {
	docs := slices.DeleteFunc(l.waiting[s], func(d *document) bool { return d.data == nil })
	l.waiting[s] = nil
	return docs
}

func (l *loader) finish() {
	l.addCustom(l.due(custom))
	l.base = l.state.Snapshot()
	for _, d := range l.due(pods) {
		l.add(d)
	}
	l.addWorkloads(append(l.due(statefulSets), l.due(workloads)...))
	if docs := l.due(budgets); len(docs) > 0 {
		all := takeCensus(l.pods)
		for _, d := range docs {
			if pdb := new(policyv1.PodDisruptionBudget); l.decodeNamed(d, pdb) {
				l.addBudget(d, pdb, all)
			}
		}
	}
	l.noteStrays()
	if len(l.skipped) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(l.skipped)) {
			counts = append(counts, fmt.Sprintf("%d %s", l.skipped[kind], kind))
		}
		l.notef("skipped kinds that joiner does not read: %s", strings.Join(counts, ", "))
	}
}

// decodeNamed is decode that also gives obj the name and namespace that classify settled on.
func (r *report) decodeNamed(d *document, obj client.Object) bool {
	ok := r.decode(d, obj)
	obj.SetName(d.Metadata.Name)
	obj.SetNamespace(d.Metadata.Namespace)
	return ok
}

func (l *loader) add(d *document) {
	obj := kinds[d.Kind].new()
	if !l.decodeNamed(d, obj) {
		return
	}
	switch o := obj.(type) {
	case *corev1.Pod:
		l.addPod(d, o)
		return
	case *corev1.PersistentVolumeClaim:
		l.addClaim(o)
		return
	case *appsv1.DaemonSet:
		l.checkPod(d, "spec.template.spec", &o.Spec.Template.Spec)
	case *corev1.Node:
		l.completeNode(d, o)
	case *corev1.Namespace:
		o.Labels = withLabel(o.Labels, corev1.LabelMetadataName, o.Name)
	case *schedulingv1.PriorityClass:
		l.priorities[o.Name] = o.Value
		if o.GlobalDefault {
			l.defaultPriority = o.Name
		}
	}
	l.state.Put(obj)
}

// completeNode fills in what a kubelet reports and a hand-written node leaves out.
func (l *loader) completeNode(d *document, n *corev1.Node) {
	n.Labels = withLabel(n.Labels, corev1.LabelHostname, n.Name)
	status := &n.Status
	if len(status.Conditions) == 0 {
		status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	} else if !slices.ContainsFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }) {
		l.note(d, "has no condition of type Ready, so it counts as not ready")
	}
	if len(status.Allocatable) == 0 {
		status.Allocatable = status.Capacity
	} else if len(status.Capacity) == 0 {
		status.Capacity = status.Allocatable
	}
	if _, ok := status.Allocatable[corev1.ResourcePods]; !ok {
		l.note(d, "status.allocatable gives no pods, so the node has room for none")
	}
}

// withLabel adds a label unless it is there.
func withLabel(labels map[string]string, key, value string) map[string]string {
	if labels == nil {
		labels = map[string]string{}
	}
	labels[key] = cmp.Or(labels[key], value)
	return labels
}

// noteStrays tells of pods on nodes that the input lacks, which no plan can see.
func (l *loader) noteStrays() {
	count, example := 0, ""
	for _, p := range l.pods {
		if p.Node != "" && l.base.Node(p.Node) == nil {
			count++
			example = min(cmp.Or(example, p.Node), p.Node)
		}
	}
	if count > 0 {
		l.notef("pods on nodes that are not in the input, such as %s, are left out (%d of them): add the nodes, or remove spec.nodeName to plan them", example, count)
	}
}
