package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources is a resource list as plain integers. Its methods never change Extended in place.
type Resources struct {
	MilliCPU int64 `json:"milliCPU"`
	// Memory and Storage (ephemeral) are bytes.
	Memory  int64 `json:"memory"`
	Storage int64 `json:"storage,omitempty"`
	Pods    int64 `json:"pods"`
	// Extended holds GPUs, huge pages and the like, sorted by name.
	Extended []Amount `json:"extended,omitempty"`
}

// Amount is a quantity of one extended resource.
type Amount struct {
	Name  corev1.ResourceName `json:"name"`
	Value int64               `json:"value"`
}

// ResourcesOf converts a list, rounding fractions up.
func ResourcesOf(list corev1.ResourceList) (r Resources) {
	for name, q := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = q.MilliValue()
		case corev1.ResourceMemory:
			r.Memory = q.Value()
		case corev1.ResourceEphemeralStorage:
			r.Storage = q.Value()
		case corev1.ResourcePods:
			r.Pods = q.Value()
		default:
			if !q.IsZero() {
				r.Extended = append(r.Extended, Amount{name, q.Value()})
			}
		}
	}
	slices.SortFunc(r.Extended, func(a, b Amount) int { return cmp.Compare(a.Name, b.Name) })
	return r
}

// List converts back, leaving out what is zero.
func (r Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	put := func(name corev1.ResourceName, q *resource.Quantity) {
		if !q.IsZero() {
			list[name] = *q
		}
	}
	put(corev1.ResourceCPU, resource.NewMilliQuantity(r.MilliCPU, resource.DecimalSI))
	put(corev1.ResourceMemory, resource.NewQuantity(r.Memory, resource.BinarySI))
	put(corev1.ResourceEphemeralStorage, resource.NewQuantity(r.Storage, resource.DecimalSI))
	put(corev1.ResourcePods, resource.NewQuantity(r.Pods, resource.DecimalSI))
	for _, a := range r.Extended {
		put(a.Name, resource.NewQuantity(a.Value, resource.DecimalSI))
	}
	return list
}

// Get returns the amount of a resource: millicores for CPU, else its own unit.
func (r Resources) Get(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return r.MilliCPU
	case corev1.ResourceMemory:
		return r.Memory
	case corev1.ResourceEphemeralStorage:
		return r.Storage
	case corev1.ResourcePods:
		return r.Pods
	}
	for _, a := range r.Extended {
		if a.Name == name {
			return a.Value
		}
	}
	return 0
}

// Add returns r + o.
func (r Resources) Add(o Resources) Resources {
	return r.combine(o, func(a, b int64) int64 { return a + b })
}

// Sub returns r - o, which may be negative.
func (r Resources) Sub(o Resources) Resources {
	return r.combine(o, func(a, b int64) int64 { return a - b })
}

// Max returns the larger amount of each resource.
func (r Resources) Max(o Resources) Resources {
	return r.combine(o, func(a, b int64) int64 { return max(a, b) })
}

func (r Resources) combine(o Resources, op func(a, b int64) int64) Resources {
	out := Resources{MilliCPU: op(r.MilliCPU, o.MilliCPU), Memory: op(r.Memory, o.Memory),
		Storage: op(r.Storage, o.Storage), Pods: op(r.Pods, o.Pods)}
	if len(r.Extended)+len(o.Extended) == 0 {
		return out
	}
	all := slices.Concat(r.Extended, o.Extended)
	slices.SortFunc(all, func(a, b Amount) int { return cmp.Compare(a.Name, b.Name) })
	for _, a := range slices.CompactFunc(all, func(a, b Amount) bool { return a.Name == b.Name }) {
		if v := op(r.Get(a.Name), o.Get(a.Name)); v != 0 {
			out.Extended = append(out.Extended, Amount{a.Name, v})
		}
	}
	return out
}

// Fits reports whether room holds r.
func (r Resources) Fits(room Resources) bool {
	return r.MilliCPU <= room.MilliCPU && r.Memory <= room.Memory && r.Storage <= room.Storage && r.Pods <= room.Pods &&
		!slices.ContainsFunc(r.Extended, func(a Amount) bool { return a.Value > room.Get(a.Name) })
}

// Percent is part's share of whole, rounded, and 0 of nothing.
func Percent(part, whole int64) int {
	if whole <= 0 {
		return 0
	}
	return int(float64(part)*100/float64(whole) + 0.5)
}
