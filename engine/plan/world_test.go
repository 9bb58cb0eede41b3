package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

const (
	d2, d4, d8, d16, a4 = "Standard_D2s_v5", "Standard_D4s_v5", "Standard_D8s_v5", "Standard_D16s_v5", "Standard_A4_v5"

	zoneKey, hostKey, sizeKey = corev1.LabelTopologyZone, corev1.LabelHostname, corev1.LabelInstanceTypeStable
	capacityKey               = karpv1.CapacityTypeLabelKey
	z1, z2, z3                = "west-1", "west-2", "west-3"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is a cluster with a catalogue of round figures.
type world struct {
	tester
	*cluster.State
	cat    *catalog.Catalog
	serial int
}

func newWorld(t tester, objs ...client.Object) *world {
	w := &world{tester: t, State: cluster.NewState(objs...), cat: catalog.New("west", nil)}
	w.cat.Observed = map[string]catalog.Observation{}
	w.size(d2, 2, 1900, 6, 0.10)
	w.size(d4, 4, 3800, 13, 0.20)
	w.size(d8, 8, 7800, 28, 0.40)
	w.size(d16, 16, 15700, 58, 0.80)
	w.size(a4, 4, 3800, 13, 0.18)
	w.Put(&aks.AKSNodeClass{ObjectMeta: named("default")})
	return w
}

func (w *world) size(name string, vcpus int, milliCPU, gib int64, price apis.Price) *catalog.Size {
	s := &catalog.Size{Name: name, QuotaFamily: name[9:10] + "family", VCPUs: vcpus, MemoryGiB: float64(4 * vcpus), Arch: "amd64",
		MaxDataDisks: 2 * vcpus, Zones: []string{"1", "2", "3"}, OnDemand: price, Spot: price / 4}
	w.cat.Sizes = catalog.New("west", append(w.cat.Sizes, s)).Sizes
	w.cat.Observed[name] = catalog.Observation{CapacityMemory: int64(vcpus) << 32, AllocatableMemory: gib << 30, AllocatableMilliCPU: milliCPU}
	return s
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func namespaced(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: "default"}
}

type need = karpv1.NodeSelectorRequirementWithMinValues

func in(key string, values ...string) need {
	return need{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// openPool requires only what it is given.
func openPool(name string, needs ...need) *karpv1.NodePool {
	p := &karpv1.NodePool{ObjectMeta: named(name)}
	p.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: aks.GroupVersion.Group, Kind: aks.Kind, Name: "default"}
	p.Spec.Template.Spec.Requirements = needs
	return p
}

// pool is on-demand, and allows the given sizes or else the four of family D.
func pool(name string, sizes ...string) *karpv1.NodePool {
	if sizes == nil {
		sizes = []string{d2, d4, d8, d16}
	}
	return openPool(name, in(capacityKey, "on-demand"), in(sizeKey, sizes...))
}

func limited(p *karpv1.NodePool, name, quantity string) *karpv1.NodePool {
	p.Spec.Limits = karpv1.Limits{corev1.ResourceName(name): resource.MustParse(quantity)}
	return p
}

func weighted(p *karpv1.NodePool, weight int32) *karpv1.NodePool {
	p.Spec.Weight = &weight
	return p
}

type podOption func(*corev1.Pod)

func template(app, cpu string, options ...podOption) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: namespaced(app)}
	p.Labels = map[string]string{"app": app}
	p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: app, Controller: new(true)}}
	p.Spec.Containers = []corev1.Container{{Name: "main"}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	if cpu != "" {
		requests("cpu", cpu)(p)
	}
	for _, option := range options {
		option(p)
	}
	return p
}

func (w *world) pods(count int, app, cpu string, options ...podOption) {
	shared := cluster.NewPod(template(app, cpu, options...))
	for range count {
		p := *shared
		w.serial++
		p.Name = fmt.Sprintf("%s-%06d", app, w.serial)
		w.PutPod(&p)
	}
}

func (w *world) daemon(name, cpu string, options ...podOption) {
	p := template(name, cpu, options...)
	w.Put(&appsv1.DaemonSet{ObjectMeta: namespaced(name),
		Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: p.Spec}}})
}

func requests(name, quantity string) podOption {
	return func(p *corev1.Pod) {
		r := &p.Spec.Containers[0].Resources
		if r.Requests == nil {
			r.Requests = corev1.ResourceList{}
		}
		r.Requests[corev1.ResourceName(name)] = resource.MustParse(quantity)
	}
}

func on(node string) podOption { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func selects(key, value string) podOption {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

func tolerates(key string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func hostPort(port int32) podOption {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: port}} }
}

func mounts(claim string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	}
}

func term(key string, op corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: values}}}
}

func affinityOf(p *corev1.Pod) *corev1.Affinity {
	if p.Spec.Affinity == nil {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}, PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{}}
	}
	return p.Spec.Affinity
}

func requires(terms ...corev1.NodeSelectorTerm) podOption {
	return func(p *corev1.Pod) {
		affinityOf(p).NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
}

func prefers(weight int32, t corev1.NodeSelectorTerm) podOption {
	return func(p *corev1.Pod) {
		list := &affinityOf(p).NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*list = append(*list, corev1.PreferredSchedulingTerm{Weight: weight, Preference: t})
	}
}

func ofApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func spreads(key string, skew int32) podOption {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: skew, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: ofApp(p.Labels["app"])})
	}
}

