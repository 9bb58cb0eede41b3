package soak

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
)

var (
	errBudget = errors.New("budget broken")
	errLimit  = errors.New("limit broken")
	errGuard  = errors.New("PDB or do-not-disrupt broken")
	errEarly  = errors.New("evicted before its capacity was ready")
)

func claimOf(node string) string { return strings.TrimPrefix(node, "aks-") }
func nodeOf(claim string) string { return "aks-" + claim }

func initialized(claim *karpv1.NodeClaim) bool {
	return claim != nil && claim.DeepCopy().StatusConditions().IsTrue(karpv1.ConditionTypeInitialized)
}

func ready(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// open reports whether a node takes the workloads' pods.
func open(node *corev1.Node) bool {
	return ready(node) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
}

// removerOf returns the proposal whose wave holds a node, or nil.
func (a *auditor) removerOf(node string) (remover *apis.Proposal) {
	for _, p := range a.proposals {
		if wave := p.Status.Wave; wave != nil && slices.Contains(wave.Nodes, node) && (remover == nil || wave.Stage == apis.Draining) {
			remover = p
		}
	}
	return remover
}

var budgetReasons = map[apis.Kind]karpv1.DisruptionReason{apis.Empty: karpv1.DisruptionReasonEmpty,
	apis.Consolidation: karpv1.DisruptionReasonUnderutilized, apis.Drift: karpv1.DisruptionReasonDrifted, apis.Expiry: karpv1.DisruptionReasonDrifted}

// judgeBudget counts, as a wave opens, the nodes of each of its pools that are on their way out.
func (a *auditor) judgeBudget(p *apis.Proposal) {
	reason, paced := budgetReasons[p.Spec.Kind]
	if !paced || forced(p) {
		return
	}
	for _, node := range p.Status.Wave.Nodes {
		claim := a.claims[claimOf(node)]
		if claim == nil {
			continue
		}
		pool, all, out := claim.Labels[karpv1.NodePoolLabelKey], 0, 0
		for _, c := range a.claims {
			if c.Labels[karpv1.NodePoolLabelKey] != pool {
				continue
			}
			all++
			if remover := a.removerOf(nodeOf(c.Name)); remover != nil && remover.Spec.Kind != apis.Eviction &&
				!c.DeepCopy().StatusConditions().IsTrue(karpv1.ConditionTypeInstanceTerminating) {
				out++
			}
		}
		for _, b := range a.pools[pool].Spec.Disruption.Budgets {
			dark := time.Now().UTC().Hour() < blackoutHours && time.Now().Add(-inFlight).UTC().Hour() < blackoutHours
			if b.Reasons != nil && !slices.Contains(b.Reasons, reason) || b.Schedule != nil && !dark {
				continue
			}
			allowed, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(b.Nodes)), all, true)
			if life := claim.Spec.ExpireAfter.Duration; p.Spec.Kind == apis.Expiry && time.Since(claim.CreationTimestamp.Time) >= *life {
				allowed = max(allowed, 1)
			}
			if out > allowed {
				a.breach(errBudget, "with %s, %d of the %d nodes of pool %s are leaving, and a budget allows %s", p.Name, out, all, pool, b.Nodes)
			}
		}
	}
}

// judgeLimit leaves out the nodes that are being replaced, as Karpenter does.
func (a *auditor) judgeLimit(pool string) {
	used := 0
	for _, c := range a.claims {
		if c.Labels[karpv1.NodePoolLabelKey] == pool && c.DeletionTimestamp == nil && a.removerOf(nodeOf(c.Name)) == nil {
			vcpus, _ := a.atMost(c)
			used += vcpus
		}
	}
	if limit := a.pools[pool].Spec.Limits[corev1.ResourceCPU]; int64(used) > limit.Value() {
		a.breach(errLimit, "pool %s may come to %d vCPUs, and its limit is %s", pool, used, &limit)
	}
}

