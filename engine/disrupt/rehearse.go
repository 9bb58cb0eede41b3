package disrupt

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

const (
	// maxBystanders bounds the nodes of a rehearsal beside the plan's own.
	maxBystanders = 60
	// maxLatecomers bounds the shapes, from the largest down, that are each tried as the last to come.
	maxLatecomers = 8
)

// cast is who takes part in the rehearsal of a plan.
type cast struct {
	stages []*stage
	// pods come largest first, and home is where the plan puts each.
	pods []*cluster.Pod
	home map[*cluster.Pod]*stage
	// awaited are pods that are pending or leave other nodes. The scheduler keeps no room for them.
	awaited []*cluster.Pod
	// drains is how many nodes the pods leave.
	drains int
}

// stage is a node during a rehearsal.
type stage struct {
	*cluster.Node
	// room is what is free before any pod comes.
	room, free cluster.Resources
	came       []*cluster.Pod
}

func (w *world) cast(r plan.Request, planned *plan.Plan) *cast {
	c, taken := &cast{home: map[*cluster.Pod]*stage{}, drains: len(r.Remove)}, nameSet(r.Remove)
	add := func(n *cluster.Node, own []*cluster.Pod) {
		s := &stage{Node: n, room: n.Allocatable.Sub(n.Requested)}
		if present := w.real.Snapshot.Node(n.Name); present != nil && present.Initialized {
			for _, p := range n.Pods[len(present.Pods):] {
				s.room, c.awaited, c.home[p] = s.room.Add(p.Requests), append(c.awaited, p), s
			}
		}
		c.stages, c.pods, taken[n.Name] = append(c.stages, s), append(c.pods, own...), true
		for _, p := range own {
			c.home[p] = s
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
	most := len(c.stages) + maxBystanders
	for _, n := range w.emptiest() {
		if len(c.stages) == most {
			break
		}
		if !taken[n.Name] && !n.Leaving && !r.Avoid(n) {
			add(n, nil)
		}
	}
	slices.SortFunc(c.pods, func(a, b *cluster.Pod) int { return cmp.Or(cluster.LargestFirst(a, b), cmp.Compare(a.Name, b.Name)) })
	return c
}

// likelyLeft returns the pods that the scheduler would probably find no node for.
func (c *cast) likelyLeft() []*cluster.Pod {
	// A drain takes a node's largest pods first. Several drain at their own pace, so expect the worst.
	order := slices.Clone(c.pods)
	if c.drains > 1 {
		slices.Reverse(order)
	}
	left := c.play(append(order, c.awaited...), (*stage).spare)
	if len(c.awaited) > 0 && len(left) > 0 && len(left) <= len(c.play(c.awaited, (*stage).spare)) && !slices.ContainsFunc(left, c.moves) {
		return nil // they are no better off without this move
	}
	return left
}

func (c *cast) moves(p *cluster.Pod) bool { return slices.Contains(c.pods, p) }

// worstLeft returns pods that the scheduler could find no node for. Any pod may come last, held up by
// its PodDisruptionBudget or its controller, after the others have worn down every gap that it would fit.
func (c *cast) worstLeft() []*cluster.Pod {
	tried := 0
	for i, last := range c.pods {
		if i > 0 && c.pods[i-1].Shape == last.Shape {
			continue
		}
		order := slices.Concat(c.awaited, c.pods[:i], c.pods[i+1:], c.pods[i:i+1])
		if left := c.play(order, func(s *stage, _ *cluster.Pod) float64 { return s.copies(last) }); slices.ContainsFunc(left, c.moves) {
			return slices.DeleteFunc(left, func(p *cluster.Pod) bool { return !c.moves(p) })
		}
		if tried++; tried == maxLatecomers {
			break
		}
	}
	return c.likelyLeft()
}

// play sends each pod in turn to the node with the best score, and returns those that none takes.
func (c *cast) play(order []*cluster.Pod, score func(*stage, *cluster.Pod) float64) (left []*cluster.Pod) {
	for _, s := range c.stages {
		s.free, s.came = s.room, nil
	}
	for _, p := range order {
		var best *stage
		for _, s := range c.stages {
			if p.Requests.Fits(s.free) && (best == nil || score(s, p) > score(best, p)) && s.takes(p, c.home[p]) {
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

// copies is how many pods like p the node still has CPU and memory for.
func (s *stage) copies(p *cluster.Pod) float64 {
	return min(share(s.free.MilliCPU, p.Requests.MilliCPU), share(s.free.Memory, p.Requests.Memory))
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
