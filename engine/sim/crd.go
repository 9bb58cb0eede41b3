package sim

import (
	"fmt"
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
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

// conform prunes unknown and null fields from a JSON value and fills in defaults, in place.
func conform(value any, s *apiextensionsv1.JSONSchemaProps, root bool) {
	switch v := value.(type) {
	case []any:
		if s.Items != nil && s.Items.Schema != nil {
			for _, item := range v {
				conform(item, s.Items.Schema, false)
			}
		}
	case map[string]any:
		for name, property := range s.Properties {
			if property.Default != nil && v[name] == nil {
				var fallback any
				if json.Unmarshal(property.Default.Raw, &fallback) == nil {
					v[name] = fallback
				}
			}
		}
		for name, member := range v {
			if root && (name == "metadata" || name == "kind" || name == "apiVersion") {
				continue
			}
			switch property := propertyOf(s, name); {
			case property == nil && s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields:
			case property == nil, member == nil && !property.Nullable:
				delete(v, name)
			default:
				conform(member, property, false)
			}
		}
	}
}

func propertyOf(s *apiextensionsv1.JSONSchemaProps, name string) *apiextensionsv1.JSONSchemaProps {
	if property, ok := s.Properties[name]; ok {
		return &property
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Schema
	}
	return nil
}

// violations checks the rules that a program is likely to break by mistake:
// required fields, enumerations, patterns and lengths. The API server's own
// validator would link CEL and most of k8s.io/apiserver into the product.
func violations(value any, s *apiextensionsv1.JSONSchemaProps, path *field.Path) (errs field.ErrorList) {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range s.Required {
			if _, ok := v[name]; !ok {
				errs = append(errs, field.Required(path.Child(name), ""))
			}
		}
		for name, member := range v {
			if property := propertyOf(s, name); property != nil {
				errs = append(errs, violations(member, property, path.Child(name))...)
			}
		}
	case []any:
		if s.MaxItems != nil && int64(len(v)) > *s.MaxItems {
			errs = append(errs, field.TooMany(path, len(v), int(*s.MaxItems)))
		}
		if s.Items != nil && s.Items.Schema != nil {
			for i, item := range v {
				errs = append(errs, violations(item, s.Items.Schema, path.Index(i))...)
			}
		}
	case string:
		length := int64(utf8.RuneCountInString(v))
		listed := func(allowed apiextensionsv1.JSON) bool { return string(allowed.Raw) == fmt.Sprintf("%q", v) }
		switch {
		case s.MaxLength != nil && length > *s.MaxLength:
			errs = append(errs, field.TooLong(path, v, int(*s.MaxLength)))
		case s.MinLength != nil && length < *s.MinLength:
			errs = append(errs, field.Invalid(path, v, fmt.Sprintf("should be at least %d chars long", *s.MinLength)))
		case len(s.Enum) > 0 && !slices.ContainsFunc(s.Enum, listed):
			errs = append(errs, field.NotSupported[string](path, v, nil))
		case s.Pattern != "" && !matchesPattern(s.Pattern, v):
			errs = append(errs, field.Invalid(path, v, fmt.Sprintf("should match '%s'", s.Pattern)))
		}
	}
	return errs
}

var compiledPatterns sync.Map

func matchesPattern(pattern, text string) bool {
	compiled, ok := compiledPatterns.Load(pattern)
	if !ok {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return false
		}
		compiled, _ = compiledPatterns.LoadOrStore(pattern, re)
	}
	return compiled.(*regexp.Regexp).MatchString(text)
}
