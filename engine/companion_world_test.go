package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/awslabs/operatorpkg/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

// beside is a simulated cluster with a stand-in for Karpenter, which launches and removes the nodes
// of NodeClaims and decides nothing. The end-to-end tests have the real one.
type beside struct {
	*testing.T
	*sim.Cluster
	api      client.Client
	kubelets *sim.Kubelets
	// original is pool default as its owner wrote it.
	original *karpv1.NodePool
	// refuses makes every launch fail.
	refuses atomic.Bool
	joiners int
}

var (
	besideCatalog = catalog.Builtin(catalog.BuiltinRegion)
	besideCRDs    = sync.OnceValue(func() (crds []*apiextensionsv1.CustomResourceDefinition) {
		for _, text := range slices.Concat(apis.OwnCRDs(), apis.KarpenterCRDs()) {
			crds = append(crds, &apiextensionsv1.CustomResourceDefinition{})
			if err := yaml.Unmarshal(text, crds[len(crds)-1]); err != nil {
				panic(err)
			}
		}
		return crds
	})
)

// besideKarpenter runs test on a cluster with pool default, whose one node runs two pods of web.
func besideKarpenter(t *testing.T, test func(*beside)) {
	synctest.Test(t, func(t *testing.T) {
		b := &beside{T: t, Cluster: sim.New()}
		for _, crd := range besideCRDs() {
			b.Add(crd.DeepCopy())
		}
		var err error
		b.api, err = cluster.NewClient(b.Config("karpenter"))
		b.must(err)
		b.kubelets = sim.NewKubelets(b.Config("kubelet"))
		changed := make(chan struct{}, 1)
		b.Observe(func(before, after client.Object) {
			if slices.ContainsFunc([]client.Object{before, after}, func(o client.Object) bool {
				return o != nil && o.GetObjectKind().GroupVersionKind().Kind == "NodeClaim"
			}) {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		})
		var wg sync.WaitGroup
		t.Cleanup(wg.Wait)
		wg.Go(func() { b.Cluster.Run(t.Context()) })
		wg.Go(func() { b.kubelets.Run(t.Context()) })
		wg.Go(func() {
			for {
				select {
				case <-t.Context().Done():
					return
				case <-changed:
					if b.reconcile() != nil {
						time.AfterFunc(time.Second, func() { changed <- struct{}{} })
					}
				}
			}
		})
		b.original = b.addPool("default")
		b.addClaim("default-first", "Standard_D8as_v5")
		b.deploy("web", 2, "1", nil)
		time.Sleep(time.Minute)
		test(b)
	})
}

func (b *beside) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *beside) addPool(name string) *karpv1.NodePool {
	pool := &karpv1.NodePool{}
	b.must(yaml.Unmarshal([]byte(`
metadata: {name: `+name+`, annotations: {karpenter.sh/nodepool-hash: "theirs", karpenter.sh/nodepool-hash-version: v9}}
spec:
  limits: {cpu: 100}
  disruption: {consolidateAfter: Never}
  template:
    metadata: {labels: {team: shop}}
    spec:
      expireAfter: 10h
      nodeClassRef: {group: example.com, kind: OtherNodeClass, name: default}
      requirements:
      - {key: karpenter.azure.com/sku-series, operator: In, values: [Das_v5]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}`), pool))
	b.must(b.api.Create(b.Context(), pool))
	return pool
}

func (b *beside) addClaim(name, size string) {
	claim := b.original.Spec.Template.DeepCopy().ToNodeClaim()
	claim.Name, claim.Labels[karpv1.NodePoolLabelKey] = name, "default"
	claim.Spec.Requirements = append(claim.Spec.Requirements,
		karpv1.NodeSelectorRequirementWithMinValues{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{size}})
	b.must(b.api.Create(b.Context(), claim))
}

func (b *beside) deploy(name string, replicas int32, cpu string, selector map[string]string) {
	labels := map[string]string{"app": name}
	b.must(b.api.Create(b.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{NodeSelector: selector, Containers: []corev1.Container{{
			Name: name, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}}}},
	}}))
}

func (b *beside) machine(name, sizeName string, more map[string]string) *corev1.Node {
	size := besideCatalog.Size(sizeName)
	capacity, allocatable := besideCatalog.Resources(size, nil)
	labels := besideCatalog.Labels(size, nil, "westus2-1", karpv1.CapacityTypeOnDemand)
	maps.Copy(labels, more)
	labels[corev1.LabelHostname] = name
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{ProviderID: "test://" + name},
		Status: corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()}}
}

