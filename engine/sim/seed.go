package sim

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Add stores objects directly, status included and unvalidated, replacing any
// of the same name. It creates their namespaces, and writes the name, UID and
// resource version back to each argument.
//
// Pods are not copied in depth, so that many can share one spec: do not modify
// their maps and slices afterwards. Add panics on a kind that is not served;
// a custom resource must come after its CRD.
func (c *Cluster) Add(objs ...client.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, given := range objs {
		k, obj, err := c.storable(given)
		if err != nil {
			panic(fmt.Sprintf("sim: cannot add %T %s: %v", given, given.GetName(), err))
		}
		if k.namespaced {
			if obj.GetNamespace() == "" {
				obj.SetNamespace(corev1.NamespaceDefault)
			}
			c.ensureNamespace(obj.GetNamespace())
		}
		if e := k.objects[keyOf(obj)]; e != nil && obj.GetUID() == "" {
			obj.SetUID(e.obj.GetUID())
		}
		if k == c.crds {
			if err := c.establish(obj, false); err != nil {
				panic(fmt.Sprintf("sim: cannot add CRD %s: %v", given.GetName(), err))
			}
		}
		c.insert(k, obj)
		given.SetName(obj.GetName())
		given.SetNamespace(obj.GetNamespace())
		given.SetUID(obj.GetUID())
		given.SetResourceVersion(obj.GetResourceVersion())
	}
}

// storable returns a copy of obj in the form that its kind is stored in.
func (c *Cluster) storable(obj client.Object) (*kind, client.Object, error) {
	if pod, ok := obj.(*corev1.Pod); ok {
		return c.pods, new(*pod), nil
	}
	gvk, err := gvkOf(obj)
	if err != nil {
		return nil, nil, err
	}
	k := c.byGVK[gvk]
	if k == nil {
		return nil, nil, fmt.Errorf("%s is not served; add its CRD first", gvk)
	}
	if _, loose := obj.(*unstructured.Unstructured); !loose && k.goType != nil {
		return k, obj.DeepCopyObject().(client.Object), nil
	}
	// Through JSON, as a client sends it: runtime's converter garbles Karpenter's durations.
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, nil, err
	}
	stored := k.empty()
	return k, stored, unmarshal(data, stored)
}

func gvkOf(obj client.Object) (schema.GroupVersionKind, error) {
	if _, ok := obj.(*apiextensionsv1.CustomResourceDefinition); ok {
		return crdKind, nil
	}
	return apiutil.GVKForObject(obj, scheme.Scheme)
}
