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

func TestTheHistoryCreditsNobodyWithALaterRevision(t *testing.T) {
	p := &apis.Proposal{Spec: apis.ProposalSpec{Revision: 2, Change: apis.Change{Summary: "3 nodes"},
		Earlier: []apis.Decision{{Verdict: apis.Approve, By: "ada", Revision: 1}}, Decision: &apis.Decision{Verdict: apis.Approve, By: "bo", Revision: 2}}}
	var told string
	for _, e := range gate.History([]*apis.Proposal{p}, nil) {
		told += e.By + ": " + e.What + "; "
	}
	if want := "bo: 3 nodes; ada: 3 nodes (revised since); joiner: 3 nodes (revised since); "; told != want {
		t.Errorf("the history says %q, want %q", told, want)
	}
}
