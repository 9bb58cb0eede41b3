package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// account is something that launches use up: a pool's limit, a quota or a reservation.
type account struct {
	// pool is set for a limit, on the resource name. Else name is that of a quota, or of a prepaid size.
	pool        *pool
	name        string
	reservation bool
	limit, used int64
}

// nodesLimit is the limit on a pool's number of nodes.
const nodesLimit = "nodes"

// ledger holds the accounts as the Snapshot has them.
type ledger struct {
	accounts []account
	// These give indexes into accounts.
	limits               [][]int
	quotas, reservations map[string]int
	// prepaid names the hosts that a reservation covers.
	prepaid map[string]bool
	// vcpus is the size of each pool in each zone.
	vcpus map[poolZone]int
}

type poolZone struct{ pool, zone string }

// draw is what one node takes from an account.
type draw struct {
	account int
	amount  int64
}

func (p *Planner) accounts() *ledger {
	if p.ledger != nil {
		return p.ledger
	}
	l := &ledger{quotas: map[string]int{}, reservations: map[string]int{}, prepaid: map[string]bool{}, vcpus: map[poolZone]int{}}
	p.ledger = l
	open := func(a account) int {
		l.accounts = append(l.accounts, a)
		return len(l.accounts) - 1
	}
	for _, pl := range p.poolList() {
		var own []int
		limits := cluster.ResourcesOf(corev1.ResourceList(pl.Spec.Limits))
		for _, name := range slices.Sorted(maps.Keys(pl.Spec.Limits)) {
			own = append(own, open(account{pool: pl, name: string(name), limit: limits.Get(name)}))
		}
		l.limits = append(l.limits, own)
	}
	quotas := p.Catalog.QuotaLeft(p.Snapshot)
	for _, key := range slices.Sorted(maps.Keys(quotas)) {
		q := quotas[key]
		l.quotas[key] = open(account{name: cmp.Or(q.Name, key), limit: int64(q.Limit), used: int64(q.Used)})
	}
	for _, r := range p.Snapshot.Settings().Prepaid {
		l.reservations[r.InstanceType] = open(account{name: r.InstanceType, reservation: true, limit: int64(p.reserved(r.InstanceType))})
	}
	hosts := p.hosts().hosts
	if len(l.reservations) > 0 {
		hosts = slices.SortedStableFunc(slices.Values(hosts), func(a, b *host) int { return a.Created.Compare(b.Created) })
	}
	for _, h := range hosts {
		for _, d := range p.held(h) {
			a := &l.accounts[d.account]
			if a.used += d.amount; a.reservation && a.used <= a.limit {
				l.prepaid[h.Name] = true
			}
		}
		if h.size == nil {
			continue
		}
		if !h.Leaving {
			l.vcpus[poolZone{h.Pool, h.offering.Zone}] += h.size.VCPUs
		}
		// QuotaLeft cannot know the size of a claim that Karpenter has yet to launch.
		if p.Catalog.OfferingOf(h.Node).InstanceType == "" {
			for _, key := range h.size.QuotaKeys(h.offering.CapacityType) {
				if i, ok := l.quotas[key]; ok {
					l.accounts[i].used += int64(h.size.VCPUs)
				}
			}
		}
	}
	return l
}

// held is what a host would give back by going. Quota is not among it, since replacements come first.
func (p *Planner) held(h *host) (draws []draw) {
	// A draining node must leave room for its successor. One that never started holds its share
	// until it is gone, or claims that keep failing would pile up past the limit.
	if h.Deleting && h.Initialized {
		return nil
	}
	if pl := p.pool(h.Pool); pl != nil && len(pl.Spec.Limits) > 0 {
		draws = p.ledger.limitDraws(pl, p.atMost(h))
	}
	if i, ok := p.ledger.reservations[h.offering.InstanceType]; ok && h.offering.CapacityType == karpv1.CapacityTypeOnDemand {
		draws = append(draws, draw{i, 1})
	}
	return draws
}

// atMost is a host's capacity. Until it is launched, that may be the capacity of any of its fallbacks.
func (p *Planner) atMost(h *host) cluster.Resources {
	most := h.capacity.Max(h.allocatable)
	if h.Launched() {
		return most
	}
	for _, o := range h.Offerings {
		if size := p.Catalog.Size(o.InstanceType); size != nil && size != h.size {
			capacity, _ := p.Catalog.Resources(size, p.Snapshot.ClassOf(h.Claim.Spec.NodeClassRef))
			most = most.Max(capacity)
		}
	}
	return most
}

func (l *ledger) limitDraws(pl *pool, capacity cluster.Resources) (draws []draw) {
	for _, i := range l.limits[pl.index] {
		if name := l.accounts[i].name; name == nodesLimit {
			draws = append(draws, draw{i, 1})
		} else if amount := capacity.Get(corev1.ResourceName(name)); amount > 0 {
			draws = append(draws, draw{i, amount})
		}
	}
	return draws
}

func (l *ledger) drawsOf(o *offer) []draw {
	if o.draws != nil || len(l.accounts) == 0 {
		return o.draws
	}
	o.draws = append([]draw{}, l.limitDraws(o.pool, o.capacity)...)
	if len(l.quotas) > 0 {
		for _, key := range o.size.QuotaKeys(o.capacityType()) {
			if i, ok := l.quotas[key]; ok {
				o.draws = append(o.draws, draw{i, int64(o.size.VCPUs)})
			}
		}
	}
	if o.prepaid {
		o.draws = append(o.draws, draw{l.reservations[o.size.Name], 1})
	}
	return o.draws
}

// budget is what is left in each account.
type budget struct {
	*ledger
	left []int64
}

func (p *Planner) budgetWithout(removed []*host) budget {
	b := budget{ledger: p.accounts()}
	b.left = make([]int64, len(b.accounts))
	for i := range b.accounts {
		b.left[i] = b.accounts[i].limit - b.accounts[i].used
	}
	for _, h := range removed {
		for _, d := range p.held(h) {
			b.left[d.account] += d.amount
		}
	}
	return b
}

// short returns the first account that cannot pay for one node of an offer, or -1.
func (b budget) short(o *offer) int {
	for _, d := range b.drawsOf(o) {
		if d.amount > b.left[d.account] {
			return d.account
		}
	}
	return -1
}

func (b budget) affords(o *offer) bool { return b.short(o) < 0 }

func (b budget) charge(o *offer, nodes int64) {
	for _, d := range b.drawsOf(o) {
		b.left[d.account] -= nodes * d.amount
	}
}

// strain is the share of what is left that a node takes, summed over the limits and quotas.
func (b budget) strain(o *offer) (share float64) {
	for _, d := range b.drawsOf(o) {
		if !b.accounts[d.account].reservation {
			share += float64(d.amount) / float64(b.left[d.account])
		}
	}
	return share
}
