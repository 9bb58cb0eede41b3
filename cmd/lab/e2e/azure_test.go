//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
)

// installChart lints and renders the chart, has the API server validate all of it, and applies
// everything but the Deployment, whose pods have no image to run.
func (l *Lab) installChart() {
	l.t.Helper()
	helm, err := controlplane.Helm(l.t.Context())
	l.Must(err)
	root, err := controlplane.Root()
	l.Must(err)
	chart, values := filepath.Join(root, "deploy", "chart"), "--set=azure.clientId=00000000-0000-0000-0000-000000000000"
	if out, err := exec.Command(helm, "lint", "--strict", chart, values).CombinedOutput(); err != nil {
		l.t.Fatalf("helm lint: %v\n%s", err, out)
	}
	rendered, err := exec.Command(helm, "template", "joiner", chart, "--namespace=kube-system", "--kube-version=1.34.0", values).Output()
	l.Must(err)
	file := filepath.Join(l.t.TempDir(), "chart.yaml")
	l.Must(os.WriteFile(file, rendered, 0o600))
	admin := l.As(controlplane.Admin)
	admin.Kubectl("apply", "--validate=strict", "--namespace=kube-system", "-f", file)
	admin.Kubectl("delete", "deployment", "joiner", "--namespace=kube-system")
}

func TestAzureIsDiscoveredAndLedUnderTheChartsRBAC(t *testing.T) {
	t.Parallel()
	l := Start(t, rig.Options{NoOwnCRDs: true})
	admin := l.As(controlplane.Admin)
	admin.Joiner("install")
	l.installChart()
	account, err := l.ServiceAccount(t.Context(), "kube-system", "joiner")
	l.Must(err)
	ports, err := controlplane.FreePorts(1)
	l.Must(err)
	address := "127.0.0.1:" + ports[0]
	admin.Joiner("mode", "auto", "--surge-first")
	engine := l.As(account).StartEngine("--health-addr", address, "--metrics-addr", address)

	admin.Joiner("inflate", "6")
	l.Eventually("the pods run", l.Running("inflate", 6))
	l.proposalIn(apis.ScaleUp, apis.Done)
	version := strings.TrimSuffix(strings.TrimSpace(strings.TrimPrefix(l.Scene("new-image", nil), "Azure has published node image")), ".")
	l.proposalIn(apis.Drift, apis.Done)
	l.Eventually("the pods run again", l.Running("inflate", 6))
	var claims karpv1.NodeClaimList
	l.Must(l.Client.List(t.Context(), &claims))
	for _, c := range claims.Items {
		if c.Status.ImageID != "" && !strings.HasSuffix(c.Status.ImageID, version) {
			t.Errorf("%s has image %s, not %s", c.Name, c.Status.ImageID, version)
		}
	}
	admin.Joiner("inflate", "0")
	l.Eventually("the claims are gone", l.Count(&claims, 0))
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
	l.contains(page("/metrics"), `karpenter_nodeclaims_disrupted_total{capacity_type="on-demand",nodepool="default",reason="drifted"}`, "joiner_leader 1")
	engine.Stop()
	if log := engine.Log(); strings.Contains(log, "forbidden") || engine.ExitCode() != 0 {
		t.Errorf("the engine exited with %d:\n%s", engine.ExitCode(), log)
	}
}
