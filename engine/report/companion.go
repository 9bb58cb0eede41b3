package report

import (
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

func attended(in Input) bool {
	return companion.Held(in.Snapshot.Leases.In(apis.LeaseNamespace, apis.LeaseName), in.Policy.Now)
}

func (a *alertList) holds(v *view.View) {
	if a.HoldProblem != "" {
		a.add(view.Critical, time.Time{}, view.Ref{}, "Karpenter is NOT held as asked: %s", a.HoldProblem)
	}
	for _, pause := range v.Banner.Pauses {
		a.add(view.Warning, pause.At.Time, view.Ref{}, "%s", gate.DescribePause(pause))
	}
	for _, pool := range a.Snapshot.Pools {
		ref := view.Ref{Type: view.PoolRef, Name: pool.Name}
		h, err := companion.HoldOf(pool)
		held, paused := h.Kinds(v.At), companion.Wanted(pool, h, a.Policy, companion.ReleaseAsked)
		switch {
		case err != nil:
			a.add(view.Critical, time.Time{}, ref, "%v", err)
		case !h.Intact(pool) && len(held) > 0:
			a.add(view.Critical, time.Time{}, ref, "Something has undone the hold on pool %s, so Karpenter is free to act; pause again", pool.Name)
		case !a.Policy.Companion || attended(a.Input):
		case h.ScaleUp && !paused.ScaleUp:
			a.add(view.Critical, time.Time{}, ref, "Scale-up is still held in pool %s and no joiner is attending to it; run `joiner resume`", pool.Name)
		case slices.ContainsFunc(paused.Kinds(v.At), func(kind string) bool { return !slices.Contains(held, kind) }):
			a.add(view.Critical, time.Time{}, ref, "Pool %s is not held although it is paused; pause again", pool.Name)
		case len(held) > len(paused.Kinds(v.At)):
			a.add(view.Warning, time.Time{}, ref, "Disruption is still held in pool %s and no joiner is attending to it; run `joiner resume`", pool.Name)
		case !companion.Settled(pool, a.Policy, companion.LeaveAsked):
			a.add(view.Notice, time.Time{}, ref, "Pool %s has the budget of a pause that has ended, which would recur in a year; run `joiner resume`", pool.Name)
		case !companion.Settled(pool, a.Policy, companion.HoldAsked):
			a.add(view.Warning, time.Time{}, ref, "Ask mode is set for pool %s but not in force; start `joiner run`, or set the mode again in a console", pool.Name)
		}
		if h.Reverted != nil && h.Intact(pool) {
			a.add(view.Critical, h.Reverted.Time, ref, "Something undid the hold on pool %s and joiner put it back; is a GitOps tool applying the pool?", pool.Name)
		}
	}
}

// abandoned tells of work that a joiner left half done beside a Karpenter.
func (a *alertList) abandoned(v *view.View) {
	if !a.Policy.Companion || attended(a.Input) {
		return
	}
	for _, p := range v.Proposals {
		if p.Status.Phase != apis.Running {
			continue
		}
		command := "joiner resume"
		if p.Kind == apis.Migration {
			command = "joiner migrate"
		}
		a.add(view.Critical, time.Time{}, view.Ref{Type: view.ProposalRef, Name: p.ID}, "%s is half done and no joiner is attending to it; `%s` carries on", p.ID, command)
	}
	for _, n := range execute.Leftovers(a.Snapshot, v.At) {
		a.add(view.Warning, time.Time{}, view.Ref{Type: view.NodeRef, Name: n.Name}, "%s still has a taint or do-not-disrupt of joiner's; run `joiner resume`", n.Name)
	}
}

// rivals warns of waiting pods for which both a NodePool and Cluster Autoscaler could buy a node.
func (a *alertList) rivals(v *view.View) {
	samples := companion.Autoscaled(a.Snapshot, v.At).Samples(a.Snapshot)
	for _, g := range v.Pending {
		if i := slices.IndexFunc(samples, func(n *cluster.Node) bool { return !g.Stuck && companion.Suits(n, g.Pods[0]) }); i >= 0 && v.Banner.Planned {
			a.add(view.Warning, g.Since, view.Ref{Type: view.PodRef, Name: g.Pods[0].ID()},
				"Both a NodePool and Cluster Autoscaler (agent pool %s) could buy a node for %s", samples[i].Labels[aks.LabelAgentPool], g.Workload)
		}
	}
}

// unknownSizes tells of pools' nodes that the catalogue lacks, as with another cloud's Karpenter.
func (a *alertList) unknownSizes(v *view.View) {
	var sizes []string
	for _, n := range v.Nodes {
		if n.Pool != "" && n.InstanceType != "" && a.Catalog.Size(n.InstanceType) == nil && !slices.Contains(sizes, n.InstanceType) {
			sizes = append(sizes, n.InstanceType)
		}
	}
	if len(sizes) > 0 {
		a.add(view.Notice, time.Time{}, view.Ref{}, "The catalogue lacks %s in use, such as %s, so their prices are unknown; --catalog supplies another",
			words.Count(len(sizes), "size"), sizes[0])
	}
}

// ownerOf says who manages a node that no NodePool does.
func ownerOf(n *cluster.Node, autoscaled companion.ScaleSets) string {
	switch group := n.Labels[aks.LabelAgentPool]; {
	case autoscaled.Owns(n):
		return strings.TrimSuffix("Cluster Autoscaler, agent pool "+group, ", agent pool ")
	case n.Pool == "" && group != "":
		return "agent pool " + group
	}
	return ""
}

// karpenterWaits says why Karpenter launches nothing in a pool that could take a pod, or is empty.
func karpenterWaits(in Input, v *view.View, pool string) string {
	if !in.Policy.Companion {
		return ""
	}
	if np := in.Snapshot.Pools.Get(pool); np != nil {
		if h, _ := companion.HoldOf(np); h.ScaleUp && h.Intact(np) { // a damaged hold has its own alert
			return "joiner holds scale-up in pool " + pool
		}
	}
	if i := slices.IndexFunc(v.Nodes, func(n *view.Node) bool { return n.Status == view.Launching && n.Fault }); i >= 0 {
		return "Karpenter is stalled by NodeClaim " + v.Nodes[i].Claim + ", which cannot launch"
	}
	return ""
}

// affected says what is missing for someone who may not list a resource.
func affected(resource string) string {
	switch resource {
	case "pods":
		return "the pending and pods views are empty, and nodes look idle"
	case "nodes":
		return "the nodes and map views show only NodeClaims"
	case "nodeclaims":
		return "the claims view is empty, and nodes show no expiry or drift"
	case "nodepools":
		return "the pools view is empty, and nothing can be planned or paused"
	case "proposals", "supervisions":
		return "the proposals and history views, and the pauses, are incomplete"
	case "poddisruptionbudgets":
		return "the nodes view cannot say what blocks a drain"
	case "leases":
		return "the banner cannot tell whether Karpenter or another joiner is running"
	case "configmaps":
		return "the nodes view cannot tell which nodes Cluster Autoscaler owns"
	case "deployments":
		return "the banner does not show inflate"
	}
	return "reasons in the pending, nodes and proposals views may be wrong"
}
