package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// overlay is a NodeOverlay that has not been found invalid.
type overlay struct {
	*karpv1alpha1.NodeOverlay
	selection selection
	weight    int32
}

// overlayList is in order of precedence: by weight, then by name descending.
func (p *Planner) overlayList() []*overlay {
	if p.overlays != nil {
		return p.overlays
	}
	p.overlays = []*overlay{}
next:
	for _, in := range slices.Backward(p.Snapshot.Overlays) {
		for _, c := range in.Status.Conditions {
			if c.Status == metav1.ConditionFalse {
				continue next
			}
		}
		o := &overlay{NodeOverlay: in, selection: selection{nil}}
		for _, r := range in.Spec.Requirements {
			o.selection[0] = append(o.selection[0], newRequirement(r.Key, r.Operator, r.Values...))
		}
		if in.Spec.Weight != nil {
			o.weight = *in.Spec.Weight
		}
		p.overlays = append(p.overlays, o)
	}
	slices.SortStableFunc(p.overlays, func(a, b *overlay) int { return cmp.Compare(b.weight, a.weight) })
	return p.overlays
}

// overlaidPrice applies the first overlay that sets a price. Adjustments do not stack.
func overlaidPrice(list apis.Price, overlays []*overlay) apis.Price {
	for _, o := range overlays {
		text := cmp.Or(o.Spec.Price, o.Spec.PriceAdjustment)
		if text == nil {
			continue
		}
		number, percent := strings.CutSuffix(*text, "%")
		n, err := strconv.ParseFloat(number, 64)
		switch {
		case err != nil:
			continue
		case o.Spec.Price != nil:
			return apis.Price(max(0, n))
		case percent:
			n *= float64(list) / 100
		}
		return max(0, list+apis.Price(n)).Round()
	}
	return list
}

// overlaidResources returns the extended resources that overlays add: of each, the first one's amount.
func overlaidResources(overlays []*overlay) (added cluster.Resources) {
	for _, o := range overlays {
		for _, a := range cluster.ResourcesOf(o.Spec.Capacity).Extended {
			if added.Get(a.Name) == 0 {
				added = added.Add(cluster.Resources{Extended: []cluster.Amount{a}})
			}
		}
	}
	return added
}
