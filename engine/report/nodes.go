package report

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/view"
)

// nodes makes the rows and adds their totals to the banner.
func (b *Builder) nodes(in Input, v *view.View) []*view.Node {
	type removal struct{ id, why string }
	removing := map[string]removal{}
	for _, p := range v.Proposals {
		for _, n := range p.Remove {
			verb := " would remove it: "
			if p.Status.Phase == apis.Running && !p.Advice {
				verb = " is removing it: "
			}
			removing[n.Node] = removal{p.ID, p.ID + verb + cmp.Or(n.Why, p.Why, string(p.Kind))}
		}
	}
	list := make([]*view.Node, 0, len(in.Snapshot.Nodes))
	rows := make(map[*cluster.Node]*view.Node, len(b.rows))
	autoscaled := companion.Autoscaled(in.Snapshot, in.Policy.Now)
	for _, n := range in.Snapshot.Nodes {
		status, offering, drift := statusOf(n), in.Catalog.OfferingOf(n), in.Survey.Drifted[n.Name].Detail
		why, fault := trouble(in, n, status)
		why = cmp.Or(why, removing[n.Name].why, in.Survey.Kept[n.Name])
		proposal := removing[n.Name].id
		if proposal == "" && n.Claim != nil {
			proposal = n.Claim.Labels[apis.ProposalLabel]
		}
		row, owner := b.rows[n], ownerOf(n, autoscaled)
		if row == nil || row.Why != why || row.Fault != fault || row.Drift != drift || row.Proposal != proposal || row.Offering != offering || row.Owner != owner {
			row = newRow(n)
			row.Owner = owner
			row.Status, row.Offering, row.Why, row.Fault, row.Drift, row.Proposal = status, offering, why, fault, drift, proposal
			if size := in.Catalog.Size(offering.InstanceType); size != nil && !n.Launched() {
				_, row.Allocatable = in.Catalog.Resources(size, in.Snapshot.ClassOf(n.Claim.Spec.NodeClassRef))
			}
		}
		list, rows[n] = append(list, row), row
		v.Banner.Pods += len(n.Pods)
		v.Banner.CostPerHour += offering.PricePerHour
		if n.Object != nil {
			v.Banner.Nodes++
		}
		if offering.PricePerHour == 0 {
			v.Banner.Unpriced++
		}
	}
	v.Banner.CostPerHour, v.Banner.Pods = v.Banner.CostPerHour.Round(), v.Banner.Pods+len(in.Snapshot.Unbound)
	b.rows = rows
	return list
}

var stages = []string{karpv1.ConditionTypeLaunched, karpv1.ConditionTypeRegistered, karpv1.ConditionTypeInitialized,
	karpv1.ConditionTypeDrained, karpv1.ConditionTypeVolumesDetached, karpv1.ConditionTypeInstanceTerminating}

func newRow(n *cluster.Node) *view.Node {
	row := &view.Node{Name: n.Name, Pool: n.Pool, Created: n.Created, Requested: n.Requested, Allocatable: n.Allocatable, Pods: n.Pods, Labels: n.Labels}
	if n.Claim == nil {
		return row
	}
	row.Claim, row.Expires = n.Claim.Name, disrupt.Expires(n)
	for _, stage := range stages {
		if n.Is(stage) {
			row.Stages = append(row.Stages, view.Stage{Name: stage, At: n.Condition(stage).LastTransitionTime.Time})
		}
	}
	return row
}

func statusOf(n *cluster.Node) view.Status {
	switch {
	case n.Deleting && (n.Object == nil || n.Is(karpv1.ConditionTypeDrained)):
		return view.Terminating
	case n.Deleting:
		return view.Draining
	case !n.Launched():
		return view.Launching
	case n.Object == nil:
		return view.Booting
	case !n.Initialized:
		return view.Initializing
	case !n.Ready:
		return view.NotReady
	case n.Leaving || n.Object.Spec.Unschedulable:
		return view.Cordoned
	}
	return view.Ready
}

// stuckAfter tells a blocked drain from one that a PodDisruptionBudget only paces.
const stuckAfter = time.Minute

// trouble says what a node that is coming or going waits for, and whether that needs attention.
func trouble(in Input, n *cluster.Node, status view.Status) (why string, fault bool) {
	unmet := func(conditionType string) string {
		if c := n.Condition(conditionType); c != nil && c.Status != metav1.ConditionTrue && c.Reason != "AwaitingReconciliation" {
			return cmp.Or(c.Message, c.Reason)
		}
		return ""
	}
	switch status {
	case view.Launching:
		why = unmet(karpv1.ConditionTypeLaunched)
		if why != "" && in.Policy.Companion {
			return "stalls Karpenter in every pool until it launches or is deleted: " + why, true
		}
		return cmp.Or(why, "its VM is being created"), why != ""
	case view.Booting:
		return "its VM is booting", false
	case view.Initializing:
		if taints := n.Undeclared(); len(taints) > 0 {
			return "waits for taint " + taints[0].Key + " to go, which its pool does not list under startupTaints", true
		}
		return cmp.Or(unmet(karpv1.ConditionTypeInitialized), "it is starting"), false
	case view.Draining:
		if guards := disrupt.PodGuards(in.Snapshot, n, in.Policy.Now); len(guards) > 0 {
			return "the drain waits: " + guards[0], n.Claim != nil && n.Claim.DeletionTimestamp != nil && in.Policy.Now.Sub(n.Claim.DeletionTimestamp.Time) > stuckAfter
		}
		fallthrough
	case view.Terminating:
		if n.Claim == nil {
			return "it was deleted", false
		}
		if c := n.Condition(karpv1.ConditionTypeDisruptionReason); c != nil {
			why = "Karpenter is removing it: " + c.Reason
		}
		return cmp.Or(n.Claim.Annotations[apis.CauseAnnotation], why, "its NodeClaim was deleted"), false
	}
	return "", status == view.NotReady
}
