package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// listingLifetime is how long a paged list may take: etcd's compaction interval.
const listingLifetime = 5 * time.Minute

// listing is the snapshot that the pages of one list are cut from.
type listing struct {
	objects  []client.Object
	revision uint64
	expires  time.Time
}

// filter selects the objects of a list or a watch.
type filter struct {
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func (r *call) filter() (filter, error) {
	f := filter{namespace: r.Namespace}
	var err error
	if f.labels, err = labels.Parse(r.query.Get("labelSelector")); err != nil {
		return f, badRequest(err)
	}
	if f.fields, err = fields.ParseSelector(r.query.Get("fieldSelector")); err != nil {
		return f, badRequest(err)
	}
	for _, term := range f.fields.Requirements() {
		if !(objectFields{r.kind.empty()}).Has(term.Field) {
			return f, apierrors.NewBadRequest("field label not supported: " + term.Field)
		}
	}
	return f, nil
}

func (f filter) matches(obj client.Object) bool {
	return obj != nil && (f.namespace == "" || obj.GetNamespace() == f.namespace) &&
		(f.fields.Empty() || f.fields.Matches(objectFields{obj})) &&
		(f.labels.Empty() || f.labels.Matches(labels.Set(obj.GetLabels())))
}

// objectFields offers an object's selectable fields without building a map of them.
type objectFields struct{ obj client.Object }

func (o objectFields) Has(name string) bool {
	_, ok := o.lookup(name)
	return ok
}

func (o objectFields) Get(name string) string {
	value, _ := o.lookup(name)
	return value
}

func (o objectFields) lookup(name string) (value string, ok bool) {
	switch name {
	case "metadata.name":
		return o.obj.GetName(), true
	case "metadata.namespace":
		return o.obj.GetNamespace(), true
	}
	switch obj := o.obj.(type) {
	case *corev1.Pod:
		switch name {
		case "spec.nodeName":
			return obj.Spec.NodeName, true
		case "spec.schedulerName":
			return obj.Spec.SchedulerName, true
		case "status.phase":
			return string(obj.Status.Phase), true
		case "status.nominatedNodeName":
			return obj.Status.NominatedNodeName, true
		}
	case *corev1.Node:
		return strconv.FormatBool(obj.Spec.Unschedulable), name == "spec.unschedulable"
	case *corev1.Secret:
		return string(obj.Type), name == "type"
	case *corev1.Event:
		about := obj.InvolvedObject
		value, ok = map[string]string{
			"involvedObject.apiVersion": about.APIVersion, "involvedObject.kind": about.Kind, "involvedObject.uid": string(about.UID),
			"involvedObject.namespace": about.Namespace, "involvedObject.name": about.Name,
			"reason": obj.Reason, "type": obj.Type, "reportingComponent": obj.ReportingController,
			"source": cmp.Or(obj.Source.Component, obj.ReportingController),
		}[name]
	}
	return value, ok
}

// selected returns the matching objects, in no order.
func (c *Cluster) selected(k *kind, f filter) []client.Object {
	candidates := maps.Values(k.objects)
	if node, _ := f.fields.RequiresExactMatch("spec.nodeName"); node != "" {
		candidates = maps.Keys(c.byNode[node])
	}
	var objs []client.Object
	for e := range candidates {
		if f.matches(e.obj) {
			objs = append(objs, e.obj)
		}
	}
	return objs
}

func (c *Cluster) snapshot(k *kind, f filter) *listing {
	c.mu.Lock()
	l := &listing{objects: c.selected(k, f), revision: c.revision, expires: time.Now().Add(listingLifetime)}
	c.mu.Unlock()
	slices.SortFunc(l.objects, func(a, b client.Object) int {
		if order := cmp.Compare(a.GetNamespace(), b.GetNamespace()); order != 0 {
			return order
		}
		return cmp.Compare(a.GetName(), b.GetName())
	})
	return l
}

func (c *Cluster) list(r *call) (runtime.Object, error) {
	f, err := r.filter()
	if err != nil {
		return nil, err
	}
	var l *listing
	var id, from uint64
	if token := r.query.Get("continue"); token == "" {
		l = c.snapshot(r.kind, f)
	} else if _, err := fmt.Sscanf(token, "%d-%d", &id, &from); err != nil {
		return nil, apierrors.NewBadRequest("invalid continue token")
	}
	limit, _ := strconv.ParseUint(r.query.Get("limit"), 10, 32)
	objs, page, err := c.page(l, id, from, limit)
	if err != nil {
		return nil, err
	}
	return formatFor(r).listOf(r.kind, objs, page)
}

// page cuts a page from l or, if that is nil, from the listing kept under id.
func (c *Cluster) page(l *listing, id, from, limit uint64) ([]client.Object, metav1.ListMeta, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.listings, func(_ uint64, l *listing) bool { return time.Now().After(l.expires) })
	if l != nil {
		c.listed++
		id = c.listed
	} else if l = c.listings[id]; l == nil || from > uint64(len(l.objects)) {
		return nil, metav1.ListMeta{}, apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result.")
	}
	objs, page := l.objects[from:], metav1.ListMeta{ResourceVersion: strconv.FormatUint(l.revision, 10)}
	if limit == 0 || limit >= uint64(len(objs)) {
		delete(c.listings, id)
		return objs, page, nil
	}
	c.listings[id] = l
	page.Continue = fmt.Sprintf("%d-%d", id, from+limit)
	page.RemainingItemCount = new(int64(len(objs)) - int64(limit))
	return objs[:limit], page, nil
}
