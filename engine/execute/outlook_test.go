package execute

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

func TestAMoveThatKeepsFailingWaitsLongerEachTime(t *testing.T) {
	state, failed := cluster.NewState(), metav1.Date(2027, time.January, 7, 12, 0, 0, 0, time.UTC)
	for i, wait := range []time.Duration{15 * time.Minute, time.Hour, 4 * time.Hour, 16 * time.Hour, 16 * time.Hour} {
		state.Put(&apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("cons-", i)},
			Spec:   apis.ProposalSpec{Kind: apis.Consolidation, Key: "consolidation/a", Change: apis.Change{Remove: []apis.Leaving{{Node: "a"}}}},
			Status: apis.ProposalStatus{Phase: apis.Failed, Finished: &failed}})
		for after, spared := range map[time.Duration]bool{wait - time.Second: true, wait: false} {
			in, _ := disruptInput(plan.New(state.Snapshot(), catalog.Builtin("westus2"), failed.Add(after)))
			if (in.Spared["a"] != "") != spared {
				t.Errorf("%v after failure %d the node is spared: %q", after, i+1, in.Spared["a"])
			}
		}
	}
}
