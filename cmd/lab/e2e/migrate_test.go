//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/sim"
)

func TestMigrateWithJoinerLeading(t *testing.T) {
	t.Parallel()
	lab := Start(t, rig.Options{})
	lab.As("joiner").StartEngine()
	lab.Eventually("joiner leads", func() error {
		if status := lab.As("joiner").TryJoiner("status"); !strings.Contains(status.Stdout, "joiner on ") {
			return fmt.Errorf("the status is %s%s", status.Stdout, status.Stderr)
		}
		return nil
	})
	migrateUnderABudget(lab)
}

func TestMigrateWithKarpenterLaunching(t *testing.T) {
	t.Parallel()
	k := startKarpenter(t, rig.Options{})
	k.Must(k.Ensure(t.Context(), controlplane.KarpenterPool("default")))
	migrateUnderABudget(k.Lab)
}

type migrateStep struct {
	Event, Message, Proposal string
	NodesDone                int
	Nodes                    struct{ Moving, Drained []string }
	Cost                     struct{ BeforePerHour, AfterPerHour float64 }
	Commands                 []string
}

// migrateUnderABudget moves six pods off three nodes, with a stop after the first node and a kill before the second.
func migrateUnderABudget(lab *Lab) {
	t, old := lab.t, addAgentPool(lab)
	lab.Eventually("shop runs", lab.Running("shop", 6))
	lab.Must(lab.Client.Create(t.Context(), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"},
		Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(5)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "shop"}}}}))
	fewest := watchReady(lab)
	args := []string{"migrate", "apps", "--create-nodepool", "-o", "json"}

	steps, code := runMigrate(lab, args, os.Interrupt, func(s migrateStep) bool { return s.NodesDone > 0 })
	plan, last := steps[slices.IndexFunc(steps, func(s migrateStep) bool { return s.Event == "plan" })], steps[len(steps)-1]
	if !slices.Equal(plan.Nodes.Moving, old) || plan.Cost.BeforePerHour <= plan.Cost.AfterPerHour || plan.Cost.AfterPerHour <= 0 {
		t.Errorf("the plan is %+v", plan)
	}
	if code != 1 || last.Event != "incomplete" || len(last.Nodes.Drained) == 0 || len(last.Nodes.Drained) == len(old) {
		t.Fatalf("ctrl+c ended it with %d and %+v", code, last)
	}
	lab.Eventually("only the drained nodes are marked", unmarked(lab, last.Nodes.Drained...))

	steps, _ = runMigrate(lab, args, os.Kill, func(s migrateStep) bool { return strings.Contains(s.Message, "waiting for the new nodes") })
	killed := steps[len(steps)-1].Proposal
	steps, code = runMigrate(lab, args, nil, func(migrateStep) bool { return false })
	if last = steps[len(steps)-1]; code != 0 || last.Proposal != killed || last.Event != "done" || len(last.Nodes.Drained) != len(old) {
		t.Fatalf("the last run ended with %d and %+v", code, steps)
	}
	if want := "az aks nodepool delete-machines --subscription 1234 --resource-group prod --cluster-name shop --nodepool-name apps --machine-names " +
		strings.Join(old, " "); !slices.Equal(last.Commands, []string{want}) {
		t.Errorf("the commands are %q", last.Commands)
	}
	lab.Eventually("shop runs", lab.Running("shop", 6))
	lab.Eventually("the old nodes are cordoned, and no other is marked", unmarked(lab, old...))
	lab.Must(lab.Count(&corev1.NodeList{}, len(old), client.MatchingLabels{aks.LabelAgentPool: "apps"})())
	var pods corev1.PodList
	lab.Eventually("only shop's new pods are left", lab.Count(&pods, 6, client.MatchingLabels{"app": "shop"}))
	for _, pod := range pods.Items {
		var node corev1.Node
		if lab.Must(lab.Client.Get(t.Context(), client.ObjectKey{Name: pod.Spec.NodeName}, &node)); node.Labels[karpv1.NodePoolLabelKey] != "apps" ||
			!slices.Contains(node.Spec.Taints, dedicated) {
			t.Errorf("%s runs on %s, with %v", pod.Name, node.Name, node.Spec.Taints)
		}
	}
	if n := fewest(); n != 5 {
		t.Errorf("at worst %d pods were ready; the budget allows one of six to be down", n)
	}
}

