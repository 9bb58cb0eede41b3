//go:build e2e

package e2e

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

func TestTheEmulatorPlaysKubeletsForARealControlPlane(t *testing.T) {
	lab := Start(t, rig.Options{})
	admin := lab.As(controlplane.Admin)
	lab.Scene("fragment", nil)
	lab.Eventually("cart runs", lab.Running("cart", 6))
	lab.Eventually("every node has a Lease", lab.Count(&coordinationv1.LeaseList{}, 9, client.InNamespace(corev1.NamespaceNodeLease)))
	var claims karpv1.NodeClaimList
	if lab.Must(lab.Count(&claims, len(lab.VMs()))()); claims.Items[0].Status.ProviderID == "" {
		t.Error("the staged claims have no status")
	}

	admin.Kubectl("scale", "deployment", "cart", "--replicas", "0")
	lab.Eventually("cart's pods are gone", lab.Count(&corev1.PodList{}, 0, client.MatchingLabels{"app": "cart"}))

	if account := lab.Scene("spot-eviction", nil); !strings.Contains(account, "aks-spot-") {
		t.Errorf("the scene answered %q", account)
	}
	admin.Kubectl("wait", "node", "--selector", karpv1.NodePoolLabelKey+"=spot", "--for", "condition=PreemptionScheduled")
}
