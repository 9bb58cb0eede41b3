package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
)

// The resources as the packer numbers them. Extended ones follow, and share the last if they are many.
const (
	dimCPU = iota
	dimMemory
	dimPods
	dimStorage
	dimDisks
	dimExtended
)

const (
	// largeVCPUs is the size above which nodes must save largePremium of a plan's price to be chosen.
	largeVCPUs, largePremium = 64, 0.01
	// nodeCost breaks ties in favour of fewer nodes. It is below the step of any price.
	nodeCost = 1e-7
	// prepaidShare of the list price is what a reservation is taken to cost, so that it is used first but not idly.
	prepaidShare = 1e-3
)

// offer is a size in a pool, in all the places where it has one capacity type, price and room.
type offer struct {
	// room is what daemons leave to pods.
	room pack.Vec
	// cost is what the search minimises: the price, with the planner's leanings.
	cost  float64
	price apis.Price
	// tier comes before cost: pool weight, and within a weight the shunned sizes last. rank is the place in that order.
	tier, rank      int
	pool            *pool
	size            *catalog.Size
	places, blocked places
	prepaid         bool
	// shunned is why the size is only a last resort, or empty.
	shunned               string
	capacity, allocatable cluster.Resources
	daemons               *daemonSet
	// draws is set by drawsOf.
	draws []draw
}

// daemonSet is the daemons that run on a node. They are shared, as few such sets exist.
type daemonSet struct {
	shapes   []*cluster.Shape
	requests cluster.Resources
	plus     map[*cluster.Shape]*daemonSet
}

func (d *daemonSet) with(s *cluster.Shape) *daemonSet {
	if d.plus[s] == nil {
		if d.plus == nil {
			d.plus = map[*cluster.Shape]*daemonSet{}
		}
		d.plus[s] = &daemonSet{shapes: append(slices.Clip(d.shapes), s), requests: d.requests.Add(s.Requests)}
	}
	return d.plus[s]
}

func (o *offer) capacityType() string { return capacityTypeAt(o.places.first()) }

func (p *Planner) offering(o *offer, place int) apis.Offering {
	return apis.Offering{InstanceType: o.size.Name, Zone: p.geo.zone(place), CapacityType: o.capacityType(), PricePerHour: o.price}
}

// offerList is every offer of every pool, by rank.
func (p *Planner) offerList() []*offer {
	if p.offers != nil {
		return p.offers
	}
	p.offers = []*offer{}
	for _, pl := range p.poolList() {
		p.addOffers(pl)
	}
	for i, o := range p.offers {
		o.rank = i
	}
	slices.SortFunc(p.offers, func(a, b *offer) int {
		switch {
		case a.tier != b.tier:
			return a.tier - b.tier
		case a.cost < b.cost:
			return -1
		case a.cost > b.cost:
			return 1
		}
		return cmp.Or(cmp.Compare(b.room[dimMemory], a.room[dimMemory]), a.rank-b.rank)
	})
	for i, o := range p.offers {
		o.rank = i
	}
	return p.offers
}

// variant is the places of one size that the same daemons and overlays apply to.
type variant struct {
	places   places
	daemons  *daemonSet
	overlays []*overlay
}

// split applies change to the part of each variant that lies in where.
func split(variants []variant, where places, change func(*variant)) []variant {
	for i := range variants {
		in := variants[i].places & where
		if in == 0 {
			continue
		}
		if out := variants[i]; in != out.places {
			out.places &^= in
			variants = append(variants, out)
		}
		variants[i].places = in
		change(&variants[i])
	}
	return variants
}

