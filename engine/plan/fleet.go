package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// host is a node that exists or is on its way, with what its claim leaves open filled in.
type host struct {
	*cluster.Node
	// index is its place in the Snapshot, and leaf that in the fleet's tree, or -1 if it takes no pods.
	index, leaf           int
	labels                map[string]string
	offering              apis.Offering
	size                  *catalog.Size
	capacity, allocatable cluster.Resources

	// free and ports allow for the daemons that are still to come. They are set by prepare.
	prepared bool
	free     cluster.Resources
	ports    []corev1.ContainerPort
	disks    map[string]int
	// visit is what the attempt in progress has done to the host, or nil.
	visit *visit
}

// fleet finds room on hosts.
type fleet struct {
	hosts  []*host
	byName map[string]*host
	// starting have a Demand that is not met yet.
	starting []*host
	daemons  []selection
	// softTaints are the PreferNoSchedule taints of all pools and hosts.
	softTaints []corev1.Taint
	// leaves take pods: ready ones first, and the fullest first, which keeps large gaps whole.
	leaves []*host
	// tree is a binary heap of the most that any leaf below has free, so a search skips full hosts.
	tree []headroom
}

type headroom struct{ cpu, memory, pods int64 }

func headroomOf(r cluster.Resources) headroom { return headroom{r.MilliCPU, r.Memory, r.Pods} }

func (h headroom) max(o headroom) headroom {
	return headroom{max(h.cpu, o.cpu), max(h.memory, o.memory), max(h.pods, o.pods)}
}

func (p *Planner) hosts() *fleet {
	if p.fleet != nil {
		return p.fleet
	}
	f := &fleet{byName: make(map[string]*host, len(p.Snapshot.Nodes))}
	for _, d := range p.Snapshot.Daemons {
		f.daemons = append(f.daemons, required(d.NodeSelector, d.Affinity))
	}
	for _, pl := range p.Snapshot.Pools {
		f.noteTaints(pl.Spec.Template.Spec.Taints)
	}
	for i, n := range p.Snapshot.Nodes {
		f.noteTaints(n.Taints)
		h := p.newHost(n)
		h.index, f.byName[n.Name] = i, h
		f.hosts = append(f.hosts, h)
		if !n.Leaving {
			f.leaves = append(f.leaves, h)
			if len(n.Demand) > 0 {
				f.starting = append(f.starting, h)
			}
		}
	}
	slices.SortFunc(f.leaves, func(a, b *host) int {
		return cmp.Or(falseFirst(b.Initialized, a.Initialized), cmp.Compare(a.free.MilliCPU, b.free.MilliCPU), a.index-b.index)
	})
	width := 1
	for width < len(f.leaves) {
		width *= 2
	}
	f.tree = make([]headroom, 2*width)
	for i, h := range f.leaves {
		h.leaf, f.tree[width+i] = i, headroomOf(h.free)
	}
	for i := width - 1; i > 0; i-- {
		f.tree[i] = f.tree[2*i].max(f.tree[2*i+1])
	}
	p.fleet = f
	return f
}

