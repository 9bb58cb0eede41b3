package lifecycle

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// A Node is deleted once its VM is gone, so its provider ID must never be taken for another VM's.
func FuzzProviderID(f *testing.F) {
	const compute = "azure:///subscriptions/1234/resourceGroups/mc_prod_shop_westus2/providers/Microsoft.Compute/"
	for _, seed := range []string{compute + "virtualMachines/aks-default-x7k2p", compute + "virtualMachines/AKS-DEFAULT-X7K2P",
		compute + "virtualMachines/old-aks-default-x7k2p", compute + "virtualMachineScaleSets/aks-default-x7k2p/virtualMachines/0", "kwok://aks-default-x7k2p/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "aks-default-x7k2p"}, Spec: corev1.NodeSpec{ProviderID: id}}
		if _, ok := vmOf(&cluster.Node{Object: node}); ok {
			t.Fatalf("a node of no NodePool is claimed through %q", id)
		}
		node.Labels = map[string]string{karpv1.NodePoolLabelKey: "default"}
		path := strings.Split(strings.ToLower(id), "/")
		want := id == "" || len(path) > 1 && path[len(path)-1] == node.Name
		if claim, ok := vmOf(&cluster.Node{Object: node}); ok != want || claim != "default-x7k2p" {
			t.Fatalf("%q gives %q, %t", id, claim, ok)
		}
	})
}