func (p *Planner) addOffers(pl *pool) {
	geo, own := p.geography(), p.compileAll(pl, selection{pl.requirements})
	type daemon struct {
		*cluster.Shape
		filters
	}
	var conditional []daemon
	always := &daemonSet{}
	for _, d := range p.Snapshot.Daemons {
		if d.Windows || untolerated(d, pl.Spec.Template.Spec.Taints, true) != nil {
			continue
		}
		// A daemon that depends on an open key is counted, since its value is not known yet.
		fs := p.compileAll(pl, required(d.NodeSelector, d.Affinity))
		if slices.ContainsFunc(fs, func(f filter) bool { return f.places == geo.all && len(f.sized) == 0 }) {
			always = always.with(d)
		} else if len(fs) > 0 {
			conditional = append(conditional, daemon{d, fs})
		}
	}
	var overlaid []filters
	for _, o := range p.overlayList() {
		overlaid = append(overlaid, p.compileAll(pl, o.selection))
	}
	var variants []variant
	for _, size := range p.Catalog.Sizes {
		where := own.of(size) & geo.offered(size)
		if where == 0 || size.Unfit(pl.class) != "" {
			continue
		}
		variants = split(append(variants[:0], variant{places: where, daemons: always}), spotPlaces, func(*variant) {})
		for _, d := range conditional {
			variants = split(variants, d.of(size), func(v *variant) { v.daemons = v.daemons.with(d.Shape) })
		}
		for i, fs := range overlaid {
			variants = split(variants, fs.of(size), func(v *variant) { v.overlays = append(slices.Clip(v.overlays), p.overlays[i]) })
		}
		for _, v := range variants {
			p.addOffer(pl, size, v)
		}
	}
}

func (p *Planner) addOffer(pl *pool, size *catalog.Size, v variant) {
	o := &offer{pool: pl, size: size, places: v.places, daemons: v.daemons, tier: -2 * int(pl.weight)}
	o.capacity, o.allocatable = p.Catalog.Resources(size, pl.class)
	if added := overlaidResources(v.overlays); len(added.Extended) > 0 {
		o.capacity, o.allocatable = o.capacity.Max(added), o.allocatable.Max(added)
	}
	room := o.allocatable.Sub(o.daemons.requests)
	if room.MilliCPU < 0 || room.Memory < 0 || room.Pods < 0 || room.Storage < 0 {
		return
	}
	o.room = baseVec(room)
	o.room[dimDisks] = float64(size.MaxDataDisks)
	for _, a := range room.Extended {
		if !slices.Contains(p.extended, a.Name) {
			p.extended = append(p.extended, a.Name)
		}
		if d := p.dimOf(a.Name); a.Value > 0 && (o.room[d] == 0 || float64(a.Value) < o.room[d]) {
			o.room[d] = float64(a.Value)
		}
	}
	if len(p.Catalog.Blocks) > 0 {
		for place := range o.places.each() {
			if p.Catalog.Blocked(size, p.geo.zone(place), o.capacityType(), p.Now) != nil {
				o.blocked |= 1 << place
			}
		}
	}
	o.price = overlaidPrice(size.Price(o.capacityType()), v.overlays)
	o.cost = float64(o.price) + nodeCost
	if size.VCPUs > largeVCPUs {
		o.cost *= 1 + largePremium
	}
	if o.capacityType() == karpv1.CapacityTypeOnDemand && p.reserved(size.Name) > 0 {
		twin := *o
		twin.prepaid, twin.cost = true, o.cost*prepaidShare+nodeCost
		p.offers = append(p.offers, &twin)
	}
	if !pl.picksFamily && (size.Retiring || size.Burstable()) {
		o.tier, o.shunned = o.tier+1, "burstable"
		if size.Retiring {
			o.shunned = "retiring"
		}
	}
	p.offers = append(p.offers, o)
}

func baseVec(r cluster.Resources) pack.Vec {
	return pack.Vec{dimCPU: float64(r.MilliCPU), dimMemory: float64(r.Memory), dimPods: float64(r.Pods), dimStorage: float64(r.Storage)}
}

func (p *Planner) dimOf(name corev1.ResourceName) int {
	if i := slices.Index(p.extended, name); i >= 0 {
		return min(dimExtended+i, pack.Dims-1)
	}
	return pack.Dims - 1
}

// need is what a pod takes of a new node's room.
func (p *Planner) need(r cluster.Resources, disks int) pack.Vec {
	v := baseVec(r)
	v[dimDisks] = float64(disks)
	for _, a := range r.Extended {
		p.offerList() // which numbers the extended resources
		v[p.dimOf(a.Name)] += float64(a.Value)
	}
	return v
}
