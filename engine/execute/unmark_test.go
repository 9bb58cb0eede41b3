package execute_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/sim"
)

func TestUnmarkLeavesOnlyOtherPeoplesTaints(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	for _, key := range []string{"dedicated", apis.ReservedTaint, apis.LeavingTaint} {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	c, want := sim.New(), slices.Clone(node.Spec.Taints[:1])
	c.Add(node)
	api := c.Client("ann")
	if err := execute.Unmark(t.Context(), api, cluster.NewState(node.DeepCopy()).Snapshot().Nodes); err != nil {
		t.Fatal(err)
	}
	if err := api.Get(t.Context(), client.ObjectKeyFromObject(node), node); err != nil || !slices.Equal(node.Spec.Taints, want) {
		t.Errorf("taints: %v, error: %v", node.Spec.Taints, err)
	}
}
