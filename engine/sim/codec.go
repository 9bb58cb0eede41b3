package sim

import (
	"fmt"
	"net/http"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

var (
	asJSON, _     = runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	asProtobuf, _ = runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
)

// format is how a client asked to be answered.
type format struct {
	runtime.SerializerInfo
	metadataOnly bool
}

func formatFor(r *call) format {
	preferred, _, _ := strings.Cut(r.http.Header.Get("Accept"), ",")
	f := format{asJSON, strings.Contains(preferred, "as=PartialObjectMetadata")}
	if strings.HasPrefix(preferred, runtime.ContentTypeProtobuf) && (r.kind == nil || r.kind.goType != nil) {
		f.SerializerInfo = asProtobuf
	}
	return f
}

// shown returns as much of obj as the client asked for.
func (f format) shown(obj runtime.Object) runtime.Object {
	whole, ok := obj.(client.Object)
	if !ok || !f.metadataOnly {
		return obj
	}
	partial := meta.AsPartialObjectMetadata(whole)
	partial.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata"))
	return partial
}

func (f format) response(code int, obj runtime.Object) (*http.Response, error) {
	body, err := runtime.Encode(f.Serializer, f.shown(obj))
	return bufferedResponse(code, f.MediaType, body), err
}

// listOf wraps objects of one kind in its list type.
func (f format) listOf(k *kind, objs []client.Object, page metav1.ListMeta) (runtime.Object, error) {
	gvk := k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List")
	var list runtime.Object = &unstructured.UnstructuredList{}
	if f.metadataOnly {
		list, gvk = &metav1.PartialObjectMetadataList{}, metav1.SchemeGroupVersion.WithKind("PartialObjectMetadataList")
	} else if k.goType != nil {
		var err error
		if list, err = scheme.Scheme.New(gvk); err != nil {
			return nil, err
		}
	}
	items := make([]runtime.Object, len(objs))
	for i, obj := range objs {
		items[i] = f.shown(obj)
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	header := list.(metav1.ListInterface)
	header.SetResourceVersion(page.ResourceVersion)
	header.SetContinue(page.Continue)
	header.SetRemainingItemCount(page.RemainingItemCount)
	return list, meta.SetList(list, items)
}

func jsonResponse(code int, value any) (*http.Response, error) {
	body, err := json.Marshal(value)
	return bufferedResponse(code, runtime.ContentTypeJSON, body), err
}

// decode reads the request's body into obj.
func (r *call) decode(obj runtime.Object) error {
	body := r.body
	var err error
	switch r.http.Header.Get("Content-Type") {
	case runtime.ContentTypeProtobuf:
		return badRequest(runtime.DecodeInto(asProtobuf.Serializer, body, obj))
	case string(types.ApplyYAMLPatchType):
		if body, err = yaml.YAMLToJSON(body); err != nil {
			return badRequest(err)
		}
	}
	return unmarshal(body, obj)
}

func unmarshal(data []byte, obj runtime.Object) error {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return badRequest(json.Unmarshal(data, &u.Object))
	}
	return badRequest(json.Unmarshal(data, obj))
}

func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return apierrors.NewBadRequest(err.Error())
}

func (r *call) patchType() types.PatchType { return types.PatchType(r.http.Header.Get("Content-Type")) }

// revise fills next with what an update or a patch makes of current.
func (r *call) revise(current, next runtime.Object) error {
	if r.Verb == "update" {
		return r.decode(next)
	}
	doc, err := json.Marshal(current)
	if err != nil {
		return err
	}
	switch patch := r.patchType(); {
	case patch == types.MergePatchType:
		doc, err = jsonpatch.MergePatch(doc, r.body)
	case patch == types.StrategicMergePatchType && r.kind.goType != nil:
		doc, err = strategicpatch.StrategicMergePatch(doc, r.body, current)
	case patch == types.ApplyYAMLPatchType:
		var applied []byte
		if applied, err = yaml.YAMLToJSON(r.body); err == nil {
			doc, err = jsonpatch.MergePatch(doc, applied)
		}
	case patch == types.JSONPatchType:
		var steps jsonpatch.Patch
		if steps, err = jsonpatch.DecodePatch(r.body); err == nil {
			if doc, err = steps.Apply(doc); err != nil {
				return refusal(http.StatusUnprocessableEntity, err.Error())
			}
		}
	default:
		return refusal(http.StatusUnsupportedMediaType, fmt.Sprintf("%s does not take patches of type %q", r.Resource, patch))
	}
	if err != nil {
		return badRequest(err)
	}
	return unmarshal(doc, next)
}

// refusal is an error with the reason that belongs to its HTTP status.
func refusal(code int, message string) error {
	err := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false)
	err.ErrStatus.Message = message
	return err
}