// addAgentPool adds nodes of a scale set that Cluster Autoscaler manages.
func (b *beside) addAgentPool(name string, count int) (nodes []string) {
	set := "aks-" + name + "-123-vmss"
	for i := range count {
		nodes = append(nodes, fmt.Sprintf("%s%06d", set, i))
		b.must(b.kubelets.Join(b.Context(), b.machine(nodes[i], "Standard_D4s_v3", map[string]string{aks.LabelAgentPool: name, "team": "shop"})))
	}
	b.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: cluster.AutoscalerStatus}, Data: map[string]string{"status": "nodeGroups:\n- name: " + set}})
	return nodes
}

const besideBoot = 20 * time.Second

// reconcile returns an error while it has more to do.
func (b *beside) reconcile() (again error) {
	ctx := b.Context()
	var claims karpv1.NodeClaimList
	var nodes corev1.NodeList
	if errors.Join(b.api.List(ctx, &claims), b.api.List(ctx, &nodes, client.HasLabels{karpv1.NodePoolLabelKey})) != nil {
		return nil // the test is over
	}
	for _, node := range nodes.Items {
		if !slices.ContainsFunc(claims.Items, func(c karpv1.NodeClaim) bool { return "aks-"+c.Name == node.Name }) {
			again = errors.Join(again, b.api.Delete(ctx, &node))
		}
	}
	for _, claim := range claims.Items {
		i := slices.IndexFunc(claim.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
			return r.Key == corev1.LabelInstanceTypeStable
		})
		node := b.machine("aks-"+claim.Name, claim.Spec.Requirements[i].Values[0], claim.Labels)
		reached := func(step string, is metav1.ConditionStatus, reason string) {
			claim.Status.Conditions = append(claim.Status.Conditions, status.Condition{Type: step, Status: is, Reason: reason, Message: reason, LastTransitionTime: metav1.Now()})
			again = errors.Join(again, b.api.Status().Update(ctx, &claim))
		}
		switch steps := len(claim.Status.Conditions); {
		case steps == 0 && b.refuses.Load():
			reached(karpv1.ConditionTypeLaunched, metav1.ConditionUnknown, "LaunchFailed")
		case steps == 0:
			claim.Status.ProviderID, claim.Status.Capacity, claim.Status.Allocatable = node.Spec.ProviderID, node.Status.Capacity, node.Status.Allocatable
			reached(karpv1.ConditionTypeLaunched, metav1.ConditionTrue, "Launched")
		case steps > 1 || claim.Status.ProviderID == "":
		case time.Since(claim.CreationTimestamp.Time) < besideBoot:
			again = errors.New("booting")
		default:
			node.Annotations, node.Spec.Taints = claim.Annotations, claim.Spec.Taints
			again = errors.Join(again, b.kubelets.Join(ctx, node))
			reached(karpv1.ConditionTypeInitialized, metav1.ConditionTrue, "Initialized")
		}
	}
	return again
}

// besideJoiner is one process.
type besideJoiner struct {
	*engine.Engine
	b    *beside
	user string
	// quit ends it in good order. dead cuts it off from the API server, as a kill does.
	quit func()
	dead atomic.Bool
}

func (b *beside) start(host engine.Host) *besideJoiner {
	b.joiners++
	j := &besideJoiner{b: b, user: fmt.Sprint("joiner-", b.joiners)}
	b.Intercept(func(r sim.Request) error {
		if r.User == j.user && j.dead.Load() {
			return errors.New("killed")
		}
		return nil
	})
	var err error
	j.Engine, err = engine.New(engine.Config{REST: b.Config(j.user), Catalog: catalog.NewStore(besideCatalog), Host: host})
	b.must(err)
	ctx, cancel := context.WithCancel(b.Context())
	var wg sync.WaitGroup
	wg.Go(func() { j.Run(ctx) })
	j.quit = func() {
		cancel()
		wg.Wait()
	}
	b.Cleanup(j.quit)
	j.shows("a plan", func(v *view.View) bool { return v.Banner.Planned })
	return j
}

func (j *besideJoiner) kill() {
	j.dead.Store(true)
	j.quit()
}

