package disrupt

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// kube-scheduler does not follow a plan: it sends each evicted pod to the emptiest node that takes
// it. After a tight packing the last pods then fit nowhere, and wait for a scale-up that buys
// back the saving. So a consolidation is rehearsed that way, and given slack if pods are left over.
// The rehearsal only ever adds room or drops a move; the planner alone says what is valid.

const (
	// maxRehearsed bounds the pods of a rehearsal, and maxBystanders the nodes beside the plan's own.
	maxRehearsed, maxBystanders = 300, 60
	// maxPaddings is how often slack is added before the move is given up.
	maxPaddings = 2
	// undividedPremium is how much more one new node may cost than several: about what their daemons take.
	undividedPremium = 1.04
)

// roomy returns the plans that have enough slack for the scheduler, best first. The given one may be among them.
func (w *world) roomy(r plan.Request, planned *plan.Plan, limit apis.Price) []*plan.Plan {
	if len(r.Pods) > maxRehearsed {
		return []*plan.Plan{planned}
	}
	padded := w.padded(r, planned)
	if padded != nil {
		limit = min(limit, padded.PricePerHour*undividedPremium)
	}
	return slices.DeleteFunc([]*plan.Plan{w.undivided(r, planned, limit), padded}, func(p *plan.Plan) bool { return p == nil })
}

// undivided plans one new node in place of several, or returns nil if that costs more than limit.
// The scheduler cannot share pods out wrongly among one, and its spare room is in one piece for the next move.
func (w *world) undivided(r plan.Request, planned *plan.Plan, limit apis.Price) *plan.Plan {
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
	if len(whole.Unschedulable) > 0 || whole.PricePerHour.Exceeds(limit) || len(w.rehearse(r, whole)) > 0 {
		return nil
	}
	return whole
}

// padded adds room for the pods that the scheduler would leave over, or returns nil if that does not help.
func (w *world) padded(r plan.Request, planned *plan.Plan) *plan.Plan {
	for padding := 0; ; padding++ {
		left := w.rehearse(r, planned)
		if len(left) == 0 {
			return planned
		}
		if padding == maxPaddings {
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

// stage is a node during a rehearsal.
type stage struct {
	*cluster.Node
	free cluster.Resources
	came []*cluster.Pod
}

// rehearse returns the pods that the scheduler would find no node for.
func (w *world) rehearse(r plan.Request, planned *plan.Plan) (left []*cluster.Pod) {
	var stages []*stage
	var pods []*cluster.Pod
	home, taken := map[*cluster.Pod]*stage{}, nameSet(r.Remove)
	add := func(n *cluster.Node, own []*cluster.Pod) {
		s := &stage{Node: n, free: n.Allocatable.Sub(n.Requested)}
		stages, pods, taken[n.Name] = append(stages, s), append(pods, own...), true
		for _, p := range own {
			home[p] = s
		}
	}
	for _, placed := range planned.Existing {
		add(w.planner.Snapshot.Node(placed.Node.Name), placed.Pods)
	}
	for _, launch := range planned.Launch {
		n := w.sketch(launch)
		n.Requested = launch.Requested
		for _, p := range launch.Pods {
			n.Requested = n.Requested.Sub(p.Requests)
		}
		add(&n, launch.Pods)
	}
	most := len(stages) + maxBystanders
	for _, n := range w.emptiest() {
		if len(stages) == most {
			break
		}
		if !taken[n.Name] && !n.Leaving && !r.Avoid(n) {
			add(n, nil)
		}
	}
	// A drain takes a node's largest pods first. Several drain at their own pace, so expect the worst.
	slices.SortFunc(pods, func(a, b *cluster.Pod) int { return cmp.Or(cluster.LargestFirst(a, b), cmp.Compare(a.Name, b.Name)) })
	if len(r.Remove) > 1 {
		slices.Reverse(pods)
	}
	for _, p := range pods {
		var best *stage
		for _, s := range stages {
			if p.Requests.Fits(s.free) && (best == nil || s.spare(p) > best.spare(p)) && s.takes(p, home[p]) {
				best = s
			}
		}
		if best == nil {
			left = append(left, p)
			continue
		}
		best.free, best.came = best.free.Sub(p.Requests), append(best.came, p)
	}
	return left
}

// spare is the scheduler's LeastAllocated score.
func (s *stage) spare(p *cluster.Pod) float64 {
	return share(s.free.MilliCPU-p.Requests.MilliCPU, s.Allocatable.MilliCPU) + share(s.free.Memory-p.Requests.Memory, s.Allocatable.Memory)
}

func share(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }

// takes guesses whether a node would do for p as well as the one that the plan gave it.
func (s *stage) takes(p *cluster.Pod, planned *stage) bool {
	if s == planned {
		return true
	}
	for key, value := range p.NodeSelector {
		if s.Labels[key] != value {
			return false
		}
	}
	if slices.ContainsFunc(s.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule && !p.Tolerates(&t) }) {
		return false
	}
	rules := cmp.Or(p.Affinity, &corev1.Affinity{})
	if rules.NodeAffinity != nil && s.Pool != planned.Pool || len(p.Spread)+len(p.Claims) > 0 && s.Zone() != planned.Zone() {
		return false
	}
	sibling := func(o *cluster.Pod) bool { return o.Shape == p.Shape }
	return rules.PodAntiAffinity == nil && len(p.HostPorts) == 0 || !slices.ContainsFunc(s.Pods, sibling) && !slices.ContainsFunc(s.came, sibling)
}

// emptiest lists the world's nodes in the order that the scheduler favours them.
func (w *world) emptiest() []*cluster.Node {
	if w.favoured == nil {
		w.favoured = slices.Clone(w.planner.Snapshot.Nodes)
		sortByScore(w.favoured, func(n *cluster.Node) float64 {
			return -share(n.Requested.MilliCPU, n.Allocatable.MilliCPU) - share(n.Requested.Memory, n.Allocatable.Memory)
		})
	}
	return w.favoured
}
