package sim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

var (
	userReview   = authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview")
	accessReview = authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview")
)

func (c *Cluster) discover(r *call) (*http.Response, error) {
	served := c.apiResources()
	switch strings.Trim(r.http.URL.Path, "/") {
	case "version":
		parts := strings.Split(Version[1:], ".")
		return jsonResponse(http.StatusOK, version.Info{Major: parts[0], Minor: parts[1], GitVersion: Version})
	case "readyz", "livez", "healthz":
		return bufferedResponse(http.StatusOK, "text/plain", []byte("ok")), nil
	case "api":
		return jsonResponse(http.StatusOK, metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}})
	case "apis":
		list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
		byName := func(a, b schema.GroupVersion) int { return cmp.Compare(a.String(), b.String()) }
		for _, gv := range slices.SortedFunc(maps.Keys(served), byName) {
			if gv.Group != "" {
				v := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
				list.Groups = append(list.Groups, metav1.APIGroup{Name: gv.Group, Versions: []metav1.GroupVersionForDiscovery{v}, PreferredVersion: v})
			}
		}
		return jsonResponse(http.StatusOK, list)
	}
	gv := schema.GroupVersion{Group: r.Group, Version: r.version}
	if served[gv] == nil {
		return nil, errNotServed
	}
	return jsonResponse(http.StatusOK, metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: gv.String(), APIResources: served[gv],
	})
}

func (c *Cluster) apiResources() map[schema.GroupVersion][]metav1.APIResource {
	c.mu.Lock()
	defer c.mu.Unlock()
	served := map[schema.GroupVersion][]metav1.APIResource{}
	add := func(gvk schema.GroupVersionKind, name string, namespaced bool, verbs ...string) {
		served[gvk.GroupVersion()] = append(served[gvk.GroupVersion()], metav1.APIResource{
			Name: name, SingularName: strings.ToLower(gvk.Kind), Kind: gvk.Kind, Namespaced: namespaced, Verbs: verbs,
		})
	}
	for _, k := range c.kinds {
		add(k.gvk, k.resource, k.namespaced, "create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")
	}
	add(userReview, "selfsubjectreviews", false, "create")
	add(accessReview, "selfsubjectaccessreviews", false, "create")
	return served
}

// review tells users who they are, or what they may do.
func (c *Cluster) review(r *call) (runtime.Object, error) {
	if r.Resource == "selfsubjectreviews" {
		who := &authenticationv1.SelfSubjectReview{}
		who.SetGroupVersionKind(userReview)
		who.Status.UserInfo = authenticationv1.UserInfo{Username: r.User, Groups: []string{"system:authenticated"}}
		return who, nil
	}
	may := &authorizationv1.SelfSubjectAccessReview{}
	if err := r.decode(may); err != nil {
		return nil, err
	}
	asked := Request{User: r.User}
	if a := may.Spec.ResourceAttributes; a != nil {
		asked = Request{User: r.User, Verb: a.Verb, Group: a.Group, Resource: a.Resource, Subresource: a.Subresource, Namespace: a.Namespace, Name: a.Name}
	}
	may.SetGroupVersionKind(accessReview)
	may.Status.Allowed = c.faults.check(authorizing, asked) == nil
	return may, nil
}