// softly turns the spread before it into a preference.
func softly(p *corev1.Pod) {
	p.Spec.TopologySpreadConstraints[len(p.Spec.TopologySpreadConstraints)-1].WhenUnsatisfiable = corev1.ScheduleAnyway
}

func avoids(app, key string) podOption {
	return func(p *corev1.Pod) {
		list := &affinityOf(p).PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*list = append(*list, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: ofApp(app)})
	}
}

func joins(app, key string) podOption {
	return func(p *corev1.Pod) {
		list := &affinityOf(p).PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*list = append(*list, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: ofApp(app)})
	}
}

// disk adds a claim for an Azure disk: bound to a volume in any of zones, or else still to be made.
func (w *world) disk(name string, zones ...string) podOption {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: namespaced(name), Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("disk")}}
	w.Put(&storagev1.StorageClass{ObjectMeta: named("disk"), Provisioner: "disk.csi.azure.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)})
	if zones != nil {
		pv := &corev1.PersistentVolume{ObjectMeta: named(name)}
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk.csi.azure.com"}
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{}}
		for _, z := range zones {
			pv.Spec.NodeAffinity.Required.NodeSelectorTerms = append(pv.Spec.NodeAffinity.Required.NodeSelectorTerms, term(aks.LabelDiskZone, "In", z))
		}
		claim.Spec.VolumeName = name
		w.Put(pv)
	}
	w.Put(claim)
	return mounts(name)
}

// node adds a Ready on-demand node of pool default.
func (w *world) node(name, size, zone string, edits ...func(*corev1.Node)) {
	n := &corev1.Node{ObjectMeta: named(name)}
	n.Labels = w.cat.Labels(w.cat.Size(size), nil, zone, "on-demand")
	n.Labels[hostKey], n.Labels[karpv1.NodePoolLabelKey] = name, "default"
	capacity, allocatable := w.cat.Resources(w.cat.Size(size), nil)
	n.Status.Capacity, n.Status.Allocatable = capacity.List(), allocatable.List()
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, edit := range edits {
		edit(n)
	}
	w.Put(n)
}

// claim adds the unlaunched NodeClaims that carrying out a plan makes.
func (w *world) claim(p *plan.Plan) {
	for _, n := range p.Launch {
		w.serial++
		template := w.Snapshot().Pools.Get(n.Pool).Spec.Template
		c := &karpv1.NodeClaim{ObjectMeta: named(fmt.Sprintf("%s-%06d", n.Pool, w.serial))}
		c.Spec.NodeClassRef, c.Spec.Taints = template.Spec.NodeClassRef, template.Spec.Taints
		c.Labels = map[string]string{karpv1.NodePoolLabelKey: n.Pool}
		maps.Copy(c.Labels, template.Labels)
		maps.Copy(c.Labels, n.Labels)
		demand := map[string]int{}
		for _, pod := range n.Pods {
			demand[pod.Key]++
		}
		c.Annotations = map[string]string{apis.DemandAnnotation: w.json(demand), apis.OfferingsAnnotation: w.json(append([]apis.Offering{n.Offering}, n.Fallbacks...))}
		w.Put(c)
	}
}

func (w *world) json(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		w.Fatalf("%v", err)
	}
	return string(data)
}

func (w *world) settings(spec apis.SupervisionSpec) {
	w.Put(&apis.Supervision{ObjectMeta: named(apis.SupervisionName), Spec: spec})
}

func (w *world) planner() *plan.Planner { return plan.New(w.Snapshot(), w.cat, now) }

// solve plans for the demand, and has the checker pass the plan.
func (w *world) solve() *plan.Plan {
	w.Helper()
	p := w.planner()
	req := plan.Request{Pods: p.Demand()}
	got := p.Solve(req)
	w.check(req, got)
	return got
}

// buys asserts the sizes that a plan launches, in any order, and that no pod waits.
func (w *world) buys(sizes ...string) *plan.Plan {
	w.Helper()
	got := w.solve()
	if len(got.Unschedulable) > 0 {
		w.Fatalf("a pod waits: %s", got.Unschedulable[0].Reason)
	}
	w.equal(column(got, func(n *plan.Node) string { return n.InstanceType }), slices.Sorted(slices.Values(sizes)))
	return got
}

func column(p *plan.Plan, of func(*plan.Node) string) (values []string) {
	for _, n := range p.Launch {
		values = append(values, of(n))
	}
	slices.Sort(values)
	return values
}

func zones(p *plan.Plan) []string { return column(p, func(n *plan.Node) string { return n.Zone }) }
func pools(p *plan.Plan) []string { return column(p, func(n *plan.Node) string { return n.Pool }) }

func waiting(p *plan.Plan) (n int) {
	for _, w := range p.Unschedulable {
		n += len(w.Pods)
	}
	return n
}

func (w *world) equal(got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) says(text string, words ...string) {
	w.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			w.Fatalf("%q does not say %q", text, word)
		}
	}
}
