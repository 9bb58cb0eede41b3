package cluster

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

func init() {
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme.Scheme))
	ctrllog.SetLogger(discard) // unset, it prints a stack trace over the console
}

var clusterScoped = sets.New("AKSNodeClass", "CSINode", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition",
	"Namespace", "Node", "NodeClaim", "NodePool", "PersistentVolume", "PriorityClass", "Proposal",
	"RuntimeClass", "SelfSubjectAccessReview", "SelfSubjectReview", "StorageClass", "SubjectAccessReview", "Supervision",
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "VolumeAttachment")

// NewClient returns a client that needs no discovery, so that it costs no round trip and
// a missing CRD is a plain NotFound. Its rate limit is Karpenter's.
func NewClient(cfg *rest.Config) (client.WithWatch, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.Burst = 200, 300
	cfg.WarningHandler = rest.NoWarnings{}
	cfg.UserAgent = "joiner"
	mapper := meta.NewDefaultRESTMapper(nil)
	for gvk := range scheme.Scheme.AllKnownTypes() {
		if gvk.Kind == "NodeOverlay" { // whose plural the mapper would guess as nodeoverlaies
			mapper.AddSpecific(gvk, gvk.GroupVersion().WithResource("nodeoverlays"), gvk.GroupVersion().WithResource("nodeoverlay"), meta.RESTScopeRoot)
		} else if clusterScoped.Has(gvk.Kind) {
			mapper.Add(gvk, meta.RESTScopeRoot)
		} else if !strings.HasSuffix(gvk.Kind, "List") && !strings.HasSuffix(gvk.Kind, "Options") {
			mapper.Add(gvk, meta.RESTScopeNamespace)
		}
	}
	return client.NewWithWatch(cfg, client.Options{Scheme: scheme.Scheme, Mapper: mapper})
}
