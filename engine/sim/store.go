package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// entry is the place of one object for as long as it exists. A stored object is
// never modified: a write replaces it, so readers need no lock and no copy.
type entry struct {
	kind    *kind
	obj     client.Object
	created uint64 // revision; orders objects made within one second
}

func (e *entry) pod() *corev1.Pod { return e.obj.(*corev1.Pod) }

type index[K comparable] map[K]map[*entry]struct{}

func (x index[K]) set(key K, e *entry, present bool) {
	if !present {
		delete(x[key], e)
		if len(x[key]) == 0 {
			delete(x, key)
		}
		return
	}
	if x[key] == nil {
		x[key] = map[*entry]struct{}{}
	}
	x[key][e] = struct{}{}
}

// oldestFirst returns the entries under key in a slice that later writes leave alone.
func (x index[K]) oldestFirst(key K) []*entry {
	return slices.SortedFunc(maps.Keys(x[key]), byAge)
}

func byAge(a, b *entry) int { return cmp.Compare(a.created, b.created) }

func (k *kind) oldestFirst() []*entry { return slices.SortedFunc(maps.Values(k.objects), byAge) }

type podLabel struct{ namespace, key, value string }

func keyOf(obj client.Object) types.NamespacedName { return client.ObjectKeyFromObject(obj) }

// lookup returns the stored object, or nil.
func lookup[T client.Object](k *kind, namespace, name string) T {
	if e := k.objects[types.NamespacedName{Namespace: namespace, Name: name}]; e != nil {
		return e.obj.(T)
	}
	var none T
	return none
}

// now is the present at the precision that the API carries.
func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// identify gives a new object the name, UID and dates that it lacks.
func (k *kind) identify(obj client.Object) {
	obj.GetObjectKind().SetGroupVersionKind(k.gvk)
	if prefix := obj.GetGenerateName(); obj.GetName() == "" && prefix != "" {
		const longestPrefix = 58
		for taken := true; taken; taken = k.objects[keyOf(obj)] != nil {
			obj.SetName(prefix[:min(len(prefix), longestPrefix)] + rand.String(5))
		}
	}
	if obj.GetUID() == "" {
		obj.SetUID(uuid.NewUUID())
	}
	if obj.GetCreationTimestamp().Time.IsZero() {
		obj.SetCreationTimestamp(now())
	}
	if obj.GetGeneration() == 0 && k.specOf(obj) != nil {
		obj.SetGeneration(1)
	}
}

// insert stores a new object on behalf of the cluster itself, without admission.
func (c *Cluster) insert(k *kind, obj client.Object) {
	k.identify(obj)
	k.applyDefaults(obj)
	c.put(k, obj)
}

// put stores obj, which the caller gives up, in place of any object of its name.
func (c *Cluster) put(k *kind, obj client.Object) {
	c.stamp(obj)
	var before client.Object
	e := k.objects[keyOf(obj)]
	if e == nil {
		e = &entry{kind: k, created: c.revision}
		k.objects[keyOf(obj)] = e
	} else {
		before = e.obj
		c.setIndexed(e, false)
	}
	e.obj = obj
	c.setIndexed(e, true)
	c.changed(e, before, obj)
}

// remove takes an object out of the store at once, whatever its finalizers.
func (c *Cluster) remove(e *entry) {
	delete(e.kind.objects, keyOf(e.obj))
	c.setIndexed(e, false)
	last := shallowCopy(e.obj)
	c.stamp(last)
	c.changed(e, last, nil)
}

func (c *Cluster) stamp(obj client.Object) {
	c.revision++
	obj.SetResourceVersion(strconv.FormatUint(c.revision, 10))
}

func (c *Cluster) changed(e *entry, before, after client.Object) {
	e.kind.history.record(change{c.revision, before, after})
	c.react(e, before, after)
	for _, see := range c.observers {
		see(before, after)
	}
}

func (c *Cluster) setIndexed(e *entry, present bool) {
	for _, owner := range e.obj.GetOwnerReferences() {
		c.byOwner.set(owner.UID, e, present)
	}
	pod, ok := e.obj.(*corev1.Pod)
	if !ok {
		return
	}
	if pod.Spec.NodeName != "" {
		c.byNode.set(pod.Spec.NodeName, e, present)
	}
	for key, value := range pod.Labels {
		c.byLabel.set(podLabel{pod.Namespace, key, value}, e, present)
	}
}

// podsMatching returns the pods of a namespace that selector selects, in no order.
func (c *Cluster) podsMatching(namespace string, selector labels.Selector) []*corev1.Pod {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	candidates, size := maps.Values(c.pods.objects), len(c.pods.objects)
	for _, r := range requirements {
		if value, ok := selector.RequiresExactMatch(r.Key()); ok {
			if labelled := c.byLabel[podLabel{namespace, r.Key(), value}]; len(labelled) < size {
				candidates, size = maps.Keys(labelled), len(labelled)
			}
		}
	}
	var pods []*corev1.Pod
	for e := range candidates {
		if pod := e.pod(); pod.Namespace == namespace && selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// selectorOf converts a selector; an invalid one selects nothing.
func selectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func withLabel(set map[string]string, key, value string) map[string]string {
	return labels.Merge(set, labels.Set{key: value})
}

func (c *Cluster) ensureNamespace(name string) {
	if lookup[*corev1.Namespace](c.namespaces, "", name) == nil {
		c.insert(c.namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
}
