package disrupt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// world is the cluster as it will be once the plans booked so far are carried out. Each what-if
// is asked of it, so no two count on the same room, limit or place in a spread.
// Nodes go in and come out as those of the real Snapshot.
type world struct {
	real, planner *plan.Planner
	// unapplied waits for the next question, since applying it costs a new Planner.
	unapplied []booking
	// receiving names the nodes that booked plans put pods on.
	receiving map[string]bool
	invented  int
	// favoured caches emptiest.
	favoured []*cluster.Node
}

type booking struct {
	remove []*cluster.Node
	plan   *plan.Plan
}

func newWorld(p *plan.Planner) *world {
	return &world{real: p, planner: promised(p), receiving: map[string]bool{}}
}

// promised returns a Planner that gives the initialized replacements of running proposals the pods
// that they were bought for, as it does starting nodes. It might not find so tight a packing again.
func promised(p *plan.Planner) *plan.Planner {
	running := map[string]bool{}
	for _, n := range p.Snapshot.Nodes {
		for _, t := range n.Taints {
			if t.Key == apis.LeavingTaint && t.Value != "" {
				running[t.Value] = true
			}
		}
	}
	if len(running) == 0 {
		return p
	}
	next := *p.Snapshot
	next.Nodes = slices.Clone(next.Nodes)
	for i, n := range next.Nodes {
		if n.Claim != nil && n.Initialized && running[n.Claim.Labels[apis.ProposalLabel]] && !slices.ContainsFunc(n.Pods, (*cluster.Pod).Reschedulable) {
			if twin := *n; json.Unmarshal([]byte(n.Claim.Annotations[apis.DemandAnnotation]), &twin.Demand) == nil {
				next.Nodes[i] = &twin
			}
		}
	}
	return plan.New(&next, p.Catalog, p.Now)
}

// fork returns a world whose bookings leave w as it is.
func (w *world) fork() *world {
	w.apply()
	return &world{real: w.real, planner: w.planner, receiving: map[string]bool{}, invented: w.invented}
}

func (w *world) book(remove []*cluster.Node, p *plan.Plan) {
	w.unapplied = append(w.unapplied, booking{remove, p})
	for _, placed := range p.Existing {
		w.receiving[placed.Node.Name] = true
	}
}

// reserve books room for the pods that need it whatever happens to own: the pending ones
// and those of the other departing nodes. They are kept off own if that is going for certain.
func (w *world) reserve(s *survey, own []*cluster.Node, certain bool) *plan.Plan {
	mine := nameSet(own)
	others := slices.DeleteFunc(slices.Clone(s.departing), func(n *cluster.Node) bool { return mine[n.Name] })
	pods := append(s.snap.Pending(), movable(others)...)
	if len(pods) == 0 {
		return &plan.Plan{}
	}
	p := w.solve(plan.Request{Pods: pods, Remove: others, Quick: true, Avoid: func(n *cluster.Node) bool { return certain && mine[n.Name] }})
	w.book(others, p)
	return p
}

func (w *world) solve(r plan.Request) *plan.Plan {
	w.apply()
	p := w.planner.Solve(r)
	// Pods can be put on an invented node only where Avoid allows nodes that are not initialized.
	for i, placed := range p.Existing {
		p.Existing[i].Node = cmp.Or(w.real.Snapshot.Node(placed.Node.Name), placed.Node)
	}
	return p
}

func (w *world) apply() {
	if len(w.unapplied) == 0 {
		return
	}
	next := *w.planner.Snapshot
	nodes := make(map[string]*cluster.Node, len(next.Nodes))
	for _, n := range next.Nodes {
		nodes[n.Name] = n
	}
	for _, b := range w.unapplied {
		for _, placed := range b.plan.Existing {
			if n := nodes[placed.Node.Name]; n != nil {
				nodes[n.Name] = withPods(*n, placed.Pods)
			}
		}
		for _, launch := range b.plan.Launch {
			n := w.invent(launch)
			nodes[n.Name] = n
		}
		for _, n := range b.remove {
			delete(nodes, n.Name)
		}
	}
	next.Nodes = slices.SortedFunc(maps.Values(nodes), byName)
	next.Unbound = nil
	w.planner, w.unapplied, w.favoured = plan.New(&next, w.real.Catalog, w.real.Now), nil, nil
}

func withPods(n cluster.Node, pods []*cluster.Pod) *cluster.Node {
	n.Pods, n.Demand = slices.Clip(n.Pods), nil
	for _, p := range pods {
		moved := *p
		moved.Node = n.Name
		n.Pods, n.Requested = append(n.Pods, &moved), n.Requested.Add(p.Requests)
	}
	return &n
}

// invent makes the node that a launch will become, as a claim without a VM.
func (w *world) invent(launch *plan.Node) *cluster.Node {
	w.invented++
	n := w.sketch(launch)
	n.Name = inventedName(w.invented)
	n.Labels[corev1.LabelHostname] = n.Name
	return withPods(n, launch.Pods)
}

// sketch is that node without a name or pods.
func (w *world) sketch(launch *plan.Node) cluster.Node {
	snap, cat := w.real.Snapshot, w.real.Catalog
	template := &snap.Pools.Get(launch.Pool).Spec.Template
	size, class := cat.Size(launch.InstanceType), snap.ClassOf(template.Spec.NodeClassRef)
	n := cluster.Node{
		Pool: launch.Pool, Claim: &karpv1.NodeClaim{},
		Labels: cat.Labels(size, class, launch.Zone, launch.CapacityType), Taints: template.Spec.Taints,
		Allocatable: launch.Allocatable, Offerings: []apis.Offering{launch.Offering}, Created: w.real.Now,
	}
	n.Capacity, _ = cat.Resources(size, class)
	maps.Copy(n.Labels, template.Labels)
	maps.Copy(n.Labels, launch.Labels)
	n.Labels[karpv1.NodePoolLabelKey] = launch.Pool
	return n
}

func inventedName(i int) string { return fmt.Sprintf("(new node %d)", i) }

func byName(a, b *cluster.Node) int { return cmp.Compare(a.Name, b.Name) }

func nameSet(nodes []*cluster.Node) map[string]bool {
	set := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		set[n.Name] = true
	}
	return set
}

func movable(nodes []*cluster.Node) (pods []*cluster.Pod) {
	for _, n := range nodes {
		pods = append(pods, n.Movable()...)
	}
	return pods
}

// awaited refuses a node that booked pods are to land on.
func (w *world) awaited(n *cluster.Node) *refusal {
	if w.receiving[n.Name] {
		return blocked("pods that are pending, or that leave other nodes, are expected on it")
	}
	return nil
}
