package lifecycle

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/timing"
)

const boot = 10 * time.Second

var (
	d2       = offering("Standard_D2s_v5", "1")
	d4       = offering("Standard_D4s_v5", "1")
	d8       = offering("Standard_D8s_v5", "1")
	classRef = &karpv1.NodeClassReference{Group: aks.GroupVersion.Group, Kind: aks.Kind, Name: "default"}
)

func offering(size, zone string) apis.Offering {
	return apis.Offering{InstanceType: size, Zone: "westus2-" + zone, CapacityType: "on-demand"}
}

func testCatalog() *catalog.Catalog {
	size := func(name string, cpus int) *catalog.Size {
		return &catalog.Size{Name: name, VCPUs: cpus, MemoryGiB: float64(4 * cpus), Arch: "amd64", Zones: []string{"1", "2"}, OnDemand: apis.Price(cpus) / 20}
	}
	return catalog.New("westus2", []*catalog.Size{size(d2.InstanceType, 2), size(d4.InstanceType, 4), size(d8.InstanceType, 8)})
}

var crds = sync.OnceValue(func() (list []*apiextensionsv1.CustomResourceDefinition) {
	for _, text := range append(apis.KarpenterCRDs(), apis.OwnCRDs()...) {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(text, crd); err != nil {
			panic(err)
		}
		list = append(list, crd)
	}
	return list
})

// world is a simulated cluster with a pool and a class named default, and a cloud in memory.
type world struct {
	*sim.Cluster
	t        *testing.T
	ctx      context.Context
	api      *cluster.Watcher
	kubelets *sim.Kubelets
	cloud    *memoryCloud
	catalog  *catalog.Store
	running  sync.WaitGroup
	// stop kills the lifecycle.
	stop func()

	mu     sync.Mutex
	causes map[string]string
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		w := &world{Cluster: sim.New(), t: t, ctx: ctx, causes: map[string]string{}}
		defer w.running.Wait()
		defer cancel()
		for _, crd := range crds() {
			w.Add(crd.DeepCopy())
		}
		w.api, w.kubelets = cluster.NewWatcher(w.client("ann")), sim.NewKubelets(w.Config("kubelet"))
		w.cloud = &memoryCloud{w: w, vms: map[string]*vm{}, image: "image-1"}
		w.Observe(func(_, after client.Object) {
			if after != nil && after.GetDeletionTimestamp() != nil && after.GetObjectKind().GroupVersionKind().Kind == "NodeClaim" {
				w.mu.Lock()
				defer w.mu.Unlock()
				if _, known := w.causes[after.GetName()]; !known {
					w.causes[after.GetName()] = after.GetAnnotations()[apis.CauseAnnotation]
				}
			}
		})
		w.running.Go(func() { w.Run(ctx) })
		w.running.Go(func() { w.kubelets.Run(ctx) })
		w.running.Go(func() { w.api.Run(ctx) })
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		pool.Spec.Template.Spec = karpv1.NodeClaimTemplateSpec{NodeClassRef: classRef, Requirements: []karpv1.NodeSelectorRequirementWithMinValues{}}
		w.create(&aks.AKSNodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, pool)
		w.start()
		w.pass(5 * time.Second)
		test(w)
	})
}

func (w *world) client(user string) client.WithWatch {
	c, err := cluster.NewClient(w.Config(user))
	w.must(err)
	return c
}

// start runs a lifecycle that remembers nothing of an earlier one.
func (w *world) start() {
	ctx, cancel := context.WithCancel(w.ctx)
	watcher, recorder := cluster.NewWatcher(w.client("joiner")), events.New(w.client("events"))
	w.catalog = catalog.NewStore(testCatalog())
	cfg := Config{Watcher: watcher, Catalog: w.catalog, Provider: w.cloud, Events: recorder}
	var process sync.WaitGroup
	process.Go(func() { watcher.Run(ctx) })
	process.Go(func() { recorder.Run(ctx) })
	process.Go(func() { Run(ctx, cfg) })
	w.running.Go(process.Wait)
	w.stop = func() { cancel(); process.Wait() }
}

func (w *world) restart() { w.stop(); w.start() }

func (w *world) pass(d time.Duration) { time.Sleep(d); synctest.Wait() }

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) check(ok bool, format string, args ...any) {
	w.t.Helper()
	if !ok {
		w.t.Fatalf(format, args...)
	}
}

func (w *world) create(objs ...client.Object) {
	w.t.Helper()
	for _, obj := range objs {
		w.must(w.api.Create(w.ctx, obj))
	}
}

