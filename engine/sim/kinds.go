package sim

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis/crdschema"
)

// kind is one served resource, with its objects and their recent changes.
type kind struct {
	gvk        schema.GroupVersionKind
	resource   string
	namespaced bool
	hasStatus  bool
	// goType is the struct that objects are stored as; nil means unstructured.
	goType reflect.Type
	// schema is set for custom resources.
	schema *apiextensionsv1.JSONSchemaProps

	objects map[types.NamespacedName]*entry
	history history
}

func (c *Cluster) serveBuiltins() {
	const namespaced, clusterWide = true, false
	builtin := func(apiVersion, name string, namespaced bool) *kind {
		k := &kind{gvk: schema.FromAPIVersionAndKind(apiVersion, name), namespaced: namespaced}
		plural, _ := meta.UnsafeGuessKindToResource(k.gvk)
		k.resource = plural.Resource
		if name == crdKind.Kind {
			k.hasStatus = true
		} else {
			k.goType = scheme.Scheme.AllKnownTypes()[k.gvk]
			_, k.hasStatus = k.goType.FieldByName("Status")
		}
		c.serve(k)
		return k
	}
	c.pods = builtin("v1", "Pod", namespaced)
	c.nodes = builtin("v1", "Node", clusterWide)
	c.namespaces = builtin("v1", "Namespace", clusterWide)
	c.events = builtin("v1", "Event", namespaced)
	c.claims = builtin("v1", "PersistentVolumeClaim", namespaced)
	c.volumes = builtin("v1", "PersistentVolume", clusterWide)
	c.deployments = builtin("apps/v1", "Deployment", namespaced)
	c.replicaSets = builtin("apps/v1", "ReplicaSet", namespaced)
	builtin("apps/v1", "StatefulSet", namespaced)
	c.daemonSets = builtin("apps/v1", "DaemonSet", namespaced)
	c.budgets = builtin("policy/v1", "PodDisruptionBudget", namespaced)
	c.crds = builtin(crdKind.GroupVersion().String(), crdKind.Kind, clusterWide)

	// Stored only.
	builtin("v1", "Secret", namespaced)
	builtin("v1", "ConfigMap", namespaced)
	builtin("v1", "LimitRange", namespaced)
	builtin("v1", "ServiceAccount", namespaced)
	builtin("v1", "Service", namespaced)
	builtin("batch/v1", "Job", namespaced)
	builtin("coordination.k8s.io/v1", "Lease", namespaced)
	builtin("storage.k8s.io/v1", "StorageClass", clusterWide)
	builtin("storage.k8s.io/v1", "CSINode", clusterWide)
	builtin("storage.k8s.io/v1", "VolumeAttachment", clusterWide)
	builtin("node.k8s.io/v1", "RuntimeClass", clusterWide)
	builtin("scheduling.k8s.io/v1", "PriorityClass", clusterWide)
	builtin("rbac.authorization.k8s.io/v1", "ClusterRole", clusterWide)
	builtin("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", clusterWide)
	builtin("rbac.authorization.k8s.io/v1", "Role", namespaced)
	builtin("rbac.authorization.k8s.io/v1", "RoleBinding", namespaced)
	builtin("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", clusterWide)
	builtin("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", clusterWide)

	// A Deployment may create tens of thousands of pods before a watcher gets a turn.
	c.pods.history.limit = 8 * historyLimit
}

func (c *Cluster) serve(k *kind) {
	k.objects = map[types.NamespacedName]*entry{}
	k.history = history{limit: historyLimit}
	c.kinds[k.gvr()] = k
	c.byGVK[k.gvk] = k
}

func (k *kind) gvr() schema.GroupVersionResource {
	return k.gvk.GroupVersion().WithResource(k.resource)
}

func (k *kind) groupResource() schema.GroupResource { return k.gvr().GroupResource() }

func (k *kind) empty() client.Object {
	var obj client.Object = &unstructured.Unstructured{}
	if k.goType != nil {
		obj = reflect.New(k.goType).Interface().(client.Object)
	}
	obj.GetObjectKind().SetGroupVersionKind(k.gvk)
	return obj
}

// shallowCopy returns a copy whose top-level and metadata fields may be
// replaced. The maps and slices that they hold remain shared.
func shallowCopy[T client.Object](obj T) T {
	if u, ok := client.Object(obj).(*unstructured.Unstructured); ok {
		fields := make(map[string]any, len(u.Object))
		for name, value := range u.Object {
			fields[name] = value
		}
		if metadata, found, _ := unstructured.NestedMap(u.Object, "metadata"); found {
			fields["metadata"] = metadata
		}
		return client.Object(&unstructured.Unstructured{Object: fields}).(T)
	}
	from := reflect.ValueOf(obj).Elem()
	to := reflect.New(from.Type())
	to.Elem().Set(from)
	return to.Interface().(T)
}

func copyStatus(to, from client.Object) {
	u, ok := to.(*unstructured.Unstructured)
	if !ok {
		reflect.ValueOf(to).Elem().FieldByName("Status").Set(reflect.ValueOf(from).Elem().FieldByName("Status"))
		return
	}
	delete(u.Object, "status")
	if status, ok := from.(*unstructured.Unstructured).Object["status"]; ok {
		u.Object["status"] = status
	}
}

// specOf returns the part of obj whose changes raise its generation, or nil if it has none.
func (k *kind) specOf(obj client.Object) any {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		rest := shallowCopy(u).Object
		delete(rest, "metadata")
		if k.hasStatus {
			delete(rest, "status")
		}
		return rest
	}
	if spec := reflect.ValueOf(obj).Elem().FieldByName("Spec"); spec.IsValid() {
		return spec.Addr().Interface()
	}
	return nil
}

func same(a, b any) bool { return equality.Semantic.DeepEqual(a, b) }

// applyDefaults fills in what the real API server would and others depend on.
// It replaces fields and never edits what they point to, which may be shared.
func (k *kind) applyDefaults(obj client.Object) {
	one := func(replicas **int32) {
		if *replicas == nil {
			*replicas = new(int32(1))
		}
	}
	switch o := obj.(type) {
	case *unstructured.Unstructured:
		if k.schema != nil {
			crdschema.Conform(o.Object, k.schema, true)
		}
	case *corev1.Pod:
		if o.Spec.SchedulerName == "" {
			o.Spec.SchedulerName = corev1.DefaultSchedulerName
		}
		if o.Spec.TerminationGracePeriodSeconds == nil {
			o.Spec.TerminationGracePeriodSeconds = new(int64(corev1.DefaultTerminationGracePeriodSeconds))
		}
		if o.Status.Phase == "" {
			o.Status.Phase = corev1.PodPending
		}
	case *corev1.Namespace:
		o.Labels = withLabel(o.Labels, corev1.LabelMetadataName, o.Name)
		o.Status.Phase = corev1.NamespaceActive
	case *corev1.Secret:
		for name, value := range o.StringData {
			if o.Data == nil {
				o.Data = map[string][]byte{}
			}
			o.Data[name] = []byte(value)
		}
		o.StringData = nil
	case *appsv1.Deployment:
		one(&o.Spec.Replicas)
	case *appsv1.ReplicaSet:
		one(&o.Spec.Replicas)
	case *appsv1.StatefulSet:
		one(&o.Spec.Replicas)
	}
}
