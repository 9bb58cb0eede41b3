package sim

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// call is a request being served.
type call struct {
	Request
	version string
	kind    *kind
	http    *http.Request
	query   url.Values
	body    []byte
}

func (r *call) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

var errNotServed = apierrors.NewGenericServerResponse(http.StatusNotFound, "get", schema.GroupResource{}, "", "", 0, false)

// transport serves a request on its caller's goroutine, so the API server has
// no goroutines of its own to stop.
type transport struct{ cluster *Cluster }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	r, err := parseCall(req)
	if err != nil {
		return nil, err
	}
	resp, err := t.cluster.answer(r)
	var refusal apierrors.APIStatus
	if errors.As(err, &refusal) {
		resp, err = statusResponse(refusal.Status())
	}
	if err != nil {
		return nil, err
	}
	resp.Request = req
	return resp, nil
}

// ServeHTTP serves the API to clients outside the process. The bearer token is the user's name.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	resp, err := transport{c}.RoundTrip(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	for name, values := range resp.Header {
		w.Header()[name] = values
	}
	w.WriteHeader(resp.StatusCode)
	out := flushingWriter{w}
	if _, err := out.Write(nil); err == nil {
		_, _ = io.Copy(out, resp.Body) // either end hanging up is how a watch finishes
	}
}

type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

func parseCall(req *http.Request) (*call, error) {
	r := &call{http: req, query: req.URL.Query()}
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if r.body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	r.User = cmp.Or(req.Header.Get("Impersonate-User"), strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), "system:anonymous")
	r.DryRun = r.query.Has("dryRun")

	path := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	switch {
	case path[0] == "api" && len(path) >= 2:
		r.version, path = path[1], path[2:]
	case path[0] == "apis" && len(path) >= 3:
		r.Group, r.version, path = path[1], path[2], path[3:]
	default:
		path = nil
	}
	if len(path) >= 3 && path[0] == "namespaces" && path[2] != "status" {
		r.Namespace, path = path[1], path[2:]
	}
	path = append(path, "", "", "")
	r.Resource, r.Name, r.Subresource = path[0], path[1], path[2]

	collection := r.Resource != "" && r.Name == ""
	watch, _ := strconv.ParseBool(r.query.Get("watch"))
	switch method := req.Method; {
	case method == http.MethodGet && watch:
		r.Verb = "watch"
	case method == http.MethodGet && collection:
		r.Verb = "list"
	case method == http.MethodDelete && collection:
		r.Verb = "deletecollection"
	case method == http.MethodPost:
		r.Verb = "create"
	case method == http.MethodPut:
		r.Verb = "update"
	default:
		r.Verb = strings.ToLower(method)
	}
	return r, nil
}

func (c *Cluster) answer(r *call) (*http.Response, error) {
	ctx := r.http.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.faults.count(r.Request)
	for _, s := range []stage{beforeServing, authorizing} {
		if err := cmp.Or(c.faults.check(s, r.Request), ctx.Err()); err != nil {
			return nil, err
		}
	}
	resp, err := c.route(r)
	if err != nil {
		return nil, err
	}
	return resp, c.faults.check(afterServing, r.Request)
}

func (c *Cluster) route(r *call) (*http.Response, error) {
	if r.Resource == "" {
		return c.discover(r)
	}
	var obj runtime.Object
	var err error
	c.mu.Lock()
	r.kind = c.kinds[schema.GroupVersionResource{Group: r.Group, Version: r.version, Resource: r.Resource}]
	c.mu.Unlock()
	switch {
	case r.isReview():
		obj, err = c.review(r)
	case r.kind == nil, r.Namespace != "" && !r.kind.namespaced:
		err = errNotServed
	case r.Verb == "watch":
		return c.watch(r)
	case r.Verb == "list":
		obj, err = c.list(r)
	default:
		obj, err = c.serveObject(r)
	}
	if err != nil {
		return nil, err
	}
	code := http.StatusOK
	if r.Verb == "create" {
		code = http.StatusCreated
	}
	return formatFor(r).response(code, obj)
}

func (c *Cluster) serveObject(r *call) (runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := r.kind.objects[r.key()]
	switch {
	case r.Verb == "deletecollection":
		return c.deleteCollection(r)
	case r.Verb == "create" && r.Name == "", e == nil && r.patchType() == types.ApplyYAMLPatchType && r.Subresource == "":
		return c.create(r)
	case e == nil:
		return nil, apierrors.NewNotFound(r.kind.groupResource(), r.Name)
	case r.Subresource == "eviction" && r.kind == c.pods:
		return c.evict(r, e)
	case r.Subresource == "binding" && r.kind == c.pods:
		return c.bind(r, e)
	case r.Subresource == "scale" && r.kind == c.deployments:
		return c.scale(r, e)
	case r.Subresource != "" && (r.Subresource != "status" || !r.kind.hasStatus):
		return nil, errNotServed
	case r.Verb == "get":
		return e.obj, nil
	case r.Verb == "delete":
		return c.deleteOne(r, e)
	case r.Verb == "update", r.Verb == "patch":
		next := r.kind.empty()
		if err := r.revise(e.obj, next); err != nil {
			return nil, err
		}
		return c.update(r, e, next)
	}
	return nil, apierrors.NewMethodNotSupported(r.kind.groupResource(), r.Verb)
}

func success() *metav1.Status {
	return &metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess, Code: http.StatusOK}
}

var statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

func statusResponse(status metav1.Status) (*http.Response, error) {
	status.TypeMeta = statusType
	resp, err := jsonResponse(int(status.Code), status)
	if err == nil && status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		resp.Header.Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	return resp, err
}

func response(code int, contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{
		StatusCode: code, Status: strconv.Itoa(code) + " " + http.StatusText(code),
		Header: http.Header{"Content-Type": {contentType}}, Body: body, ContentLength: -1,
	}
}

func bufferedResponse(code int, contentType string, body []byte) *http.Response {
	return response(code, contentType, io.NopCloser(bytes.NewReader(body)))
}
