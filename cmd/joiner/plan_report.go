package main

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/plan"
)

// planReport is the output of joiner plan. Scripts read it, so it may grow but never change.
type planReport struct {
	Launch        []plannedNode   `json:"launch"`
	Existing      []plannedPlace  `json:"existing"`
	Unschedulable []waitingPod    `json:"unschedulable"`
	PricePerHour  apis.Price      `json:"pricePerHour"`
	LowerBound    apis.Price      `json:"lowerBoundPerHour"`
	Preferences   apis.Price      `json:"preferencesPerHour"`
	Disrupt       []plannedAction `json:"disrupt"`
	Kept          []nodeReason    `json:"kept"`
	// Drifted holds every node that differs from its pool, whether or not it can go now.
	Drifted      []nodeReason `json:"drifted"`
	Notes        []string     `json:"notes"`
	Prices       priceSource  `json:"prices"`
	SolveSeconds float64      `json:"solveSeconds"`

	solved *plan.Plan
}

type plannedNode struct {
	NodePool string `json:"nodePool"`
	apis.Offering
	Pods          []string          `json:"pods"`
	CPUPercent    int               `json:"cpuPercent"`
	MemoryPercent int               `json:"memoryPercent"`
	Labels        map[string]string `json:"labels,omitempty"`
	Prepaid       bool              `json:"prepaid,omitempty"`
	// The first node of each pool, size and capacity type is explained, and stands for the others.
	Fallbacks []apis.Offering   `json:"fallbacks,omitempty"`
	Funnel    []apis.FunnelStep `json:"funnel,omitempty"`
	Ranked    []apis.Candidate  `json:"ranked,omitempty"`
}

type launchKind struct{ pool, size, capacityType string }

func (n *plannedNode) kind() launchKind {
	return launchKind{n.NodePool, n.InstanceType, n.CapacityType}
}

type plannedPlace struct {
	Node string   `json:"node"`
	Pods []string `json:"pods"`
}

type waitingPod struct {
	Pod    string `json:"pod"`
	Reason string `json:"reason"`
	// Pools is given for the first of like pods.
	Pools []plan.Obstacle `json:"pools,omitempty"`
}

type plannedAction struct {
	Reason        string         `json:"reason"`
	Remove        []string       `json:"remove"`
	Launch        []plannedNode  `json:"launch"`
	Existing      []plannedPlace `json:"existing"`
	SavingPerHour apis.Price     `json:"savingPerHour"`
	Why           string         `json:"why,omitempty"`
	Risks         []string       `json:"risks,omitempty"`
}

type nodeReason struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// disruptionReasons gives Karpenter's word for each kind of action.
var disruptionReasons = map[apis.Kind]string{apis.Empty: "Empty", apis.Consolidation: "Underutilized", apis.Drift: "Drifted", apis.Expiry: "Expired"}

func newPlanReport(snap *cluster.Snapshot, cat *catalog.Catalog, now time.Time, notes []string) *planReport {
	p := plan.New(snap, cat, now)
	solved, static := p.Solve(plan.Request{Pods: p.Demand()}), p.Static()
	r := &planReport{
		Launch: plannedNodes(p, slices.Concat(solved.Launch, static.Launch)), Existing: plannedPlaces(solved),
		Unschedulable: []waitingPod{}, Disrupt: []plannedAction{}, Kept: []nodeReason{}, Drifted: []nodeReason{},
		LowerBound: solved.LowerBound.Round(), Preferences: solved.PreferencesPerHour.Round(),
		Notes: append([]string{}, slices.Concat(notes, solved.Notes, static.Notes)...), Prices: priceSourceOf(cat), solved: solved,
	}
	for _, n := range r.Launch {
		r.PricePerHour += n.PricePerHour
	}
	r.PricePerHour = r.PricePerHour.Round()
	for _, w := range solved.Unschedulable {
		first := len(r.Unschedulable)
		for _, pod := range w.Pods {
			r.Unschedulable = append(r.Unschedulable, waitingPod{Pod: pod.ID(), Reason: w.Reason})
		}
		r.Unschedulable[first].Pools = w.Pools
	}
	for _, pool := range snap.Pools {
		if problem := p.PoolProblem(pool.Name); problem != "" {
			r.Notes = append(r.Notes, "pool "+pool.Name+" launches nothing: "+problem)
		}
	}
	r.addDisruption(p, disrupt.Find(disrupt.Input{Planner: p, Budgeted: true}))
	return r
}

func (r *planReport) addDisruption(p *plan.Planner, found disrupt.Result) {
	for _, a := range found.Actions {
		reason, ok := disruptionReasons[a.Kind]
		if !ok {
			for _, n := range a.Remove {
				found.Kept[n.Name] = "is up for " + string(a.Kind) + ", which is not planned from files: " + a.Change.Why
			}
			continue
		}
		action := plannedAction{Reason: reason, Launch: plannedNodes(p, a.Plan.Launch), Existing: plannedPlaces(a.Plan),
			SavingPerHour: a.Change.SavingPerHour.Round(), Why: a.Change.Why, Risks: a.Change.Risks}
		for _, n := range a.Remove {
			action.Remove = append(action.Remove, n.Name)
		}
		r.Disrupt = append(r.Disrupt, action)
	}
	for _, name := range slices.Sorted(maps.Keys(found.Kept)) {
		r.Kept = append(r.Kept, nodeReason{name, found.Kept[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(found.Drifted)) {
		r.Drifted = append(r.Drifted, nodeReason{name, found.Drifted[name].Detail})
	}
	r.Notes = append(r.Notes, found.Warnings...)
}

func plannedNodes(p *plan.Planner, nodes []*plan.Node) []plannedNode {
	out, explained := make([]plannedNode, len(nodes)), map[launchKind]bool{}
	for i, n := range nodes {
		o := &out[i]
		*o = plannedNode{NodePool: n.Pool, Offering: n.Offering, Pods: podIDs(n.Pods), Labels: labels.Merge(p.Snapshot.Pools.Get(n.Pool).Spec.Template.Labels, n.Labels), Prepaid: n.Prepaid,
			CPUPercent:    cluster.Percent(n.Requested.MilliCPU, n.Allocatable.MilliCPU),
			MemoryPercent: cluster.Percent(n.Requested.Memory, n.Allocatable.Memory)}
		if !explained[o.kind()] {
			explained[o.kind()], o.Fallbacks = true, n.Fallbacks
			o.Funnel, o.Ranked = p.Explain(n)
		}
	}
	return out
}

func plannedPlaces(p *plan.Plan) []plannedPlace {
	out := make([]plannedPlace, len(p.Existing))
	for i, e := range p.Existing {
		out[i] = plannedPlace{e.Node.Name, podIDs(e.Pods)}
	}
	return out
}

func podIDs(pods []*cluster.Pod) []string {
	ids := make([]string, len(pods))
	for i, p := range pods {
		ids[i] = p.ID()
	}
	return ids
}
