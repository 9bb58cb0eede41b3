// Package disrupt decides which nodes should go, and why the others stay. It is pure.
package disrupt

import (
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