// dieAfter cuts the process off as its nth write from now is stored, before it hears so.
func (j *besideJoiner) dieAfter(n int32) {
	var writes atomic.Int32
	j.b.InterceptReply(func(r sim.Request) error {
		if r.User == j.user && r.IsWrite() && r.Resource != "leases" && r.Resource != "events" && writes.Add(1) == n {
			j.dead.Store(true)
			return errors.New("killed")
		}
		return nil
	})
}

func (j *besideJoiner) do(intent view.Intent) string {
	j.b.Helper()
	_, id, err := j.Submit(j.b.Context(), intent)
	j.b.must(err)
	return id
}

func (j *besideJoiner) shows(what string, is func(*view.View) bool) *view.View {
	j.b.Helper()
	ctx, cancel := context.WithTimeout(j.b.Context(), 10*time.Minute)
	defer cancel()
	v, err := j.Await(ctx, is)
	if err != nil {
		text, _ := yaml.Marshal([]any{v.Banner, v.Alerts, v.Pending, v.History})
		j.b.Fatalf("the view never showed %s:\n%s", what, text)
	}
	return v
}

func (j *besideJoiner) alerts(text string) *view.View {
	j.b.Helper()
	return j.shows("the alert "+text, func(v *view.View) bool {
		return slices.ContainsFunc(v.Alerts, func(a view.Alert) bool { return strings.Contains(a.Text, text) })
	})
}

func (j *besideJoiner) ends(id string, phase apis.Phase) {
	j.b.Helper()
	j.shows(id+" as "+string(phase), func(v *view.View) bool {
		return slices.ContainsFunc(v.History, func(e view.Event) bool { return e.ID == id && e.Proposal.Status.Phase == phase })
	})
}

// resume does what the command does.
func (b *beside) resume() {
	b.Helper()
	j := b.start(engine.Command)
	j.do(view.Resume{})
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()
	b.must(j.SeeThrough(ctx, func(string) {}))
	j.quit()
}

func (b *beside) pool(name string) *karpv1.NodePool {
	pool := &karpv1.NodePool{}
	b.must(b.api.Get(b.Context(), client.ObjectKey{Name: name}, pool))
	return pool
}

func (b *beside) expectHeld(name string) {
	b.Helper()
	if spec := b.pool(name).Spec; !new(spec.Limits[corev1.ResourceCPU]).IsZero() || !slices.ContainsFunc(spec.Disruption.Budgets, func(b karpv1.Budget) bool { return b.Nodes == "0" }) {
		b.Fatalf("pool %s is not held: %v, %v", name, spec.Limits, spec.Disruption.Budgets)
	}
}

func (b *beside) expectReleased(name string) {
	b.Helper()
	if pool := b.pool(name); !equality.Semantic.DeepEqual(pool.Spec, b.original.Spec) || !maps.Equal(pool.Annotations, b.original.Annotations) {
		b.Fatalf("pool %s is not as it was: %v, %v, %v", name, pool.Spec.Limits, pool.Spec.Disruption.Budgets, pool.Annotations)
	}
}

func (b *beside) claims() []karpv1.NodeClaim {
	var claims karpv1.NodeClaimList
	b.must(b.api.List(b.Context(), &claims))
	return claims.Items
}

// expectTidy checks that every pod runs, that no mark of joiner's is left, and that exactly these nodes are cordoned.
func (b *beside) expectTidy(cordoned ...string) {
	b.Helper()
	time.Sleep(time.Minute)
	var nodes corev1.NodeList
	var pods corev1.PodList
	b.must(errors.Join(b.api.List(b.Context(), &nodes), b.api.List(b.Context(), &pods)))
	for _, n := range nodes.Items {
		if n.Spec.Unschedulable != slices.Contains(cordoned, n.Name) || n.Annotations[karpv1.DoNotDisruptAnnotationKey] != "" ||
			slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "joiner.sh/") }) {
			b.Errorf("node %s is left with %+v, do-not-disrupt=%s", n.Name, n.Spec, n.Annotations[karpv1.DoNotDisruptAnnotationKey])
		}
	}
	for _, p := range pods.Items {
		if p.Status.Phase != corev1.PodRunning || slices.Contains(cordoned, p.Spec.NodeName) {
			b.Errorf("pod %s is %s on %q", p.Name, p.Status.Phase, p.Spec.NodeName)
		}
	}
}
