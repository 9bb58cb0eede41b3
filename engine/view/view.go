// Package view is what consoles and commands see, and what they may ask for. It holds
// data only: every guard lives in the engine. Text in a View comes from the cluster and
// from Azure, and must pass through Clean before it reaches a terminal.
package view

import (
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
)

// View is everything on screen at one moment. It is immutable.
type View struct {
	At     time.Time `json:"at"`
	Banner Banner    `json:"banner"`
	// Alerts is what needs the operator, most urgent first.
	Alerts  []Alert   `json:"alerts"`
	Pending []Pending `json:"pending"`
	// Proposals are the open ones: waiting, paused or running. Oldest first.
	Proposals []*Proposal `json:"proposals"`
	// Nodes holds nodes and NodeClaims, by name. A row is the same pointer while it is unchanged.
	Nodes []*Node `json:"nodes"`
	Pools []Pool  `json:"pools"`
	// Sizes is the same slice while the catalogue is unchanged.
	Sizes  []Size  `json:"-"`
	Quotas []Quota `json:"quotas"`
	// History is newest first.
	History []Event `json:"-"`
	// Samples is oldest first, evenly spaced.
	Samples []Sample `json:"-"`
}

// Role is what this process is to the cluster.
type Role string

// The roles.
const (
	// Lead plans and launches; Standby waits for the Lease to do so.
	Lead    Role = "lead"
	Standby Role = "standby"
	// Attached watches a cluster that another joiner leads.
	Attached Role = "attached"
	// Companion supervises NAP or Karpenter.
	Companion Role = "companion"
	// Observer watches a cluster in which no autoscaler is known.
	Observer Role = "observer"
)

