package lifecycle

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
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
		key := stableKey(r.Key)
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

func stableKey(key string) string { return cmp.Or(karpv1.NormalizedLabels[key], key) }

// allows reports whether a node's labels meet the claim's requirements and agree with its labels.
func allows(claim *karpv1.NodeClaim, labels map[string]string) bool {
	for key, value := range claim.Labels {
		if labels[key] != value {
			return false
		}
	}
	return !slices.ContainsFunc(claim.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return !meets(r, labels) })
}

func meets(r karpv1.NodeSelectorRequirementWithMinValues, labels map[string]string) bool {
	value, present := labels[stableKey(r.Key)]
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return present
	case corev1.NodeSelectorOpDoesNotExist:
		return !present
	}
	have, err := strconv.Atoi(value)
	if err != nil || len(r.Values) != 1 {
		return false
	}
	bound, err := strconv.Atoi(r.Values[0])
	return err == nil && (r.Operator == corev1.NodeSelectorOpGt && have > bound || r.Operator == corev1.NodeSelectorOpLt && have < bound ||
		r.Operator == karpv1.NodeSelectorOpGte && have >= bound || r.Operator == karpv1.NodeSelectorOpLte && have <= bound)
}
