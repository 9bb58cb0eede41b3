package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
)

// supervise handles the intents that are signed and stored. It does not wait for the pods
// to be listed, so that a pause takes effect at once on the largest cluster.
func (e *Engine) supervise(ctx context.Context, intent view.Intent) (message, id string, err error) {
	if err := e.awaitStored(ctx); err != nil {
		return "", "", err
	}
	desk, err := e.desk(ctx)
	if err != nil {
		return "", "", err
	}
	snap := e.watcher.State.Snapshot()
	role, _ := e.role(snap)
	switch in := intent.(type) {
	case view.Approve:
		id, err = e.approve(ctx, desk, in, role)
		message = "approved " + id + ": " + in.Shown.Summary
		if pauses := e.policy(snap).PausesOf(in.Shown.Kind, in.Shown.Pools...); in.Now {
			message = "forced " + id + ": " + in.Shown.Summary
		} else if len(pauses) > 0 {
			message += "; it waits, as " + gate.DescribePause(pauses[0])
		}
		if role == view.Observer {
			message += "; nothing happens until a joiner leads"
		}
	case view.Reject:
		if in.Shown.Advice {
			return "", "", errors.New("this is only advice, so there is nothing to reject; pause to stop Karpenter")
		}
		id, message = in.Shown.ID, "rejected "+in.Shown.ID+": "+in.Shown.Summary
		err = desk.Decide(ctx, in.Shown, desk.Sign(apis.Reject, in.Reason, false))
	case view.Choose:
		id, message, err = in.ID, "planning "+in.ID+" again", e.choose(ctx, desk, in)
	case view.Force:
		id, message, err = e.force(ctx, desk, in, role)
	default:
		message, err = e.amend(ctx, desk, intent, snap, role)
	}
	if err == nil && role == view.Companion && (e.cfg.Host == Console || id != "") {
		e.engage()
	}
	return message, id, err
}

// desk asks the API server who the operator is. That is a POST, so mere looking never does it.
func (e *Engine) desk(ctx context.Context) (gate.Desk, error) {
	if e.user.Load() == nil {
		review := &authenticationv1.SelfSubjectReview{}
		if err := e.watcher.Create(ctx, review); err != nil {
			return gate.Desk{}, fmt.Errorf("cannot learn your user name from the API server: %w", err)
		}
		e.user.Store(&review.Status.UserInfo.Username)
	}
	return gate.Desk{Client: e.watcher, User: *e.user.Load()}, nil
}

var errNobodyActs = errors.New("nothing would carry this out: no joiner leads this cluster and no Karpenter runs in it; start `joiner --lead` or `joiner run`")

func (e *Engine) approve(ctx context.Context, desk gate.Desk, in view.Approve, role view.Role) (string, error) {
	verdict := apis.Approve
	if in.Now {
		verdict = apis.Force
	}
	decision, shown := desk.Sign(verdict, in.Reason, in.SurgeFirst), in.Shown
	if !shown.Advice {
		return shown.ID, desk.Decide(ctx, shown, decision)
	}
	if role == view.Observer {
		return "", errNobodyActs
	}
	return desk.Submit(ctx, apis.ProposalSpec{Kind: shown.Kind, Key: shown.Key, Pools: shown.Pools, Change: shown.Change, Decision: decision})
}

// choose tries the pin first, so that one which rules everything out loses no proposal.
func (e *Engine) choose(ctx context.Context, desk gate.Desk, in view.Choose) error {
	snap, err := e.look(ctx)
	if err != nil {
		return err
	}
	p := snap.Proposals.Get(in.ID)
	if p == nil {
		return fmt.Errorf("proposal %s is not stored; force a scale-up to choose its size", in.ID)
	}
	if p.Spec.Request != nil {
		return fmt.Errorf("proposal %s was forced; reject it and force it again with another size", in.ID)
	}
	trial := view.Force{Kind: p.Spec.Kind, Pin: in.Pin}
	for _, n := range p.Spec.Change.Remove {
		trial.Request.Nodes = append(trial.Request.Nodes, n.Node)
	}
	if p.Spec.Kind == apis.ScaleUp && len(p.Spec.Pools) > 0 {
		trial.Request.Pool = p.Spec.Pools[0]
	}
	if _, err := e.tryRequest(snap, trial); err != nil {
		return fmt.Errorf("that choice does not work for %s: %w", in.ID, err)
	}
	return desk.Choose(ctx, in.ID, in.Pin)
}

func (e *Engine) amend(ctx context.Context, desk gate.Desk, intent view.Intent, snap *cluster.Snapshot, role view.Role) (string, error) {
	var scope apis.Scope
	switch in := intent.(type) {
	case view.Suspend:
		scope = in.Scope
	case view.SetMode:
		scope = in.Scope
	case view.Resume: // a pause may outlive its pool
		if !slices.ContainsFunc(snap.Settings().Pauses, func(p apis.Pause) bool { return p.Pool == in.Scope.Pool }) {
			scope.Pool = in.Scope.Pool
		}
	}
	if err := checkPool(snap, scope.Pool); err != nil {
		return "", err
	}
	if role == view.Companion && (scope.Kind == apis.Expiry || scope.Kind == apis.Repair) {
		return "", gate.Invalid("Karpenter's %s cannot be held from outside", scope.Kind)
	}
	message, err := desk.Supervise(ctx, intent)
	if err != nil || role != view.Companion {
		return message, err
	}
	resume, resumed := intent.(view.Resume)
	return message, e.settleHolds(ctx, resumed && resume.Scope == apis.Scope{})
}

func checkPool(snap *cluster.Snapshot, pool string) error {
	if pool == "" || snap.Pools.Get(pool) != nil {
		return nil
	}
	var names []string
	for _, p := range snap.Pools {
		names = append(names, p.Name)
	}
	return gate.Invalid("there is no NodePool %q; the cluster has %s", pool, cmp.Or(strings.Join(names, ", "), "none"))
}
