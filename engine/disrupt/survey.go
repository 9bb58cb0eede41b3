package disrupt

import (
	"fmt"
	"slices"
	"sync"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/timing"
	"github.com/joiner-aks/joiner/engine/words"
)

// survey holds the facts that Find, Simulate and NextWave all judge by.
type survey struct {
	Input
	*warden
	pools map[string]*pool
	// departing are Leaving, Consuming or under notice of eviction.
	departing []*cluster.Node
	replicas  func() map[workload]int
	// again is the first time still to come that a decision has looked at.
	again time.Time
}

// pool is a NodePool with its nodes.
type pool struct {
	*karpv1.NodePool
	standard *standard
	nodes    []*cluster.Node
	budgets  budgets
	// limits are the allowances before consumed is taken off.
	limits map[karpv1.DisruptionReason]Allowance
	// consumed counts the initialized nodes that are unready or departing.
	consumed int
	// staying counts the nodes that are not departing, started or not; sick those that are unhealthy.
	staying, sick int
	// pricePerWeight is the pool's price for each unit of disrupting it.
	pricePerWeight func() apis.Price
}

func (p *pool) static() bool { return p.Spec.Replicas != nil }

func newSurvey(in Input) *survey {
	snap := in.Planner.Snapshot
	s := &survey{Input: in, warden: newWarden(snap, in.Planner.Now), pools: map[string]*pool{}}
	s.replicas = sync.OnceValue(func() map[workload]int { return replicasOn(snap.Nodes) })
	for _, np := range snap.Pools {
		s.pools[np.Name] = &pool{NodePool: np, standard: newStandard(snap, in.Planner.Catalog, np)}
	}
	for _, n := range snap.Nodes {
		if s.departs(n) {
			s.departing = append(s.departing, n)
		}
		if p := s.pools[n.Pool]; p != nil {
			p.nodes = append(p.nodes, n)
		}
	}
	for _, p := range s.pools {
		s.countNodes(p)
		p.pricePerWeight = sync.OnceValue(func() apis.Price { return s.price(p.nodes) / apis.Price(totalWeight(p.nodes)) })
	}
	return s
}

func (s *survey) countNodes(p *pool) {
	base := 0
	for _, n := range p.nodes {
		if !s.departs(n) {
			p.staying++
		}
		if what, _ := sickness(n); what != "" {
			p.sick++
		}
		if n.Initialized && !n.Is(karpv1.ConditionTypeInstanceTerminating) {
			if base++; !n.Ready || s.departs(n) {
				p.consumed++
			}
		}
	}
	p.budgets, p.limits = readBudgets(p.Spec.Disruption.Budgets, base), map[karpv1.DisruptionReason]Allowance{}
	for _, reason := range reasons {
		a := Allowance{Pool: p.Name, Reason: string(reason)}
		a.Now, _ = p.budgets.limit(reason, s.now)
		a.Next, a.Changes = p.budgets.next(reason, s.now)
		p.limits[reason], s.again = a, timing.Earlier(s.again, a.Changes)
	}
}

func (s *survey) departs(n *cluster.Node) bool {
	return n.Leaving || s.Consuming[n.Name] || !Deadline(n).IsZero()
}

// reached reports whether t has come, and otherwise notes that the answer changes then.
func (s *survey) reached(t time.Time) bool {
	if t.After(s.now) {
		s.again = timing.Earlier(s.again, t)
	}
	return !t.After(s.now)
}

// guarded returns the guard that keeps a node from going for kind: a lasting one, if it has any.
func (s *survey) guarded(n *cluster.Node, kind apis.Kind) (found *refusal) {
	for _, g := range s.guards(n) {
		if s.waived(g, n, kind) {
			continue
		}
		if s.again = timing.Earlier(s.again, g.until); !g.passing {
			return &g.refusal
		}
		if found == nil {
			found = &g.refusal
		}
	}
	return found
}

// waived reports whether a guard does not hold for kind. A terminationGracePeriod is its owner's
// word that pods may not hold up drift or expiry, and pods on a dead node are down already.
func (s *survey) waived(g guard, n *cluster.Node, kind apis.Kind) bool {
	switch {
	case g.source == nodeAnnotation:
		return false
	case kind == apis.Repair:
		return g.source == podBudget && !n.Ready
	}
	return n.Claim != nil && n.Claim.Spec.TerminationGracePeriod != nil && (kind == apis.Drift || kind == apis.Expiry && s.overdue(n))
}

// settleFor is how long a node is left alone once initialized. The scheduler backs off for
// up to ten seconds, so the pods that it was bought for may take that long to come.
const settleFor = 10 * time.Second

