package execute

import (
	"context"
	"slices"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// byProposal starts the cause of a claim that a proposal deletes. The proposal's ID follows.
const byProposal = "removed by proposal "

// removalPrefix and the name of a claim make the ID of the record of its removal.
const removalPrefix = "gone-"

// RecordRemoval returns nil once the history says why a deleted claim goes. One that
// goes without a proposal gets a record of its own.
func (cfg *Config) RecordRemoval(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node) error {
	id, cause, by := removalPrefix+n.Claim.Name, n.Claim.Annotations[apis.CauseAnnotation], "joiner"
	if snap.Proposals.Get(id) != nil {
		return nil
	}
	if named, ok := strings.CutPrefix(cause, byProposal); ok {
		name, _, _ := strings.Cut(named, " ")
		if removes(snap.Proposals.Get(name), n) {
			return nil
		}
		cause = "" // that proposal spared it after all
	}
	if c := n.Condition(karpv1.ConditionTypeDisruptionReason); cause == "" && c != nil {
		cause, by = c.Reason, "Karpenter"
	} else if cause == "" {
		cause, by = "its NodeClaim was deleted outside joiner", "someone else"
	}
	o := cfg.Catalog.Get().OfferingOf(n)
	p := record(id, apis.Removal, n, apis.Change{Summary: n.Name, Why: cause,
		Remove: []apis.Leaving{{Node: n.Name, Pool: n.Pool, InstanceType: o.InstanceType, PricePerHour: o.PricePerHour, Why: cause}}})
	p.Status = apis.ProposalStatus{AllowedBy: by, Removed: []string{n.Name}}
	end(p, apis.Done, cause)
	return cfg.store(ctx, p)
}

func removes(p *apis.Proposal, n *cluster.Node) bool {
	// A claim that has outlived its Node goes by its own name.
	named := func(name string) bool { return name == n.Name || name == n.Claim.Status.NodeName }
	return p != nil && (slices.ContainsFunc(p.Status.Removed, named) ||
		p.Status.Wave != nil && p.Status.Wave.Stage == apis.Draining && slices.ContainsFunc(p.Status.Wave.Nodes, named))
}
