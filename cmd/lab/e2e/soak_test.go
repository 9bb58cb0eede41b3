//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/endstate"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
)

func TestSoakLeavesNothingBehindOnARealControlPlane(t *testing.T) {
	t.Parallel()
	lab := Start(t, rig.Options{})
	admin := lab.As(controlplane.Admin)
	admin.Joiner("install")
	start := func() *controlplane.Process { return admin.StartEngine("--lease-duration", "6s") }
	engine := start()
	kill := func() {
		engine.Kill()
		engine = start()
	}
	scale := func(n int) { admin.Kubectl("scale", "deployment", "inflate", "--replicas", strconv.Itoa(n)) }

	// Every wait also notes the claims that it sees, for the check of the history.
	everClaimed := map[string]bool{}
	var claims karpv1.NodeClaimList
	until := func(what string, check func() error) {
		t.Helper()
		lab.Eventually(what, func() error {
			lab.Must(lab.Client.List(t.Context(), &claims))
			for _, claim := range claims.Items {
				everClaimed[claim.Name] = true
			}
			return check()
		})
	}
	var proposals apis.ProposalList
	found := func(kind apis.Kind, is func(apis.Proposal) bool) func() error {
		return func() error {
			lab.Must(lab.Client.List(t.Context(), &proposals))
			proposals.Items = slices.DeleteFunc(proposals.Items, func(p apis.Proposal) bool { return p.Spec.Kind != kind || !is(p) })
			if len(proposals.Items) == 0 {
				return fmt.Errorf("there is no such %s proposal", kind)
			}
			return nil
		}
	}
	underWay := func(p apis.Proposal) bool { return p.Status.Wave != nil }

	// An approval given in a pause is replaced by forcing. Both must pass the admission policy, and stay on record.
	admin.Joiner("mode", "auto")
	admin.Joiner("pause", "scale-up")
	scale(6)
	until("a scale-up is paused", found(apis.ScaleUp, func(p apis.Proposal) bool { return p.Status.Phase == apis.Paused }))
	first := proposals.Items[0].Name
	admin.Joiner("approve", first)
	admin.Joiner("approve", first, "--force")
	admin.Joiner("resume")
	kill()
	until("inflate runs", lab.Running("inflate", 6))

	lab.Scene("stock-out", nil)
	scale(20)
	until("a scale-up is under way", found(apis.ScaleUp, underWay))
	kill()
	until("inflate has grown", lab.Running("inflate", 20))
	lab.Scene("restock", nil)

	old := lab.VMs()
	lab.Scene("new-image", nil)
	until("a roll-out is under way", found(apis.Drift, underWay))
	kill()
	scale(5)

	var written string
	var since time.Time
	until("the cluster is at rest, on the new image", func() error {
		nics, err := lab.Ask(t.Context(), http.MethodGet, "/sandbox/nics", nil)
		lab.Must(err)
		vms := lab.VMs()
		if i := slices.IndexFunc(vms, func(vm string) bool { return slices.Contains(old, vm) }); i >= 0 {
			return fmt.Errorf("%s has the old image", vms[i])
		}
		if err := endstate.Check(t.Context(), lab.Client, endstate.Azure{VMs: vms, NICs: strings.Fields(nics)}, slices.Collect(maps.Keys(everClaimed))); err != nil {
			return err
		}
		if now := versionsOfProposals(lab); now != written {
			written, since = now, time.Now()
		}
		// A node is left alone for 10 seconds after it has come.
		if time.Since(since) < 12*time.Second {
			return fmt.Errorf("a proposal was written %v ago", time.Since(since))
		}
		return lab.Running("inflate", 5)()
	})
	if history := admin.Joiner("history", first); !strings.Contains(history, "approved") || !strings.Contains(history, "forced") {
		t.Errorf("the history of %s lacks a decision:\n%s", first, history)
	}
}

func versionsOfProposals(lab *Lab) (versions string) {
	var proposals apis.ProposalList
	lab.Must(lab.Client.List(lab.t.Context(), &proposals))
	for _, p := range proposals.Items {
		versions += p.ResourceVersion + " "
	}
	return versions
}
