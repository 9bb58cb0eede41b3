package sim_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/sim"
)

// world is a running cluster with kubelets, and a client for user "ann".
type world struct {
	*sim.Cluster
	t        *testing.T
	ctx      context.Context
	api      client.WithWatch
	kubelets *sim.Kubelets
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		c := sim.New()
		w := &world{Cluster: c, t: t, ctx: ctx, api: c.Client("ann"), kubelets: sim.NewKubelets(c.Config("kubelet"))}
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { c.Run(ctx) })
		running.Go(func() { w.kubelets.Run(ctx) })
		test(w)
	})
}

// must fails the test on an error, and otherwise lets the cluster settle.
func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	synctest.Wait()
}

func (w *world) refused(err error, is func(error) bool) {
	w.t.Helper()
	if !is(err) {
		w.t.Fatalf("got the wrong answer: %v", err)
	}
}

func (w *world) reload(obj client.Object) error {
	synctest.Wait()
	return w.api.Get(w.ctx, client.ObjectKeyFromObject(obj), obj)
}

func (w *world) pods(app string) []corev1.Pod {
	w.t.Helper()
	synctest.Wait()
	var list corev1.PodList
	w.must(w.api.List(w.ctx, &list, client.MatchingLabels{"app": app}))
	return list.Items
}

// running counts an app's Running pods by node.
func (w *world) running(app string) map[string]int {
	counts := map[string]int{}
	for _, pod := range w.pods(app) {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			counts[pod.Spec.NodeName]++
		}
	}
	return counts
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func node(name, zone, cpu string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}},
		Status: corev1.NodeStatus{Capacity: corev1.ResourceList{
			"cpu": resource.MustParse(cpu), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110"),
		}},
	}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// deployment has pods of one CPU.
func deployment(app string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(app), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: selecting(app),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: selecting(app).MatchLabels},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: app, Image: "v1", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}},
			}}},
		},
	}}
}
