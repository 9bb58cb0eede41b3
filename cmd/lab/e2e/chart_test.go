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

// The engine runs as the chart's service account, and a person with the chart's operator role approves.
func TestAzureChartsRolesSufficeToScaleUpDriftAndScaleDown(t *testing.T) {
	l := Start(t, rig.Options{Options: controlplane.Options{Audit: true, Users: []string{"operator", "viewer"}}})
	chart, err := filepath.Abs(filepath.Join("..", "..", "..", "deploy", "chart"))
	l.Must(err)
	admin, values := l.As(controlplane.Admin), "--set=azure.clientId=emulated,webhook.secretName=hook"
	admin.succeed("helm", []string{"lint", "--strict", chart, values})
	rendered := filepath.Join(t.TempDir(), "chart.yaml")
	l.Must(os.WriteFile(rendered, []byte(admin.succeed("helm", []string{"template", "joiner", chart, "--namespace=kube-system", values})), 0o600))
	admin.Kubectl("apply", "--validate=strict", "-f", rendered)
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