func (f *fleet) noteTaints(taints []corev1.Taint) {
	for _, t := range taints {
		if t.Effect == corev1.TaintEffectPreferNoSchedule && !cluster.HasTaint(f.softTaints, t) {
			f.softTaints = append(f.softTaints, t)
		}
	}
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// hostOf also takes a node of another Snapshot.
func (p *Planner) hostOf(n *cluster.Node) *host {
	if h := p.hosts().byName[n.Name]; h != nil {
		return h
	}
	return p.newHost(n)
}

func (p *Planner) newHost(n *cluster.Node) *host {
	h := &host{Node: n, leaf: -1, labels: n.Labels, offering: p.Catalog.OfferingOf(n), capacity: n.Capacity, allocatable: n.Allocatable}
	if !n.Launched() && len(n.Offerings) == 0 {
		h.offering = p.likelyOffering(n)
	}
	h.size = p.Catalog.Size(h.offering.InstanceType)
	if h.size != nil && n.Claim != nil && !n.Initialized {
		class := p.Snapshot.ClassOf(n.Claim.Spec.NodeClassRef)
		h.labels = p.Catalog.Labels(h.size, class, h.offering.Zone, h.offering.CapacityType)
		maps.Copy(h.labels, n.Labels)
		if n.Allocatable.MilliCPU == 0 {
			h.capacity, h.allocatable = p.Catalog.Resources(h.size, class)
		}
		added := overlaidResources(p.overlaysOn(h))
		h.capacity, h.allocatable = h.capacity.Max(added), h.allocatable.Max(added)
	}
	h.free = h.allocatable.Sub(n.Requested)
	return h
}

// likelyOffering is what Karpenter's Azure provider would launch for a claim: the cheapest that it allows.
func (p *Planner) likelyOffering(n *cluster.Node) (best apis.Offering) {
	geo, class := p.geography(), p.Snapshot.ClassOf(n.Claim.Spec.NodeClassRef)
	f := filter{places: geo.all}
	for _, in := range n.Claim.Spec.Requirements {
		if r := newRequirement(in.Key, in.Operator, in.Values...); slices.Contains(sizeKeys, r.key) {
			f.sized = append(f.sized, r)
		} else if slices.Contains(placeKeys, r.key) {
			f.places &= geo.where(r)
		}
	}
	requests := cluster.ResourcesOf(n.Claim.Spec.Resources.Requests)
	for _, size := range p.Catalog.Sizes {
		where := f.places & geo.offered(size)
		if where&^zoneless != 0 {
			where &^= zoneless
		}
		for place := range where.each() {
			o := apis.Offering{InstanceType: size.Name, Zone: geo.zone(place), CapacityType: capacityTypeAt(place)}
			if o.PricePerHour = size.Price(o.CapacityType); best.InstanceType != "" && o.PricePerHour >= best.PricePerHour {
				continue
			}
			if _, allocatable := p.Catalog.Resources(size, class); requests.Fits(allocatable) && size.Unfit(class) == "" && (filters{f}).of(size) != 0 &&
				p.Catalog.Blocked(size, o.Zone, o.CapacityType, p.Now) == nil {
				best = o
			}
		}
	}
	return best
}

func (p *Planner) overlaysOn(h *host) (found []*overlay) {
	for _, o := range p.overlayList() {
		if o.selection.matches(h.Name, h.labels) {
			found = append(found, o)
		}
	}
	return found
}

// prepare holds back room for the daemons that have no pod on the host yet.
func (p *Planner) prepare(h *host) {
	if h.prepared {
		return
	}
	h.prepared = true
	var missing cluster.Resources
	for i, d := range p.Snapshot.Daemons {
		if untolerated(d, h.Taints, true) == nil && p.fleet.daemons[i].matches(h.Name, h.labels) {
			missing = missing.Add(d.Requests)
			h.ports = append(h.ports, d.HostPorts...)
		}
	}
	for _, pod := range h.Pods {
		if pod.Daemon() {
			missing = missing.Sub(pod.Requests)
		}
	}
	h.free = h.free.Sub(missing.Max(cluster.Resources{}))
	p.fleet.set(h, h.free)
}

// accepts reports whether a host's labels and taints suit a choice.
func (f *fleet) accepts(c *choice, h *host) bool {
	if c.verdicts == nil {
		c.verdicts = make([]int8, len(f.hosts))
	}
	if c.verdicts[h.index] == 0 {
		c.verdicts[h.index] = -1
		if untolerated(c.shape, h.Taints, c.lenient) == nil && c.selection.matches(h.Name, h.labels) {
			c.verdicts[h.index] = 1
		}
	}
	return c.verdicts[h.index] > 0
}

func (f *fleet) set(h *host, free cluster.Resources) {
	if h.leaf < 0 {
		return
	}
	i := len(f.tree)/2 + h.leaf
	for f.tree[i] = headroomOf(free); i > 1; i /= 2 {
		f.tree[i/2] = f.tree[i].max(f.tree[i^1])
	}
}

// next returns the first leaf from index from on that may have room for need, or nil.
func (f *fleet) next(from int, need headroom) *host {
	if from >= len(f.leaves) {
		return nil
	}
	width := len(f.tree) / 2
	for i := width + from; ; {
		if t := f.tree[i]; need.cpu <= t.cpu && need.memory <= t.memory && need.pods <= t.pods {
			if i >= width {
				return f.leaves[i-width]
			}
			i *= 2
			continue
		}
		for i%2 == 1 {
			i /= 2
		}
		if i == 0 {
			return nil
		}
		i++
	}
}
