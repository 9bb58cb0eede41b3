package gate_test

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

func deskOver(proposals ...*apis.Proposal) gate.Desk {
	c := sim.New()
	for _, text := range apis.OwnCRDs() {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		utilruntime.Must(yaml.Unmarshal(text, crd))
		c.Add(crd)
	}
	for _, p := range proposals {
		c.Add(p)
	}
	return gate.Desk{Client: c.Client("ada"), User: "ada"}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func TestChoosingASizeUndoesNoRejection(t *testing.T) {
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: "up"}, Spec: apis.ProposalSpec{Kind: apis.ScaleUp, Revision: 1}}
	desk := deskOver(p)
	if err := desk.Decide(t.Context(), gate.Show(p), desk.Sign(apis.Reject, "", false)); err != nil {
		t.Fatal(err)
	}
	wantError(t, desk.Choose(t.Context(), "up", apis.Pin{InstanceType: "Standard_D4as_v5"}), "rejected by ada")
}

func TestNoAnswerCoversARevisionThatStartedUnseen(t *testing.T) {
	p := &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: "drift"}, Spec: apis.ProposalSpec{Kind: apis.Drift, Revision: 2}}
	shown := gate.Show(p.DeepCopy())
	p.Spec.Revision, p.Status = 3, apis.ProposalStatus{Phase: apis.Waiting, Started: new(metav1.Now())}
	desk := deskOver(p)
	for _, verdict := range []apis.Verdict{apis.Approve, apis.Force} {
		wantError(t, desk.Decide(t.Context(), shown, desk.Sign(verdict, "", false)), "look at it again")
	}
}

func TestResumeSaysWhatStaysPaused(t *testing.T) {
	gpu, drift, empty := apis.Scope{Pool: "gpu"}, apis.Scope{Kind: apis.Drift}, apis.Scope{Kind: apis.Empty}
	consolidation := apis.Scope{Kind: apis.Consolidation}
	for _, c := range []struct {
		paused      []apis.Scope
		resumed     apis.Scope
		says, fails string
	}{
		{nil, drift, "resumed drift, though nothing was paused", ""},
		{[]apis.Scope{consolidation}, empty, "", "consolidation is paused by ada"},
		{[]apis.Scope{consolidation}, gpu, "", "consolidation is paused by ada"},
		{[]apis.Scope{{}, gpu}, gpu, "resumed everything in pool gpu, but everything stays paused", ""},
		{[]apis.Scope{gpu}, apis.Scope{Pool: "gpuu"}, "", "no pause concerns everything in pool gpuu"},
		{[]apis.Scope{consolidation, gpu}, gpu, "resumed everything in pool gpu, but consolidation stays paused", ""},
		{[]apis.Scope{consolidation, drift}, drift, "resumed drift", ""},
		{[]apis.Scope{{Pool: "cpu"}, gpu}, gpu, "resumed everything in pool gpu", ""},
		{[]apis.Scope{consolidation, gpu}, apis.Scope{}, "resumed everything", ""},
	} {
		desk := deskOver()
		for _, scope := range c.paused {
			if _, err := desk.Supervise(t.Context(), view.Suspend{Scope: scope}); err != nil {
				t.Fatal(err)
			}
		}
		if said, err := desk.Supervise(t.Context(), view.Resume{Scope: c.resumed}); c.fails != "" {
			wantError(t, err, c.fails)
		} else if err != nil || said != c.says {
			t.Errorf("resuming %v of %v: got %q, %v; want %q", c.resumed, c.paused, said, err, c.says)
		}
	}
}
