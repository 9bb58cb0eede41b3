package plan

import (
	"iter"
	"math/bits"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// places is a set of pairs of a zone and a capacity type. Bit 2z is on-demand in zone z, and the
// next is spot. Zone 0 is that of VMs without one.
type places uint32

const (
	onDemandPlaces places = 0x55555555
	spotPlaces            = onDemandPlaces << 1
	zoneless       places = 3
	// maxZones is what the bits hold. No Azure region has more than four.
	maxZones = 15
)

func (ps places) each() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := ps; rest != 0 && yield(rest.first()); {
			rest &= rest - 1
		}
	}
}

func (ps places) first() int { return bits.TrailingZeros32(uint32(ps)) }

func capacityTypeAt(place int) string {
	if place%2 == 1 {
		return karpv1.CapacityTypeSpot
	}
	return karpv1.CapacityTypeOnDemand
}

// geography numbers a catalogue's places.
type geography struct {
	armZones []string
	zones    []string
	labels   []map[string]string
	all      places
}

func (p *Planner) geography() *geography {
	if p.geo != nil {
		return p.geo
	}
	g := &geography{zones: []string{aks.NoZone}}
	for _, s := range p.Catalog.Sizes {
		for _, z := range s.Zones {
			if !slices.Contains(g.armZones, z) && len(g.armZones) < maxZones {
				g.armZones = append(g.armZones, z)
			}
		}
	}
	slices.Sort(g.armZones)
	for _, z := range g.armZones {
		g.zones = append(g.zones, p.Catalog.ZoneLabel(z))
	}
	for place := range 2 * len(g.zones) {
		g.labels = append(g.labels, catalog.PlacementLabels(g.zone(place), capacityTypeAt(place)))
		g.all |= 1 << place
	}
	p.geo = g
	return g
}

func (g *geography) zone(place int) string { return g.zones[place/2] }

func (g *geography) where(r requirement) (ps places) {
	for place, labels := range g.labels {
		if r.metBy(labels) {
			ps |= 1 << place
		}
	}
	return ps
}

// offered returns where a size is sold at a known price.
func (g *geography) offered(s *catalog.Size) places {
	ps := zoneless
	for _, z := range s.Zones {
		ps |= zoneless << (2 * (slices.Index(g.armZones, z) + 1))
	}
	if s.OnDemand <= 0 {
		ps &^= onDemandPlaces
	}
	if s.Spot <= 0 {
		ps &^= spotPlaces
	}
	return ps
}
