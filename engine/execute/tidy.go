package execute

import (
	"context"
	"errors"
	"strings"
	"time"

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

// removalPrefix and the name of a claim make the ID of the record of its removal.
const removalPrefix = "gone-"

// answerEvictions starts the drain of each spot node that Azure is taking back. It passes no gate.
func (l *lane) answerEvictions(ctx context.Context, snap *cluster.Snapshot) error {
	if l.Companion {
		return nil
	}
	var errs []error
	for _, n := range snap.Nodes {
		// A drain that is already under way must now end by Azure's deadline.
		if n.Deleting && n.Claim != nil && !disrupt.Deadline(n).IsZero() {
			errs = append(errs, l.deleteClaim(ctx, n, "Azure is taking the spot VM back", disrupt.Deadline(n)))
		}
	}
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
	wanted := wantedTaints(snap)
	claims := make(map[string]*cluster.Node, len(l.claims))
	for _, n := range snap.Nodes {
		if n.Claim != nil {
			claims[n.Claim.Name] = n
			if n.Claim.DeletionTimestamp != nil {
				errs = append(errs, l.recordRemoval(ctx, snap, n))
			}
		}
		if Marked(n) {
			if until := keptUntil(n); time.Now().Before(until) {
				l.wake(until)
			}
			errs = append(errs, unmark(ctx, l.Watcher, n, wanted[n.Name], shieldSpent(snap, n, time.Now())))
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
		// The record of a claim that is still draining would only be written again.
		if claims[strings.TrimPrefix(p.Name, removalPrefix)] == nil {
			errs = append(errs, client.IgnoreNotFound(l.Watcher.Delete(ctx, p.DeepCopy())))
		}
	}
	return errors.Join(errs...)
}

// recordRemoval puts a claim in the history that goes without a proposal.
func (x *executor) recordRemoval(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node) error {
	id, cause, by := removalPrefix+n.Claim.Name, n.Claim.Annotations[apis.CauseAnnotation], "joiner"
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