var dedicated = corev1.Taint{Key: "dedicated", Value: "shop", Effect: corev1.TaintEffectNoSchedule}

func addAgentPool(lab *Lab) (names []string) {
	cat := catalog.Builtin(catalog.BuiltinRegion)
	size := cat.Size("Standard_D4s_v3")
	capacity, allocatable := cat.Resources(size, nil)
	for i := range 3 {
		name := fmt.Sprintf("aks-apps-123-vmss%06d", i)
		labels := cat.Labels(size, nil, sample.Zone(cat, i), karpv1.CapacityTypeOnDemand)
		maps.Copy(labels, map[string]string{corev1.LabelHostname: name, aks.LabelAgentPool: "apps", "agentpool": "apps", aks.LabelCluster: "MC_prod_shop_westus2", "team": "shop"})
		lab.Must(sim.NewKubelets(lab.Config("kubelet")).Join(lab.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
			Spec:   corev1.NodeSpec{Taints: []corev1.Taint{dedicated}, ProviderID: fmt.Sprint("azure:///subscriptions/1234/resourceGroups/mc/providers/Microsoft.Compute/virtualMachineScaleSets/aks-apps-123-vmss/virtualMachines/", i)},
			Status: corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()}}))
		names = append(names, name)
	}
	shop := sample.Workload(corev1.NamespaceDefault, "shop", "1500m", "1Gi") // two to a node
	shop.Spec.Replicas, shop.Spec.Template.Spec.NodeSelector = new(int32(6)), map[string]string{"team": "shop"}
	shop.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: dedicated.Key, Operator: corev1.TolerationOpExists}}
	lab.Must(lab.Ensure(lab.t.Context(), shop))
	return names
}

// watchReady returns a function that gives the fewest pods of shop that have been ready at once.
func watchReady(lab *Lab) (fewest func() int) {
	var pods corev1.PodList
	shop := client.MatchingLabels{"app": "shop"}
	lab.Must(lab.Client.List(lab.t.Context(), &pods, shop))
	stream, err := lab.Client.Watch(lab.t.Context(), &corev1.PodList{}, shop, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pods.ResourceVersion}})
	lab.Must(err)
	ready, result := map[string]bool{}, make(chan int, 1)
	for _, pod := range pods.Items {
		ready[pod.Name] = true
	}
	go func() {
		least := len(ready)
		for event := range stream.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				if delete(ready, pod.Name); event.Type != watch.Deleted && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
					ready[pod.Name] = true
				}
				least = min(least, len(ready))
			}
		}
		result <- least
	}()
	return func() int {
		stream.Stop()
		return <-result
	}
}

// runMigrate reads the steps as a workflow engine would, and sends signal at the first that stop picks.
func runMigrate(lab *Lab, args []string, signal os.Signal, stop func(migrateStep) bool) (steps []migrateStep, code int) {
	ctx, cancel := context.WithTimeout(lab.t.Context(), patience)
	defer cancel()
	cmd := lab.As("joiner").Command(ctx, lab.Joiner, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	lab.Must(err)
	lab.Must(cmd.Start())
	lines := bufio.NewScanner(stdout)
	for stopped := false; lines.Scan(); {
		var step migrateStep
		lab.Must(json.Unmarshal(lines.Bytes(), &step))
		lab.t.Logf("%s: %s", step.Event, step.Message)
		if steps = append(steps, step); !stopped && stop(step) {
			stopped = true
			lab.Must(cmd.Process.Signal(signal))
		}
	}
	if err := cmd.Wait(); len(steps) < 2 {
		lab.t.Fatalf("joiner migrate: %v\n%s", err, &stderr)
	}
	return steps, cmd.ProcessState.ExitCode()
}
