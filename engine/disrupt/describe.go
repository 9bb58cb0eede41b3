package disrupt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/words"
)

// keyOf names an action by its pool where a pool has one of the kind, and else by its first node.
func keyOf(kind apis.Kind, nodes []*cluster.Node) string {
	if kind == apis.Empty || rollsOut(kind) {
		return string(kind) + "/" + nodes[0].Pool
	}
	return string(kind) + "/" + slices.MinFunc(nodes, byName).Name
}

// maxListed bounds the text in a Change, which is stored as one object.
const maxListed = 100

func bounded(items []string) []string {
	if len(items) > maxListed {
		return append(items[:maxListed], fmt.Sprintf("and %d more", len(items)-maxListed))
	}
	return items
}

// newAction fills in what every kind says about the nodes that go.
func newAction(p *plan.Planner, kind apis.Kind, nodes []*cluster.Node, c apis.Change, why func(*cluster.Node) string) Action {
	a := Action{Kind: kind, Key: keyOf(kind, nodes), Remove: slices.SortedFunc(slices.Values(nodes), byName)}
	var removed apis.Price
	said := map[string]bool{}
	for i, n := range a.Remove {
		l := apis.Leaving{Node: n.Name, Pool: n.Pool, InstanceType: n.InstanceType(), PricePerHour: p.Price(n), Pods: len(n.Movable())}
		if text := why(n); i < maxListed || !said[text] && len(said) < 2*maxListed {
			l.Why, said[text] = text, true
		}
		if n.Pool != "" {
			a.Pools = append(a.Pools, n.Pool)
		}
		c.Remove, removed = append(c.Remove, l), removed+l.PricePerHour
	}
	c.SavingPerHour = (removed - c.PricePerHour).Round()
	a.Pools, a.Change = distinct(a.Pools), c
	return a
}

func eviction(p *plan.Planner, nodes ...*cluster.Node) Action {
	a := newAction(p, apis.Eviction, nodes, apis.Change{Pods: len(movable(nodes))}, func(n *cluster.Node) string {
		if at := Deadline(n); !at.IsZero() {
			return "Azure takes the spot VM back at " + stamp(at)
		}
		return "Azure is taking the spot VM back"
	})
	a.Plan = &plan.Plan{}
	a.Change.Summary = "Drain spot node " + few(names(a.Remove))
	a.Change.Why, a.Change.SavingPerHour = a.Change.Remove[0].Why, 0
	return a
}

func (s *survey) describe(kind apis.Kind, nodes []*cluster.Node, planned *plan.Plan) Action {
	a := newAction(s.Planner, kind, nodes, s.Planner.Describe(planned), func(n *cluster.Node) string { return s.cause(n, kind) })
	a.Plan = planned
	c := &a.Change
	c.Summary, c.Why = summary(a), s.why(a)
	c.Dark, c.Risks = bounded(s.dark(nodes)), s.risks(a)
	if slices.ContainsFunc(c.Remove, func(l apis.Leaving) bool { return l.PricePerHour <= 0 }) {
		c.SavingPerHour = max(c.SavingPerHour, 0)
		c.Risks = append(c.Risks, "the price of a removed node is unknown, so the change in cost is too")
	} else if kind == apis.Consolidation && c.SavingPerHour <= 0 {
		c.Risks = append(c.Risks, "the move saves nothing")
	}
	return a
}

func summary(a Action) string {
	var old, fresh []string
	for _, n := range a.Remove {
		old = append(old, cmp.Or(n.InstanceType(), "node"))
	}
	for _, n := range a.Plan.Launch {
		fresh = append(fresh, n.InstanceType)
	}
	what := tally(old)
	if adjective := map[apis.Kind]string{apis.Drift: "drifted", apis.Expiry: "expiring", apis.Repair: "unhealthy"}[a.Kind]; adjective != "" {
		what = words.Count(len(old), adjective+" node")
	} else if a.Kind == apis.Empty && a.Change.Pods == 0 {
		what = words.Count(len(old), "empty node")
	}
	if len(fresh) == 0 {
		return "Remove " + what
	}
	return "Replace " + what + " with " + tally(fresh)
}

