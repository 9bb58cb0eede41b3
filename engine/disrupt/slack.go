package disrupt

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// kube-scheduler does not follow a plan: it sends each evicted pod to the emptiest node that takes
// it. After a tight packing the last pods then fit nowhere, and wait for a scale-up that buys
// back the saving. So a move is rehearsed that way, and given slack if pods are left over.
// The rehearsal only ever adds room or drops a move; the planner alone says what is valid.

const (
	// maxRehearsed bounds the pods of a rehearsal.
	maxRehearsed = 300
	// undividedPremium is how much more one new node may cost than several: about what their daemons take.
	undividedPremium = 1.04
)

// caution is how a move is rehearsed, and how often slack is added before that is given up.
type caution struct {
	left     func(*cast) []*cluster.Pod
	paddings int
}

var (
	likely    = caution{(*cast).likelyLeft, 2}
	worstCase = caution{(*cast).worstLeft, 6}
)

// roomy returns the plans that have enough slack for the scheduler, best first. The given one may be among them.
func (w *world) roomy(r plan.Request, planned *plan.Plan, limit apis.Price) []*plan.Plan {
	if len(r.Pods) > maxRehearsed {
		return []*plan.Plan{planned}
	}
	padded := w.padded(r, planned, likely)
	if padded != nil {
		limit = min(limit, padded.PricePerHour*undividedPremium)
	}
	return slices.DeleteFunc([]*plan.Plan{w.undivided(r, planned, limit, likely), padded}, func(p *plan.Plan) bool { return p == nil })
}

// spacious plans for nodes that must go. No saving is at stake, so it spends up to their price, and
// the margin of a fallback, on a plan that holds the pods in whatever order they come.
func (s *survey) spacious(w *world, r plan.Request) *plan.Plan {
	planned := w.solve(r)
	if len(planned.Unschedulable) > 0 || len(r.Pods) > maxRehearsed {
		return planned
	}
	limit := max(planned.PricePerHour, s.price(r.Remove))
	if len(r.Remove) == 1 {
		if whole := w.undivided(r, planned, limit, worstCase); whole != nil {
			return whole
		}
	}
	for _, c := range []caution{worstCase, likely} {
		if padded := w.padded(r, planned, c); padded != nil && !padded.PricePerHour.Exceeds(limit*(1+plan.FallbackMargin)) {
			return padded
		}
	}
	return planned
}

// undivided plans one new node in place of several, or returns nil if that costs more than limit.
// The scheduler cannot share pods out wrongly among one, and its spare room is in one piece for the next move.
func (w *world) undivided(r plan.Request, planned *plan.Plan, limit apis.Price, c caution) *plan.Plan {
	if len(planned.Launch) < 2 || r.Pins != nil {
		return nil
	}
	all := standIn(planned.Launch[0].Pods[0])
	all.Requests = cluster.Resources{}
	for _, n := range planned.Launch {
		for _, p := range n.Pods {
			all.Requests = all.Requests.Add(p.Requests)
		}
	}
	sized := w.solve(plan.Request{Pods: []*cluster.Pod{all}, Remove: r.Remove, Quick: true, Avoid: func(*cluster.Node) bool { return true }})
	if len(sized.Launch) == 0 || sized.PricePerHour.Exceeds(limit) {
		return nil
	}
	r.Pins = map[string]apis.Pin{"": {InstanceType: sized.Launch[0].InstanceType}}
	whole := w.solve(r)
	if len(whole.Unschedulable) > 0 || whole.PricePerHour.Exceeds(limit) || len(c.left(w.cast(r, whole))) > 0 {
		return nil
	}
	return whole
}

// padded adds room for the pods that the scheduler would leave over, or returns nil if that does not help.
func (w *world) padded(r plan.Request, planned *plan.Plan, c caution) *plan.Plan {
	for padding := 0; ; padding++ {
		left := c.left(w.cast(r, planned))
		if len(left) == 0 {
			return planned
		}
		if padding == c.paddings {
			return nil
		}
		for _, p := range left {
			r.Pods = append(slices.Clip(r.Pods), standIn(p))
		}
		if planned = w.solve(r); len(planned.Unschedulable) > 0 {
			return nil
		}
		dropStandIns(planned)
	}
}

// standIn is a pod that holds as much room as p on the same kind of node, and that no rule counts.
func standIn(p *cluster.Pod) *cluster.Pod {
	shape := &cluster.Shape{Key: "slack for " + p.Key, Requests: p.Requests, NodeSelector: p.NodeSelector, Tolerations: p.Tolerations}
	if p.Affinity != nil {
		shape.Affinity = &corev1.Affinity{NodeAffinity: p.Affinity.NodeAffinity}
	}
	return &cluster.Pod{Shape: shape}
}

func dropStandIns(p *plan.Plan) {
	isStandIn := func(pod *cluster.Pod) bool { return pod.Name == "" }
	for _, n := range p.Launch {
		for _, pod := range n.Pods {
			if isStandIn(pod) {
				n.Requested = n.Requested.Sub(pod.Requests)
			}
		}
		n.Pods = slices.DeleteFunc(n.Pods, isStandIn)
	}
	for i := range p.Existing {
		p.Existing[i].Pods = slices.DeleteFunc(p.Existing[i].Pods, isStandIn)
	}
	p.Existing = slices.DeleteFunc(p.Existing, func(placed plan.Placement) bool { return len(placed.Pods) == 0 })
	p.LowerBound = 0 // it counted the stand-ins
}