// resting says which timer keeps a node from being removed as empty or consolidated.
func (s *survey) resting(n *cluster.Node) *refusal {
	initialized := n.Created
	if c := n.Condition(karpv1.ConditionTypeInitialized); c != nil {
		initialized = c.LastTransitionTime.Time
	}
	if n.Claim != nil {
		if until, err := time.Parse(time.RFC3339, n.Claim.Annotations[apis.KeepUntilAnnotation]); err == nil && !s.reached(until) {
			return blocked("an operator asked to keep it until %s", stamp(until))
		}
		if by := s.snap.Proposals.Get(n.Claim.Labels[apis.ProposalLabel]); by != nil && by.Status.Phase == apis.Running &&
			by.Status.Wave != nil && len(by.Status.Wave.Nodes) > 0 && slices.Contains(by.Status.Wave.Claims, n.Claim.Name) {
			return blocked("it is a replacement in proposal %s, which is still running", by.Name)
		}
	}
	after, since := *s.pools[n.Pool].Spec.Disruption.ConsolidateAfter.Duration, initialized
	if n.LastPodEvent.After(since) {
		since = n.LastPodEvent
	}
	if until := since.Add(after); after > 0 && !s.reached(until) {
		return blocked("consolidateAfter (%s) keeps it until %s", after, stamp(until))
	}
	// A node whose pods have come and gone again waits for none.
	if until := initialized.Add(settleFor); (since.Equal(initialized) || len(n.Movable()) > 0) && !s.reached(until) {
		return blocked("it is new, and is left to receive its pods until %s", stamp(until))
	}
	return nil
}

// exempt says which setting rules out removing a node as empty or consolidating it.
func (s *survey) exempt(n *cluster.Node, kind apis.Kind) *refusal {
	p := s.pools[n.Pool]
	switch {
	case p.static():
		return invalid("pool %s is static, and keeps %s", p.Name, words.Count(int(*p.Spec.Replicas), "node"))
	case p.Spec.Disruption.ConsolidateAfter.Duration == nil:
		return invalid("pool %s has consolidateAfter: Never", p.Name)
	case s.Planner.Prepaid(n):
		return invalid("it is prepaid, so removing it saves nothing")
	case kind == apis.Empty:
		return nil
	case p.Spec.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty:
		return invalid("it is not empty, and pool %s has the consolidation policy WhenEmpty", p.Name)
	case s.Planner.Price(n) <= 0:
		return invalid("the price of its size %q is unknown, so no saving can be shown", n.InstanceType())
	}
	return nil
}

// cause says why a node should go for kind, or is empty if it need not.
func (s *survey) cause(n *cluster.Node, kind apis.Kind) string {
	p := s.pools[n.Pool]
	switch kind {
	case apis.Empty:
		if p != nil && p.static() {
			return fmt.Sprintf("pool %s has more nodes than its %s", p.Name, words.Count(int(*p.Spec.Replicas), "replica"))
		}
		if !slices.ContainsFunc(n.Pods, (*cluster.Pod).Reschedulable) {
			return "no pod needs it"
		}
	case apis.Consolidation:
		return fmt.Sprintf("%d%% of its CPU and %d%% of its memory are requested",
			cluster.Percent(n.Requested.MilliCPU, n.Allocatable.MilliCPU), cluster.Percent(n.Requested.Memory, n.Allocatable.Memory))
	case apis.Drift:
		if p != nil {
			drift, _ := p.standard.driftOf(n)
			return drift.Detail
		}
	case apis.Expiry:
		if s.expiring(n) {
			return fmt.Sprintf("it reaches its expireAfter of %s at %s", n.Claim.Spec.ExpireAfter.Duration, stamp(Expires(n)))
		}
	case apis.Repair:
		if what, due := sickness(n); what != "" && s.reached(due) {
			return what
		}
	default:
		return "an operator asked for it"
	}
	return ""
}

// repairBrake stops repairs when over a fifth of a pool is sick, rounded up as Karpenter does.
// The cause is then likelier the network or the control plane than the nodes.
func (p *pool) repairBrake() *refusal {
	if p.sick > (len(p.nodes)+4)/5 {
		return blocked("repair is stopped in pool %s: %d of its %d nodes are unhealthy, so the cause probably lies elsewhere",
			p.Name, p.sick, len(p.nodes))
	}
	return nil
}

// bornDrifted says why replacing a pool's drifted nodes is futile: a node that was made to
// bring about a change still lacks it, and none has come up right since.
func (s *survey) bornDrifted(p *pool) *refusal {
	var born *cluster.Node
	var detail string
	var lastGood time.Time
	for _, n := range p.nodes {
		if n.Claim == nil || !n.Initialized {
			continue
		}
		by := s.snap.Proposals.Get(n.Claim.Labels[apis.ProposalLabel])
		if by == nil {
			continue
		}
		drift, drifted := p.standard.driftOf(n)
		if !drifted && n.Created.After(lastGood) {
			lastGood = n.Created
		}
		if drifted && by.Spec.Kind == apis.Drift && (born == nil || n.Created.After(born.Created)) &&
			slices.ContainsFunc(by.Spec.Change.Remove, func(l apis.Leaving) bool { return l.Why != "" && aim(l.Why) == aim(drift.Detail) }) {
			born, detail = n, drift.Detail
		}
	}
	if born == nil || lastGood.After(born.Created) {
		return nil
	}
	return invalid("drift is stopped in pool %s: its replacement node %s was born drifted (%s); fix the cause, then replace that node",
		p.Name, born.Name, detail)
}
