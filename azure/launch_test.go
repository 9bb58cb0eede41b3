package azure

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func TestALaunchedVMJoinsAsPlannedAndLeavesNothingBehind(t *testing.T) {
	for name, timing := range map[string]emulator.Timing{"at once": {}, "lifelike": emulator.Lifelike} {
		t.Run(name, func(t *testing.T) {
			connected(t, func(w *world) {
				w.azure.SetTiming(timing)
				req := w.request("default-a", spot(d4), aks.Spec{})
				req.Claim.Spec.Taints = []corev1.Taint{{Key: "team", Value: "a", Effect: corev1.TaintEffectNoSchedule}}
				req.Claim.Spec.StartupTaints = []corev1.Taint{{Key: "agent", Effect: corev1.TaintEffectNoExecute}}
				vm, node := w.boot(req)

				for key, want := range req.Labels {
					if node.Labels[key] != want {
						w.Errorf("label %s is %q, want %q", key, node.Labels[key], want)
					}
				}
				for _, taint := range []corev1.Taint{req.Claim.Spec.Taints[0], req.Claim.Spec.StartupTaints[0], karpv1.UnregisteredNoExecuteTaint} {
					if !cluster.HasTaint(node.Spec.Taints, taint) {
						w.Errorf("the node lacks the taint %s", taint.ToString())
					}
				}
				c := w.store.Get()
				_, planned := c.Resources(c.Size(d4), req.Class)
				if got := cluster.ResourcesOf(node.Status.Allocatable); got.Memory != planned.Memory || got.MilliCPU != planned.MilliCPU || !planned.Fits(got) {
					w.Errorf("the node has %+v, and the planner counted on %+v", got, planned)
				}
				got, err := w.p.Get(w.ctx, "default-a")
				w.must(err)
				if got.ProviderID != node.Spec.ProviderID || got.Offering != spot(d4) || got.ImageID != req.Class.Status.Images[0].ID || !got.Own || len(vm.Extensions) != 2 {
					w.Errorf("got %+v with extensions %v, for node %s", got, vm.Extensions, node.Spec.ProviderID)
				}

				w.must(w.p.Delete(w.ctx, "default-a"))
				w.must(w.p.Delete(w.ctx, "default-a"))
				w.wait(time.Second)
				w.wantResources(0, 0)
				if _, err := w.p.Get(w.ctx, "default-a"); !errors.Is(err, cloud.ErrNotFound) {
					w.Errorf("Get of a deleted VM: %v", err)
				}
			})
		})
	}
}
