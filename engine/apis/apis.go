// Package apis holds joiner's two Kubernetes kinds, Proposal and Supervision, the
// labels and annotations that joiner writes, and the CRDs of every kind it needs.
// Everything here is stored in users' clusters, so it may grow but never change.
//
// +groupName=joiner.sh
// +versionName=v1alpha1
// +kubebuilder:object:generate=true
package apis

import (
	"embed"
	"io/fs"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	karpapis "sigs.k8s.io/karpenter/pkg/apis"

	_ "github.com/joiner-aks/joiner/engine/apis/aks" // registers AKSNodeClass
	_ "sigs.k8s.io/karpenter/pkg/apis/v1"            // registers NodePool and NodeClaim
	_ "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"      // registers NodeOverlay
)

// GroupVersion is the API of Proposal and Supervision.
var GroupVersion = schema.GroupVersion{Group: "joiner.sh", Version: "v1alpha1"}

// Karpenter's types register themselves in client-go's global scheme, so joiner's do too.
func init() {
	scheme.Scheme.AddKnownTypes(GroupVersion, &Proposal{}, &ProposalList{}, &Supervision{}, &SupervisionList{})
	metav1.AddToGroupVersion(scheme.Scheme, GroupVersion)
}

//go:embed crds/*.yaml
var generated embed.FS

// OwnCRDs returns, as YAML, the two CRDs that every action needs.
func OwnCRDs() [][]byte { return readCRDs("crds/joiner.sh_*") }

// KarpenterCRDs returns, as YAML, the CRDs that leading needs as well.
func KarpenterCRDs() [][]byte {
	return append(readCRDs("crds/karpenter.azure.com_*"), karpapis.NodePoolCRD, karpapis.NodeClaimCRD, karpapis.NodeOverlayCRD)
}

func readCRDs(pattern string) (crds [][]byte) {
	// Neither call can fail: the pattern is constant and the files are compiled in.
	names, _ := fs.Glob(generated, pattern)
	for _, name := range names {
		data, _ := generated.ReadFile(name)
		crds = append(crds, data)
	}
	return crds
}
