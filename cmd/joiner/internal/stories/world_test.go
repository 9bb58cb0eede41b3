// Package stories tests the whole engine as an operator meets it: the real clients and the real
// Azure SDK on the sandbox, under a fake clock.
package stories

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

func init() { klog.SetLogger(logr.Discard()) }

// The sizes that stories pin their pools to.
const d2, d4, d8, d16 = "Standard_D2as_v5", "Standard_D4as_v5", "Standard_D8as_v5", "Standard_D16as_v5"

// world is a sandbox with an engine that leads it, as user ada.
type world struct {
	*testing.T
	*sandbox.Sandbox
	*engine.Engine
	api  client.Client
	log  logBuffer
	stop func()
	// wrap stands between the next engine and the API server.
	wrap transport.WrapperFunc
}

type logBuffer struct {
	sync.Mutex
	strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Builder.Write(p)
}

func story(t *testing.T, preset apis.Preset, tell func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		box, err := sandbox.New(sandbox.Options{BootTime: 30 * time.Second})
		w := &world{T: t, Sandbox: box}
		w.must(err)
		w.api = box.Cluster.Client("test")
		box.Supervise(apis.SupervisionSpec{Preset: preset})
		defer background(t, box.Run)()
		w.start()
		defer func() {
			if w.stop(); t.Failed() {
				t.Log(w.log.String())
			}
		}()
		tell(w)
	})
}

func background(t *testing.T, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { run(ctx) })
	return func() { cancel(); wg.Wait() }
}

func (w *world) start() {
	log := slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	rest := w.Config("ada")
	rest.Wrap(w.wrap)
	e, run, err := w.Lead(w.Context(), engine.Config{REST: rest, Host: engine.Console, LeaseDuration: 2 * time.Minute, Log: log})
	w.must(err)
	w.Engine, w.stop = e, background(w.T, run)
	w.until("the engine leads", func(v *view.View) bool { return v.Banner.Planned && v.Banner.Role == view.Lead })
}

// restart kills the engine, with no chance to tidy up, and starts another.
func (w *world) restart() {
	reconnect := w.Cluster.Intercept(func(r sim.Request) error {
		if r.User == "ada" {
			return context.Canceled
		}
		return nil
	})
	w.stop()
	reconnect()
	w.start()
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) do(intent view.Intent) {
	w.Helper()
	_, err := w.Do(w.Context(), intent)
	w.must(err)
}

func (w *world) until(what string, done func(*view.View) bool) *view.View {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 45*time.Minute)
	defer cancel()
	v, err := w.Await(ctx, done)
	if err != nil {
		w.Fatalf("waited in vain until %s\n%s", what, describe(v))
	}
	return v
}

// throughout lets time pass, and fails if any View meanwhile breaks a rule.
func (w *world) throughout(d time.Duration, rule string, holds func(*view.View) bool) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), d)
	defer cancel()
	if v, err := w.Await(ctx, func(v *view.View) bool { return !holds(v) }); err == nil {
		w.Fatalf("expected that %s\n%s", rule, describe(v))
	}
}

func describe(v *view.View) string {
	var b strings.Builder
	for _, g := range v.Pending {
		fmt.Fprintln(&b, "pending", g.Workload, g.Count, g.Reason)
	}
	for _, p := range v.Proposals {
		fmt.Fprintln(&b, "proposal", p.ID, p.Status.Phase, p.Summary, p.Status.Message, p.Status.Changed)
	}
	for _, n := range claims(v) {
		fmt.Fprintln(&b, "node", n.Name, n.InstanceType, n.Status, len(n.Pods), n.Why)
	}
	for _, a := range v.Alerts {
		fmt.Fprintln(&b, "alert", a.Text)
	}
	return b.String()
}

func claims(v *view.View) []*view.Node {
	return slices.DeleteFunc(slices.Clone(v.Nodes), func(n *view.Node) bool { return n.Claim == "" })
}

func sizes(v *view.View) string {
	var list []string
	for _, n := range claims(v) {
		list = append(list, n.InstanceType)
	}
	slices.Sort(list)
	return strings.Join(list, " ")
}

