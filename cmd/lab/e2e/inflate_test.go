//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
)

func TestInflateFromZeroAndBackWithApproval(t *testing.T) {
	t.Parallel()
	l := Start(t, rig.Options{})
	admin := l.As(controlplane.Admin)
	admin.Joiner("mode", "supervised")
	ports, err := controlplane.FreePorts(1)
	l.Must(err)
	address := "127.0.0.1:" + ports[0]
	engine := admin.StartEngine("--health-addr", address, "--metrics-addr", address)

	for _, replicas := range []int32{1, 6} {
		admin.Joiner("inflate", fmt.Sprint(replicas))
		l.proposalIn(apis.ScaleUp, apis.Waiting)
		l.claimsStay("before the approval")
		p := l.proposalIn(apis.ScaleUp, apis.Waiting)
		size := p.Spec.Change.Launch[0].InstanceType
		l.contains(admin.Joiner("status"), fmt.Sprint(p.Spec.Change.Pods, " pending"), size)
		l.contains(admin.Kubectl("get", "proposals"), "KIND", "PHASE", "SUMMARY", "PRICE/H", "Waiting", size)
		pod := strings.Fields(admin.Kubectl("get", "pods", "--field-selector=status.phase=Pending", "-o", "name"))[0]
		l.contains(admin.Joiner("why", pod), size, "chosen", p.Name)
		l.contains(admin.Joiner("approve", p.Name, "--wait"), "done")
		l.Eventually("the pods run", l.Running("inflate", replicas))
		l.contains(admin.Kubectl("get", "nodeclaims"), "TYPE", "ZONE", size, "on-demand", "westus2-", "aks-default-", "True")
	}
	var nodes corev1.NodeList
	l.Must(l.Client.List(t.Context(), &nodes))
	for _, n := range nodes.Items {
		if n.Labels[karpv1.NodePoolLabelKey] != "" && (n.Labels["karpenter.azure.com/sku-family"] != "D" || n.Labels[karpv1.NodeInitializedLabelKey] != "true") {
			t.Errorf("node %s has the labels %v", n.Name, n.Labels)
		}
	}
	l.contains(admin.Kubectl("get", "events"), "Nominated")

	admin.Joiner("inflate", "0")
	for len(l.claimNames()) > 0 {
		admin.Joiner("approve", l.proposalIn(apis.Empty, apis.Waiting).Name, "--wait")
	}
	l.Eventually("the claims are gone", l.Count(&karpv1.NodeClaimList{}, 0))
	l.Eventually("only the system nodes are left", l.Count(&corev1.NodeList{}, 3))
	l.atRest()

	page := func(path string) string {
		resp, err := http.Get("http://" + address + path)
		l.Must(err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		l.Must(err)
		return fmt.Sprint(resp.StatusCode, " ", string(body))
	}
	l.contains(page("/readyz"), "200")
	l.contains(page("/metrics"), `karpenter_nodeclaims_disrupted_total{capacity_type="on-demand",nodepool="default",reason="empty"}`, "joiner_leader 1")
	if engine.Stop(); engine.ExitCode() != 0 {
		t.Errorf("asked to stop, the engine exited with %d", engine.ExitCode())
	}
}
