// Package catalog holds what can be bought: sizes, prices, quota, back-offs, and what a node
// of each size gives to pods. A Catalog is immutable; a Store swaps one for the next.
package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Catalog is one region's offer at one moment.
type Catalog struct {
	Region string
	// Sizes is sorted by name. It stays the same slice until sizes or prices change.
	Sizes []*Size
	// Source says where the prices come from, such as "built-in", and PricesAsOf when.
	Source     string
	PricesAsOf time.Time
	// Estimated is true when sizes, zones or prices are not the subscription's own.
	Estimated bool
	// Quota is empty when it is unknown. See QuotaLeft.
	Quota     map[string]Quota
	QuotaAsOf time.Time
	// Blocks holds the back-offs, ended ones perhaps included.
	Blocks []Block
	// Observed is what registered nodes of each size really reported.
	Observed map[string]Observation
	// ClusterLabels are on every new node, such as those of the network plugin.
	ClusterLabels map[string]string
	// MaxPods is the default of the cluster's network mode; 0 means that of the overlay, 250.
	MaxPods int32
}

// New returns a catalogue of sizes, which it sorts.
func New(region string, sizes []*Size) *Catalog {
	slices.SortFunc(sizes, func(a, b *Size) int { return cmp.Compare(a.Name, b.Name) })
	return &Catalog{Region: region, Sizes: sizes}
}

// Size returns the size of that name, or nil.
func (c *Catalog) Size(name string) *Size {
	if i, ok := slices.BinarySearchFunc(c.Sizes, name, func(s *Size, name string) int { return cmp.Compare(s.Name, name) }); ok {
		return c.Sizes[i]
	}
	return nil
}

// ReadPin takes a size in any case and without Standard_, and a zone by its number, as lists show them.
func (c *Catalog) ReadPin(pin apis.Pin) (apis.Pin, error) {
	if pin.Zone != "" && pin.Zone != aks.NoZone {
		pin.Zone = c.ZoneLabel(pin.Zone)
	}
	if pin.InstanceType == "" {
		return pin, nil
	}
	for _, s := range c.Sizes {
		if strings.EqualFold(s.Name, pin.InstanceType) || strings.EqualFold(s.Name, "Standard_"+pin.InstanceType) {
			pin.InstanceType = s.Name
			return pin, nil
		}
	}
	return pin, fmt.Errorf("%s has no size %s: joiner skus lists those that it has", c.Region, pin.InstanceType)
}

// OfferingOf returns what a node is, or is meant to become. Its price is 0 when unknown.
func (c *Catalog) OfferingOf(n *cluster.Node) apis.Offering {
	if !n.Launched() && len(n.Offerings) > 0 {
		return n.Offerings[0]
	}
	o := apis.Offering{InstanceType: n.InstanceType(), Zone: n.Zone(), CapacityType: n.CapacityType()}
	if o.CapacityType == "" && o.InstanceType != "" {
		o.CapacityType = karpv1.CapacityTypeOnDemand
		if n.Labels[aks.LabelScaleSetPriority] == "spot" {
			o.CapacityType = karpv1.CapacityTypeSpot
		}
	}
	if s := c.Size(o.InstanceType); s != nil {
		o.PricePerHour = s.Price(o.CapacityType)
	}
	for _, bought := range n.Offerings {
		if o.PricePerHour == 0 && bought.InstanceType == o.InstanceType && bought.CapacityType == o.CapacityType {
			o.PricePerHour = bought.PricePerHour
		}
	}
	return o
}

// ZoneLabel turns an ARM zone such as 1 into a label such as westus2-1. A full name, as a
// catalogue of another cloud has them, is its own label.
func (c *Catalog) ZoneLabel(armZone string) string {
	if !isARMZone(armZone) {
		return armZone
	}
	return c.Region + "-" + armZone
}

func isARMZone(zone string) bool { return strings.Trim(zone, "0123456789") == "" }

// ARMZone is the reverse, and empty for a VM without a zone.
func ARMZone(label string) string {
	if label == aks.NoZone {
		return ""
	}
	return label[strings.LastIndex(label, "-")+1:]
}

// Labels returns the labels of a node of one offering, before its pool adds or overrides any.
// It is the union of ClassLabels, PlacementLabels and the size's own. class may be nil.
func (c *Catalog) Labels(s *Size, class *aks.AKSNodeClass, zone, capacityType string) map[string]string {
	labels := c.ClassLabels(class)
	maps.Copy(labels, s.Labels())
	maps.Copy(labels, PlacementLabels(zone, capacityType))
	return labels
}

// ClassLabels returns the labels that all nodes of a class share. class may be nil.
func (c *Catalog) ClassLabels(class *aks.AKSNodeClass) map[string]string {
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelTopologyRegion: c.Region,
		aks.LabelMode: "user", aks.LabelOSSKU: "Ubuntu", aks.LabelUltraSSD: "false"}
	maps.Copy(labels, c.ClusterLabels)
	if class != nil {
		labels[aks.LabelNodeClass] = class.Name
		if class.Spec.ImageFamily == aks.AzureLinux {
			labels[aks.LabelOSSKU] = aks.AzureLinux
		}
		if class.Spec.FIPSMode == aks.FIPS {
			labels[aks.LabelFIPS] = "true"
		}
		if class.Spec.StreamsArtifacts() {
			labels[aks.LabelArtifactStreaming] = "true"
		}
	}
	return labels
}

// PlacementLabels returns the labels that follow from a zone and a capacity type.
func PlacementLabels(zone, capacityType string) map[string]string {
	scope, priority := "zonal", "regular"
	if zone == aks.NoZone {
		scope = "regional"
	}
	if capacityType == karpv1.CapacityTypeSpot {
		priority = "spot"
	}
	return map[string]string{corev1.LabelTopologyZone: zone, karpv1.CapacityTypeLabelKey: capacityType,
		aks.LabelPlacementScope: scope, aks.LabelPriority: priority, aks.LabelScaleSetPriority: priority}
}
