package main

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// state is a recipe for a fragmented cluster.
type state struct {
	name string
	// sizes are dealt out to the nodes, and requests (CPU, memory) to the workloads.
	sizes    []string
	requests [][2]string
	// fill is the mean share of a node that is requested.
	fill float64
	// Every spread-th workload is spread over zones, every apart-th keeps to one pod a node,
	// and every guarded-th has a PodDisruptionBudget. Zero means none.
	spread, apart, guarded int
}

var states = []state{
	// What an autoscaler leaves after a peak: the cheapest series, mostly idle.
	{name: "scaled-in", fill: .35, sizes: []string{"D4als_v6", "D8als_v6", "D8as_v5", "D16als_v6"},
		requests: [][2]string{{"250m", "512Mi"}, {"500m", "1Gi"}, {"500m", "512Mi"}, {"1", "2Gi"}, {"250m", "1Gi"}}},
	// A cluster that grew over years: dearer series, and workloads with the usual rules.
	{name: "mixed", fill: .55, spread: 3, guarded: 4, sizes: []string{"D4s_v5", "D8s_v3", "D8as_v5", "D16s_v5", "D4ds_v5", "D8als_v6"},
		requests: [][2]string{{"250m", "1Gi"}, {"500m", "2Gi"}, {"1", "1Gi"}, {"2", "4Gi"}, {"500m", "512Mi"}, {"1", "4Gi"}}},
	// Large pods that pack badly, some of which cannot share a node.
	{name: "large-pods", fill: .7, apart: 4, sizes: []string{"D8as_v5", "D16as_v5", "D16als_v6", "D32as_v5"},
		requests: [][2]string{{"3", "6Gi"}, {"5", "8Gi"}, {"2", "8Gi"}, {"1500m", "2Gi"}, {"4", "14Gi"}}},
}

const workloads = 30

// layout is a state worked out: the same for both engines.
type layout struct {
	nodes []plannedNode
	sets  []*appsv1.ReplicaSet
	pdbs  []*policyv1.PodDisruptionBudget
	pods  int
}

type plannedNode struct {
	size, zone string
	// pods holds an index into sets for each pod.
	pods []int
}

func (s state) layout(cat *catalog.Catalog, nodes int, seed uint64) (l layout) {
	every := func(n, i int) bool { return n > 0 && i%n == n-1 }
	var requests []cluster.Resources
	for i := range workloads {
		r := s.requests[i%len(s.requests)]
		d := sample.Workload(corev1.NamespaceDefault, fmt.Sprint("app-", i), r[0], r[1])
		spec := &d.Spec.Template.Spec
		if every(s.spread, i) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector}}
		}
		if every(s.apart, i) {
			spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: d.Spec.Selector}}}}
		}
		if every(s.guarded, i) {
			l.pdbs = append(l.pdbs, &policyv1.PodDisruptionBudget{ObjectMeta: *d.ObjectMeta.DeepCopy(),
				Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.Spec.Selector, MaxUnavailable: new(intstr.FromString("25%"))}})
		}
		l.sets = append(l.sets, &appsv1.ReplicaSet{ObjectMeta: d.ObjectMeta,
			Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: d.Spec.Selector, Template: d.Spec.Template}})
		requests = append(requests, cluster.ShapeOf(&corev1.Pod{Spec: *spec}).Requests)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	inZone := [workloads][3]int{}
	for i := range nodes {
		n := plannedNode{size: "Standard_" + s.sizes[random.IntN(len(s.sizes))], zone: sample.Zone(cat, i)}
		_, room := cat.Resources(cat.Size(n.size), nil)
		share := min(s.fill*(0.5+random.Float64()), .9)
		room.MilliCPU, room.Memory = int64(float64(room.MilliCPU)*share), int64(float64(room.Memory)*share)
		here := map[int]bool{}
		for range 2 * workloads {
			w := random.IntN(workloads)
			zones := &inZone[w]
			if requests[w].Fits(room) && (!every(s.apart, w) || !here[w]) && (!every(s.spread, w) || zones[i%3] == min(zones[0], zones[1], zones[2])) {
				n.pods, room, here[w] = append(n.pods, w), room.Sub(requests[w]), true
				zones[i%3]++
				*l.sets[w].Spec.Replicas++
				l.pods++
			}
		}
		l.nodes = append(l.nodes, n)
	}
	return l
}

// pod makes a replica that is bound already. Its ReplicaSet adopts it.
func (l layout) pod(set int, node string) *corev1.Pod {
	template := l.sets[set].Spec.Template.DeepCopy()
	template.Spec.NodeName = node
	return &corev1.Pod{Spec: template.Spec,
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, GenerateName: l.sets[set].Name + "-", Labels: template.Labels}}
}
