package view

import (
	"context"
	"time"
)

// Source is a running engine, as a console or a command uses it. Only View and Updated
// return at once; the rest may wait for the API server or the planner.
type Source interface {
	// View returns the newest View, never nil.
	View() *View
	// Updated returns a channel that closes when there is a newer View. Take it first.
	Updated() <-chan struct{}
	// Preview says what an intent would do, for its confirmation. It writes nothing.
	Preview(ctx context.Context, intent Intent) (Preview, error)
	// Do carries out an intent and returns one line that says what happened.
	Do(ctx context.Context, intent Intent) (string, error)
	// Why explains a pod, node, NodeClaim or pool.
	Why(ctx context.Context, ref Ref) (Explanation, error)
	// Fit says of every size whether a pod or a pool could get it: the best first, then by price.
	Fit(ctx context.Context, ref Ref) ([]Candidate, error)
	// YAML returns the object as the API server has it.
	YAML(ctx context.Context, ref Ref) (string, error)
}

// Preview is what an intent would do.
type Preview struct {
	// Change is set for Force. Pass it back as Shown.
	Change *Change `json:"change,omitempty"`
	// Warnings must be shown before the operator confirms.
	Warnings []string `json:"warnings,omitempty"`
	// Guards lists the PodDisruptionBudgets and do-not-disrupt marks in the way of a Force.
	// If there are any, it takes Request.Override, after a typed confirmation.
	Guards []string `json:"guards,omitempty"`
}

// Explanation answers "why".
type Explanation struct {
	Subject Ref    `json:"subject"`
	Answer  string `json:"answer"`
	// Details are further lines, such as the deciding constraint in each pool.
	Details []string `json:"details,omitempty"`
	// Launch is the node that the pod would get or the claim's size among its rivals, if any.
	Launch *Launch `json:"launch,omitempty"`
}

// Intent is something that an operator asks for.
type Intent interface{ intent() }

type (
	// Approve answers a proposal as it was shown, whatever has changed since.
	// Now forces it past pauses, budgets and timers.
	Approve struct {
		Shown           *Proposal
		Now, SurgeFirst bool
		Reason          string
	}
	// Reject turns a proposal down, or stops a running one before its next eviction.
	Reject struct {
		Shown  *Proposal
		Reason string
	}
	// Choose makes a waiting proposal plan again with another size or capacity type.
	// The zero Pin gives the choice back to the planner.
	Choose struct {
		ID  string
		Pin Pin
	}
	// Force starts a scale-up, consolidation, replacement or migration, within what
	// Shown says if that is set.
	Force struct {
		Kind       Kind
		Request    Request
		Pin        Pin
		Shown      *Change
		SurgeFirst bool
		Reason     string
	}
	// Suspend pauses a scope, For a time or, if that is 0, until it is resumed.
	Suspend struct {
		Scope  Scope
		For    time.Duration
		Reason string
	}
	// Resume lifts the pauses that lie within a scope.
	Resume struct {
		Scope  Scope
		Reason string
	}
	// SetPreset chooses guarded, supervised or auto, and drops the modes and rules that departed from the last.
	SetPreset struct{ Preset string }
	// SetMode gives a scope the mode auto or ask, and replaces its standing rule:
	// with ask, a proposal proceeds unanswered once all the conditions that are set hold.
	SetMode struct {
		Scope        Scope
		Mode         string
		UnderPerHour Price
		After        time.Duration
	}
	// Configure changes the settings that are not nil.
	Configure struct {
		CeilingPerHour                *Price
		MinSavingPercent              *int
		SurgeFirst, IgnorePreferences *bool
	}
	// Inflate creates or scales the inflate Deployment. At 0 it deletes one that joiner created.
	Inflate struct{ Replicas int }
	// Install adds joiner's two CRDs and their admission policy.
	Install struct{}
	// KeepHolds makes ask mode's holds on a Karpenter outlast this process.
	KeepHolds struct{}
	// Scene stages an event in the sandbox.
	Scene string
)

// The scenes of the sandbox.
const (
	Fragment     Scene = "fragment"
	NewImage     Scene = "new-image"
	SpotEviction Scene = "spot-eviction"
	StockOut     Scene = "stock-out"
)

func (Approve) intent()   {}
func (Reject) intent()    {}
func (Choose) intent()    {}
func (Force) intent()     {}
func (Suspend) intent()   {}
func (Resume) intent()    {}
func (SetPreset) intent() {}
func (SetMode) intent()   {}
func (Configure) intent() {}
func (Inflate) intent()   {}
func (Install) intent()   {}
func (KeepHolds) intent() {}
func (Scene) intent()     {}

// MostInflated bounds Inflate at the most pods that Kubernetes supports.
const MostInflated = 150_000