func (s *survey) why(a Action) string {
	c := a.Change
	switch {
	case a.Kind == apis.Consolidation && len(c.Launch) == 0:
		return fmt.Sprintf("the other nodes have room for %s, which saves %s", words.Count(c.Pods, "pod"), c.SavingPerHour)
	case a.Kind == apis.Consolidation:
		return fmt.Sprintf("%s can run for %s instead of %s", words.Count(c.Pods, "pod"), c.PricePerHour, s.price(a.Remove))
	case a.Kind == apis.Expiry && len(a.Remove) > 1:
		order := inTurn(a.Kind, a.Remove)
		return fmt.Sprintf("they reach their expireAfter between %s and %s", stamp(Expires(order[0])), stamp(Expires(order[len(order)-1])))
	}
	var causes []string
	for _, l := range c.Remove {
		if l.Why != "" {
			causes = append(causes, l.Why)
		}
	}
	return few(distinct(causes))
}

func (s *survey) risks(a Action) (out []string) {
	var bare, jobs, disks, passed, slow []string
	for _, n := range a.Remove {
		for _, p := range n.Movable() {
			switch {
			case p.Owner.Kind == "":
				bare = append(bare, p.ID())
			case p.Owner.Kind == "Job":
				jobs = append(jobs, p.Workload())
			case len(p.Claims) > 0:
				disks = append(disks, p.Workload())
			}
		}
		for _, g := range s.guards(n) {
			if !g.passing {
				passed = append(passed, g.text)
			}
		}
	}
	for b, pods := range s.load(a.Remove...) {
		if pods > b.Status.DisruptionsAllowed && !rollsOut(a.Kind) {
			slow = append(slow, pdbID(b))
		}
	}
	note := func(text string, items []string) {
		if len(items) > 0 {
			out = append(out, text+": "+few(distinct(items)))
		}
	}
	note("it goes past guards", passed)
	note("pods without a controller will not come back", bare)
	note("running Jobs start again", jobs)
	note("volumes must be attached again, which can take minutes", disks)
	note("PodDisruptionBudgets will slow the drain", slow)
	spot := func(capacityType string) bool { return capacityType == karpv1.CapacityTypeSpot }
	if slices.ContainsFunc(a.Plan.Launch, func(n *plan.Node) bool { return spot(n.CapacityType) }) &&
		slices.ContainsFunc(a.Remove, func(n *cluster.Node) bool { return !spot(n.CapacityType()) }) {
		out = append(out, "pods move from on-demand to spot nodes, which Azure can take back")
	}
	return out
}

// workload is a controller, or a pod that has none.
type workload struct{ namespace, kind, name string }

func (w workload) String() string { return strings.Join([]string{w.namespace, w.kind, w.name}, "/") }

// replicasOn counts the ready pods of each workload that nodes would take with them.
func replicasOn(nodes []*cluster.Node) map[workload]int {
	ready, shapes := map[workload]int{}, map[*cluster.Shape]int{}
	for _, n := range nodes {
		for _, p := range n.Pods {
			switch {
			case !p.Ready || !p.Deleting.IsZero() || !p.Reschedulable():
			case p.Owner.Kind == "":
				ready[workload{p.Namespace, "Pod", p.Name}]++
			default:
				shapes[p.Shape]++
			}
		}
	}
	for shape, pods := range shapes {
		ready[workload{shape.Namespace, shape.Owner.Kind, shape.Owner.Name}] += pods
	}
	return ready
}

// dark lists the workloads whose every ready replica is on nodes. A Job serves nobody.
func (s *survey) dark(nodes []*cluster.Node) (out []string) {
	here := replicasOn(nodes)
	for w := range maps.Keys(here) {
		if w.kind != "Job" && here[w] == s.replicas()[w] {
			out = append(out, w.String())
		}
	}
	return distinct(out)
}
