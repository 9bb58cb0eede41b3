// Package migrate works out how an AKS agent pool's pods can move onto NodePool nodes: which
// nodes can be drained, the NodePool that would match, and how to shrink what is left. It is pure.
package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/drain"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
)

// groupKeys are the labels that name an agent pool. AKS refuses both on a NodePool.
var groupKeys = []string{aks.LabelAgentPool, "agentpool"}

// Group is an agent pool with at least one node.
type Group struct {
	Name  string
	Nodes []*cluster.Node
	// Autoscaled is true if Cluster Autoscaler is known to manage it.
	Autoscaled bool

	planner *plan.Planner
}

// Find returns the agent pool of that name.
func Find(planner *plan.Planner, name string) (*Group, error) {
	g := &Group{Name: name, planner: planner}
	var others []string
	for _, n := range planner.Snapshot.Nodes {
		switch group := cmp.Or(n.Labels[groupKeys[0]], n.Labels[groupKeys[1]]); {
		case group == "" || n.Pool != "" || n.Claim != nil || n.Deleting:
		case group == name:
			g.Nodes = append(g.Nodes, n)
		case !slices.Contains(others, group):
			others = append(others, group)
		}
	}
	if len(g.Nodes) == 0 {
		return nil, gate.Invalid("no node belongs to agent pool %q; the cluster has %s", name, cmp.Or(strings.Join(others, ", "), "no agent pool"))
	}
	g.Autoscaled = slices.ContainsFunc(g.Nodes, companion.Autoscaled(planner.Snapshot, planner.Now).Owns)
	return g, nil
}

// Open returns the migration of the group that has not ended, or nil.
func (g *Group) Open() *apis.Proposal {
	for _, p := range g.planner.Snapshot.Proposals {
		if p.Spec.Kind == apis.Migration && !p.Status.Phase.Finished() && p.Spec.Request != nil &&
			slices.ContainsFunc(g.Nodes, func(n *cluster.Node) bool { return slices.Contains(p.Spec.Request.Nodes, n.Name) }) {
			return p
		}
	}
	return nil
}

// Survey sorts a group's nodes.
type Survey struct {
	// Moving can be drained now; Drained are cordoned and empty already.
	Moving  []string `json:"moving"`
	Drained []string `json:"drained"`
	Staying []Stay   `json:"staying"`
}

// Stay is a node that cannot be drained, and why.
type Stay struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
	// Passing is true if waiting should help, as with a PodDisruptionBudget whose pods are starting.
	Passing bool `json:"passing,omitempty"`
}

// Survey says which nodes can go. With override, guards keep none.
func (g *Group) Survey(pin apis.Pin, override bool) Survey {
	s := Survey{Moving: []string{}, Drained: []string{}, Staying: []Stay{}}
	request := plan.Request{Pins: map[string]apis.Pin{"": pin}, Avoid: func(n *cluster.Node) bool { return n.Pool == "" }}
	for _, n := range g.Nodes {
		if drained(n, g.planner.Now) {
			s.Drained = append(s.Drained, n.Name)
		} else if stay := g.obstacle(n, pin, override); stay.Reason != "" {
			s.Staying = append(s.Staying, stay)
		} else {
			request.Remove, request.Pods = append(request.Remove, n), append(request.Pods, n.Movable()...)
		}
	}
	homeless := map[string]string{}
	for _, w := range g.planner.Solve(request).Unschedulable {
		for _, pod := range w.Pods {
			homeless[pod.Node] = cmp.Or(homeless[pod.Node], fmt.Sprintf("no NodePool can take pod %s: %s", pod.ID(), w.Reason))
		}
	}
	for _, n := range request.Remove {
		if reason := homeless[n.Name]; reason != "" {
			s.Staying = append(s.Staying, Stay{Node: n.Name, Reason: reason})
		} else {
			s.Moving = append(s.Moving, n.Name)
		}
	}
	return s
}

func drained(n *cluster.Node, now time.Time) bool {
	return n.Object.Spec.Unschedulable && !slices.ContainsFunc(n.Pods, func(p *cluster.Pod) bool { return drain.Awaited(n, p, now) })
}

func (g *Group) obstacle(n *cluster.Node, pin apis.Pin, override bool) Stay {
	if tied := workloads(n.Pods, pinned); len(tied) > 0 {
		return Stay{Node: n.Name, Reason: strings.Join(tied, ", ") + " selects the agentpool label, which no NodePool may have; select another label"}
	}
	if override || len(disrupt.Guards(g.planner.Snapshot, n, g.planner.Now)) == 0 {
		return Stay{}
	}
	// Only a simulation says whether a guard will lift by itself.
	_, err := disrupt.Simulate(disrupt.Input{Planner: g.planner}, apis.Migration, []string{n.Name}, disrupt.Options{Forced: true, Pin: pin})
	if err == nil {
		return Stay{}
	}
	return Stay{n.Name, strings.TrimPrefix(err.Error(), "node "+n.Name+": "), errors.Is(err, disrupt.ErrBlocked)}
}

// pinned reports whether a pod can run only on nodes with an agent pool's label.
func pinned(p *cluster.Pod) bool {
	if slices.ContainsFunc(groupKeys, func(key string) bool { return p.NodeSelector[key] != "" }) {
		return true
	}
	if p.Affinity == nil || p.Affinity.NodeAffinity == nil || p.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	return !slices.ContainsFunc(p.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && slices.Contains(groupKeys, r.Key)
		})
	})
}

func workloads(pods []*cluster.Pod, picked func(*cluster.Pod) bool) (names []string) {
	for _, p := range pods {
		if p.Reschedulable() && picked(p) && !slices.Contains(names, p.Workload()) {
			names = append(names, p.Workload())
		}
	}
	return names
}

// Warnings says what a migration of the group will not do.
func (g *Group) Warnings() (warnings []string) {
	var pods []*cluster.Pod
	for _, n := range g.Nodes {
		pods = append(pods, n.Pods...)
	}
	if tied := workloads(pods, pinned); len(tied) > 0 {
		warnings = append(warnings, "These select the agentpool label, so they cannot move: "+strings.Join(tied, ", "))
	}
	clinging := func(p *cluster.Pod) bool {
		return !drain.Awaited(g.planner.Snapshot.Node(p.Node), p, g.planner.Now)
	}
	if left := workloads(pods, clinging); len(left) > 0 {
		warnings = append(warnings, "These tolerate every taint, so they run until their VM is deleted: "+strings.Join(left, ", "))
	}
	if g.Autoscaled {
		warnings = append(warnings, "Cluster Autoscaler manages "+g.Name+": it may add nodes to it, and remove the drained ones, until it is turned off.")
	}
	if g.Nodes[0].Labels[aks.LabelMode] == "system" {
		warnings = append(warnings, g.Name+" is a system pool, and AKS needs one of those with nodes in it.")
	}
	return warnings
}
