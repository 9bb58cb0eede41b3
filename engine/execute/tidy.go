package execute

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
)

// byProposal starts the cause of a claim whose removal a proposal already records.
const byProposal = "removed by proposal "

// answerEvictions starts the drain of each spot node that Azure is taking back. It passes no gate.
func (l *lane) answerEvictions(ctx context.Context, snap *cluster.Snapshot) error {
	if l.Companion {
		return nil
	}
	var errs []error
	for _, a := range disrupt.Urgent(disrupt.Input{Planner: plan.New(snap, l.Catalog.Get(), time.Now())}) {
		for _, n := range a.Remove {
			if n.Claim == nil || snap.Proposals.Get("spot-"+n.Claim.Name) != nil {
				continue
			}
			p := record("spot-"+n.Claim.Name, apis.Eviction, n, a.Change)
			p.Status = apis.ProposalStatus{Phase: apis.Running, AllowedBy: "Azure", Message: "draining", Started: new(metav1.Now()), Waves: 1,
				Wave: &apis.Wave{Stage: apis.Draining, Since: metav1.Now(), Nodes: []string{n.Name}}}
			errs = append(errs, l.store(ctx, p))
		}
	}
	return errors.Join(errs...)
}

func record(id string, kind apis.Kind, n *cluster.Node, change apis.Change) *apis.Proposal {
	return &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: id}, Spec: apis.ProposalSpec{Kind: kind, Pools: []string{n.Pool}, Revision: 1, Change: change}}
}

func (x *executor) store(ctx context.Context, p *apis.Proposal) error {
	err := x.Watcher.Create(ctx, p)
	if err == nil {
		x.announce(p)
	}
	return client.IgnoreAlreadyExists(err)
}

// tidy removes what no running proposal stands behind, whoever left it, and keeps the history.
func (l *lane) tidy(ctx context.Context, snap *cluster.Snapshot) error {
	var errs []error
	claims := make(map[string]*cluster.Node, len(l.claims))
	for _, n := range snap.Nodes {
		if n.Claim != nil {
			claims[n.Claim.Name] = n
			if n.Claim.DeletionTimestamp != nil {
				errs = append(errs, l.recordRemoval(ctx, snap, n))
			}
		}
		if Marked(n) {
			errs = append(errs, unmark(ctx, l.Watcher, n, !inWave(snap, n), l.shieldSpent(snap, n)))
		}
	}
	for name, n := range l.claims {
		if claims[name] != nil {
			continue
		}
		if err := l.recordRemoval(ctx, snap, n); err != nil {
			errs, claims[name] = append(errs, err), n
		} else {
			l.Observer.Gone(n)
		}
	}
	l.claims = claims
	for _, p := range gate.Outdated(snap.Proposals, time.Now()) {
		errs = append(errs, client.IgnoreNotFound(l.Watcher.Delete(ctx, p.DeepCopy())))
	}
	return errors.Join(errs...)
}

// Marked reports whether a node that stays carries a taint or a shield of joiner's.
func Marked(n *cluster.Node) bool {
	return n.Object != nil && !n.Deleting && (n.Leaving && slices.ContainsFunc(n.Object.Spec.Taints, isLeaving) || shielded(n))
}

// Unmark takes joiner's taints and shields off nodes, whatever they were for.
func Unmark(ctx context.Context, c client.Client, nodes []*cluster.Node) error {
	var errs []error
	for _, n := range nodes {
		errs = append(errs, unmark(ctx, c, n, true, shielded(n)))
	}
	return errors.Join(errs...)
}

func isLeaving(t corev1.Taint) bool { return t.Key == apis.LeavingTaint }

func shielded(n *cluster.Node) bool {
	return n.Claim != nil && n.Object.Annotations[apis.ShieldAnnotation] != ""
}

func inWave(snap *cluster.Snapshot, n *cluster.Node) bool {
	return slices.ContainsFunc(snap.Proposals, func(p *apis.Proposal) bool {
		return p.Status.Wave != nil && slices.Contains(p.Status.Wave.Nodes, n.Name)
	})
}

func (l *lane) shieldSpent(snap *cluster.Snapshot, n *cluster.Node) bool {
	if !shielded(n) {
		return false
	}
	if until, err := time.Parse(time.RFC3339, n.Claim.Annotations[apis.KeepUntilAnnotation]); err == nil && time.Now().Before(until) {
		l.wake(until)
		return false
	}
	p := snap.Proposals.Get(n.Claim.Labels[apis.ProposalLabel])
	return p == nil || p.Status.Wave == nil
}

func unmark(ctx context.Context, c client.Client, n *cluster.Node, taint, shield bool) error {
	if shield {
		// The claim goes first, so that the Node's mark is still there if this is interrupted.
		if _, err := cluster.Edit(ctx, c, n.Claim, func(claim *karpv1.NodeClaim) { unshield(claim.Annotations) }); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if !taint && !shield {
		return nil
	}
	_, err := cluster.Edit(ctx, c, n.Object, func(node *corev1.Node) {
		if taint {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isLeaving)
		}
		if shield {
			unshield(node.Annotations)
		}
	})
	return client.IgnoreNotFound(err)
}

func unshield(annotations map[string]string) {
	delete(annotations, apis.ShieldAnnotation)
	delete(annotations, karpv1.DoNotDisruptAnnotationKey)
}

// recordRemoval puts a claim in the history that goes without a proposal.
func (x *executor) recordRemoval(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node) error {
	id, cause, by := "gone-"+n.Claim.Name, n.Claim.Annotations[apis.CauseAnnotation], "joiner"
	if strings.HasPrefix(cause, byProposal) || snap.Proposals.Get(id) != nil {
		return nil
	}
	if c := n.Condition(karpv1.ConditionTypeDisruptionReason); cause == "" && c != nil {
		cause, by = c.Reason, "Karpenter"
	} else if cause == "" {
		cause, by = "its NodeClaim was deleted outside joiner", "someone else"
	}
	o := x.Catalog.Get().OfferingOf(n)
	p := record(id, apis.Removal, n, apis.Change{Summary: n.Name, Why: cause,
		Remove: []apis.Leaving{{Node: n.Name, Pool: n.Pool, InstanceType: o.InstanceType, PricePerHour: o.PricePerHour, Why: cause}}})
	p.Status = apis.ProposalStatus{AllowedBy: by, Removed: []string{n.Name}}
	end(p, apis.Done, cause)
	return x.store(ctx, p)
}
