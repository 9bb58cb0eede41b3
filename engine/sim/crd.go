package sim

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// establish marks a CRD that is about to be stored as established, and serves its kind.
func (c *Cluster) establish(obj client.Object, dryRun bool) error {
	u := obj.(*unstructured.Unstructured)
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &crd); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })
	if i < 0 {
		return apierrors.NewBadRequest("spec.versions must have one version marked as storage version")
	}
	version := crd.Spec.Versions[i]
	u.Object["status"] = map[string]any{
		"acceptedNames":  map[string]any{"kind": crd.Spec.Names.Kind, "plural": crd.Spec.Names.Plural},
		"storedVersions": []any{version.Name},
		"conditions": []any{
			map[string]any{"type": string(apiextensionsv1.NamesAccepted), "status": "True"},
			map[string]any{"type": string(apiextensionsv1.Established), "status": "True"},
		},
	}
	if dryRun {
		return nil
	}
	gvk := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
	k := c.byGVK[gvk]
	if k == nil {
		k = &kind{
			gvk: gvk, resource: crd.Spec.Names.Plural,
			namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
			hasStatus:  version.Subresources != nil && version.Subresources.Status != nil,
		}
		c.serve(k)
	}
	if version.Schema != nil {
		k.schema = version.Schema.OpenAPIV3Schema
	}
	return nil
}

// retire removes the kind that a deleted CRD defined, with its objects and watches.
func (c *Cluster) retire(crdName string) {
	for gvr, k := range c.kinds {
		if gvr.GroupResource().String() != crdName {
			continue
		}
		for _, e := range k.oldestFirst() {
			c.remove(e)
		}
		k.history.end()
		delete(c.kinds, gvr)
		delete(c.byGVK, k.gvk)
	}
}