func edit[T client.Object](w *world, obj T, change func(T)) {
	w.t.Helper()
	_, err := cluster.Edit(w.ctx, w.api, obj, change)
	w.must(err)
}

func (w *world) snap() *cluster.Snapshot { synctest.Wait(); return w.api.State.Snapshot() }

func (w *world) node(claim string) *cluster.Node {
	w.t.Helper()
	n := w.snap().Claim(claim)
	w.check(n != nil, "claim %s is gone, because %q", claim, w.cause(claim))
	return n
}

func (w *world) cause(claim string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.causes[claim]
}

// removed checks that nothing is left of a claim, and that it had its cause when it was deleted.
func (w *world) removed(claim, cause string) {
	w.t.Helper()
	snap := w.snap()
	w.check(snap.Claim(claim) == nil && snap.Node(cloud.NodeName(claim)) == nil, "claim %s or its Node is still there", claim)
	w.check(!slices.Contains(w.cloud.names(), claim), "claim %s has left its VM", claim)
	w.check(strings.Contains(w.cause(claim), cause), "claim %s went because %q, want %q", claim, w.cause(claim), cause)
}

func (w *world) condition(claim, conditionType string, status metav1.ConditionStatus, text string) {
	w.t.Helper()
	c := w.node(claim).Condition(conditionType)
	w.check(c != nil && c.Status == status && strings.Contains(c.Reason+": "+c.Message, text), "%s of %s is %+v, want %s with %q", conditionType, claim, c, status, text)
}

func (w *world) event(reason, text string) {
	w.t.Helper()
	var list corev1.EventList
	w.must(w.api.List(w.ctx, &list))
	w.check(slices.ContainsFunc(list.Items, func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, text) }), "no %s Event says %q", reason, text)
}

// inService launches claims and waits until they are.
func (w *world) inService(claims ...*karpv1.NodeClaim) {
	w.t.Helper()
	for _, claim := range claims {
		w.create(claim)
	}
	w.pass(2 * boot)
	for _, claim := range claims {
		w.condition(claim.Name, "Ready", metav1.ConditionTrue, "")
	}
}

func annotate[T any](claim *karpv1.NodeClaim, key string, value T) *karpv1.NodeClaim {
	text, _ := json.Marshal(value)
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, string(text))
	return claim
}

// claimOf is a claim as the executor makes it, or as a person does if it has no offerings.
func claimOf(name string, offerings ...apis.Offering) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: karpv1.NodeClaimSpec{NodeClassRef: classRef, Requirements: []karpv1.NodeSelectorRequirementWithMinValues{}}}
	if len(offerings) == 0 {
		return claim
	}
	claim.Labels, claim.Finalizers = map[string]string{karpv1.NodePoolLabelKey: "default"}, []string{karpv1.TerminationFinalizer}
	return annotate(claim, apis.OfferingsAnnotation, offerings)
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func deployment(app, cpu string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: selecting(app),
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selecting(app).MatchLabels},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: app, Image: "v1",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}}}}},
	}}
}

// memoryCloud keeps the contract of cloud.Provider. Its VMs join the world after boot.
type memoryCloud struct {
	w *world

	mu    sync.Mutex
	vms   map[string]*vm
	image string
	// calls records each call as "Verb claim", with the size and zone after a Launch.
	calls []string
	// fault fails the call that it is shown, and onJoin edits a Node or, by returning false, keeps it away.
	fault  func(call string) error
	onJoin func(*corev1.Node) bool
}

type vm struct {
	cloud.Instance
	tags     map[string]string
	finished bool
}

func (m *memoryCloud) with(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *memoryCloud) failing(prefix string, err error) {
	m.with(func() {
		m.fault = func(call string) error {
			if strings.HasPrefix(call, prefix) {
				return err
			}
			return nil
		}
	})
}

func (m *memoryCloud) joining(edit func(*corev1.Node) bool) { m.with(func() { m.onJoin = edit }) }

func (m *memoryCloud) names() (names []string) {
	m.with(func() { names = slices.Sorted(maps.Keys(m.vms)) })
	return names
}

func (m *memoryCloud) vm(claim string) (found vm) {
	m.with(func() { found = *m.vms[claim] })
	return found
}

func (m *memoryCloud) called(prefix string) (calls []string) {
	m.with(func() {
		calls = without(slices.Clone(m.calls), func(c string) bool { return !strings.HasPrefix(c, prefix) })
	})
	return calls
}

