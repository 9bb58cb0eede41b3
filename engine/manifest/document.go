package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

// header is what is read of every object, before its kind is known.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name            string `json:"name"`
		GenerateName    string `json:"generateName"`
		Namespace       string `json:"namespace"`
		UID             string `json:"uid"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Items []jsontext.Value `json:"items"`
}

// document is one object of the input, as JSON.
type document struct {
	header
	file string
	// line is 0 in a JSON file.
	line int
	data jsontext.Value
	// merged is true once it lies over the cluster's copy. inherited is what was wrong with that already.
	merged    bool
	inherited []string
}

// dumped reports whether an API server wrote the object, which is then defaulted and admitted.
func (d *document) dumped() bool { return d.Metadata.UID != "" || d.Metadata.ResourceVersion != "" }

func (d *document) gvk() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(d.APIVersion, d.Kind)
}

func (d *document) place() string {
	if d.line == 0 {
		return d.file
	}
	return d.file + ":" + strconv.Itoa(d.line)
}

// errorf puts the file and the object before a message.
func (d *document) errorf(format string, args ...any) error {
	name := d.Metadata.Name
	if d.Metadata.Namespace != "" {
		name = d.Metadata.Namespace + "/" + name
	}
	subject := d.place()
	if d.Kind != "" {
		subject += ": " + strings.TrimSpace(d.Kind+" "+name)
	}
	return fmt.Errorf("%s: %s", subject, fmt.Sprintf(format, args...))
}

// typed refuses quantities such as 1e-999999999, which would take the parser for ever.
var typed = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.WithUnmarshalers(json.UnmarshalFunc(func(data []byte, q *resource.Quantity) error {
	if len(data) > 64 || longExponent.Match(data) {
		return strconv.ErrRange
	}
	return q.UnmarshalJSON(data)
})))

var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// decode fills obj from d and reports whether that went well. An unknown field is an error,
// except under status and in a dump, whose server may be newer than joiner.
func (r *report) decode(d *document, obj any) bool {
	// Nobody edits these in a dump, and there are too many to look twice at each.
	bulk := d.dumped() && (d.Kind == "Pod" || d.Kind == "Node" || d.Kind == "ReplicaSet")
	err := json.Unmarshal(d.data, obj, json.RejectUnknownMembers(!bulk), typed)
	before := len(r.errs)
	if errors.Is(err, json.ErrUnknownName) {
		reflect.ValueOf(obj).Elem().SetZero()
		if err = json.Unmarshal(d.data, obj, typed); err == nil {
			r.unknownFields(d, reflect.TypeOf(obj).Elem())
		}
	}
	if err != nil {
		r.fail(d.explain(err))
	}
	return err == nil && len(r.errs) == before
}

// unknownFields reports them all, with the decoder that the API server itself uses for that.
func (r *report) unknownFields(d *document, t reflect.Type) {
	unknown, err := kjson.UnmarshalStrict(d.data, reflect.New(t).Interface(), kjson.DisallowUnknownFields)
	r.fail(err)
	for _, e := range unknown {
		field, ok := errors.AsType[kjson.FieldError](e)
		if !ok || strings.HasPrefix(field.FieldPath(), "status.") {
			continue
		}
		// People dump a pool to edit it, so there a field that looks like a slip is taken as one.
		switch hint := suggest(t, field.FieldPath()); {
		case d.dumped() && (hint == "" || d.Kind != "NodePool"):
			r.notef("%s: ignored %s of %s, a field that joiner does not know", d.file, index.ReplaceAllString(field.FieldPath(), "[]"), d.Kind)
		default:
			r.fail(d.errorf("unknown field %s%s", field.FieldPath(), hint))
		}
	}
}

// explain words a decoder's error in terms of the file.
func (d *document) explain(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		hint := ""
		if strings.Count(string(syntax.JSONPointer), "/") == 1 {
			hint = "; is a --- missing between two objects?"
		}
		return d.errorf("%s is given twice%s", pathOf(syntax.JSONPointer), hint)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok || bad.GoType == nil {
		return d.errorf("%v", err)
	}
	path, value := pathOf(bad.JSONPointer), valueAt(d.data, bad.JSONPointer)
	wanted := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "a mapping",
		reflect.Struct: "a mapping", reflect.Float64: "a number"}[bad.GoType.Kind()]
	switch name := bad.GoType.Name(); {
	case isTemplate(value):
		return d.errorf("%s: %s: %s", path, value, unrendered)
	case bad.GoType == reflect.TypeFor[resource.Quantity](), bad.GoType == reflect.TypeFor[*resource.Quantity]():
		wanted = "a quantity such as 2, 500m, 512Mi or 4Gi"
	case strings.HasSuffix(name, "Duration"):
		wanted = "a duration in h, m and s such as 720h"
	case name == "Time" || name == "MicroTime":
		wanted = "a time such as 2026-06-18T09:00:00Z"
	case name == "IntOrString":
		wanted = "a whole number without a decimal point, or text"
	case bad.GoType.Kind() == reflect.String && !strings.HasPrefix(value, "a "):
		return d.errorf("%s must be text, and without quotes it reads as %s: quote it", path, value)
	case bad.GoType.Kind() == reflect.String:
		wanted = "text"
	}
	return d.errorf("%s must be %s, not %s", path, cmp.Or(wanted, "a whole number within range"), value)
}

func isTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "${")
}

// pathOf writes a pointer as kubectl writes a field: spec.containers[0].name.
func pathOf(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

// valueAt describes the value that pointer names.
func valueAt(data jsontext.Value, pointer jsontext.Pointer) string {
	var v any
	_ = json.Unmarshal(data, &v, lenient) // a value that cannot be read is described as null
	for token := range pointer.Tokens() {
		switch parent := v.(type) {
		case map[string]any:
			v = parent[token]
		case []any:
			if i, err := strconv.Atoi(token); err == nil && i < len(parent) {
				v = parent[i]
			}
		}
	}
	switch v.(type) {
	case map[string]any:
		return "a mapping"
	case []any:
		return "a list"
	}
	text, _ := json.Marshal(v, lenient)
	return fmt.Sprintf("%.80s", text)
}
