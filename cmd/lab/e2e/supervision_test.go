//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
)

// supervise pauses, resumes and rejects the waiting proposal of a kind, and checks that nothing is bought or removed meanwhile.
func (l *Lab) supervise(operator User, kind apis.Kind) (rejected apis.Proposal) {
	l.t.Helper()
	l.proposalIn(kind, apis.Waiting)
	operator.Joiner("pause", string(kind), "--reason", "e2e")
	l.proposalIn(kind, apis.Paused)
	operator.Joiner("mode", string(kind), "auto")
	l.claimsStay("in auto mode while paused")
	operator.Joiner("mode", string(kind), "ask")
	operator.Joiner("resume", string(kind))
	p := l.proposalIn(kind, apis.Waiting)
	operator.Joiner("reject", p.Name)
	rejected = l.proposalIn(kind, apis.Rejected)
	l.claimsStay("after the rejection")
	return rejected
}

func TestSupervisionOfScaleUpByTwoOperators(t *testing.T) {
	t.Parallel()
	l := Start(t, rig.Options{NoOwnCRDs: true, Options: controlplane.Options{Users: []string{"ada", "bo", "viewer"}}})
	admin, ada, bo := l.As(controlplane.Admin), l.As("ada"), l.As("bo")
	admin.Joiner("install")
	l.installChart()
	for user, role := range map[string]string{"ada": "joiner-operator", "bo": "joiner-operator", "viewer": "joiner-viewer"} {
		l.Must(l.Grant(t.Context(), user, role))
	}
	ada.Joiner("mode", "supervised")
	l.As("joiner").StartEngine()
	admin.Joiner("inflate", "2")
	l.supervise(ada, apis.ScaleUp)

	admin.Joiner("inflate", "3")
	p := l.proposalIn(apis.ScaleUp, apis.Waiting)
	if a, b := ada.Joiner("proposals", "-o", "json"), bo.Joiner("proposals", "-o", "json"); a != b || !strings.Contains(a, p.Name) {
		t.Errorf("ada sees\n%s\nand bo\n%s", a, b)
	}
	refused := func(result Result, why string) {
		t.Helper()
		if result.Code != 1 || !strings.Contains(result.Stderr, why) {
			t.Errorf("want a refusal with %q, got %+v", why, result)
		}
	}
	patch := func(kind, name, body string) Result {
		return bo.TryKubectl("patch", kind, name, "--type=merge", "-p", body)
	}
	refused(l.As("viewer").TryJoiner("approve", p.Name), "joiner-operator role")
	refused(patch("proposal", p.Name, fmt.Sprintf(`{"spec":{"decision":{"verdict":"approve","by":"ada","at":"2027-01-01T00:00:00Z","revision":%d}}}`, p.Spec.Revision)), "your own user name")
	refused(patch("proposal", p.Name, `{"spec":{"earlier":[{"verdict":"approve","by":"ada","at":"2027-01-01T00:00:00Z","revision":1}]}}`), "really made")
	refused(patch("supervision", "cluster", `{"spec":{"pauses":[{"by":"ada","at":"2027-01-01T00:00:00Z"}]}}`), "your own user name")
	refused(ada.TryJoiner("approve", p.Name, "--revision", "99"), "has changed")

	bo.Joiner("pause")
	bo.Joiner("approve", p.Name)
	ada.Joiner("approve", p.Name)
	refused(patch("proposal", p.Name, `{"spec":{"change":{"pricePerHour":99}}}`), "cannot be edited")
	l.claimsStay("while paused, though approved")
	ada.Joiner("resume")
	l.Eventually("the pods run", l.Running("inflate", 3))
	l.proposalIn(apis.ScaleUp, apis.Done)
	refused(patch("proposal", p.Name, `{"status":{"allowedBy":"bo"}}`), "is history")

	before := len(l.claimNames())
	bo.Joiner("scale-up", "--size", "Standard_D4as_v5", "--count", "2", "--wait")
	if got := len(l.claimNames()) - before; got != 2 {
		t.Errorf("forcing two nodes added %d", got)
	}
	l.contains(strings.Join(bo.decided(), "\n"), "ada paused", "ada rejected scale-up", "bo approved scale-up", "ada approved scale-up", "bo paused", "ada resumed", "bo forced scale-up")
}

