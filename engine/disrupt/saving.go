package disrupt

import (
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/words"
)

// DefaultMinSavingPercent is the least share of the removed nodes' price that a consolidation
// must save, unless the Supervision says otherwise. It is above the few percent by which sibling
// series and spot prices differ, and it makes every move lower the cost, so moves cannot cycle.
const DefaultMinSavingPercent = 10

// podToll is the least that evicting one ordinary pod must save: about 60 cents a month.
const podToll apis.Price = 0.0008

// weight is Karpenter's measure of disrupting a node: one, and about one for each pod.
func weight(n *cluster.Node) float64 {
	total := 1.0
	for _, p := range n.Pods {
		if p.Reschedulable() {
			total += min(max(1+float64(p.DeletionCost)/(1<<27)+float64(p.Priority)/(1<<25), 0), 10)
		}
	}
	return total
}

func totalWeight(nodes []*cluster.Node) (total float64) {
	for _, n := range nodes {
		total += weight(n)
	}
	return total
}

func (s *survey) price(nodes []*cluster.Node) (total apis.Price) {
	for _, n := range nodes {
		total += s.Planner.Price(n)
	}
	return total
}

// move is a consolidation that has been planned and judged.
type move struct {
	nodes  []*cluster.Node
	plan   *plan.Plan
	saving apis.Price
	// refusal is nil if the move is worth making.
	refusal *refusal
}

// yield is the saving for each unit of disruption.
func (m move) yield() float64 { return float64(m.saving) / totalWeight(m.nodes) }

// decide weighs a consolidation with the planner's full effort. Its tighter packing may need more
// slack than the quick one that found the move, so the better of the two is taken.
func (s *survey) decide(w *world, r plan.Request) move {
	m := s.weigh(w, r)
	if r.Quick = true; m.refusal != nil || len(m.plan.Launch) > 0 {
		if quick := s.weigh(w, r); quick.refusal == nil && (m.refusal != nil || quick.saving.Exceeds(m.saving)) {
			m = quick
		}
	}
	s.trimFallbacks(m)
	return m
}

// weigh plans a consolidation and judges it. Only one that pays when packed tightly is rehearsed.
func (s *survey) weigh(w *world, r plan.Request) move {
	m := s.newMove(r.Remove, w.solve(r))
	if m.refusal != nil {
		return m
	}
	for _, planned := range w.roomy(r, m.plan, s.price(r.Remove)) {
		if padded := s.newMove(r.Remove, planned); padded.refusal == nil {
			return padded
		}
	}
	m.refusal = invalid("moving its pods would save %s only if they were packed more tightly than the scheduler does", m.saving)
	return m
}

func (s *survey) newMove(nodes []*cluster.Node, planned *plan.Plan) move {
	removed := s.price(nodes)
	m := move{nodes: nodes, plan: planned, saving: removed - planned.PricePerHour}
	pods := words.Count(len(movable(nodes)), "pod")
	switch percent := s.minSavingPercent(); {
	case len(planned.Unschedulable) > 0:
		m.refusal = homeless(planned.Unschedulable[0])
	case !m.saving.Exceeds(0):
		m.refusal = invalid("moving %s saves nothing: the cheapest other place costs %s against %s now", pods, planned.PricePerHour, removed)
	case (removed * apis.Price(percent) / 100).Exceeds(m.saving):
		m.refusal = invalid("moving %s would save %d%% (%s), and the minimum saving is %d%%",
			pods, int((m.saving / removed * 100).Round()), m.saving, percent)
	case s.required(nodes).Exceeds(m.saving):
		m.refusal = invalid("moving %s would save %s, and disrupting that many takes a saving of %s", pods, m.saving, s.required(nodes))
		if p := s.pools[nodes[0].Pool]; p.Spec.Disruption.ConsolidationPolicy.IsBalanced() {
			m.refusal.text += " under the policy Balanced"
		}
	}
	return m
}

func (s *survey) minSavingPercent() int {
	if percent := s.snap.Settings().MinSavingPercent; percent != nil {
		return *percent
	}
	return DefaultMinSavingPercent
}

// required is the least saving that justifies removing nodes.
func (s *survey) required(nodes []*cluster.Node) apis.Price {
	removed := s.price(nodes)
	least := max(removed*apis.Price(s.minSavingPercent())/100, podToll*apis.Price(totalWeight(nodes)))
	// Balanced: in each pool, the share of its cost saved must be half the share of it disrupted.
	for i, n := range nodes {
		p := s.pools[n.Pool]
		inPool := func(o *cluster.Node) bool { return o.Pool == n.Pool }
		if !p.Spec.Disruption.ConsolidationPolicy.IsBalanced() || slices.ContainsFunc(nodes[:i], inPool) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(nodes), func(o *cluster.Node) bool { return !inPool(o) })
		if price := s.price(own); price > 0 {
			least = max(least, p.pricePerWeight()*apis.Price(totalWeight(own))/apis.Price(karpv1.BalancedK)*removed/price)
		}
	}
	return least
}

// trimFallbacks drops the fallbacks that would eat a move's saving. Each new node gets its
// share of what can be spared, so the move is worth making even if all of them fall back.
func (s *survey) trimFallbacks(m move) {
	spare := max(0, m.saving-s.required(m.nodes))
	for _, n := range m.plan.Launch {
		limit := n.PricePerHour + spare/apis.Price(len(m.plan.Launch))
		if n.Prepaid {
			limit = 0 // the saving counts on the reservation, which covers no other size
		}
		n.Fallbacks = slices.DeleteFunc(slices.Clone(n.Fallbacks), func(o apis.Offering) bool {
			return o.PricePerHour.Exceeds(limit) && (o.InstanceType != n.InstanceType || o.CapacityType != n.CapacityType)
		})
	}
}
