package lifecycle

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// candidates lists what may be launched for a claim, best first, or says why nothing may.
func candidates(cat *catalog.Catalog, n *cluster.Node, class *aks.AKSNodeClass) (offerings []apis.Offering, whyNone string) {
	if _, approved := n.Claim.Annotations[apis.OfferingsAnnotation]; approved {
		return n.Offerings, "its " + apis.OfferingsAnnotation + " annotation lists no offering"
	}
	requests := cluster.ResourcesOf(n.Claim.Spec.Resources.Requests)
	for _, size := range cat.Sizes {
		if _, room := cat.Resources(size, class); size.Unfit(class) != "" || !requests.Fits(room) {
			continue
		}
		zones := []string{}
		for _, zone := range size.Zones {
			zones = append(zones, cat.ZoneLabel(zone))
		}
		for _, capacityType := range []string{karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand} {
			for _, zone := range append(zones, aks.NoZone) {
				o := apis.Offering{InstanceType: size.Name, Zone: zone, CapacityType: capacityType, PricePerHour: size.Price(capacityType)}
				if o.PricePerHour > 0 && allows(n.Claim, nodeLabels(cat, n.Claim, class, o)) {
					offerings = append(offerings, o)
				}
			}
		}
	}
	slices.SortStableFunc(offerings, func(a, b apis.Offering) int { return cmp.Compare(a.PricePerHour, b.PricePerHour) })
	return offerings, "no size meets its requirements and holds its requests"
}

// obstacle says why an offering is not worth trying now, or is empty.
func obstacle(cat *catalog.Catalog, o apis.Offering) string {
	size := cat.Size(o.InstanceType)
	if size == nil {
		return "it is not in the catalogue"
	}
	if block := cat.Blocked(size, o.Zone, o.CapacityType, time.Now()); block != nil {
		return block.Reason
	}
	return ""
}

// nodeLabels returns all the labels of a claim's node. What is true of the VM wins over what the claim says.
func nodeLabels(cat *catalog.Catalog, claim *karpv1.NodeClaim, class *aks.AKSNodeClass, o apis.Offering) map[string]string {
	labels := cat.ClassLabels(class)
	for _, r := range claim.Spec.Requirements {
		key := cmp.Or(karpv1.NormalizedLabels[r.Key], r.Key)
		chosen := key == aks.LabelMode || !karpv1.WellKnownLabels.Has(key) && labels[key] == "" && key != corev1.LabelHostname
		if chosen && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 && !slices.Contains(r.Values, labels[key]) {
			labels[key] = r.Values[0]
		}
	}
	maps.Copy(labels, claim.Labels)
	labels[corev1.LabelInstanceTypeStable] = o.InstanceType
	if size := cat.Size(o.InstanceType); size != nil {
		maps.Copy(labels, size.Labels())
	}
	maps.Copy(labels, catalog.PlacementLabels(o.Zone, o.CapacityType))
	return labels
}

// allows reports whether a node's labels meet the claim's requirements and agree with its labels.
func allows(claim *karpv1.NodeClaim, labels map[string]string) bool {
	for key, value := range claim.Labels {
		if labels[key] != value {
			return false
		}
	}
	_, ok := plan.Satisfies(labels, claim.Spec.Requirements)
	return ok
}
