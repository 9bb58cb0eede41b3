package plan

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// maxFallbacks keeps a claim's annotation short. Only minValues can ask for more.
const maxFallbacks = 8

func (a *attempt) plan() *Plan {
	plan := &Plan{Existing: a.existing}
	if len(a.bins) > 0 {
		plan.Launch = a.launch(a.bins, a.budget, a.removed)
		for i, b := range a.bins {
			plan.Launch[i].Pods = make([]*cluster.Pod, 0, int(b.load[dimPods]))
		}
	}
	a.fill(func(bin int, l *lot, pods []*cluster.Pod) {
		n := plan.Launch[bin]
		n.narrow(l.cell.choice, a.bins[bin].offer.pool)
		n.Pods = append(n.Pods, pods...)
		for range pods {
			n.Requested = n.Requested.Add(l.Requests)
		}
	})
	over := map[*group][]*cluster.Pod{}
	for l, pods := range a.leftOver {
		over[l.group] = append(over[l.group], pods...)
	}
	for _, g := range a.all {
		if pods := append(over[g], g.pods[a.placed[g.index]:]...); len(pods) > 0 {
			plan.Unschedulable = append(plan.Unschedulable, a.explainWait(g, pods))
		}
	}
	plan.total()
	if !a.Quick {
		plan.LowerBound = min(plan.PricePerHour, a.lowerBound())
		for _, pl := range a.poolList() {
			plan.Notes = append(plan.Notes, pl.notes()...)
		}
	}
	return plan
}

// total sorts the launches and sums their price.
func (plan *Plan) total() {
	slices.SortStableFunc(plan.Launch, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(b.PricePerHour, a.PricePerHour),
			cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.CapacityType, b.CapacityType), cmp.Compare(a.Zone, b.Zone))
	})
	plan.PricePerHour = 0
	for _, n := range plan.Launch {
		plan.PricePerHour += n.PricePerHour
	}
	plan.PricePerHour = plan.PricePerHour.Round()
}

// narrow records that a node must suit a choice.
func (n *Node) narrow(c *choice, pl *pool) {
	if !slices.ContainsFunc(n.needs, func(s selection) bool { return &s[0] == &c.selection[0] }) {
		n.needs = append(n.needs, c.selection)
	}
	for _, l := range c.labels {
		if l.pool == pl {
			n.setLabel(l.key, l.value)
		}
	}
}

func (n *Node) setLabel(key, value string) {
	if n.Labels == nil {
		n.Labels = map[string]string{}
	}
	n.Labels[key] = value
}

// launch turns bins, which b has paid for, into nodes without pods. Each goes to the zone in which
// its pool is smallest; those with the least choice go first, and then the largest.
func (p *Planner) launch(bins []*bin, b budget, removed []*host) []*Node {
	added := map[poolZone]int{}
	for _, h := range removed {
		if h.size != nil && !h.Leaving {
			added[poolZone{h.Pool, h.offering.Zone}] -= h.size.VCPUs
		}
	}
	order, wheres := make([]int, len(bins)), make([]places, len(bins))
	for i, bin := range bins {
		order[i], wheres[i] = i, bin.class.whereOf(bin.offer)
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Or(bits.OnesCount32(uint32(wheres[i]))-bits.OnesCount32(uint32(wheres[j])), bins[j].offer.size.VCPUs-bins[i].offer.size.VCPUs)
	})
	nodes := make([]*Node, len(bins))
	spare := budget{b.ledger, slices.Clone(b.left)}
	for _, i := range order {
		o := bins[i].offer
		at := func(place int) poolZone { return poolZone{o.pool.Name, p.geo.zone(place)} }
		best := wheres[i].first()
		for place := range wheres[i].each() {
			if b.vcpus[at(place)]+added[at(place)] < b.vcpus[at(best)]+added[at(best)] {
				best = place
			}
		}
		added[at(best)] += o.size.VCPUs
		n := &Node{Pool: o.pool.Name, Offering: p.offering(o, best), Requested: o.daemons.requests, Allocatable: o.allocatable, Prepaid: o.prepaid}
		for _, key := range o.pool.open {
			if value := o.pool.openValues(key, nil)[0]; key != aks.LabelMode || value != "user" {
				n.setLabel(key, value)
			}
		}
		n.Fallbacks = p.fallbacks(bins[i], best, spare)
		nodes[i] = n
	}
	return nodes
}

// fallbacks lists the chosen size in its other zones, and then the next sizes in one zone each.
// What a larger one would take of the pool's limits is set aside from spare, so the limits hold
// even if every node falls back. Quota is not: Azure refuses a launch beyond it, and the next is tried.
func (p *Planner) fallbacks(b *bin, place int, spare budget) (list []apis.Offering) {
	chosen := b.offer
	reserved := slices.Clone(spare.drawsOf(chosen))
	afford := func(o *offer) bool {
		extra := func(d draw) (int, int64) {
			if i := slices.IndexFunc(reserved, func(r draw) bool { return r.account == d.account }); i >= 0 {
				return i, d.amount - reserved[i].amount
			}
			return -1, d.amount
		}
		draws := spare.drawsOf(o)
		if slices.ContainsFunc(draws, func(d draw) bool { _, more := extra(d); return more > max(0, spare.left[d.account]) }) {
			return false
		}
		for _, d := range draws {
			if i, more := extra(d); more > 0 && spare.accounts[d.account].pool != nil {
				if spare.left[d.account] -= more; i < 0 {
					reserved = append(reserved, d)
				} else {
					reserved[i] = d
				}
			}
		}
		return true
	}
	values := make([][]string, len(chosen.pool.minValues))
	// diversifies records an offering's values, and reports whether a minValues lacked one of them.
	diversifies := func(o option, record bool) (found bool) {
		for i, m := range chosen.pool.minValues {
			if more := p.valuesOf(o, m.key, slices.Clip(values[i])); len(more) > len(values[i]) {
				if found = found || len(values[i]) < m.count; record {
					values[i] = more
				}
			}
		}
		return found
	}
	add := func(o *offer, place int) {
		list = append(list, p.offering(o, place))
		diversifies(option{o, 1 << place}, true)
	}
	diversifies(option{chosen, 1 << place}, true)
	for other := range (b.class.whereOf(chosen) &^ (1 << place)).each() {
		add(chosen, other)
	}
	ceiling := chosen.price * (1 + FallbackMargin)
	for _, o := range b.class.options {
		if len(values) == 0 && (len(list) >= maxFallbacks || o.tier > chosen.tier || o.tier == chosen.tier && !o.prepaid && o.price > ceiling*(1+largePremium)) {
			break
		}
		if o.pool != chosen.pool || o.prepaid || !b.load.Fits(&o.room) ||
			o.size == chosen.size && o.where&chosen.places != 0 {
			continue
		}
		at := o.where.first()
		if same := o.where & (zoneless << (place &^ 1)); same != 0 {
			at = same.first()
		}
		if len(list) < maxFallbacks && o.tier <= chosen.tier && o.price <= ceiling && afford(o.offer) {
			add(o.offer, at)
		}
		for other := range o.where.each() {
			if diversifies(option{o.offer, 1 << other}, false) && afford(o.offer) {
				add(o.offer, other)
			}
		}
	}
	return list
}
