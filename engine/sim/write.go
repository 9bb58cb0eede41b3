package sim

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/api/validation/path"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis/crdschema"
)

// maxObjectBytes is etcd's default limit on a request.
const maxObjectBytes = 3 << 19

var errModified = errors.New("the object has been modified; please apply your changes to the latest version and try again")

func (c *Cluster) create(r *call) (runtime.Object, error) {
	k, obj := r.kind, r.kind.empty()
	if err := r.decode(obj); err != nil {
		return nil, err
	}
	if obj.GetResourceVersion() != "" {
		return nil, apierrors.NewBadRequest("resourceVersion should not be set on objects to be created")
	}
	if k.namespaced && lookup[*corev1.Namespace](c.namespaces, "", r.Namespace) == nil {
		return nil, apierrors.NewNotFound(c.namespaces.groupResource(), r.Namespace)
	}
	obj.SetNamespace(r.Namespace)
	copyServerFields(obj, k.empty())
	if k.hasStatus && k != c.nodes { // a kubelet registers its node with a status
		copyStatus(obj, k.empty())
	}
	k.identify(obj)
	k.applyDefaults(obj)
	if k.objects[keyOf(obj)] != nil {
		return nil, apierrors.NewAlreadyExists(k.groupResource(), obj.GetName())
	}
	if err := c.admit(r, obj, nil); err != nil {
		return nil, err
	}
	if !r.DryRun {
		c.put(k, obj)
	}
	return obj, nil
}

func copyServerFields(to, from client.Object) {
	to.SetUID(from.GetUID())
	to.SetResourceVersion(from.GetResourceVersion())
	to.SetGeneration(from.GetGeneration())
	to.SetCreationTimestamp(from.GetCreationTimestamp())
	to.SetDeletionTimestamp(from.GetDeletionTimestamp())
	to.SetDeletionGracePeriodSeconds(from.GetDeletionGracePeriodSeconds())
}

func (c *Cluster) update(r *call, e *entry, next client.Object) (client.Object, error) {
	k, current := e.kind, e.obj
	version, uid := next.GetResourceVersion(), next.GetUID()
	switch {
	case next.GetName() != r.Name:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", next.GetName(), r.Name))
	case version == "" && r.Verb == "update" && k.goType == nil:
		return nil, k.invalid(next, field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"))
	case version != "" && version != current.GetResourceVersion(), uid != "" && uid != current.GetUID():
		return nil, apierrors.NewConflict(k.groupResource(), r.Name, errModified)
	}
	next.GetObjectKind().SetGroupVersionKind(k.gvk)
	next.SetNamespace(current.GetNamespace())
	k.applyDefaults(next)
	copyServerFields(next, current)
	if r.Subresource == "status" {
		written := next
		next = shallowCopy(current)
		copyStatus(next, written)
		// The real server lets a status write of a built-in kind change these too.
		if k.goType != nil {
			next.SetLabels(written.GetLabels())
			next.SetAnnotations(written.GetAnnotations())
		}
	} else {
		if k.hasStatus {
			copyStatus(next, current)
		}
		if !same(k.specOf(next), k.specOf(current)) {
			next.SetGeneration(current.GetGeneration() + 1)
		}
	}
	if same(next, current) {
		return current, nil
	}
	if err := c.admit(r, next, current); err != nil {
		return nil, err
	}
	if !r.DryRun {
		c.putOrFinish(e, next)
	}
	return next, nil
}

// admit checks an object that is about to be stored. Current is nil in a creation.
func (c *Cluster) admit(r *call, obj, current client.Object) error {
	k, metadata := r.kind, field.NewPath("metadata")
	validName := path.ValidatePathSegmentName
	if k.goType == nil || k == c.pods || k == c.nodes {
		validName = validation.NameIsDNSSubdomain
	}
	errs := validation.ValidateObjectMetaAccessor(obj, k.namespaced, validName, metadata)
	if current != nil && current.GetDeletionTimestamp() != nil {
		errs = append(errs, validation.ValidateNoNewFinalizers(obj.GetFinalizers(), current.GetFinalizers(), metadata.Child("finalizers"))...)
	}
	if k.schema != nil {
		errs = append(errs, k.newViolations(obj, current)...)
	}
	if len(errs) > 0 {
		return k.invalid(obj, errs...)
	}
	if storedSize(obj) > maxObjectBytes {
		return refusal(http.StatusInternalServerError, "etcdserver: request is too large")
	}
	if k == c.crds {
		return c.establish(obj, r.DryRun)
	}
	return nil
}

// newViolations leaves out what was wrong already, as the real server's validation ratcheting does.
func (k *kind) newViolations(obj, current client.Object) field.ErrorList {
	errs := crdschema.Violations(obj.(*unstructured.Unstructured).Object, k.schema, nil)
	if len(errs) == 0 || current == nil {
		return errs
	}
	old := crdschema.Violations(current.(*unstructured.Unstructured).Object, k.schema, nil)
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		return slices.ContainsFunc(old, func(o *field.Error) bool { return o.Error() == err.Error() })
	})
}

