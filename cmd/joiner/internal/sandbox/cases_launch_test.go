package sandbox_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/view"
)

// leadWithSizes runs the whole engine until the test ends, with pool default narrowed to sizes.
func leadWithSizes(t *testing.T, s *sandbox.Sandbox, sizes ...string) *engine.Engine {
	pool := list(t, s, &karpv1.NodePoolList{}).Items[0]
	_, err := cluster.Edit(t.Context(), s.Cluster.Client("test"), &pool, func(pool *karpv1.NodePool) {
		pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements,
			karpv1.NodeSelectorRequirementWithMinValues{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: sizes})
	})
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); running.Wait() })
	e, run, err := s.Lead(ctx, engine.Config{REST: s.Config("joiner"), Host: engine.Headless})
	must(t, err)
	running.Go(func() { run(ctx) })
	return e
}

func addThreeCPUPod(t *testing.T, s *sandbox.Sandbox, name string) {
	must(t, s.Cluster.Client("test").Create(t.Context(), sample.Workload("default", name, "3", "1Gi")))
}

func readyReplicas(t *testing.T, s *sandbox.Sandbox) (ready int32) {
	for _, d := range list(t, s, &appsv1.DeploymentList{}).Items {
		ready += d.Status.ReadyReplicas
	}
	return ready
}

func TestCase05AnUndeclaredStartupTaintBuysNoSecondNode(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		cilium := corev1.Taint{Key: "node.cilium.io/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}
		s.Azure.Misboot(emulator.Quirk{Taints: []corev1.Taint{cilium}})
		leadWithSizes(t, s, "Standard_D4s_v5")
		addThreeCPUPod(t, s, "web")
		time.Sleep(75 * time.Second)
		if readyReplicas(t, s) != 0 {
			t.Fatal("the taint kept nothing off")
		}
		for _, node := range list(t, s, &corev1.NodeList{}).Items {
			_, err := cluster.Edit(t.Context(), s.Cluster.Client("cilium"), &node, func(node *corev1.Node) {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == cilium.Key })
			})
			must(t, err)
		}
		time.Sleep(time.Minute)
		if creates := len(s.Azure.Calls(emulator.CreateVM)); creates != 1 || readyReplicas(t, s) != 1 {
			t.Errorf("%d VMs were created, and %d pods run", creates, readyReplicas(t, s))
		}
		if !slices.ContainsFunc(list(t, s, &corev1.EventList{}).Items, func(e corev1.Event) bool {
			return e.Type == corev1.EventTypeWarning && strings.Contains(e.Message, cilium.Key)
		}) {
			t.Error("no warning names the taint")
		}
	})
}

func TestCase24ASoldOutSizeIsTriedOncePerZone(t *testing.T) {
	inSandbox(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		const cheap, dear = "Standard_D4as_v5", "Standard_D4s_v5"
		s.Azure.SellOut(cheap)
		e := leadWithSizes(t, s, cheap, dear)
		for _, name := range strings.Split("abcdefghij", "") {
			addThreeCPUPod(t, s, name)
			time.Sleep(time.Minute)
		}
		tries := map[string]int{}
		for _, call := range s.Azure.Calls(emulator.CreateVM) {
			if zone := call.Offering.Zone; call.Offering.InstanceType == cheap {
				if tries[zone]++; tries[zone] > 1 {
					t.Errorf("%s was tried again in zone %s", cheap, zone)
				}
			}
		}
		if len(tries) == 0 || readyReplicas(t, s) != 10 {
			t.Errorf("%s was tried in %d zones, and %d pods run", cheap, len(tries), readyReplicas(t, s))
		}
		oneOfEach(t, s, 10)
		if !slices.ContainsFunc(e.View().Sizes, func(size view.Size) bool { return size.Name == cheap && len(size.Blocks) > 0 }) {
			t.Error("the console does not show the back-off")
		}
	})
}