func ready(v *view.View, app string) (count int) {
	for _, n := range v.Nodes {
		for _, p := range n.Pods {
			if p.Owner.Name == app && p.Ready && p.Deleting.IsZero() {
				count++
			}
		}
	}
	return count
}

func find(v *view.View, kind apis.Kind, phase apis.Phase) *view.Proposal {
	if i := slices.IndexFunc(v.Proposals, func(p *view.Proposal) bool { return p.Kind == kind && p.Status.Phase == phase }); i >= 0 {
		return v.Proposals[i]
	}
	return nil
}

func event(v *view.View, action string, kind apis.Kind) *view.Event {
	if i := slices.IndexFunc(v.History, func(e view.Event) bool { return e.Action == action && e.Kind == kind }); i >= 0 {
		return &v.History[i]
	}
	return nil
}

func alerted(v *view.View, text string) bool {
	return slices.ContainsFunc(v.Alerts, func(a view.Alert) bool { return strings.Contains(a.Text, text) })
}

func (w *world) waiting(kind apis.Kind) *view.Proposal {
	w.Helper()
	return find(w.until("a "+string(kind)+" waits", func(v *view.View) bool { return find(v, kind, apis.Waiting) != nil }), kind, apis.Waiting)
}

func (w *world) happened(action string, kind apis.Kind) *view.Event {
	w.Helper()
	return event(w.until("a "+string(kind)+" is "+action, func(v *view.View) bool { return event(v, action, kind) != nil }), action, kind)
}

// edit changes an object that others write to as well.
func edit[T client.Object](w *world, obj T, change func(T)) {
	w.Helper()
	w.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		w.must(w.api.Get(w.Context(), client.ObjectKeyFromObject(obj), obj))
		change(obj)
		return w.api.Update(w.Context(), obj)
	}))
}

func (w *world) pool(change func(*karpv1.NodePoolSpec)) {
	edit(w, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, func(p *karpv1.NodePool) { change(&p.Spec) })
}

// only narrows pool default to some sizes. Widening it later drifts nothing.
func (w *world) only(sizes ...string) {
	w.pool(func(s *karpv1.NodePoolSpec) {
		s.Template.Spec.Requirements = append(sample.DefaultPool().Spec.Template.Spec.Requirements,
			karpv1.NodeSelectorRequirementWithMinValues{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: sizes})
	})
}

func (w *world) budget(nodes string) {
	w.pool(func(s *karpv1.NodePoolSpec) { s.Disruption.Budgets = []karpv1.Budget{{Nodes: nodes}} })
}

func (w *world) deploy(app, cpu, memory string, replicas int32) {
	w.Helper()
	d := sample.Workload("default", app, cpu, memory)
	d.Spec.Replicas = &replicas
	w.must(w.api.Create(w.Context(), d))
}

func (w *world) scale(app string, replicas int32) {
	edit(w, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app}}, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
}

func (w *world) protect(app string, maxUnavailable int32) {
	w.must(w.api.Create(w.Context(), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app},
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, MaxUnavailable: new(intstr.FromInt32(maxUnavailable))}}))
}

// running deploys an app in a world where scale-up is automatic, and waits until it has settled.
func (w *world) running(app, cpu string, replicas int32) *view.View {
	w.Helper()
	w.deploy(app, cpu, "1Gi", replicas)
	return w.until(app+" runs", func(v *view.View) bool {
		return ready(v, app) == int(replicas) && find(v, apis.ScaleUp, apis.Running) == nil
	})
}

// tidy waits until no node carries a mark of joiner's and Azure has exactly what the claims need.
func (w *world) tidy() {
	w.Helper()
	time.Sleep(10 * time.Minute)
	var nodes corev1.NodeList
	w.must(w.api.List(w.Context(), &nodes))
	for _, n := range nodes.Items {
		if n.Spec.Unschedulable || slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "joiner.sh") }) {
			w.Errorf("node %s is left with %v", n.Name, n.Spec.Taints)
		}
	}
	if want, vms, nics := len(claims(w.View())), len(w.Azure.VMs()), len(w.Azure.NICs()); vms != want || nics != want {
		w.Errorf("%d claims have %d VMs and %d NICs", want, vms, nics)
	}
}
