package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// pool is a NodePool with its labels sorted by what decides them: the size, the
// place, the pool itself (fixed) or the pods that a node is bought for (open).
type pool struct {
	*karpv1.NodePool
	index  int
	class  *aks.AKSNodeClass
	weight int32
	// requirements include those that the template's labels imply.
	requirements []requirement
	minValues    []minValues
	fixed        map[string]string
	open         []string
	// unready says why the pool launches nothing, whatever its requirements.
	unready string
	// picksFamily is true if the pool names the sizes that it wants, burstable ones perhaps among them.
	picksFamily bool
}

type minValues struct {
	key   string
	count int
}

var (
	familyKeys = []string{aks.LabelSKUFamily, aks.LabelSKUSeries, aks.LabelSKUName, corev1.LabelInstanceTypeStable}
	sizeKeys   = append([]string{corev1.LabelArchStable, aks.LabelSKUVersion, aks.LabelSKUCPU, aks.LabelSKUMemory, aks.LabelAKSCPU,
		aks.LabelAKSMemory, aks.LabelAcceleratedNetworking, aks.LabelPremiumStorage, aks.LabelEphemeralOSMaxSize,
		aks.LabelGPUName, aks.LabelGPUManufacturer, aks.LabelGPUCount}, familyKeys...)
	placeKeys = slices.Collect(maps.Keys(catalog.PlacementLabels("", "")))
)

// unnamed stands for the name of a node that does not exist yet. No selector can hold it.
const unnamed = "(new node)"

func (p *Planner) poolList() []*pool {
	if p.pools == nil {
		for i, np := range p.Snapshot.Pools {
			p.pools = append(p.pools, p.newPool(i, np))
		}
	}
	return p.pools
}

func (p *Planner) pool(name string) *pool {
	pools := p.poolList()
	if i, ok := slices.BinarySearchFunc(pools, name, func(pl *pool, name string) int { return cmp.Compare(pl.Name, name) }); ok {
		return pools[i]
	}
	return nil
}

