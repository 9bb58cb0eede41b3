package apis

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Kind is a kind of action.
type Kind string

// The kinds that have a mode.
const (
	ScaleUp       Kind = "scale-up"
	Empty         Kind = "empty"
	Consolidation Kind = "consolidation"
	Drift         Kind = "drift"
	Expiry        Kind = "expiry"
	Repair        Kind = "repair"
)

// The kinds that pass no gate.
const (
	// Eviction drains a spot node that Azure is taking back.
	Eviction Kind = "eviction"
	// Replacement and Migration happen only at an operator's request.
	Replacement Kind = "replacement"
	Migration   Kind = "migration"
	// Removal only records a node that left without a proposal.
	Removal Kind = "removal"
)

// Kinds lists the kinds that have a mode.
var Kinds = []Kind{ScaleUp, Empty, Consolidation, Drift, Expiry, Repair}

// Phase is where a proposal stands.
type Phase string

// The first three phases are open; the others are history.
const (
	Waiting   Phase = "Waiting"
	Paused    Phase = "Paused"
	Running   Phase = "Running"
	Done      Phase = "Done"
	Failed    Phase = "Failed"
	Rejected  Phase = "Rejected"
	Withdrawn Phase = "Withdrawn"
)

// Finished reports whether nothing more will happen.
func (p Phase) Finished() bool { return p == Done || p == Failed || p == Rejected || p == Withdrawn }

// Proposal is an action that joiner wants to take, is taking or took.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=prop,categories=joiner
// +kubebuilder:printcolumn:name=Kind,type=string,JSONPath=`.spec.kind`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Summary,type=string,JSONPath=`.spec.change.summary`
// +kubebuilder:printcolumn:name=Price/h,type=number,JSONPath=`.spec.change.pricePerHour`
// +kubebuilder:printcolumn:name=By,type=string,JSONPath=`.spec.decision.by`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Revision,type=integer,JSONPath=`.spec.revision`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
type Proposal struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              ProposalSpec `json:"spec"`
	// Status is no subresource, so that a decision and its phase change in one write.
	Status ProposalStatus `json:"status,omitempty"`
}

// ProposalList is a list of proposals.
//
// +kubebuilder:object:root=true
type ProposalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Proposal `json:"items"`
}

// ProposalSpec says what would change, and what an operator decided.
type ProposalSpec struct {
	Kind Kind `json:"kind"`
	// Key is the same for as long as a proposal is about the same thing.
	Key string `json:"key,omitempty"`
	// Pools are the NodePools whose modes apply.
	Pools []string `json:"pools,omitempty"`
	// Revision rises whenever Change does.
	Revision int    `json:"revision"`
	Change   Change `json:"change"`
	// Pin narrows what may be launched, at an operator's wish.
	Pin *Pin `json:"pin,omitempty"`
	// Request is set on a proposal that an operator forced.
	Request  *Request  `json:"request,omitempty"`
	Decision *Decision `json:"decision,omitempty"`
	// Earlier holds the decisions that were replaced or taken back, oldest first.
	//
	// +kubebuilder:validation:MaxItems=50
	Earlier []Decision `json:"earlier,omitempty"`
}

const keepEarlier = 50

// SetDecision replaces the decision, or with nil takes it back. The last one stays on record.
func (s *ProposalSpec) SetDecision(d *Decision) {
	if s.Decision != nil {
		s.Earlier = append(s.Earlier[max(0, len(s.Earlier)+1-keepEarlier):], *s.Decision)
	}
	s.Decision = d
}

// Change is what a proposal shows. It is bounded in size, whatever the cluster's.
type Change struct {
	Summary string    `json:"summary"`
	Why     string    `json:"why,omitempty"`
	Launch  []Launch  `json:"launch,omitempty"`
	Remove  []Leaving `json:"remove,omitempty"`
	// Moves says where the pods go; the largest moves only, when there are very many.
	Moves []Move `json:"moves,omitempty"`
	// Pods counts the pods that are placed or moved.
	Pods int `json:"pods,omitempty"`
	// Fingerprint identifies those pods.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Newest is when the last of a scale-up's pods was created.
	Newest *metav1.Time `json:"newest,omitempty"`
	// PricePerHour sums Launch.
	PricePerHour Price `json:"pricePerHour"`
	// CeilingPerHour sums Launch if every node has to take its dearest fallback.
	CeilingPerHour Price `json:"ceilingPerHour,omitempty"`
	// SavingPerHour is the price of Remove less PricePerHour.
	SavingPerHour Price `json:"savingPerHour,omitempty"`
	// LowerBoundPerHour is a price below which no plan can place the same pods.
	LowerBoundPerHour Price `json:"lowerBoundPerHour,omitempty"`
	// Dark lists the workloads, as namespace/Kind/name, that would lose every replica.
	Dark  []string `json:"dark,omitempty"`
	Risks []string `json:"risks,omitempty"`
}

// Launch is a number of new nodes of one offering.
type Launch struct {
	Pool     string `json:"pool"`
	Offering `json:",inline"`
	Count    int `json:"count"`
	// Pods is the total over these nodes; the percentages are their mean fill.
	Pods          int `json:"pods,omitempty"`
	CPUPercent    int `json:"cpuPercent,omitempty"`
	MemoryPercent int `json:"memoryPercent,omitempty"`
	// Funnel and Ranked explain the first of these nodes.
	Funnel []FunnelStep `json:"funnel,omitempty"`
	Ranked []Candidate  `json:"ranked,omitempty"`
}