// judgeCeiling checks the cluster's cost as it will be once a new proposal is through.
func (a *auditor) judgeCeiling(p *apis.Proposal) {
	s, rise := a.settings[len(a.settings)-1], p.Spec.Change.PricePerHour
	for _, leaving := range p.Spec.Change.Remove {
		rise -= leaving.PricePerHour
	}
	if s.CeilingPerHour == 0 || time.Since(s.since) <= inFlight || forced(p) || p.Status.Waves > 1 || !rise.Exceeds(0) {
		return
	}
	cost := rise
	for _, c := range a.claims {
		if c.DeletionTimestamp == nil && c.Status.ProviderID != "" {
			_, price := a.atMost(c)
			cost += price
		}
	}
	if cost.Exceeds(s.CeilingPerHour) {
		a.breach(errLimit, "%s takes the cost to %s, and the ceiling is %s", p.Name, cost, s.CeilingPerHour)
	}
}

func isDaemon(pod *corev1.Pod) bool { return pod.Namespace != corev1.NamespaceDefault }

// judgeCapacity checks, as a drain begins, that the replacements are in service and that there is CPU for the pods.
func (a *auditor) judgeCapacity(p *apis.Proposal) {
	wave := p.Status.Wave
	for _, name := range wave.Claims {
		if node := a.nodes[nodeOf(name)]; !a.lost[nodeOf(name)] && (!ready(node) || node.Labels[karpv1.NodeInitializedLabelKey] != "true") {
			a.breach(errEarly, "%s drains before %s is in service", p.Name, name)
		}
	}
	if time.Since(a.shifted) <= longestLag || len(wave.Surged) > 0 {
		return
	}
	var spare int64
	for _, node := range a.nodes {
		if open(node) && !slices.Contains(wave.Nodes, node.Name) {
			spare += node.Status.Allocatable.Cpu().MilliValue()
		}
	}
	for _, pod := range a.pods {
		moves := slices.Contains(wave.Nodes, pod.Spec.NodeName)
		if pod.DeletionTimestamp == nil && (moves && !isDaemon(pod) && !a.lost[pod.Spec.NodeName] || !moves && open(a.nodes[pod.Spec.NodeName])) {
			spare -= pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	if spare < 0 {
		a.breach(errEarly, "%s drains %v with %dm of CPU too little elsewhere", p.Name, wave.Nodes, -spare)
	}
}

// judgeDeletion lets a node in service go only in a drain, or as a replacement that is given back.
func (a *auditor) judgeDeletion(claim *karpv1.NodeClaim) {
	node := nodeOf(claim.Name)
	if remover := a.removerOf(node); !initialized(claim) || a.lost[node] || remover != nil && remover.Status.Wave.Stage == apis.Draining {
		return
	}
	if maker := a.proposals[claim.Labels[apis.ProposalLabel]]; maker == nil || maker.Status.Wave == nil ||
		maker.Spec.Kind == apis.ScaleUp || !slices.Contains(maker.Status.Wave.Claims, claim.Name) {
		a.breach(errUnapproved, "%s is deleted, and no proposal drains it", claim.Name)
	}
}

// judgeRemoval checks a pod that an engine evicts or deletes.
func (a *auditor) judgeRemoval(pod *corev1.Pod, evicted bool) {
	a.counts["evictions"]++
	node := pod.Spec.NodeName
	claim, remover := a.claims[claimOf(node)], a.removerOf(node)
	if a.lost[node] || !ready(a.nodes[node]) {
		return
	}
	if claim != nil && claim.DeletionTimestamp == nil {
		a.breach(errEarly, "%s is taken off %s, which no drain has reached", pod.Name, node)
		return
	}
	if remover != nil && remover.Spec.Request != nil && remover.Spec.Request.Override {
		return
	}
	if claim != nil && claim.Spec.TerminationGracePeriod != nil &&
		time.Since(claim.DeletionTimestamp.Time) >= claim.Spec.TerminationGracePeriod.Duration-corev1.DefaultTerminationGracePeriodSeconds*time.Second {
		return
	}
	// The API server holds an eviction to the PDB, but not a deletion.
	if pod.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" || !evicted && a.pdbs[pod.Labels["app"]] != nil {
		a.breach(errGuard, "%s is taken off %s", pod.Name, node)
	}
}