func (k *kind) invalid(obj client.Object, errs ...*field.Error) error {
	return apierrors.NewInvalid(k.gvk.GroupKind(), obj.GetName(), errs)
}

func storedSize(obj client.Object) int {
	if message, ok := obj.(interface{ Size() int }); ok {
		return message.Size()
	}
	data, _ := json.Marshal(obj.(*unstructured.Unstructured).Object) // it was decoded from JSON
	return len(data)
}

// putOrFinish stores next, or completes its deletion if nothing holds that up any longer.
func (c *Cluster) putOrFinish(e *entry, next client.Object) {
	grace := next.GetDeletionGracePeriodSeconds()
	if next.GetDeletionTimestamp() != nil && len(next.GetFinalizers()) == 0 && (grace == nil || *grace == 0) {
		c.remove(e)
		return
	}
	c.put(e.kind, next)
}

// delete starts an object's deletion. A nil grace means a pod's own grace period.
func (c *Cluster) delete(e *entry, grace *int64) {
	var seconds int64
	if pod, ok := e.obj.(*corev1.Pod); ok && pod.Spec.NodeName != "" && !finished(pod) {
		if grace == nil {
			grace = pod.Spec.TerminationGracePeriodSeconds
		}
		seconds = max(*grace, 0)
	}
	next := shallowCopy(e.obj)
	began := now().Time
	if deadline := next.GetDeletionTimestamp(); deadline != nil {
		granted := next.GetDeletionGracePeriodSeconds()
		if granted != nil && seconds >= *granted {
			return
		}
		if granted != nil {
			began = deadline.Add(-time.Duration(*granted) * time.Second)
		}
	} else if next.GetGeneration() > 0 {
		next.SetGeneration(next.GetGeneration() + 1)
	}
	next.SetDeletionTimestamp(new(metav1.NewTime(began.Add(time.Duration(seconds) * time.Second))))
	next.SetDeletionGracePeriodSeconds(&seconds)
	c.putOrFinish(e, next)
}

func (r *call) deleteOptions() (*metav1.DeleteOptions, error) {
	options := &metav1.DeleteOptions{}
	if len(r.body) == 0 {
		return options, nil
	}
	return options, r.decode(options)
}

func checkPreconditions(e *entry, p *metav1.Preconditions) error {
	if p != nil && (p.UID != nil && *p.UID != e.obj.GetUID() || p.ResourceVersion != nil && *p.ResourceVersion != e.obj.GetResourceVersion()) {
		return apierrors.NewConflict(e.kind.groupResource(), e.obj.GetName(), errors.New("precondition failed: the object has another UID or resource version"))
	}
	return nil
}

func (c *Cluster) deleteOne(r *call, e *entry) (runtime.Object, error) {
	options, err := r.deleteOptions()
	if err != nil {
		return nil, err
	}
	if err := checkPreconditions(e, options.Preconditions); err != nil {
		return nil, err
	}
	if r.DryRun || len(options.DryRun) > 0 {
		return e.obj, nil
	}
	if policy := options.PropagationPolicy; policy != nil && *policy == metav1.DeletePropagationOrphan {
		for _, dependent := range c.byOwner.oldestFirst(e.obj.GetUID()) {
			c.disown(dependent, e.obj.GetUID())
		}
	}
	c.delete(e, options.GracePeriodSeconds)
	return e.obj, nil
}

func (c *Cluster) deleteCollection(r *call) (runtime.Object, error) {
	f, err := r.filter()
	if err != nil {
		return nil, err
	}
	for _, obj := range c.selected(r.kind, f) {
		if _, err := c.deleteOne(r, r.kind.objects[keyOf(obj)]); err != nil {
			return nil, err
		}
	}
	return success(), nil
}
