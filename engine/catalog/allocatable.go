package catalog

import (
	"cmp"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// EvictionMemory is the kubelet's hard eviction threshold, in bytes.
const EvictionMemory = 750 << 20

// Observation is the memory and CPU that a registered node reported.
type Observation struct{ CapacityMemory, AllocatableMemory, AllocatableMilliCPU int64 }

// KubeReserved returns what the kubelet holds back, by the Azure provider's formula.
// It feeds both the kubelet's flags and the planner.
func (s *Size) KubeReserved() cluster.Resources {
	inf := math.Inf(1)
	cores := tiered(float64(s.VCPUs), []tier{{1, .06}, {2, .04}, {4, .02}, {inf, .01}})
	gib := tiered(s.MemoryGiB, []tier{{4, .25}, {8, .2}, {16, .1}, {128, .06}, {inf, .02}})
	return cluster.Resources{MilliCPU: int64(1000 * cores), Memory: int64(1024*gib) << 20}
}

type tier struct{ upTo, rate float64 }

func tiered(amount float64, tiers []tier) (total float64) {
	from := 0.0
	for _, t := range tiers {
		// The conversion forbids a fused multiply-add, so every platform rounds alike.
		total += float64(max(0, min(amount, t.upTo)-from) * t.rate)
		from = t.upTo
	}
	return total
}

// Resources returns the capacity and allocatable of a node: an estimate, until a node of
// the size has reported its own. class may be nil.
func (c *Catalog) Resources(s *Size, class *aks.AKSNodeClass) (capacity, allocatable cluster.Resources) {
	var spec aks.Spec
	if class != nil {
		spec = class.Spec
	}
	memory := int64(s.MemoryGiB) << 30
	capacity = cluster.Resources{
		MilliCPU: int64(s.VCPUs) * 1000,
		Memory:   memory - int64(math.Ceil(float64(memory)*0.075)), // the hypervisor's and the kernel's share
		Pods:     int64(cmp.Or(spec.MaxPods, c.MaxPods, 250)),
		Storage:  int64(cmp.Or(spec.OSDiskSizeGB, 128)) * 1e9,
	}
	if s.GPUs > 0 {
		name := corev1.ResourceName(s.Labels()[aks.LabelGPUManufacturer] + ".com/gpu")
		capacity.Extended = []cluster.Amount{{Name: name, Value: int64(s.GPUs)}}
	}
	reserved := s.KubeReserved()
	allocatable = capacity
	allocatable.MilliCPU -= reserved.MilliCPU
	allocatable.Memory -= reserved.Memory + EvictionMemory
	if o, ok := c.Observed[s.Name]; ok {
		capacity.Memory, allocatable.Memory, allocatable.MilliCPU = o.CapacityMemory, o.AllocatableMemory, o.AllocatableMilliCPU
	}
	return capacity, allocatable
}

// Learn returns c with what the managed nodes of snap report: the least, where nodes of one
// size differ. Sizes that no longer have a node stay known. It returns c itself if nothing is new.
func (c *Catalog) Learn(snap *cluster.Snapshot) *Catalog {
	c = c.withClusterLabels(snap)
	seen := map[string]Observation{}
	for _, n := range snap.Nodes {
		if n.Object == nil || n.Pool == "" || n.Allocatable.Memory <= 0 || n.Allocatable.MilliCPU <= 0 {
			continue
		}
		o := Observation{max(n.Capacity.Memory, n.Allocatable.Memory), n.Allocatable.Memory, n.Allocatable.MilliCPU}
		for _, a := range n.Allocatable.Extended {
			if isHugePages(a.Name) {
				o.AllocatableMemory = 0 // says nothing about nodes without them
			}
		}
		if old, ok := seen[n.InstanceType()]; o.AllocatableMemory > 0 && (!ok || o.AllocatableMemory < old.AllocatableMemory) {
			seen[n.InstanceType()] = o
		}
	}
	news := false
	for name, o := range seen {
		news = news || c.Observed[name] != o
	}
	if !news {
		return c
	}
	for name, o := range c.Observed {
		if _, ok := seen[name]; !ok {
			seen[name] = o
		}
	}
	next := *c
	next.Observed = seen
	return &next
}

// withClusterLabels takes from the present nodes the labels that new ones will have too, unless Azure has
// said. AKS's own DaemonSets select on them, so without these their requests would be left out of plans.
func (c *Catalog) withClusterLabels(snap *cluster.Snapshot) *Catalog {
	if len(c.ClusterLabels) > 0 {
		return c
	}
	labels := map[string]string{}
	for _, n := range snap.Nodes {
		for _, key := range []string{aks.LabelCluster, aks.LabelDataplane} {
			if value, ok := n.Labels[key]; ok {
				labels[key] = value
			}
		}
	}
	if len(labels) == 0 {
		return c
	}
	next := *c
	next.ClusterLabels = labels
	return &next
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
