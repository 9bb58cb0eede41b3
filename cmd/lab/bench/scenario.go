//go:build unix

package main

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// input is an empty cluster with pools, DaemonSets and pending pods.
type input struct {
	rng                *rand.Rand
	class              *aks.AKSNodeClass
	pools              []*karpv1.NodePool
	daemons, workloads []*workload
}

type workload struct {
	name     string
	replicas int
	spec     corev1.PodSpec
}

var scenarios = map[string]func(*input, int){
	"inflate": inflate, "services": services, "lopsided": lopsided, "spread": spread, "pools": pools, "distinct": distinct,
}

func generate(j job) (*input, error) {
	scenario := scenarios[j.Scenario]
	if scenario == nil {
		return nil, fmt.Errorf("no scenario %q; there are %v", j.Scenario, slices.Sorted(maps.Keys(scenarios)))
	}
	in := &input{rng: rand.New(rand.NewPCG(j.Seed, 0)), class: &aks.AKSNodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}
	for i, r := range []request{{100, 100}, {50, 250}, {30, 80}} {
		d := &workload{name: fmt.Sprint("agent-", i), spec: r.spec()}
		d.spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		in.daemons = append(in.daemons, d)
	}
	scenario(in, j.Pods)
	if j.Capped {
		for _, pool := range in.pools {
			require(pool, aks.LabelSKUCPU, corev1.NodeSelectorOpLt, "65")
		}
	}
	return in, nil
}

// inflate is one Deployment of one-core pods.
func inflate(in *input, pods int) {
	in.pool("default", karpv1.CapacityTypeOnDemand, "amd64", "D")
	in.add(pods, request{1000, 1500})
}

// services is many Deployments with the round requests that people write.
func services(in *input, pods int) {
	in.general()
	in.deployments(pods, 150, in.service, nil)
}

// lopsided mixes pods that want cores, pods that want memory, and tiny ones that run into maxPods.
func lopsided(in *input, pods int) {
	in.general()
	in.class.Spec.MaxPods = 110
	in.deployments(pods/3, 150, func() request { n := in.between(2, 6); return request{1000 * n, 768 * n} }, nil)
	in.deployments(pods/5, 150, func() request { n := in.between(1, 8); return request{250 * n, 3072 * n} }, nil)
	in.deployments(pods-pods/3-pods/5, 150, func() request { n := in.between(1, 5); return request{20 * n, 32 * n} }, nil)
}

// spread gives four Deployments in five a rule about zones, hosts or both.
func spread(in *input, pods int) {
	require(in.general(), corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, region+"-1", region+"-2", region+"-3")
	in.deployments(pods, 30, in.service, func(w *workload) {
		own := &metav1.LabelSelector{MatchLabels: w.labels()}
		over := func(key string, skew int32) {
			w.spec.TopologySpreadConstraints = append(w.spec.TopologySpreadConstraints,
				corev1.TopologySpreadConstraint{TopologyKey: key, MaxSkew: skew, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own})
		}
		kind := len(in.workloads) % 5
		if kind >= 1 && kind <= 3 {
			over(corev1.LabelTopologyZone, 1)
		}
		if kind >= 3 {
			over(corev1.LabelHostname, 2)
		}
		if kind == 2 {
			w.spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: own}}}}
		}
	})
}

