package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Leftovers lists the nodes with a taint or a shield that no proposal stands behind any longer.
// The Lease holder takes those off.
func Leftovers(snap *cluster.Snapshot, now time.Time) (nodes []*cluster.Node) {
	wanted := wantedTaints(snap)
	for _, n := range snap.Nodes {
		stray := func(t corev1.Taint) bool { return ownTaint(t) && t.Key != wanted[n.Name].Key }
		if Marked(n) && (slices.ContainsFunc(n.Object.Spec.Taints, stray) || shieldSpent(snap, n, now)) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func wantedTaints(snap *cluster.Snapshot) map[string]corev1.Taint {
	wanted := map[string]corev1.Taint{}
	for _, p := range snap.Proposals {
		addTaints(wanted, p)
	}
	return wanted
}

func keptUntil(n *cluster.Node) (until time.Time) {
	if shielded(n) {
		until, _ = time.Parse(time.RFC3339, n.Claim.Annotations[apis.KeepUntilAnnotation]) // without one it is not kept
	}
	return until
}

func shieldSpent(snap *cluster.Snapshot, n *cluster.Node, now time.Time) bool {
	if !shielded(n) || now.Before(keptUntil(n)) {
		return false
	}
	p := snap.Proposals.Get(n.Claim.Labels[apis.ProposalLabel])
	return p == nil || p.Status.Wave == nil
}

// WithdrawUnanswered ends the proposals that joiner raised and that nobody has answered.
func WithdrawUnanswered(ctx context.Context, c client.Client, message string) error {
	var proposals apis.ProposalList
	if err := c.List(ctx, &proposals); err != nil {
		return err
	}
	var errs []error
	for i := range proposals.Items {
		if p := &proposals.Items[i]; unstarted(p) && p.Spec.Request == nil && p.Spec.Decision == nil {
			_, err := cluster.Edit(ctx, c, p, func(p *apis.Proposal) { end(p, apis.Withdrawn, message) })
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