// Banner is what is always shown.
type Banner struct {
	Context      string `json:"context"`
	Region       string `json:"region"`
	Subscription string `json:"subscription,omitempty"`
	User         string `json:"user,omitempty"`
	Role         Role   `json:"role"`
	// InCharge says who launches nodes and how joiner knows.
	InCharge string `json:"inCharge,omitempty"`
	Sandbox  bool   `json:"sandbox,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Installed is false until joiner's CRDs exist. Every intent but Inflate then needs Install first.
	Installed bool `json:"installed"`
	// Mode is the preset, with a + if modes or rules depart from it.
	Mode   string  `json:"mode"`
	Pauses []Pause `json:"pauses,omitempty"`
	// Holds describes what joiner has changed on a Karpenter's pools and must undo.
	Holds []string `json:"holds,omitempty"`
	// Leaving says what stops if this process ends, or is empty.
	Leaving string `json:"-"`

	Pending      int       `json:"pending"`
	PendingSince time.Time `json:"pendingSince,omitzero"`
	Nodes        int       `json:"nodes"`
	Pods         int       `json:"pods"`
	// CostPerHour sums the nodes with a known price; Unpriced counts the rest.
	CostPerHour    Price     `json:"costPerHour"`
	Unpriced       int       `json:"unpriced,omitempty"`
	CeilingPerHour Price     `json:"ceilingPerHour,omitempty"`
	PriceSource    string    `json:"priceSource"`
	PricesAsOf     time.Time `json:"pricesAsOf,omitzero"`
	Estimated      bool      `json:"estimated,omitempty"`
	// Inflate is the replicas of the inflate Deployment; 0 if there is none.
	Inflate int `json:"-"`

	// Loading is true until the first listings are complete.
	Loading bool `json:"loading,omitempty"`
	// Planned is true once the reasons for waiting pods and staying nodes are worked out too.
	Planned bool `json:"-"`
	// StaleSince is set while the watches are broken, and Problem says why.
	StaleSince time.Time `json:"staleSince,omitzero"`
	Problem    string    `json:"problem,omitempty"`
	// Forbidden and Missing name resources, such as pods or nodeclaims, that
	// the user may not list or that the cluster does not serve.
	Forbidden []string `json:"forbidden,omitempty"`
	Missing   []string `json:"missing,omitempty"`
}

// Ref points at something that has a row.
type Ref struct {
	Type Type `json:"type,omitempty"`
	// Name is namespace/name for a pod.
	Name string `json:"name,omitempty"`
}

// Type is the type of a Ref.
type Type string

// The types.
const (
	PodRef      Type = "pod"
	NodeRef     Type = "node"
	ClaimRef    Type = "nodeclaim"
	ProposalRef Type = "proposal"
	PoolRef     Type = "nodepool"
	SizeRef     Type = "sku"
)

// Severity ranks alerts.
type Severity string

// The severities.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Notice   Severity = "notice"
)

// Alert is one thing that needs the operator.
type Alert struct {
	Severity Severity  `json:"severity"`
	Text     string    `json:"text"`
	Since    time.Time `json:"since,omitzero"`
	// Cause is where to look, if anywhere.
	Cause Ref `json:"cause,omitzero"`
}

// Pending is the waiting pods of one workload.
type Pending struct {
	// Workload is namespace/name.
	Workload string `json:"workload"`
	Count    int    `json:"count"`
	Pods     []*Pod `json:"-"`
	// Requests is that of one pod.
	Requests Resources `json:"requests"`
	Since    time.Time `json:"since"`
	Reason   string    `json:"reason"`
	// ServedBy lists the proposals, claims and nodes that will take them.
	ServedBy []Ref `json:"servedBy,omitempty"`
	// Stuck is true if some will get no node as things stand.
	Stuck bool `json:"stuck,omitempty"`
}

// Proposal is an action that waits, runs or has ended.
type Proposal struct {
	ID       string    `json:"id"`
	Kind     Kind      `json:"kind"`
	Pools    []string  `json:"pools,omitempty"`
	Revision int       `json:"revision"`
	Created  time.Time `json:"created"`
	Change   `json:",inline"`
	Status   apis.ProposalStatus `json:"status"`
	Decision *apis.Decision      `json:"decision,omitempty"`
	Pin      *Pin                `json:"pin,omitempty"`
	// Advice is true of a proposal that this process worked out and that is not stored,
	// because nobody holds the Lease. It can still be forced.
	Advice bool `json:"advice,omitempty"`
	// Key says what the proposal is about, such as scale-up/default.
	Key string `json:"-"`
}

// Node is a node, a NodeClaim, or both.
type Node struct {
	// Name is the claim's until a Node appears.
	Name  string `json:"name"`
	Claim string `json:"claim,omitempty"`
	// Pool is empty for a node that no NodePool manages; Owner then says who does, if known.
	Pool  string `json:"pool,omitempty"`
	Owner string `json:"owner,omitempty"`
	// Offering has price 0 when that is unknown.
	Offering `json:",inline"`
	Status   Status `json:"status"`
	// Stages lists the claim's conditions that have come true, in order.
	Stages      []Stage           `json:"stages,omitempty"`
	Created     time.Time         `json:"created"`
	Expires     time.Time         `json:"expires,omitzero"`
	Requested   Resources         `json:"requested"`
	Allocatable Resources         `json:"allocatable"`
	Pods        []*Pod            `json:"-"`
	Labels      map[string]string `json:"-"`
	// Drift names what changed, if anything.
	Drift string `json:"drift,omitempty"`
	// Why says why the node stays, is going, or is not ready yet. Fault is true if that needs attention.
	Why   string `json:"why,omitempty"`
	Fault bool   `json:"fault,omitempty"`
	// Proposal is the open proposal that removes the node, else the one that made it.
	Proposal string `json:"proposal,omitempty"`
}

// Status is where a node is in its life.
type Status string

// The statuses, in order.
const (
	Launching    Status = "Launching"
	Booting      Status = "Booting"
	Initializing Status = "Initializing"
	Ready        Status = "Ready"
	NotReady     Status = "NotReady"
	Cordoned     Status = "Cordoned"
	Draining     Status = "Draining"
	Terminating  Status = "Terminating"
)

// Stage is a step of a claim's life and when it was reached.
type Stage struct {
	Name string    `json:"name"`
	At   time.Time `json:"at"`
}

// Pool is a NodePool.
type Pool struct {
	Name   string            `json:"name"`
	Class  string            `json:"class"`
	Labels map[string]string `json:"labels,omitempty"`
	Weight int               `json:"weight,omitempty"`
	// Problem says why the pool or its class cannot launch, or is empty.
	Problem     string `json:"problem,omitempty"`
	Nodes       int    `json:"nodes"`
	CostPerHour Price  `json:"costPerHour"`
	// Usage has cpu and memory, and every other resource with a limit.
	Usage   []Usage     `json:"usage"`
	Budgets []Allowance `json:"budgets,omitempty"`
	// Modes holds auto, ask or paused for each of Kinds.
	Modes map[Kind]string `json:"modes"`
	// Policy is the consolidation policy with its wait.
	Policy string `json:"policy"`
}

// Usage is a pool's use of one resource, written as kubectl would.
type Usage struct {
	Resource string `json:"resource"`
	Used     string `json:"used"`
	// Limit is empty if there is none.
	Limit   string `json:"limit,omitempty"`
	Percent int    `json:"percent,omitempty"`
}

// Size is a row of the catalogue.
type Size struct {
	Name      string   `json:"name"`
	VCPUs     int      `json:"vcpus"`
	MemoryGiB float64  `json:"memoryGiB"`
	GPUs      int      `json:"gpus,omitempty"`
	Arch      string   `json:"arch"`
	Zones     []string `json:"zones"`
	// OnDemand and Spot are 0 where not offered or unknown.
	OnDemand Price `json:"onDemand,omitempty"`
	Spot     Price `json:"spot,omitempty"`
	// Quota is that of its family, or nil if unknown.
	Quota *Quota `json:"quota,omitempty"`
	// Blocks are its back-offs in force.
	Blocks []Block `json:"blocks,omitempty"`
}

// Event is an entry in the history.
type Event struct {
	At time.Time `json:"at"`
	// Action is a word such as proposed, approved, rejected, forced, done, failed or paused.
	Action string `json:"action"`
	Kind   Kind   `json:"kind,omitempty"`
	// By is a user, or the mode or rule that acted.
	By   string `json:"by,omitempty"`
	What string `json:"what"`
	Why  string `json:"why,omitempty"`
	// Nodes names the nodes that went and the claims that came.
	Nodes    []string  `json:"nodes,omitempty"`
	ID       string    `json:"proposal,omitempty"`
	Proposal *Proposal `json:"-"`
}

// Sample is one point of the plots.
type Sample struct {
	At             time.Time
	Pending, Nodes int
	CostPerHour    Price
}

// The engine's own types that a console reads as they are.
type (
	Price      = apis.Price
	Kind       = apis.Kind
	Phase      = apis.Phase
	Scope      = apis.Scope
	Pause      = apis.Pause
	Pin        = apis.Pin
	Request    = apis.Request
	Change     = apis.Change
	Launch     = apis.Launch
	Leaving    = apis.Leaving
	Move       = apis.Move
	Candidate  = apis.Candidate
	FunnelStep = apis.FunnelStep
	Offering   = apis.Offering
	Pod        = cluster.Pod
	Shape      = cluster.Shape
	Resources  = cluster.Resources
	Quota      = catalog.Quota
	Block      = catalog.Block
	Allowance  = disrupt.Allowance
)

// The kinds and phases that a console tells apart.
const (
	ScaleUp       = apis.ScaleUp
	Consolidation = apis.Consolidation
	Replacement   = apis.Replacement
	Disruption    = apis.Disruption
	HoursPerMonth = apis.HoursPerMonth
)

// Kinds lists the kinds that have a mode.
var Kinds = apis.Kinds