// FunnelStep is one filter on the way from every size to the chosen one.
type FunnelStep struct {
	// Reason is stable and typed, such as PoolRequirement or TooSmall.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	// Left is how many sizes remain after this step.
	Left int `json:"left"`
}

// Candidate is a size that was considered. The chosen one has no reason to have lost.
type Candidate struct {
	Offering      `json:",inline"`
	VCPUs         int     `json:"vcpus"`
	MemoryGiB     float64 `json:"memoryGiB"`
	CPUPercent    int     `json:"cpuPercent,omitempty"`
	MemoryPercent int     `json:"memoryPercent,omitempty"`
	Lost          string  `json:"lost,omitempty"`
}

// Leaving is a node that a proposal removes.
type Leaving struct {
	Node         string `json:"node"`
	Pool         string `json:"pool,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	PricePerHour Price  `json:"pricePerHour,omitempty"`
	Pods         int    `json:"pods,omitempty"`
	Why          string `json:"why,omitempty"`
}

// Move is a number of one workload's pods going to one place.
type Move struct {
	// Workload is namespace/name.
	Workload string `json:"workload"`
	Count    int    `json:"count"`
	// From is a node, or empty for pending pods.
	From string `json:"from,omitempty"`
	// To is an existing node, or empty for the new nodes at Change.Launch[Launch].
	To     string `json:"to,omitempty"`
	Launch int    `json:"launch,omitempty"`
}

// Pin narrows the offerings. An empty field leaves that choice to the planner.
type Pin struct {
	InstanceType string `json:"instanceType,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	Zone         string `json:"zone,omitempty"`
}

// Request is what an operator forced.
type Request struct {
	// Pool and Count ask for capacity. Without a count, a scale-up buys what the
	// pending pods need. KeepFor protects the new nodes from removal.
	Pool  string `json:"pool,omitempty"`
	Count int    `json:"count,omitempty"`
	// +optional
	KeepFor metav1.Duration `json:"keepFor,omitzero"`
	// Nodes are to be consolidated, replaced or migrated, Batch at a time (0: all at once).
	Nodes []string `json:"nodes,omitempty"`
	Batch int      `json:"batch,omitempty"`
	// Override goes past PodDisruptionBudgets and do-not-disrupt.
	Override bool `json:"override,omitempty"`
}

// Verdict is an operator's answer.
//
// +kubebuilder:validation:Enum=approve;reject;force
type Verdict string

// The verdicts. Forcing also skips pauses, budgets and timers.
const (
	Approve Verdict = "approve"
	Reject  Verdict = "reject"
	Force   Verdict = "force"
)

// Decision is a signed answer to one revision. While it stands, the plan cannot be edited.
type Decision struct {
	Verdict Verdict `json:"verdict"`
	// By is the user name that the API server knows.
	By       string      `json:"by"`
	At       metav1.Time `json:"at"`
	Reason   string      `json:"reason,omitempty"`
	Revision int         `json:"revision"`
	// Passes holds the pauses that were in force when a proposal was forced. Any other stops it.
	Passes []Pause `json:"passes,omitempty"`
	// SurgeFirst starts extra replicas before a workload would lose its last one.
	SurgeFirst bool `json:"surgeFirst,omitempty"`
}

// Stage is the step that a running proposal has reached.
type Stage string

// The stages of one wave, in order.
const (
	Launching Stage = "Launching"
	Joining   Stage = "Joining"
	Surging   Stage = "Surging"
	Draining  Stage = "Draining"
)

// ProposalStatus is all that another process needs to carry on.
type ProposalStatus struct {
	Phase   Phase  `json:"phase,omitempty"`
	Message string `json:"message,omitempty"`
	// Changed says why an approval no longer covers the plan.
	Changed string `json:"changed,omitempty"`
	// AllowedBy is the user, mode or standing rule that let it start.
	AllowedBy string       `json:"allowedBy,omitempty"`
	Started   *metav1.Time `json:"started,omitempty"`
	Finished  *metav1.Time `json:"finished,omitempty"`
	// Wave is the part in progress. A roll-out has many; other proposals have one.
	Wave *Wave `json:"wave,omitempty"`
	// Waves counts the waves begun.
	Waves int `json:"waves,omitempty"`
	// Added and Removed name the NodeClaims made and the nodes taken away by ended waves.
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// SpentPerHour is the price of Added.
	SpentPerHour Price `json:"spentPerHour,omitempty"`
}

// Wave is one round of capacity first, eviction second.
type Wave struct {
	Stage Stage       `json:"stage"`
	Since metav1.Time `json:"since"`
	// Nodes go in this wave; Claims come.
	Nodes  []string `json:"nodes,omitempty"`
	Claims []string `json:"claims,omitempty"`
	// Surged lists the Deployments that were given extra replicas.
	Surged []Surge `json:"surged,omitempty"`
}

// Surge records extra replicas, so that they can be taken back.
type Surge struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	From      int32  `json:"from"`
	To        int32  `json:"to"`
}