func (p *Planner) newPool(index int, np *karpv1.NodePool) *pool {
	template := &np.Spec.Template
	pl := &pool{NodePool: np, index: index, class: p.Snapshot.ClassOf(template.Spec.NodeClassRef)}
	if np.Spec.Weight != nil {
		pl.weight = *np.Spec.Weight
	}
	pl.unready = pl.readiness()
	pl.fixed = p.Catalog.ClassLabels(pl.class)
	delete(pl.fixed, aks.LabelMode)
	maps.Copy(pl.fixed, map[string]string{karpv1.NodePoolLabelKey: np.Name, corev1.LabelHostname: unnamed, nameField: unnamed,
		karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true"})
	for _, r := range equalities(template.Labels) {
		if slices.Contains(sizeKeys, r.key) || slices.Contains(placeKeys, r.key) || r.key == corev1.LabelOSStable || r.key == corev1.LabelTopologyRegion {
			pl.requirements = append(pl.requirements, r)
		} else {
			pl.fixed[r.key] = r.values[0]
		}
	}
	if _, ok := pl.fixed[aks.LabelMode]; !ok {
		pl.open = []string{aks.LabelMode}
		pl.requirements = append(pl.requirements, newRequirement(aks.LabelMode, corev1.NodeSelectorOpIn, "user", "system"))
	}
	for _, in := range template.Spec.Requirements {
		r := newRequirement(in.Key, in.Operator, in.Values...)
		pl.requirements = append(pl.requirements, r)
		_, fixed := pl.fixed[r.key]
		if !fixed && !karpv1.WellKnownLabels.Has(r.key) && r.op != corev1.NodeSelectorOpDoesNotExist && !slices.Contains(pl.open, r.key) {
			pl.open = append(pl.open, r.key)
		}
		if in.MinValues != nil && (slices.Contains(sizeKeys, r.key) || slices.Contains(placeKeys, r.key)) {
			pl.minValues = append(pl.minValues, minValues{r.key, *in.MinValues})
		}
	}
	pl.picksFamily = slices.ContainsFunc(pl.requirements, func(r requirement) bool {
		return r.op == corev1.NodeSelectorOpIn && slices.Contains(familyKeys, r.key)
	})
	return pl
}

func (pl *pool) readiness() string {
	ref := pl.Spec.Template.Spec.NodeClassRef
	switch {
	case pl.DeletionTimestamp != nil:
		return "it is being deleted"
	case cluster.IsAKS(ref) && pl.class == nil:
		return fmt.Sprintf("its AKSNodeClass %s does not exist", ref.Name)
	case pl.class != nil && pl.class.DeletionTimestamp != nil:
		return fmt.Sprintf("its AKSNodeClass %s is being deleted", ref.Name)
	}
	const ready = "Ready"
	if pl.class != nil {
		for _, c := range pl.class.Status.Conditions {
			if c.Type == ready && c.Status != metav1.ConditionTrue {
				return fmt.Sprintf("its AKSNodeClass %s is not Ready: %s", ref.Name, cmp.Or(c.Message, c.Reason))
			}
		}
	}
	for _, c := range pl.Status.Conditions {
		if c.Type == ready && c.Status != metav1.ConditionTrue {
			return "it is not Ready: " + cmp.Or(c.Message, c.Reason)
		}
	}
	return ""
}

func (pl *pool) static() bool { return pl.Spec.Replicas != nil }

// untolerated returns the first taint that keeps such a pod off, or nil. A lenient pod ignores PreferNoSchedule.
func untolerated(s *cluster.Shape, taints []corev1.Taint, lenient bool) *corev1.Taint {
	for i := range taints {
		if t := &taints[i]; (!lenient || t.Effect != corev1.TaintEffectPreferNoSchedule) && !s.Tolerates(t) {
			return t
		}
	}
	return nil
}

// openValues lists the values of an open key that the pool and term allow, the default first.
// Where neither lists any, a number is made up, as Karpenter does.
func (pl *pool) openValues(key string, term []requirement) (values []string) {
	all := slices.Concat(pl.requirements, term)
	var listed []string
	numbers := []string{"0"}
	for _, r := range all {
		if r.key != key {
			continue
		}
		if r.op == corev1.NodeSelectorOpIn {
			listed = append(listed, r.values...)
		}
		for _, v := range r.values {
			if n, err := strconv.Atoi(v); err == nil {
				numbers = append(numbers, v, strconv.Itoa(n+1))
			}
		}
	}
	if listed == nil {
		listed = numbers
	}
	for _, v := range listed {
		if allowsAll(all, key, v) && !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}

// label is a value that a pod needs for one of a pool's open keys.
type label struct {
	pool       *pool
	key, value string
}

// filter is one term as a pool sees it.
type filter struct {
	places places
	sized  []requirement
	labels []label
}

// compile returns a filter with no places if no node of the pool can meet term.
func (p *Planner) compile(pl *pool, term []requirement) filter {
	geo := p.geography()
	f := filter{places: geo.all}
	for _, r := range term {
		switch {
		case slices.Contains(sizeKeys, r.key):
			f.sized = append(f.sized, r)
		case slices.Contains(placeKeys, r.key):
			f.places &= geo.where(r)
		case slices.Contains(pl.open, r.key):
			values := pl.openValues(r.key, term)
			if len(values) == 0 {
				return filter{}
			}
			if l := (label{pl, r.key, values[0]}); !slices.Contains(f.labels, l) {
				f.labels = append(f.labels, l)
			}
		case !r.metBy(pl.fixed):
			return filter{}
		}
	}
	return f
}

// filters is a selection as a pool sees it.
type filters []filter

func (p *Planner) compileAll(pl *pool, s selection) (fs filters) {
	for _, term := range s {
		if f := p.compile(pl, term); f.places != 0 {
			fs = append(fs, f)
		}
	}
	return fs
}

// of returns where a size passes.
func (fs filters) of(size *catalog.Size) (where places) {
next:
	for i := range fs {
		for _, r := range fs[i].sized {
			if !r.metBy(size.Labels()) {
				continue next
			}
		}
		where |= fs[i].places
	}
	return where
}

// notes warns of requirements that look as if they chose sizes, and do not.
func (pl *pool) notes() (notes []string) {
	for _, key := range pl.open {
		if domain, _, _ := strings.Cut(key, "/"); strings.Contains(domain, "karpenter") || strings.Contains(domain, "amazonaws") {
			notes = append(notes, fmt.Sprintf("pool %s: %s filters nothing on Azure; it only becomes a label", pl.Name, key))
		}
	}
	return notes
}
