package disrupt_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/plan"
)

// thursday is the time in every test.
var thursday = time.Date(2027, time.January, 7, 12, 0, 0, 0, time.UTC)

const d2, d4, d8, d16, a4 = "Standard_D2s_v5", "Standard_D4s_v5", "Standard_D8s_v5", "Standard_D16s_v5", "Standard_A4s_v5"

// roundCatalog has round figures, and offers spot at a third of the price.
func roundCatalog(without ...string) *catalog.Catalog {
	var sizes []*catalog.Size
	observed := map[string]catalog.Observation{}
	for _, s := range []struct {
		name          string
		vcpus         int
		milliCPU, gib int64
		price         apis.Price
	}{{d2, 2, 1900, 6, .1}, {d4, 4, 3800, 13, .2}, {d8, 8, 7800, 28, .4}, {d16, 16, 15700, 58, .8}, {a4, 4, 3800, 13, .18}} {
		if !slices.Contains(without, s.name) {
			sizes = append(sizes, &catalog.Size{Name: s.name, QuotaFamily: s.name[:10], VCPUs: s.vcpus, MemoryGiB: 4 * float64(s.vcpus), Arch: "amd64",
				MaxDataDisks: 2 * s.vcpus, PremiumIO: true, Zones: []string{"1", "2", "3"}, OnDemand: s.price, Spot: (s.price / 3).Round()})
			observed[s.name] = catalog.Observation{CapacityMemory: int64(s.vcpus) * 4 << 30, AllocatableMemory: s.gib << 30, AllocatableMilliCPU: s.milliCPU}
		}
	}
	cat := catalog.New("westus2", sizes)
	cat.Observed = observed
	return cat
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// fixture is a cluster whose objects a test may edit between questions.
type fixture struct {
	failer
	cat       *catalog.Catalog
	now       time.Time
	pool      *karpv1.NodePool
	pools     []*karpv1.NodePool
	class     *aks.AKSNodeClass
	settings  apis.SupervisionSpec
	nodes     []*node
	pods      []*corev1.Pod
	pdbs      []*policyv1.PodDisruptionBudget
	proposals []*apis.Proposal
	in        disrupt.Input
	serial    int
}

type node struct {
	*corev1.Node
	claim *karpv1.NodeClaim
}

// newFixture has one on-demand pool of the D sizes, with no limit on disruption.
func newFixture(t failer) *fixture {
	f := &fixture{failer: t, cat: roundCatalog(), now: thursday, class: &aks.AKSNodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}
	f.pool = f.addPool("default")
	return f
}

func (f *fixture) addPool(name string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec = karpv1.NodeClaimTemplateSpec{
		NodeClassRef: &karpv1.NodeClassReference{Group: aks.GroupVersion.Group, Kind: aks.Kind, Name: "default"},
		ExpireAfter:  karpv1.MustParseNillableDuration("720h"),
		Requirements: []karpv1.NodeSelectorRequirementWithMinValues{
			{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{d2, d4, d8, d16}},
			{Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{karpv1.CapacityTypeOnDemand}},
		},
	}
	pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: karpv1.MustParseNillableDuration("0s"),
		ConsolidationPolicy: karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized, Budgets: []karpv1.Budget{{Nodes: "100%"}}}
	f.pools = append(f.pools, pool)
	return pool
}

func (f *fixture) allow(sizes ...string) { f.pool.Spec.Template.Spec.Requirements[0].Values = sizes }

func (f *fixture) budget(budgets ...karpv1.Budget) { f.pool.Spec.Disruption.Budgets = budgets }

func (f *fixture) node(name, size string) *node {
	return f.launch(f.pool, name, apis.Offering{InstanceType: size, Zone: "westus2-1", CapacityType: karpv1.CapacityTypeOnDemand})
}

// launch adds an initialized node, an hour old, as the pool would make it now.
func (f *fixture) launch(pool *karpv1.NodePool, name string, o apis.Offering) *node {
	size, born := f.cat.Size(o.InstanceType), metav1.NewTime(f.now.Add(-time.Hour))
	labels := f.cat.Labels(size, f.class, o.Zone, o.CapacityType)
	maps.Copy(labels, pool.Spec.Template.Labels)
	labels[karpv1.NodePoolLabelKey] = pool.Name
	n := &node{&corev1.Node{}, pool.Spec.Template.DeepCopy().ToNodeClaim()}
	n.claim.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: maps.Clone(labels), CreationTimestamp: born, Annotations: map[string]string{
		karpv1.NodePoolHashAnnotationKey: pool.Hash(), karpv1.NodePoolHashVersionAnnotationKey: karpv1.NodePoolHashVersion}}
	labels[corev1.LabelHostname], labels[karpv1.NodeInitializedLabelKey] = name, "true"
	n.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: labels, CreationTimestamp: born, Annotations: map[string]string{}}
	n.Spec.ProviderID, n.claim.Status.ProviderID, n.Spec.Taints = "azure://"+name, "azure://"+name, slices.Clone(pool.Spec.Template.Spec.Taints)
	capacity, allocatable := f.cat.Resources(size, f.class)
	n.Status = corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List(),
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	f.nodes = append(f.nodes, n)
	return n
}

func (n *node) taint() {
	n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: apis.LeavingTaint, Value: "running", Effect: corev1.TaintEffectNoSchedule})
}

func (n *node) failSince(t time.Time) {
	n.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(t)}
}