// do has its effect at once and answers after delay, as a long operation does.
func (m *memoryCloud) do(ctx context.Context, call string, delay time.Duration, effect func() error) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	m.with(func() {
		if m.calls = append(m.calls, call); m.fault != nil {
			err = m.fault(call)
		}
		if err == nil {
			err = effect()
		}
	})
	if delay > 0 && timing.Sleep(ctx, delay) != nil {
		return ctx.Err()
	}
	return err
}

func (m *memoryCloud) Resolve(ctx context.Context, class *aks.AKSNodeClass) (status aks.Status, err error) {
	err = m.do(ctx, "Resolve "+class.Name, 0, func() error {
		ready := metav1.Condition{Type: aks.ConditionReady, Status: metav1.ConditionTrue, Reason: "Ready"}
		if m.image == "" {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "ImagesNotFound", "no image"
		}
		status = aks.Status{KubernetesVersion: m.image, Conditions: []metav1.Condition{ready}}
		return nil
	})
	return status, err
}

func instanceOf(claim string, o apis.Offering) cloud.Instance {
	return cloud.Instance{Claim: claim, ProviderID: "azure:///virtualMachines/" + cloud.NodeName(claim), Offering: o, Created: time.Now(), Own: true}
}

func nodeOf(instance cloud.Instance) *corev1.Node {
	cat := testCatalog()
	capacity, allocatable := cat.Resources(cat.Size(instance.Offering.InstanceType), nil)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: cloud.NodeName(instance.Claim)},
		Spec:   corev1.NodeSpec{ProviderID: instance.ProviderID, Taints: []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}},
		Status: corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()}}
}

func (m *memoryCloud) Launch(ctx context.Context, req cloud.Request) (instance cloud.Instance, err error) {
	name := req.Claim.Name
	err = m.do(ctx, "Launch "+name+" "+req.Offering.InstanceType+" "+req.Offering.Zone, 2*time.Second, func() error {
		if m.vms[name] == nil {
			made := &vm{Instance: instanceOf(name, req.Offering), tags: req.Class.Spec.Tags}
			m.vms[name] = made
			m.w.running.Go(func() { m.boot(made) })
		}
		instance = m.vms[name].Instance
		return nil
	})
	return instance, err
}

func (m *memoryCloud) boot(v *vm) {
	node, joins := nodeOf(v.Instance), timing.Sleep(m.w.ctx, boot) == nil
	m.with(func() { joins = joins && m.vms[v.Claim] == v && (m.onJoin == nil || m.onJoin(node)) })
	if joins {
		if err := m.w.kubelets.Join(m.w.ctx, node); err != nil && m.w.ctx.Err() == nil {
			m.w.t.Error(err)
		}
	}
}

func (m *memoryCloud) on(ctx context.Context, verb, claim string, delay time.Duration, effect func(*vm)) error {
	return m.do(ctx, verb+" "+claim, delay, func() error {
		if v := m.vms[claim]; v != nil && !v.Remnant {
			effect(v)
			return nil
		}
		return cloud.ErrNotFound
	})
}

func (m *memoryCloud) Finish(ctx context.Context, claim string) error {
	if timing.Sleep(ctx, boot/2) != nil {
		return ctx.Err()
	}
	return m.on(ctx, "Finish", claim, 0, func(v *vm) { v.finished = true })
}

func (m *memoryCloud) Retag(ctx context.Context, claim *karpv1.NodeClaim, class *aks.AKSNodeClass) error {
	return m.on(ctx, "Retag", claim.Name, time.Second, func(v *vm) { v.tags = class.Spec.Tags })
}

func (m *memoryCloud) Get(ctx context.Context, claim string) (instance cloud.Instance, err error) {
	err = m.on(ctx, "Get", claim, 0, func(v *vm) { instance = v.Instance })
	return instance, err
}

func (m *memoryCloud) List(ctx context.Context) (instances []cloud.Instance, err error) {
	err = m.do(ctx, "List", time.Second, func() error {
		for _, v := range m.vms {
			instances = append(instances, v.Instance)
		}
		return nil
	})
	return instances, err
}

func (m *memoryCloud) Delete(ctx context.Context, claim string) error {
	return m.do(ctx, "Delete "+claim, time.Second, func() error { m.lose(claim); return nil })
}

// lose makes a VM vanish. The caller holds the lock.
func (m *memoryCloud) lose(claim string) {
	delete(m.vms, claim)
	m.w.kubelets.Stop(cloud.NodeName(claim))
}

func (m *memoryCloud) add(instance cloud.Instance) {
	m.with(func() { m.vms[instance.Claim] = &vm{Instance: instance} })
}
