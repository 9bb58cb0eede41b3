// Package disrupt decides which nodes should go, and why the others stay. It is pure.
package disrupt

import (
	"errors"
	"fmt"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// Action is one proposal's worth of disruption.
type Action struct {
	Kind apis.Kind
	// Key stays the same for as long as the action is about the same thing, such as drift/default.
	Key   string
	Pools []string
	// Remove is every node that goes. For a roll-out that is all of them, whatever the budgets.
	Remove []*cluster.Node
	// Plan places the pods of Remove, and only those. It leaves none unschedulable.
	// For a roll-out it is an estimate, the sum of its waves; for an eviction it is empty.
	Plan *plan.Plan
	// Change is the action as operators see it.
	Change apis.Change
}

// Result is one pass over the cluster.
type Result struct {
	// Actions share no node, and can all run together.
	Actions []Action
	// Kept says for every other managed node, by name, why it stays.
	Kept map[string]string
	// Drifted says for each drifted node, by name, what changed.
	Drifted map[string]Drift
	Budgets []Allowance
	// Warnings are about pools, such as a budget window that restricts nothing.
	Warnings []string
	// Again is when time alone next changes this result, or zero.
	Again time.Time
}

// Drift is how a node differs from what its pool would launch now.
type Drift struct {
	// Reason is Karpenter's, such as NodePoolDrifted or ImageDrift.
	Reason string
	// Detail names the field with its old and new value.
	Detail string
}

// Allowance is what a pool's budgets let start for one reason.
type Allowance struct {
	Pool string `json:"pool"`
	// Reason is Empty, Underutilized or Drifted.
	Reason string `json:"reason"`
	// Now is the number of nodes; -1 is unlimited. From Changes on, if that is set, it is Next.
	Now     int       `json:"now"`
	Next    int       `json:"next"`
	Changes time.Time `json:"changes,omitzero"`
}

// Input is the cluster, and what the open proposals mean for it.
type Input struct {
	Planner *plan.Planner
	// Held says, by node, why it is off limits, such as being in a running proposal.
	Held map[string]string
	// Spared says, by node, why it may not go as empty or by consolidation, such as a rejection. Other kinds may take it.
	Spared map[string]string
	// Consuming names the nodes that running proposals are removing now. They use up budget,
	// like Leaving and unready ones.
	Consuming map[string]bool
	// Prefer holds, by Key, the nodes of each waiting proposal. The same move is proposed for
	// as long as it is valid, so that an operator can approve it in a busy cluster.
	Prefer map[string][]string
	// Paused holds each kind in each pool that a pause stops.
	Paused map[apis.Scope]bool
	// Pins narrows, by Key, what an action may launch.
	Pins map[string]apis.Pin
	// Budgeted cuts roll-outs to what budgets let start now.
	Budgeted bool
}

// Options vary a Simulate.
type Options struct {
	// Forced skips budgets, timers, the consolidation policy and the minimum saving.
	Forced bool
	// Override skips PodDisruptionBudgets and do-not-disrupt.
	Override bool
	Pin      apis.Pin
	// Ready is the last check before the first eviction: the pods must fit on initialized
	// nodes, and no guard may have appeared. It ignores timers, budgets and savings.
	Ready bool
}

// ErrBlocked means wait and try again: a budget, a timer or a PodDisruptionBudget will move. After any
// other error of Simulate the action no longer makes sense, or waiting will not help it.
var ErrBlocked = errors.New("blocked for now")

// refusal is why nodes cannot go, as a sentence for operators.
type refusal struct {
	text    string
	passing bool
}

func blocked(format string, args ...any) *refusal {
	return &refusal{text: fmt.Sprintf(format, args...), passing: true}
}

func invalid(format string, args ...any) *refusal {
	return &refusal{text: fmt.Sprintf(format, args...)}
}

// of names the node that a refusal is about.
func (r refusal) of(n *cluster.Node) *refusal {
	r.text = "node " + n.Name + ": " + r.text
	return &r
}

func (r *refusal) Error() string { return r.text }

func (r *refusal) Is(target error) bool {
	return target == ErrBlocked && r.passing
}
