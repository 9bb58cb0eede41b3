package drain

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

// world is one tainted node without a kubelet, so an evicted pod stays until the drain stops waiting for it.
type world struct {
	*sim.Cluster
	t       *testing.T
	watcher *cluster.Watcher
}

func inWorld(t *testing.T, objs []client.Object, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Cluster: sim.New(), t: t}
		w.Add(sim.ReadyNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{karpv1.DisruptedNoScheduleTaint}}}))
		w.Add(objs...)
		api, err := cluster.NewClient(w.Config("joiner"))
		if err != nil {
			t.Fatal(err)
		}
		w.watcher = cluster.NewWatcher(api)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { w.watcher.Run(ctx) })
		test(w)
	})
}

func (w *world) snap() *cluster.Snapshot { synctest.Wait(); return w.watcher.State.Snapshot() }

// step checks which pods are terminating after one more Step.
func (w *world) step(deadline time.Time, want ...string) Progress {
	w.t.Helper()
	snap := w.snap()
	progress, err := Step(w.t.Context(), w.watcher, snap, snap.Node("n"), deadline, nil)
	var got []string
	for _, p := range w.snap().Node("n").Pods {
		if !p.Deleting.IsZero() {
			got = append(got, p.Name)
		}
	}
	if err != nil || !slices.Equal(got, want) {
		w.t.Fatalf("terminating: %v, want %v (error: %v)", got, want, err)
	}
	return progress
}

type trait func(*corev1.Pod)

func pod(name string, traits ...trait) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:   corev1.PodSpec{NodeName: "n", TerminationGracePeriodSeconds: new(int64(30))},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
	for _, t := range traits {
		t(p)
	}
	return p
}

func ownedBy(kind string) trait {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "owner", Controller: new(true)}}
	}
}
func critical(p *corev1.Pod) { p.Spec.PriorityClassName = "system-node-critical" }
func tolerant(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }
func protected(p *corev1.Pod) {
	p.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
}
func cart(p *corev1.Pod) { p.Labels = map[string]string{"app": "cart"} }

func budget(name string, allowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Generation: 1},
		Spec:   policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "cart"}}, MinAvailable: new(intstr.FromInt(1))},
		Status: policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: allowed}}
}

var never time.Time

func TestPodsGoTierByTier(t *testing.T) {
	daemon := ownedBy("DaemonSet")
	pods := []client.Object{pod("a"), pod("b", daemon), pod("c", critical), pod("d", critical, daemon), pod("static", ownedBy("Node")), pod("tolerant", tolerant)}
	inWorld(t, pods, func(w *world) {
		order := []string{"a", "b", "c", "d"}
		for i := range order {
			w.step(never, order[:i+1]...)
			if p := w.step(never, order[:i+1]...); p.Done || p.Blocked != "" {
				t.Fatalf("at tier %d: %+v", i, p)
			}
			time.Sleep(30*time.Second + stuckAfter)
		}
		if p := w.step(never, order...); !p.Done {
			t.Errorf("at the end: %+v", p)
		}
	})
}

func TestDaemonsStayOnANodeThatWouldTakeThemBack(t *testing.T) {
	inWorld(t, []client.Object{&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, pod("a", ownedBy("DaemonSet"))}, func(w *world) {
		if p := w.step(never); !p.Done {
			t.Errorf("got %+v", p)
		}
	})
}

func TestWhatBlocksADrainIsNamedAndCostsNoRequest(t *testing.T) {
	for want, objs := range map[string][]client.Object{
		"pod default/a has karpenter.sh/do-not-disrupt=true":                      {pod("a", protected), pod("later-tier", critical)},
		"pod default/a waits for PodDisruptionBudget default/one":                 {pod("a", cart), budget("one", 0)},
		"pod default/a is under PodDisruptionBudgets default/one and default/two": {pod("a", cart), budget("one", 1), budget("two", 1)},
	} {
		inWorld(t, objs, func(w *world) {
			if p := w.step(never); !strings.HasPrefix(p.Blocked, want) || w.Writes("joiner") != 0 {
				t.Errorf("got %+v after %d writes, want %q", p, w.Writes("joiner"), want)
			}
		})
	}
}

func TestABudgetLetsOnlyItsAllowanceGo(t *testing.T) {
	inWorld(t, []client.Object{pod("a", cart), pod("b", cart), pod("c"), budget("one", 1)}, func(w *world) {
		if p := w.step(never, "a", "c"); !strings.Contains(p.Blocked, "default/b") {
			t.Errorf("got %+v", p)
		}
	})
}

func TestAPodThatTookAnothersNameIsNotEvicted(t *testing.T) {
	inWorld(t, []client.Object{pod("a")}, func(w *world) {
		stale := w.snap()
		w.Add(pod("a", func(p *corev1.Pod) { p.UID = "successor" }))
		for _, deadline := range []time.Time{never, time.Now()} {
			if _, err := Step(w.t.Context(), w.watcher, stale, stale.Node("n"), deadline, nil); err != nil || !w.snap().Node("n").Pods[0].Deleting.IsZero() {
				t.Errorf("the successor was removed, or: %v", err)
			}
		}
	})
}

func TestADeadlineDeletesEachPodInTimeForItsGrace(t *testing.T) {
	slow := func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }
	inWorld(t, []client.Object{pod("a", slow), pod("b", protected), pod("c", cart, critical), budget("one", 0)}, func(w *world) {
		w.step(never, "a")
		deadline := time.Now().Add(time.Minute)
		w.step(deadline, "a")
		time.Sleep(29 * time.Second)
		time.Sleep(w.step(deadline, "a").RetryAfter)
		w.step(deadline, "a", "b", "c")
		for _, p := range w.snap().Node("n").Pods {
			if !p.Deleting.Equal(deadline) {
				t.Errorf("%s has until %v, want %v", p.Name, p.Deleting, deadline)
			}
		}
	})
}

func TestAFailedEvictionNamesThePod(t *testing.T) {
	inWorld(t, []client.Object{pod("a")}, func(w *world) {
		snap := w.snap()
		w.Intercept(func(sim.Request) error { return errors.New("webhook down") })
		if p, err := Step(w.t.Context(), w.watcher, snap, snap.Node("n"), never, nil); err == nil || !strings.Contains(p.Blocked, "default/a") || p.RetryAfter != waitingRetry {
			t.Errorf("got %+v, %v", p, err)
		}
	})
}
