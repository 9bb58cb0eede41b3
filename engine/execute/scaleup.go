package execute

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/words"
)

const (
	// joinTimeout is longer than the lifecycle's launch and registration limits together.
	joinTimeout = 25 * time.Minute
	// backOff keeps a size that Karpenter could not launch from being tried again at once.
	backOff = 3 * time.Minute
)

// followScaleUp waits for a scale-up's nodes. A pause or a rejection stops only the
// launches that have no claim yet.
func (l *lane) followScaleUp(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, ruling gate.Ruling) error {
	if p.Status.Wave.Stage == apis.Launching {
		return l.resumeLaunch(ctx, p.Name, ruling.Phase == apis.Running)
	}
	joined, waiting, err := l.joining(ctx, snap, p)
	if err != nil {
		return err
	}
	if deadline := l.deadline(p.Status.Wave.Since.Time, joinTimeout); waiting > 0 && time.Now().Before(deadline) {
		l.wake(deadline)
		return nil
	}
	_, err = l.edit(ctx, p, func(p *apis.Proposal) {
		wanted := len(p.Status.Wave.Claims)
		l.account(p, made(snap, p)) // one that is late was bought all the same
		if len(joined) < wanted {
			end(p, apis.Failed, fmt.Sprintf("%d of %s did not join%s", wanted-len(joined), words.Count(wanted, "node"), l.causes(snap, p)))
		} else {
			end(p, apis.Done, outcome(p))
		}
	})
	return err
}

// resumeLaunch creates the claims that an interrupted scale-up still lacks, within its approval.
func (l *lane) resumeLaunch(ctx context.Context, id string, allowed bool) error {
	return l.buy(ctx, id, func(planner *plan.Planner, p *apis.Proposal) error {
		if p.Status.Wave == nil || p.Status.Wave.Stage != apis.Launching {
			return nil
		}
		var kept []string
		var spent, worst apis.Price
		for _, n := range made(planner.Snapshot, p) {
			kept, spent = append(kept, n.Claim.Name), spent+planner.Catalog.OfferingOf(n).PricePerHour
			worst += dearest(0, n.Offerings)
		}
		var rest []*plan.Node
		if a, err := nextStep(planner, p); allowed && err == nil && !(spent + a.Plan.PricePerHour).Exceeds(p.Spec.Change.PricePerHour) {
			rest = a.Plan.Launch
			keepWithin(rest, gate.Ceiling(&p.Spec.Change)-worst)
		}
		if len(kept)+len(rest) == 0 {
			return l.finish(ctx, p, apis.Withdrawn, "stopped before anything was launched")
		}
		// The names of the interrupted attempt come first, as a create may still be on its way.
		var fresh []string
		for i := 0; len(fresh) < len(rest); i++ {
			if name := claimNames(p, rest[len(fresh):len(fresh)+1], i)[0]; planner.Snapshot.Claim(name) == nil {
				fresh = append(fresh, name)
			}
		}
		p, err := l.edit(ctx, p, func(p *apis.Proposal) { p.Status.Wave.Claims = append(kept, fresh...) })
		if err != nil {
			return err
		}
		return l.launch(ctx, planner.Snapshot, p, fresh, rest)
	})
}

// joining sorts a wave's claims into those that are ready for pods and a count of those on their way.
// It withdraws a claim that Karpenter cannot launch, because one such claim stalls all of Karpenter.
func (x *executor) joining(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal) (joined []*cluster.Node, waiting int, err error) {
	for _, n := range made(snap, p) {
		launched := n.Condition(karpv1.ConditionTypeLaunched)
		switch {
		case n.Initialized:
			joined = append(joined, n)
		case x.Companion && launched != nil && launched.Status != metav1.ConditionTrue && launched.Reason != "AwaitingReconciliation":
			cause := "Karpenter cannot launch it: " + launched.Message
			x.Catalog.Block(catalog.Block{InstanceType: x.Catalog.Get().OfferingOf(n).InstanceType, Reason: cause, Until: time.Now().Add(backOff)})
			if err := x.deleteClaim(ctx, n, cause, time.Time{}); err != nil {
				return nil, 0, err
			}
			waiting++ // until the deletion shows, with its cause
		default:
			waiting++
		}
	}
	return joined, waiting, nil
}

// causes quotes why one of p's claims was deleted, if that is known.
func (x *executor) causes(snap *cluster.Snapshot, p *apis.Proposal) string {
	for _, n := range snap.Nodes {
		if n.Claim != nil && n.Claim.Labels[apis.ProposalLabel] == p.Name && n.Claim.Annotations[apis.CauseAnnotation] != "" {
			return ": " + n.Claim.Annotations[apis.CauseAnnotation]
		}
	}
	return "; the history has the cause for each claim"
}

func (x *executor) account(p *apis.Proposal, added []*cluster.Node) {
	cat := x.Catalog.Get()
	for _, n := range added {
		price := cat.OfferingOf(n).PricePerHour
		for _, o := range n.Offerings { // these carry the overlays that the approval was priced with
			if o.InstanceType == n.InstanceType() && o.CapacityType == n.CapacityType() {
				price = o.PricePerHour
			}
		}
		p.Status.Added, p.Status.SpentPerHour = append(p.Status.Added, n.Claim.Name), (p.Status.SpentPerHour + price).Round()
	}
}

const cannotCreate = "cannot create a NodeClaim: "

// unmade reports whether p failed because the API server would not take its claims.
func unmade(p *apis.Proposal) bool {
	return p.Status.Phase == apis.Failed && strings.HasPrefix(p.Status.Message, cannotCreate)
}

// refused ends a proposal whose claims the API server will not take.
func (x *executor) refused(ctx context.Context, p *apis.Proposal, cause error) error {
	if p.Spec.Kind == apis.ScaleUp {
		return x.finish(ctx, p, apis.Failed, cannotCreate+cause.Error())
	}
	snap, err := x.Current(ctx)
	if err != nil {
		return err
	}
	return x.rollBack(ctx, snap, p, apis.Failed, cannotCreate+cause.Error())
}
