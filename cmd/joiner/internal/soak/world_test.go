package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/endstate"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/view"
)

// world is one seed's cluster, with its engines and its auditor.
type world struct {
	*sandbox.Sandbox
	t        *testing.T
	seed     uint64
	api      client.Client
	timeline *timeline
	audit    *auditor
	engines  engines
	// running holds the sandbox, and faults the timers that end faults.
	running, faults sync.WaitGroup

	// replicas is what each workload's owner last asked for.
	replicas map[string]int32
	// seen is the View that the operator last looked at, and answers counts what they have said.
	seen    *view.View
	answers int
}

var (
	pools     = []string{"default", "spot"}
	workloads = []string{"web", "cart", "search", "ledger", "batch"}
	// Three series of small sizes make clusters of several nodes, and keep a seed cheap.
	offered = regexp.MustCompile(`^Standard_D(2|4|8)(as_v5|ds_v5|als_v6)$`)
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// between returns a duration from least to most, as likely in any order of magnitude.
func between(r *rand.Rand, least, most time.Duration) time.Duration {
	doublings := 1
	for least<<doublings < most {
		doublings++
	}
	low := least << r.IntN(doublings)
	return min(most, low+time.Duration(r.Int64N(int64(low)))).Truncate(time.Millisecond)
}

func newWorld(t *testing.T, seed int) *world {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	all := catalog.Builtin(catalog.BuiltinRegion)
	sizes := slices.DeleteFunc(slices.Clone(all.Sizes), func(s *catalog.Size) bool { return !offered.MatchString(s.Name) })
	s, err := sandbox.New(sandbox.Options{Catalog: catalog.New(all.Region, sizes)})
	if err != nil {
		t.Fatal(err)
	}
	w := &world{Sandbox: s, t: t, seed: uint64(seed), api: s.Cluster.Client("owner"), timeline: &timeline{}, replicas: map[string]int32{}}
	w.audit = newAuditor(s, w.timeline)
	s.Kubelets.PodStartup, s.Kubelets.PodShutdown = pick(r, 0, 2*time.Second, 20*time.Second), pick(r, 0, 5*time.Second)
	s.Azure.SetTiming(pick(r, emulator.Quick, emulator.Lifelike))
	s.Supervise(apis.SupervisionSpec{Preset: pick(r, apis.Automatic, apis.Automatic, apis.Guarded, apis.Supervised), SurgeFirst: r.IntN(3) == 0})
	s.Cluster.Add(randomPool(r, sample.DefaultPool()), randomPool(r, sample.SpotPool()))
	s.Cluster.Add(w.randomWorkloads(r)...)

	ctx, cancel := context.WithCancel(t.Context())
	w.running.Go(func() { s.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		w.faults.Wait()
		w.engines.running.Wait()
		w.running.Wait()
	})
	w.startEngine()
	return w
}

// The blackout is a budget of no nodes, which the auditor can judge without a cron parser.
const blackoutSchedule, blackoutHours = "0 0 * * *", 2

func randomPool(r *rand.Rand, pool *karpv1.NodePool) *karpv1.NodePool {
	spec := &pool.Spec
	spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse(pick(r, "16", "32", "200", "200"))}
	spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration(pick(r, "Never", "Never", "20h", "30h"))
	spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(pick(r, "0s", "30s", "5m"))
	spec.Disruption.Budgets = []karpv1.Budget{{Nodes: pick(r, "1", "2", "30%", "100%")}}
	if r.IntN(4) == 0 {
		spec.Disruption.Budgets = append(spec.Disruption.Budgets, karpv1.Budget{Nodes: "0", Schedule: new(blackoutSchedule),
			Duration: &metav1.Duration{Duration: blackoutHours * time.Hour}, Reasons: pick(r, nil, []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted})})
	}
	if r.IntN(4) == 0 {
		spec.Template.Spec.TerminationGracePeriod = &metav1.Duration{Duration: 20 * time.Minute}
	}
	if r.IntN(2) == 0 {
		spec.Template.Spec.Requirements = append(spec.Template.Spec.Requirements, karpv1.NodeSelectorRequirementWithMinValues{
			Key: "karpenter.azure.com/sku-cpu", Operator: corev1.NodeSelectorOpLt, Values: []string{"8"}})
	}
	return pool
}

func (w *world) randomWorkloads(r *rand.Rand) (objs []client.Object) {
	for _, name := range workloads {
		d := sample.Workload(corev1.NamespaceDefault, name, pick(r, "250m", "700m", "1500m", "3"), pick(r, "256Mi", "1Gi", "4Gi"))
		w.replicas[name] = pick[int32](r, 0, 1, 3)
		d.Spec.Replicas = new(w.replicas[name])
		switch pod := &d.Spec.Template; name {
		case "web":
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone,
				WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector}}
		case "cart":
			objs = append(objs, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: name},
				Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1))}})
		case "ledger":
			if r.IntN(3) == 0 {
				pod.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
			}
		case "batch":
			pod.Spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: "spot"}
		}
		objs = append(objs, d)
	}
	giant := sample.Workload(corev1.NamespaceDefault, "giant", "500", "1Gi")
	giant.Spec.Template.Labels[endstate.UnfitLabel], giant.Spec.Replicas = "true", new(r.Int32N(2))
	return append(objs, giant)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) say(format string, args ...any) { w.timeline.note("script", format, args...) }

func (w *world) patch(obj client.Object, format string, args ...any) {
	w.must(w.api.Patch(w.t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func deployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, Name: name}}
}

func nodePool(name string) *karpv1.NodePool {
	return &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (w *world) scale(name string, replicas int32) {
	w.say("scale %s to %d", name, replicas)
	w.replicas[name] = replicas
	w.patch(deployment(name), `{"spec":{"replicas":%d}}`, replicas)
}
