package sim_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/sim"
)

func (w *world) expectRunning(app string, want map[string]int) {
	w.t.Helper()
	if got := w.running(app); !maps.Equal(got, want) {
		w.t.Fatalf("%s runs on %v, want %v", app, got, want)
	}
}

func TestPodsWaitForANodeThenRunAndScaleBack(t *testing.T) {
	inWorld(t, func(w *world) {
		web := deployment("web", 3)
		w.must(w.api.Create(w.ctx, web))
		w.must(w.kubelets.Join(w.ctx, node("a", "1", "2")))
		w.must(w.reload(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
		w.expectRunning("web", map[string]int{"a": 2})
		for _, pod := range w.pods("web") {
			if owner := metav1.GetControllerOf(&pod).Name; owner != "web-"+pod.Labels["pod-template-hash"] {
				t.Errorf("%s is owned by %s", pod.Name, owner)
			}
			if pod.Spec.NodeName == "" && pod.Status.Conditions[0].Reason != corev1.PodReasonUnschedulable {
				t.Errorf("the waiting pod has conditions %v", pod.Status.Conditions)
			}
		}
		if w.must(w.reload(web)); web.Status.ReadyReplicas != 2 {
			t.Errorf("%d ready replicas, want 2", web.Status.ReadyReplicas)
		}
		w.must(w.api.SubResource("scale").Update(w.ctx, web, client.WithSubResourceBody(&autoscalingv1.Scale{})))
		if left := len(w.pods("web")); left != 0 {
			t.Errorf("%d pods remain at zero replicas", left)
		}
	})
}

func TestARolloutReplacesEveryPod(t *testing.T) {
	inWorld(t, func(w *world) {
		web := deployment("web", 4)
		w.Add(sim.ReadyNode(node("a", "1", "4")))
		w.Add(sim.RunningDeployment(web, "a", "a", "a", "a")...)
		w.must(w.reload(web))
		web.Spec.Template.Spec.Containers[0].Image = "v2"
		w.must(w.api.Update(w.ctx, web))
		w.expectRunning("web", map[string]int{"a": 4})
		for _, pod := range w.pods("web") {
			if pod.Spec.Containers[0].Image != "v2" {
				t.Errorf("%s still has the old image", pod.Name)
			}
		}
	})
}

func TestTheSchedulerHonoursHardConstraints(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*corev1.PodSpec)
		want map[string]int
	}{
		"least allocated": {func(*corev1.PodSpec) {}, map[string]int{"big": 4}},
		"selector":        {func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{corev1.LabelTopologyZone: "2"} }, map[string]int{"small": 1}},
		"toleration": {func(s *corev1.PodSpec) {
			s.NodeSelector = map[string]string{corev1.LabelHostname: "tainted"}
			s.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
		}, map[string]int{"tainted": 4}},
		"spread": {func(s *corev1.PodSpec) {
			s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting("web")}}
		}, map[string]int{"big": 2, "small": 1}},
		"anti-affinity": {func(s *corev1.PodSpec) {
			s.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selecting("web")}},
			}}
		}, map[string]int{"big": 1, "small": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				tainted, cordoned := node("tainted", "1", "64"), node("cordoned", "2", "64")
				tainted.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
				cordoned.Spec.Unschedulable = true
				w.Add(sim.ReadyNode(node("big", "1", "16")), sim.ReadyNode(node("small", "2", "1")), sim.ReadyNode(tainted), sim.ReadyNode(cordoned))
				web := deployment("web", 4)
				test.edit(&web.Spec.Template.Spec)
				w.Add(web)
				w.expectRunning("web", test.want)
			})
		})
	}
}

func TestANominatedNodeIsTriedFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		template := deployment("web", 0).Spec.Template
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{NominatedNodeName: "small"}}
		pod.Name = "web"
		w.Add(sim.ReadyNode(node("big", "1", "16")), sim.ReadyNode(node("small", "1", "2")), pod)
		w.expectRunning("web", map[string]int{"small": 1})
	})
}

func TestEvictionRespectsBudgets(t *testing.T) {
	inWorld(t, func(w *world) {
		budget := func(name string) *policyv1.PodDisruptionBudget {
			return &policyv1.PodDisruptionBudget{ObjectMeta: named(name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selecting("web"), MaxUnavailable: new(intstr.FromInt32(1))}}
		}
		evict := func(pod corev1.Pod) error {
			return w.api.SubResource("eviction").Create(w.ctx, &pod, &policyv1.Eviction{})
		}
		full := sim.ReadyNode(node("a", "1", "3"))
		full.Spec.Unschedulable = true
		w.Add(full, budget("one"))
		w.Add(sim.RunningDeployment(deployment("web", 0), "a", "a", "a")...)
		pods := w.pods("web")

		w.must(evict(pods[0]))
		w.refused(evict(pods[1]), apierrors.IsTooManyRequests)
		w.must(w.kubelets.Join(w.ctx, node("b", "1", "4")))
		w.must(evict(pods[1]))
		w.expectRunning("web", map[string]int{"a": 1, "b": 2})

		w.Add(budget("two"))
		w.refused(evict(pods[2]), func(err error) bool { return err != nil && strings.Contains(err.Error(), "more than one") })
	})
}

func TestPodsLeaveAVanishedMachine(t *testing.T) {
	inWorld(t, func(w *world) {
		agent := deployment("agent", 0).Spec
		w.Add(&appsv1.DaemonSet{ObjectMeta: named("agent"), Spec: appsv1.DaemonSetSpec{Selector: agent.Selector, Template: agent.Template}})
		w.must(w.kubelets.Join(w.ctx, node("a", "1", "2")))
		w.must(w.api.Create(w.ctx, deployment("web", 1)))
		w.must(w.kubelets.Join(w.ctx, node("b", "1", "2")))
		w.expectRunning("agent", map[string]int{"a": 1, "b": 1})

		w.kubelets.Stop("a")
		time.Sleep(4 * time.Minute)
		w.expectRunning("web", map[string]int{"a": 1})
		time.Sleep(72 * time.Hour)
		w.expectRunning("web", map[string]int{"b": 1})
		if n := len(w.pods("web")); n != 2 {
			t.Errorf("%d pods, want the replacement and one that no kubelet can finish", n)
		}
		w.must(w.api.Delete(w.ctx, node("a", "1", "2")))
		if web, agents := len(w.pods("web")), len(w.pods("agent")); web != 1 || agents != 1 {
			t.Errorf("%d web and %d agent pods remain, want one of each", web, agents)
		}
	})
}

func BenchmarkSeedAndListALargeCluster(b *testing.B) {
	for b.Loop() {
		c := sim.New()
		var names []string
		for i := range 5000 {
			names = append(names, fmt.Sprint("node-", i))
			c.Add(sim.ReadyNode(node(names[i], "1", "32")))
		}
		for i := range 1500 {
			c.Add(sim.RunningDeployment(deployment(fmt.Sprint("app-", i), 0), names[i%50*100:][:100]...)...)
		}
		seeded := b.Elapsed()
		api, listed := c.Client("ann"), 0
		for page := (corev1.PodList{}); listed == 0 || page.Continue != ""; listed += len(page.Items) {
			if err := api.List(b.Context(), &page, client.Limit(500), client.Continue(page.Continue)); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(seeded.Seconds(), "seed-s")
		b.ReportMetric(float64(listed), "pods")
	}
}
