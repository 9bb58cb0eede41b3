package sandbox_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
)

func connect(t *testing.T, s *sandbox.Sandbox) *azure.Provider {
	t.Helper()
	provider, err := azure.Connect(t.Context(), s.AzureOptions(s.Cluster.Client("joiner"), s.Config("joiner"), catalog.NewStore(s.Catalog)))
	must(t, err)
	return provider
}

func TestSeededNodesAreCurrentUntilANewImage(t *testing.T) {
	inSandbox(t, sandbox.Options{Nodes: 1}, func(t *testing.T, s *sandbox.Sandbox) {
		provider, claim := connect(t, s), list(t, s, &karpv1.NodeClaimList{}).Items[0]
		current := func() bool {
			status, err := provider.Resolve(t.Context(), sample.NodeClass("default"))
			must(t, err)
			return slices.ContainsFunc(status.Images, func(image aks.Image) bool { return image.ID == claim.Status.ImageID })
		}
		pool := list(t, s, &karpv1.NodePoolList{}).Items[0]
		if !current() || claim.Annotations[karpv1.NodePoolHashAnnotationKey] != pool.Hash() {
			t.Error("the node has drifted from the start")
		}
		if _, err := s.NewImage(t.Context()); err != nil {
			t.Fatal(err)
		}
		if time.Sleep(time.Minute); current() {
			t.Error("the node's image is still the newest")
		}
	})
}

func TestALaunchFailsInAStockOutAndRunsInflateAfterIt(t *testing.T) {
	inSandbox(t, sandbox.Options{Inflate: 6}, func(t *testing.T, s *sandbox.Sandbox) {
		provider, class, claim := connect(t, s), sample.NodeClass("default"), &karpv1.NodeClaim{}
		var err error
		class.Status, err = provider.Resolve(t.Context(), class)
		must(t, err)
		claim.Name, claim.Labels = "default-abcde", map[string]string{karpv1.NodePoolLabelKey: "default", "intent": "apps"}
		request := cloud.Request{Claim: claim, Class: class, Labels: claim.Labels,
			Offering: apis.Offering{InstanceType: "Standard_D8s_v5", Zone: "westus2-2", CapacityType: karpv1.CapacityTypeOnDemand}}

		_, err = s.StockOut("westus2-2")
		must(t, err)
		_, err = provider.Launch(t.Context(), request)
		if failure, ok := errors.AsType[*cloud.Error](err); !ok || failure.Class != cloud.Unavailable {
			t.Fatalf("a launch in the stock-out gave %v", err)
		}
		s.Restock()
		_, err = provider.Launch(t.Context(), request)
		must(t, err)

		time.Sleep(sandbox.DefaultBootTime)
		nodes := list(t, s, &corev1.NodeList{}, client.MatchingLabels{"intent": "apps"}).Items
		if len(nodes) != 1 {
			t.Fatalf("%d nodes joined; the VMs are %+v", len(nodes), s.Azure.VMs())
		}
		nodes[0].Spec.Taints = nil // as the engine does on registration
		must(t, s.Cluster.Client("joiner").Update(t.Context(), &nodes[0]))
		if running := list(t, s, &corev1.PodList{}, client.InNamespace("default"), inPhase(corev1.PodRunning)).Items; len(running) != 6 {
			t.Errorf("%d inflate pods run, want 6", len(running))
		}
	})
}
