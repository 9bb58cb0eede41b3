package apis

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SupervisionName is the name of a cluster's one Supervision.
const SupervisionName = "cluster"

// Mode says whether a kind of action waits for an operator.
//
// +kubebuilder:validation:Enum=auto;ask
type Mode string

// The modes. A pause lies over them and leaves them as they are.
const (
	Auto Mode = "auto"
	Ask  Mode = "ask"
)

// Preset gives every kind a mode.
//
// +kubebuilder:validation:Enum=guarded;supervised;auto
type Preset string

// The presets.
const (
	Guarded    Preset = "guarded"
	Supervised Preset = "supervised"
	Automatic  Preset = "auto"
)

// Supervision holds a cluster's modes, pauses and standing rules.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=joiner
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="a cluster has one Supervision, named cluster"
// +kubebuilder:printcolumn:name=Preset,type=string,JSONPath=`.spec.preset`
// +kubebuilder:printcolumn:name=Paused-By,type=string,JSONPath=`.spec.pauses[*].by`
// +kubebuilder:printcolumn:name=Ceiling/h,type=number,JSONPath=`.spec.ceilingPerHour`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Supervision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SupervisionSpec `json:"spec"`
	// +optional
	// +optional
	Status SupervisionStatus `json:"status,omitzero"`
}

// SupervisionStatus is what the leader has learned from Azure. Consoles show it, and the
// next leader starts from it.
type SupervisionStatus struct {
	Blocks []Block `json:"blocks,omitempty"`
	Quotas []Quota `json:"quotas,omitempty"`
}

// Block is a back-off after a failed launch. An empty field matches everything.
type Block struct {
	InstanceType string      `json:"instanceType,omitempty"`
	QuotaFamily  string      `json:"quotaFamily,omitempty"`
	MinVCPUs     int         `json:"minVCPUs,omitempty"`
	Zone         string      `json:"zone,omitempty"`
	CapacityType string      `json:"capacityType,omitempty"`
	Reason       string      `json:"reason"`
	Until        metav1.Time `json:"until"`
}

// Quota is one of the subscription's limits, in vCPUs.
type Quota struct {
	Name  string `json:"name"`
	Limit int    `json:"limit"`
	Used  int    `json:"used"`
}

// SupervisionList is a list of Supervision.
//
// +kubebuilder:object:root=true
type SupervisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Supervision `json:"items"`
}

// SupervisionSpec is what operators have set. Its zero value is the default.
type SupervisionSpec struct {
	// Preset is guarded when unset.
	Preset Preset `json:"preset,omitempty"`
	// Modes override the preset. The narrowest scope wins.
	Modes  []ModeSetting `json:"modes,omitempty"`
	Rules  []Rule        `json:"rules,omitempty"`
	Pauses []Pause       `json:"pauses,omitempty"`
	// CeilingPerHour stops any action, unless forced, that could take the managed nodes' cost above it.
	//
	// +kubebuilder:validation:Minimum=0
	CeilingPerHour Price `json:"ceilingPerHour,omitempty"`
	// MinSavingPercent is the least share of the removed nodes' price that a consolidation must save.
	//
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MinSavingPercent *int `json:"minSavingPercent,omitempty"`
	// SurgeFirst starts extra replicas before a Deployment would lose its last one.
	SurgeFirst bool `json:"surgeFirst,omitempty"`
	// IgnorePreferences buys no node for preferred affinities or ScheduleAnyway spreads.
	IgnorePreferences bool      `json:"ignorePreferences,omitempty"`
	Prepaid           []Prepaid `json:"prepaid,omitempty"`
	// Log holds the latest changes to this object, oldest first.
	Log []LogEntry `json:"log,omitempty"`
}

// Scope is a kind of action in a pool. An empty field means all.
type Scope struct {
	Kind Kind   `json:"kind,omitempty"`
	Pool string `json:"pool,omitempty"`
}

// ModeSetting gives a scope a mode.
type ModeSetting struct {
	Scope `json:",inline"`
	Mode  Mode `json:"mode"`
}

// Rule lets a proposal in ask mode proceed unanswered once all that it sets holds.
type Rule struct {
	Scope        `json:",inline"`
	UnderPerHour Price `json:"underPerHour,omitempty"`
	// +optional
	After metav1.Duration `json:"after,omitzero"`
}

// Pause stops a scope. Pausing consolidation pauses empty too.
type Pause struct {
	Scope  `json:",inline"`
	By     string       `json:"by"`
	At     metav1.Time  `json:"at"`
	Reason string       `json:"reason,omitempty"`
	Until  *metav1.Time `json:"until,omitempty"`
}

// Disruption, as the kind of a scope, means every kind but scale-up.
const Disruption Kind = "disruption"

// Prepaid declares on-demand VMs that are paid for whether or not they run.
type Prepaid struct {
	InstanceType string `json:"instanceType"`
	// +kubebuilder:validation:Minimum=1
	Count int `json:"count"`
}

// LogEntry is a signed record of one change to the Supervision.
type LogEntry struct {
	At     metav1.Time `json:"at"`
	By     string      `json:"by"`
	Action string      `json:"action"`
	Reason string      `json:"reason,omitempty"`
}
