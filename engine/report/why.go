package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/view"
)

// FindNode returns the node with that name or whose NodeClaim has it, or nil.
func FindNode(snap *cluster.Snapshot, name string) *cluster.Node {
	if n := snap.Node(name); n != nil {
		return n
	}
	return snap.Claim(name)
}

// FindPod returns the pod namespace/name.
func FindPod(snap *cluster.Snapshot, id string) (*cluster.Pod, error) {
	namespace, name, _ := strings.Cut(id, "/")
	is := func(p *cluster.Pod) bool { return p.Name == name && p.Namespace == namespace }
	if i := slices.IndexFunc(snap.Unbound, is); i >= 0 {
		return snap.Unbound[i], nil
	}
	for _, n := range snap.Nodes {
		if i := slices.IndexFunc(n.Pods, is); i >= 0 {
			return n.Pods[i], nil
		}
	}
	return nil, gate.Invalid("there is no pod %s, or it has finished", id)
}

// Why explains one thing from the same data as v, with the detail that a row has no room for.
func Why(planner *plan.Planner, v *view.View, ref view.Ref) (view.Explanation, error) {
	e := view.Explanation{Subject: ref}
	err := gate.Invalid("ask about a pod, node, nodeclaim or nodepool")
	switch ref.Type {
	case view.PodRef:
		err = whyPod(&e, planner, v)
	case view.NodeRef, view.ClaimRef:
		err = whyNode(&e, planner, v)
	case view.PoolRef:
		err = whyPool(&e, v)
	}
	return e, err
}

func whyPod(e *view.Explanation, planner *plan.Planner, v *view.View) error {
	pod, err := FindPod(planner.Snapshot, e.Subject.Name)
	if err != nil {
		return err
	}
	switch {
	case pod.Node != "":
		e.Answer = "It is not pending: it is on node " + pod.Node + "."
		return nil
	case pod.Daemon():
		e.Answer = "It belongs to a DaemonSet, and waits for room on its own node. A new node would not help."
		return nil
	case !pod.Unschedulable:
		e.Answer = "The scheduler has not found it unschedulable: it is in the queue, or has a scheduling gate."
		return nil
	}
	switch f := fatesOf(execute.Foresee(planner).Plan)[pod.UID]; {
	case f.waiting != nil:
		e.Answer = "It can get no node: " + f.waiting.Reason
		for _, o := range f.waiting.Pools {
			e.Details = append(e.Details, "pool "+o.Pool+": "+o.Detail)
			if o.Fix != "" {
				e.Details = append(e.Details, "  to lift it: "+o.Fix)
			}
		}
	case f.existing != nil:
		e.Answer = "It " + awaitsNode(f.existing).reason + "."
	case f.launch != nil:
		e.Answer = fmt.Sprintf("It would get a %s (%s, %s) in pool %s at %s.", f.launch.InstanceType, f.launch.CapacityType, f.launch.Zone, f.launch.Pool, f.launch.PricePerHour)
		e.Launch = &planner.Describe(&plan.Plan{Launch: []*plan.Node{f.launch}}).Launch[0]
		if i := slices.IndexFunc(v.Pending, func(g view.Pending) bool { return g.Workload == pod.Workload() && !g.Stuck }); i >= 0 {
			e.Details = append(e.Details, v.Pending[i].Reason)
		}
	default:
		e.Answer = "The scheduler is making room for it on node " + pod.Nominated + "."
	}
	return nil
}

func whyNode(e *view.Explanation, planner *plan.Planner, v *view.View) error {
	name := e.Subject.Name
	n := FindNode(planner.Snapshot, name)
	i := slices.IndexFunc(v.Nodes, func(row *view.Node) bool { return row.Name == name || row.Claim == name })
	if n == nil || i < 0 {
		for _, event := range v.History {
			if p := event.Proposal; p != nil && len(p.Remove) > 0 && (slices.Contains(p.Status.Removed, name) || slices.Contains(p.Status.Removed, "aks-"+name)) {
				j := slices.IndexFunc(p.Remove, func(l apis.Leaving) bool { return strings.HasSuffix(l.Node, name) })
				why := cmp.Or(p.Remove[max(j, 0)].Why, p.Why, p.Summary)
				if d := p.Decision; d != nil && d.Verdict == apis.Force {
					why = fmt.Sprintf("%s forced it (%s)", d.By, cmp.Or(d.Reason, why))
				}
				e.Answer = fmt.Sprintf("It went at %s: %s.", gate.Clock(event.At), why)
				e.Details = []string{fmt.Sprintf("%s %s, by %s", p.Kind, p.ID, p.Status.AllowedBy)}
				return nil
			}
		}
		return gate.Invalid("there is no node or NodeClaim %s, and none in the history", name)
	}
	row := v.Nodes[i]
	if n.Pool == "" {
		e.Answer = "No NodePool manages it, so joiner never removes it."
		if row.Owner != "" {
			e.Details = []string{"it belongs to " + row.Owner}
		}
		return nil
	}
	e.Answer = fmt.Sprintf("It is %s: %s", row.Status, cmp.Or(row.Why, "nothing calls for its removal"))
	if row.Drift != "" {
		e.Details = append(e.Details, "drifted: "+row.Drift)
	}
	if !row.Expires.IsZero() {
		e.Details = append(e.Details, "expires at "+gate.Clock(row.Expires))
	}
	if n.Claim != nil {
		if p := planner.Snapshot.Proposals.Get(n.Claim.Labels[apis.ProposalLabel]); p != nil {
			e.Details = append(e.Details, fmt.Sprintf("launched by %s (%s), allowed by %s", p.Name, p.Spec.Change.Summary, p.Status.AllowedBy))
		}
	}
	var best apis.Price
	if e.Launch, best = planner.Review(n); best > 0 && row.PricePerHour > 0 {
		e.Details = append(e.Details, fmt.Sprintf("it costs %s; the best new nodes for its pods would cost %s", row.PricePerHour, best))
	}
	return nil
}

func whyPool(e *view.Explanation, v *view.View) error {
	i := slices.IndexFunc(v.Pools, func(p view.Pool) bool { return p.Name == e.Subject.Name })
	if i < 0 {
		return gate.Invalid("there is no NodePool %s", e.Subject.Name)
	}
	pool := v.Pools[i]
	if e.Answer = "It can launch nodes."; pool.Problem != "" {
		e.Answer = "It cannot launch: " + pool.Problem
	}
	e.Details = append(e.Details, pool.Policy)
	for _, u := range pool.Usage {
		e.Details = append(e.Details, fmt.Sprintf("%s: %s of %s", u.Resource, u.Used, cmp.Or(u.Limit, "no limit")))
	}
	for _, kind := range apis.Kinds {
		e.Details = append(e.Details, fmt.Sprintf("%s: %s", kind, pool.Modes[kind]))
	}
	return nil
}
