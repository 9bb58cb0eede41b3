package gate_test

import (
	"testing"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
)

func TestAReplacedDecisionStaysInTheHistory(t *testing.T) {
	p := &apis.Proposal{Spec: apis.ProposalSpec{Request: &apis.Request{}}}
	for _, d := range []*apis.Decision{{Verdict: apis.Approve, By: "ada"}, nil, {Verdict: apis.Force, By: "bo"}, {Verdict: apis.Reject, By: "cy"}} {
		p.Spec.SetDecision(d)
	}
	var told string
	for _, e := range gate.History([]*apis.Proposal{p}, nil) {
		told += e.By + " " + e.Action + "; "
	}
	if want := "cy rejected; bo forced; ada approved; "; told != want {
		t.Errorf("the history says %q, want %q", told, want)
	}
}
