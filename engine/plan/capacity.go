package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan/internal/pack"
	"github.com/joiner-aks/joiner/engine/words"
)

// maxCapacity is the most nodes that Kubernetes supports in a cluster.
const maxCapacity = 5000

// Capacity plans count empty nodes of the cheapest offering that a pool and pin allow, spread
// over zones. The nodes of remove do not count towards the pool's limits.
func (p *Planner) Capacity(pool string, count int, pin apis.Pin, remove []*cluster.Node) (*Plan, error) {
	pl := p.pool(pool)
	pin, err := p.Catalog.ReadPin(pin)
	switch {
	case pl == nil:
		return nil, fmt.Errorf("there is no NodePool %s", pool)
	case count < 1 || count > maxCapacity:
		return nil, fmt.Errorf("cannot add %d nodes to pool %s: ask for 1 to %d", count, pool, maxCapacity)
	case err != nil:
		return nil, err
	}
	removed := p.hostsOf(remove)
	b := p.budgetWithout(removed)
	bins, o := p.emptyBins(pl, count, pin, b)
	if len(bins) < count {
		return nil, fmt.Errorf("cannot add %s (room for %d): %s; %s", words.Count(count, "node"), len(bins), o.Detail, o.Fix)
	}
	plan := &Plan{Launch: p.launch(bins, b, removed)}
	plan.total()
	return plan, nil
}

// Static plans the nodes that static pools lack. Notes says why a pool gets fewer.
func (p *Planner) Static() *Plan {
	plan := &Plan{}
	if !slices.ContainsFunc(p.poolList(), (*pool).static) {
		return plan
	}
	b := p.budgetWithout(nil)
	var all []*bin
	for _, pl := range p.pools {
		if !pl.static() || pl.DeletionTimestamp != nil {
			continue
		}
		lack := int(min(*pl.Spec.Replicas, maxCapacity))
		for _, n := range p.Snapshot.Nodes {
			if n.Pool == pl.Name && !n.Deleting {
				lack--
			}
		}
		bins, o := p.emptyBins(pl, lack, apis.Pin{}, b)
		if all = append(all, bins...); len(bins) < lack {
			plan.Notes = append(plan.Notes, fmt.Sprintf("static pool %s stays %s short: %s", pl.Name, words.Count(lack-len(bins), "node"), o.Detail))
		}
	}
	plan.Launch = p.launch(all, b, nil)
	plan.total()
	return plan
}

// emptyBins charges b for up to count nodes, and says what stopped it short.
func (p *Planner) emptyBins(pl *pool, count int, pin apis.Pin, b budget) (bins []*bin, o Obstacle) {
	anyPod := &cluster.Shape{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
	c := p.choiceOf(anyPod, true).and(selection{append([]requirement{equals(karpv1.NodePoolLabelKey, pl.Name)}, pinTerm(pin)...)})
	class, nothing := p.classOf(c), &pack.Vec{}
	// A pinned size overrides the pool's wish for variety.
	if pin.InstanceType != "" || p.unmetMinValues(pl, class, nothing) == nil {
		for _, o := range class.options {
			for len(bins) < count && b.affords(o.offer) {
				b.charge(o.offer, 1)
				bins = append(bins, &bin{offer: o.offer, class: class})
			}
		}
	}
	if len(bins) < count {
		if o, _ = p.barrier(pl, c, cluster.Resources{}, nothing, b); o.Code == CodeRequirement {
			o.Detail, o.Fix = "the request "+o.Detail, "choose another, or widen the pool's requirements"
		}
	}
	return bins, o
}