// pools prefers spot to on-demand, and has tainted pools for arm64 and for GPUs.
func pools(in *input, pods int) {
	in.general().Spec.Weight = new(int32(10))
	in.pool("spot", karpv1.CapacityTypeSpot, "amd64", "D", "E", "F").Spec.Weight = new(int32(50))
	dedicate := func(pool *karpv1.NodePool) func(*workload) {
		pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: pool.Name, Effect: corev1.TaintEffectNoSchedule}}
		return func(w *workload) {
			w.spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: pool.Name}
			w.spec.Tolerations = []corev1.Toleration{{Key: pool.Name, Operator: corev1.TolerationOpExists}}
		}
	}
	onGPU := dedicate(in.pool("gpu", karpv1.CapacityTypeOnDemand, "amd64", "N"))
	in.deployments(pods/50, 20, func() request { n := in.between(2, 6); return request{1000 * n, 4096 * n} }, func(w *workload) {
		onGPU(w)
		w.spec.NodeSelector[aks.LabelGPUName] = "T4"
		w.spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
	})
	in.deployments(pods/6, 150, in.service, dedicate(in.pool("arm", karpv1.CapacityTypeOnDemand, "arm64", "D", "E")))
	in.deployments(pods/3, 150, in.service, func(w *workload) {
		w.spec.NodeSelector = map[string]string{karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand}
	})
	in.deployments(pods-pods/50-pods/6-pods/3, 150, in.service, nil)
}

// distinct gives every pod requests of its own, as a vertical autoscaler would.
func distinct(in *input, pods int) {
	in.general()
	for range pods {
		cpu := in.around(400, 0.9, 10, 8000)
		in.add(1, request{cpu, in.around(2.5*float64(cpu), 0.7, 32, 32768)})
	}
}

type request struct{ milliCPU, mib int }

func (r request) spec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(r.milliCPU), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(r.mib)<<20, resource.BinarySI),
	}}}}}
}

func (in *input) between(low, high int) int { return low + in.rng.IntN(high-low+1) }

// around draws from a log-normal distribution, cut off at both ends.
func (in *input) around(median, sigma float64, low, high int) int {
	return min(high, max(low, int(median*math.Exp(sigma*in.rng.NormFloat64()))))
}

func (in *input) service() request {
	cpu := in.around(330, 0.9, 50, 4000) / 50 * 50
	return request{cpu, in.around(2.7*float64(cpu), 0.7, 64, 16384) / 64 * 64}
}

func (in *input) add(replicas int, r request) *workload {
	w := &workload{name: fmt.Sprint("app-", len(in.workloads)), replicas: replicas, spec: r.spec()}
	in.workloads = append(in.workloads, w)
	return w
}

// deployments divides pods among Deployments of about ten replicas.
func (in *input) deployments(pods, most int, size func() request, edit func(*workload)) {
	for pods > 0 {
		w := in.add(in.around(7, 0.9, 1, min(most, pods)), size())
		if pods -= w.replicas; edit != nil {
			edit(w)
		}
	}
}

func (in *input) general() *karpv1.NodePool {
	return in.pool("default", karpv1.CapacityTypeOnDemand, "amd64", "D", "E", "F")
}

func (in *input) pool(name, capacityType, arch string, families ...string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: aks.GroupVersion.Group, Kind: aks.Kind, Name: in.class.Name}
	require(pool, karpv1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, capacityType)
	require(pool, corev1.LabelArchStable, corev1.NodeSelectorOpIn, arch)
	require(pool, aks.LabelSKUFamily, corev1.NodeSelectorOpIn, families...)
	in.pools = append(in.pools, pool)
	return pool
}

func require(pool *karpv1.NodePool, key string, op corev1.NodeSelectorOperator, values ...string) {
	list := &pool.Spec.Template.Spec.Requirements
	*list = append(*list, karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: op, Values: values})
}

// pods makes each pod afresh, as a watch would deliver it.
func (in *input) pods(yield func(*corev1.Pod) bool) {
	for _, w := range in.workloads {
		for i := range w.replicas {
			if !yield(w.pod(i)) {
				return
			}
		}
	}
}

func (w *workload) labels() map[string]string { return map[string]string{"app": w.name} }

func (w *workload) pod(ordinal int) *corev1.Pod {
	name := fmt.Sprintf("%s-%d", w.name, ordinal)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Labels: w.labels()},
		Spec:       *w.spec.DeepCopy(),
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}},
	}
}

func (w *workload) daemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: w.name},
		Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: w.labels()}, Spec: w.spec}}}
}