func TestDisruptionIsApprovedRejectedPausedAndForced(t *testing.T) {
	t.Parallel()
	l := Start(t, rig.Options{NoOwnCRDs: true})
	admin := l.As(controlplane.Admin)
	admin.Joiner("install")
	l.As("joiner").StartEngine()
	l.Scene("fragment", nil)
	allRun := func() {
		for _, app := range []string{"cart", "search", "web"} {
			l.Eventually(app+" runs", l.Running(app, 6))
		}
	}
	allRun()

	rejected := l.supervise(admin, apis.Consolidation)
	node := rejected.Spec.Change.Remove[0].Node
	l.contains(admin.Joiner("why", "node/"+node), "rejected by admin")
	admin.Joiner("approve", l.proposalIn(apis.Consolidation, apis.Waiting).Name, "--wait")
	allRun()
	admin.Joiner("pause", "consolidation")
	l.contains(admin.Joiner("consolidate", node, "--dry-run"), node, "nothing was written")
	l.Eventually("the PodDisruptionBudget lets the force through", func() error { return admin.TryJoiner("consolidate", node, "--wait").failure() })
	l.contains(admin.Joiner("why", "node/"+node), "It went at", "by admin")
	allRun()

	l.Scene("new-image", nil)
	l.supervise(admin, apis.Drift)
	l.Eventually("one node is replaced", func() error { return admin.TryJoiner("replace", l.claimNames()[0], "--wait").failure() })
	allRun()
	l.Scene("new-image", nil)
	old := l.claimNames()
	admin.Joiner("approve", l.proposalIn(apis.Drift, apis.Waiting).Name, "--wait")
	if now := l.claimNames(); slices.ContainsFunc(old, func(name string) bool { return slices.Contains(now, name) }) {
		t.Errorf("of %v, some are left in %v", old, now)
	}
	allRun()
	l.atRest()
	l.contains(strings.Join(admin.decided(), "\n"), "admin rejected consolidation", "admin approved consolidation", "admin forced consolidation",
		"admin rejected drift", "admin approved drift", "admin forced replacement")
}

func (r Result) failure() error {
	if r.Code != 0 {
		return fmt.Errorf("exit status %d: %s%s", r.Code, r.Stdout, r.Stderr)
	}
	return nil
}

func TestSupervisionSurvivesTheLeadersDeathInMidReplacement(t *testing.T) {
	t.Parallel()
	l := Start(t, rig.Options{BootTime: 4 * time.Second})
	admin := l.As(controlplane.Admin)
	leader := l.As("joiner").StartEngine("--lease-duration", "6s")
	admin.Joiner("inflate", "1")
	l.Eventually("the pod runs", l.Running("inflate", 1))
	l.proposalIn(apis.ScaleUp, apis.Done)
	standby := l.As("joiner").StartEngine("--lease-duration", "6s")
	old := l.claimNames()[0]

	admin.Joiner("replace", old)
	l.Eventually("the replacement has a VM", func() error {
		if vms := l.VMs(); len(vms) < 2 {
			return fmt.Errorf("the VMs are %v", vms)
		}
		return nil
	})
	if strings.Contains(standby.Log(), "holding the Lease") {
		t.Fatal("the standby acts beside the leader")
	}
	leader.Kill()
	done := l.proposalIn(apis.Replacement, apis.Done)
	l.atRest()
	if now := l.claimNames(); !slices.Equal(now, done.Status.Added) || len(now) != 1 || now[0] == old {
		t.Errorf("%s was replaced by %v; the proposal added %v", old, now, done.Status.Added)
	}
	l.contains(standby.Log(), `"phase":"Done"`)
	l.Eventually("the pod runs again", l.Running("inflate", 1))
}
