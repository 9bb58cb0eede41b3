package execute

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

func TestARollOutGivesANodeOfAnotherWaveThatWavesTaint(t *testing.T) {
	running := func(kind apis.Kind, wave ...string) *apis.Proposal {
		return &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: string(kind)},
			Spec:   apis.ProposalSpec{Kind: kind, Change: apis.Change{Remove: []apis.Leaving{{Node: "sick"}}}},
			Status: apis.ProposalStatus{Phase: apis.Running, Started: new(metav1.Now()), Wave: &apis.Wave{Nodes: wave}}}
	}
	c, node, drift := sim.New(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "sick"}}, running(apis.Drift)
	c.Add(node)
	x := &executor{Config: Config{Watcher: cluster.NewWatcher(c.Client("joiner"))}}
	if err := x.taint(t.Context(), cluster.NewState(node, drift, running(apis.Repair, "sick")).Snapshot(), drift); err != nil {
		t.Fatal(err)
	}
	err := x.Watcher.Get(t.Context(), client.ObjectKeyFromObject(node), node)
	if taints := node.Spec.Taints; err != nil || len(taints) != 1 || taints[0].Key != apis.LeavingTaint {
		t.Errorf("the node has %v (%v); tidy lifts any taint but the repair's, again and again", taints, err)
	}
}
