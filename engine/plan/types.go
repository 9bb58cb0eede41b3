// Package plan puts pods on nodes at the lowest price that it can find, and says why.
// It is pure: no I/O, no clock, no map order, so the same input gives the same plan.
package plan

import (
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Request is one question to a Planner.
type Request struct {
	// Pods are to be placed. A bound pod no longer counts where it is now.
	Pods []*cluster.Pod
	// Remove are taken as gone: they receive nothing, and count towards neither topology nor
	// pool limits. Their pods are placed only if they are in Pods. Leaving nodes never receive pods.
	Remove []*cluster.Node
	// Avoid, if set, rules out further existing nodes as destinations.
	Avoid func(*cluster.Node) bool
	// Pins narrows what each pool may launch; the pin of "" holds for every pool.
	Pins map[string]apis.Pin
	// Pools, if not nil, names the only pools that may launch.
	Pools []string
	// Quick skips the costly search and the explanations, for trying many what-ifs.
	Quick bool
}

// Plan is the answer.
type Plan struct {
	Launch        []*Node
	Existing      []Placement
	Unschedulable []Waiting
	// PricePerHour sums Launch. LowerBound is a price that no plan for the launched pods goes below.
	PricePerHour, LowerBound apis.Price
	// PreferencesPerHour is how much of the price goes to honouring preferences.
	PreferencesPerHour apis.Price
	// Notes are warnings about the input, such as a requirement that filters nothing.
	Notes []string
}

// FallbackMargin is how much dearer than the chosen offering a fallback may be. It is wide
// enough to reach a sibling series, and proposals show the ceiling that results.
const FallbackMargin = 0.15

// Node is a node to launch.
type Node struct {
	Pool string
	apis.Offering
	// Fallbacks hold the same pods under the same rules and limits, best first.
	Fallbacks []apis.Offering
	Pods      []*cluster.Pod
	// Requested includes the daemons.
	Requested, Allocatable cluster.Resources
	// Labels are the values chosen for keys that the pool leaves open and no offering decides.
	Labels map[string]string
	// Prepaid is true if a reservation covers the node.
	Prepaid bool

	// needs is what its pods asked for, with the domains and preferences that they were given.
	needs []selection
}

// Placement is pods that go to a node that exists or is on its way.
type Placement struct {
	Node *cluster.Node
	Pods []*cluster.Pod
}

// Waiting is like pods that get no node.
type Waiting struct {
	Pods []*cluster.Pod
	// Reason is one sentence for all pools.
	Reason string
	Pools  []Obstacle
}

// The codes of obstacles.
const (
	CodeUnsupported = "Unsupported"
	CodeVolume      = "Volume"
	CodeNotReady    = "NotReady"
	CodeStatic      = "Static"
	CodeExcluded    = "Excluded"
	CodeNoSizes     = "NoSizes"
	CodeTaint       = "Taint"
	CodeRequirement = "Requirement"
	CodeHostPort    = "HostPort"
	CodeTooLarge    = "TooLarge"
	CodeSoldOut     = "SoldOut"
	CodeMinValues   = "MinValues"
	CodeLimit       = "Limit"
	CodeQuota       = "Quota"
	CodeTopology    = "Topology"
)

// Obstacle is the deciding constraint in one pool.
type Obstacle struct {
	Pool string `json:"pool"`
	// Code is stable and typed, such as TooLarge, Taint, SoldOut, Limit or Quota.
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Fix says what would lift it.
	Fix string `json:"fix,omitempty"`
}

// Pool returns the part of the plan that one pool launches. The lower bound and the price of preferences are shared out by price.
func (plan *Plan) Pool(name string) *Plan {
	part := &Plan{Notes: plan.Notes}
	for _, n := range plan.Launch {
		if n.Pool == name {
			part.Launch = append(part.Launch, n)
		}
	}
	if part.total(); plan.PricePerHour > 0 {
		share := part.PricePerHour / plan.PricePerHour
		part.LowerBound, part.PreferencesPerHour = (plan.LowerBound * share).Round(), (plan.PreferencesPerHour * share).Round()
	}
	return part
}
