package execute

import (
	"context"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
)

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

func (cfg *Config) store(ctx context.Context, p *apis.Proposal) error {
	err := cfg.Watcher.Create(ctx, p)
	if err == nil {
		cfg.announce(p)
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
				errs = append(errs, l.RecordRemoval(ctx, snap, n))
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
		if err := l.RecordRemoval(ctx, snap, n); err != nil {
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