// run adds ready replicas of a Deployment to a node, or pending ones if node is empty.
func (f *fixture) run(node, app string, replicas int, milliCPU int64, edits ...func(*corev1.Pod)) {
	for range replicas {
		f.serial++
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprintf("%s-%d", app, f.serial),
			Labels:          map[string]string{"app": app, "pod-template-hash": "h"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: app + "-h", Controller: new(true)}}}}
		p.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)}}}}}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if node == "" {
			p.Status.Conditions[0] = corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
		}
		for _, edit := range edits {
			edit(p)
		}
		f.pods = append(f.pods, p)
	}
}

// fleet adds n full nodes of one size, each with a Deployment of its own.
func (f *fixture) fleet(n int, size string) (all []string) {
	for i := range n {
		name := fmt.Sprintf("n%03d", i)
		f.run(name, name, 1, f.node(name, size).Status.Allocatable.Cpu().MilliValue()-100)
		all = append(all, name)
	}
	return all
}

func (f *fixture) pdb(name, app string, allowed int32) *policyv1.PodDisruptionBudget {
	b := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	b.Spec.Selector, b.Status.DisruptionsAllowed = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, allowed
	f.pdbs = append(f.pdbs, b)
	return b
}

func (f *fixture) snapshot() *cluster.Snapshot {
	state := cluster.NewState(f.class.DeepCopy(), &apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}, Spec: f.settings})
	for _, p := range f.pools {
		state.Put(p.DeepCopy())
	}
	for _, n := range f.nodes {
		if state.Put(n.DeepCopy()); n.claim != nil {
			state.Put(n.claim.DeepCopy())
		}
	}
	for _, p := range f.pods {
		state.Put(p)
	}
	for _, b := range f.pdbs {
		state.Put(b.DeepCopy())
	}
	for _, p := range f.proposals {
		state.Put(p.DeepCopy())
	}
	return state.Snapshot()
}

func (f *fixture) input() disrupt.Input {
	in := f.in
	in.Planner = plan.New(f.snapshot(), f.cat, f.now)
	return in
}

func (f *fixture) find() disrupt.Result { return disrupt.Find(f.input()) }

// only returns the one action that a pass must find.
func (f *fixture) only(kind apis.Kind, nodes ...string) disrupt.Action {
	f.Helper()
	r := f.find()
	if len(r.Actions) != 1 || r.Actions[0].Kind != kind || !slices.Equal(removed(r.Actions...), nodes) {
		f.Fatalf("want only %s of %v, got %v; kept: %v", kind, nodes, summaries(r), r.Kept)
	}
	return r.Actions[0]
}

// keeps checks that a pass finds nothing to do, and that a node's reason has all the words.
func (f *fixture) keeps(name string, words ...string) disrupt.Result {
	f.Helper()
	r := f.find()
	if len(r.Actions) > 0 {
		f.Fatalf("want no action, got %v", summaries(r))
	}
	f.says(r.Kept[name], words...)
	return r
}

func (f *fixture) says(text string, words ...string) {
	f.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			f.Fatalf("%q does not say %q", text, word)
		}
	}
}

func (f *fixture) simulate(kind apis.Kind, opts disrupt.Options, nodes ...string) (disrupt.Action, error) {
	return disrupt.Simulate(f.input(), kind, nodes, opts)
}

// launchFor adds an action's replacements, each noting the pods that it was bought for.
func (f *fixture) launchFor(a disrupt.Action) (added []*node) {
	for _, l := range a.Plan.Launch {
		f.serial++
		pool := f.pools[slices.IndexFunc(f.pools, func(p *karpv1.NodePool) bool { return p.Name == l.Pool })]
		n, demand := f.launch(pool, fmt.Sprintf("new-%d", f.serial), l.Offering), map[string]int{}
		for _, p := range l.Pods {
			demand[p.Key]++
		}
		data, err := json.Marshal(demand)
		must(f, err)
		n.claim.Labels[apis.ProposalLabel], n.claim.Annotations[apis.DemandAnnotation] = "running", string(data)
		added = append(added, n)
	}
	return added
}

// carryOut does what an action says, with the pods going where its plan puts them.
func (f *fixture) carryOut(a disrupt.Action) []*node {
	added, to := f.launchFor(a), map[string]string{}
	for i, l := range a.Plan.Launch {
		for _, p := range l.Pods {
			to[p.Name] = added[i].Name
		}
	}
	for _, placed := range a.Plan.Existing {
		for _, p := range placed.Pods {
			to[p.Name] = placed.Node.Name
		}
	}
	for _, p := range f.pods {
		if node, ok := to[p.Name]; ok {
			p.Spec.NodeName = node
		}
	}
	gone := removed(a)
	f.nodes = slices.DeleteFunc(f.nodes, func(n *node) bool { return slices.Contains(gone, n.Name) })
	return added
}

func removed(actions ...disrupt.Action) (names []string) {
	for _, a := range actions {
		for _, n := range a.Remove {
			names = append(names, n.Name)
		}
	}
	return names
}

func summaries(r disrupt.Result) (out []string) {
	for _, a := range r.Actions {
		out = append(out, fmt.Sprintf("%s %v: %s", a.Key, removed(a), a.Change.Summary))
	}
	return out
}

func equal[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func annotated(value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: value}
		p.Status.StartTime = new(metav1.NewTime(thursday.Add(-time.Hour)))
	}
}

func spread(key string, when corev1.UnsatisfiableConstraintAction) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: when,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": p.Labels["app"]}}}}
	}
}

func apart(key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": p.Labels["app"]}}}}}}
	}
}
