// Package crdschema applies a CRD's schema to a JSON value as an API server would.
package crdschema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Conform prunes unknown and null fields from a JSON value and fills in defaults, in place.
func Conform(value any, s *apiextensionsv1.JSONSchemaProps, root bool) {
	switch v := value.(type) {
	case []any:
		if s.Items != nil && s.Items.Schema != nil {
			for _, item := range v {
				Conform(item, s.Items.Schema, false)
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
				Conform(member, property, false)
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

// Violations checks the rules that a program is likely to break by mistake:
// required fields, enumerations, patterns, lengths and ranges. The API server's own
// validator would link CEL and most of k8s.io/apiserver into the product.
func Violations(value any, s *apiextensionsv1.JSONSchemaProps, path *field.Path) (errs field.ErrorList) {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range s.Required {
			if _, ok := v[name]; !ok {
				errs = append(errs, field.Required(path.Child(name), ""))
			}
		}
		for name, member := range v {
			if property := propertyOf(s, name); property != nil {
				errs = append(errs, Violations(member, property, path.Child(name))...)
			}
		}
	case []any:
		if s.MaxItems != nil && int64(len(v)) > *s.MaxItems {
			errs = append(errs, field.TooMany(path, len(v), int(*s.MaxItems)))
		}
		if s.Items != nil && s.Items.Schema != nil {
			for i, item := range v {
				errs = append(errs, Violations(item, s.Items.Schema, path.Index(i))...)
			}
		}
	case int64:
		return Violations(float64(v), s, path)
	case float64:
		if s.Minimum != nil && v < *s.Minimum {
			errs = append(errs, field.Invalid(path, v, fmt.Sprintf("should be at least %v", *s.Minimum)))
		}
		if s.Maximum != nil && v > *s.Maximum {
			errs = append(errs, field.Invalid(path, v, fmt.Sprintf("should be at most %v", *s.Maximum)))
		}
	case string:
		length := int64(utf8.RuneCountInString(v))
		var allowed []string
		for _, e := range s.Enum {
			allowed = append(allowed, strings.Trim(string(e.Raw), `"`))
		}
		switch {
		case s.MaxLength != nil && length > *s.MaxLength:
			errs = append(errs, field.TooLong(path, v, int(*s.MaxLength)))
		case s.MinLength != nil && length < *s.MinLength:
			errs = append(errs, field.Invalid(path, v, fmt.Sprintf("should be at least %d chars long", *s.MinLength)))
		case len(allowed) > 0 && !slices.Contains(allowed, v):
			errs = append(errs, field.NotSupported(path, v, allowed))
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
