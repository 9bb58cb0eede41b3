//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

// installChart lints and renders the chart, has the API server validate all of it, and applies
// everything but the Deployment, whose pods have no image to run.
func (l *Lab) installChart(values ...string) {
	l.t.Helper()
	helm, err := controlplane.Helm()
	l.Must(err)
	root, err := controlplane.Root()
	l.Must(err)
	admin := l.As(controlplane.Admin)
	chart := append([]string{filepath.Join(root, "deploy", "chart"), "--set=azure.clientId=00000000-0000-0000-0000-000000000000"}, values...)
	admin.succeed(helm, append([]string{"lint", "--strict"}, chart...))
	rendered := admin.succeed(helm, append([]string{"template", "--namespace=kube-system", "--kube-version=1.34.0", "joiner"}, chart...))
	file := filepath.Join(l.t.TempDir(), "chart.yaml")
	l.Must(os.WriteFile(file, []byte(rendered), 0o600))
	admin.Kubectl("apply", "--validate=strict", "--namespace=kube-system", "-f", file)
	admin.Kubectl("delete", "deployment", "joiner", "--namespace=kube-system")
}

// The engine runs as the chart's service account, and a person with the chart's operator role approves.
func TestAzureChartsRolesSufficeToScaleUpDriftAndScaleDown(t *testing.T) {
	l := Start(t, rig.Options{Options: controlplane.Options{Audit: true, Users: []string{"operator", "viewer"}}})
	admin := l.As(controlplane.Admin)
	l.installChart("--set=webhook.secretName=hook")
	l.Must(errors.Join(l.Grant(t.Context(), "operator", "joiner-operator"), l.Grant(t.Context(), "viewer", "joiner-viewer")))
	account, err := l.ServiceAccount(t.Context(), "kube-system", "joiner")
	l.Must(err)
	defer func() {
		requests, err := l.AuditLog(account)
		l.Must(err)
		for _, r := range requests {
			if r.Code == http.StatusForbidden {
				t.Errorf("the chart forbids %+v", r.Request)
			}
		}
	}()

	if report := l.As(account).Joiner("doctor", "--emulator", l.EmulatorURL, "--settings"); strings.Contains(report, "WARNING") || !strings.Contains(report, "vnet-guid") {
		t.Errorf("doctor said:\n%s", report)
	}
	if r := l.As("viewer").TryJoiner("doctor", "--emulator", l.EmulatorURL); r.Code != 1 || !strings.Contains(r.Stdout, "fix: Use an identity that may list Secrets") {
		t.Errorf("doctor told a viewer %+v", r)
	}

	l.As(account).StartEngine("--lead")
	admin.Kubectl("scale", "deployment/inflate", "--replicas=3")
	l.Eventually("the pods run", l.Running("inflate", 3))
	var claims karpv1.NodeClaimList
	l.Must(l.Client.List(t.Context(), &claims))
	oldImage := claims.Items[0].Status.ImageID

	if r := l.As("viewer").TryJoiner("mode", "auto"); r.Code == 0 {
		t.Error("a viewer changed the mode")
	}
	l.As("operator").Joiner("mode", "auto")
	l.As("viewer").Joiner("status")
	l.Scene("new-image", nil)
	l.Eventually("every node has the new image", func() error {
		l.Must(l.Client.List(t.Context(), &claims))
		for _, c := range claims.Items {
			if c.Status.ImageID == "" || c.Status.ImageID == oldImage {
				return fmt.Errorf("%s has image %q", c.Name, c.Status.ImageID)
			}
		}
		return l.Running("inflate", 3)()
	})

	admin.Kubectl("scale", "deployment/inflate", "--replicas=0")
	l.Eventually("the claims are gone", l.Count(&claims, 0))
	if vms := l.VMs(); len(vms) > 0 {
		t.Errorf("VMs are left: %v", vms)
	}
}
