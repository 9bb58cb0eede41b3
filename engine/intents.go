package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/install"
	"github.com/joiner-aks/joiner/engine/view"
)

// ErrNotInstalled answers an intent that needs joiner's CRDs.
var ErrNotInstalled = errors.New("joiner's CRDs are not installed in this cluster; run `joiner install`")

// Do carries out an intent.
func (e *Engine) Do(ctx context.Context, intent view.Intent) (string, error) {
	message, _, err := e.Submit(ctx, intent)
	return message, err
}

// Submit is Do that also returns the ID of the proposal that the intent made or answered, if any.
func (e *Engine) Submit(ctx context.Context, intent view.Intent) (message, id string, err error) {
	if e.cfg.ReadOnly {
		return "", "", ErrReadOnly
	}
	switch in := intent.(type) {
	case view.Inflate:
		message, err = e.inflate(ctx, in.Replicas)
	case view.Install:
		_, err = install.Apply(ctx, e.watcher, install.Objects(install.Options{}), false)
		e.watcher.Recheck()
		message = "installed joiner's CRDs"
	case view.KeepHolds:
		e.keepsHolds.Store(true)
		message = "the holds will stay until `joiner resume`"
	case view.Scene:
		if e.cfg.Stage == nil {
			return "", "", errors.New("scenes are for the demo")
		}
		message, err = e.cfg.Stage(ctx, in)
	default:
		message, id, err = e.supervise(ctx, intent)
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w\nAsk a cluster administrator for the joiner-operator role", err)
	}
	if err != nil {
		return "", "", err
	}
	return message, id, nil
}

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
	_, resumed := intent.(view.Resume)
	return message, e.settleHolds(ctx, resumed)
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

// Preview says what an intent would do.
func (e *Engine) Preview(ctx context.Context, intent view.Intent) (view.Preview, error) {
	switch in := intent.(type) {
	case view.Force:
		snap, err := e.look(ctx)
		if err != nil {
			return view.Preview{}, err
		}
		return e.PreviewOn(snap, in)
	case view.Suspend:
		if err := e.await(ctx, "nodepools", "nodeclaims", "leases", "proposals"); err != nil {
			return view.Preview{}, err
		}
		return view.Preview{Warnings: e.pauseWarnings(e.watcher.State.Snapshot(), in)}, nil
	case view.SetPreset, view.SetMode:
		if err := e.await(ctx, "nodepools", "leases"); err != nil {
			return view.Preview{}, err
		}
		if e.policy(e.watcher.State.Snapshot()).Companion && intent != (view.SetPreset{Preset: string(apis.Automatic)}) {
			return view.Preview{Warnings: []string{"Ask mode holds Karpenter only while a console that has acted, or `joiner run`, is there to raise proposals."}}, nil
		}
	}
	return view.Preview{}, nil
}

// pauseWarnings says what a pause will not stop.
func (e *Engine) pauseWarnings(snap *cluster.Snapshot, in view.Suspend) (warnings []string) {
	trial := gate.Policy{SupervisionSpec: &apis.SupervisionSpec{Pauses: []apis.Pause{{Scope: in.Scope}}}}
	var draining []string
	var expiring []*cluster.Node
	for _, n := range snap.Nodes {
		if in.Scope.Pool != "" && n.Pool != in.Scope.Pool {
			continue
		}
		if n.Deleting {
			draining = append(draining, n.Name)
		} else if at := disrupt.Expires(n); !at.IsZero() && time.Until(at) < cmp.Or(in.For, 24*time.Hour) {
			expiring = append(expiring, n)
		}
	}
	if len(draining) > 0 {
		warnings = append(warnings, "Already draining, which cannot be stopped: "+some(draining))
	}
	if role, _ := e.role(snap); role == view.Observer {
		return append(warnings, "No joiner leads and no Karpenter is seen here, so this pause binds only a joiner that starts later.")
	} else if role != view.Companion {
		return warnings
	}
	holdsScaleUp := len(trial.PausesOf(apis.ScaleUp, in.Scope.Pool)) > 0
	if len(expiring) > 0 {
		slices.SortFunc(expiring, func(a, b *cluster.Node) int { return disrupt.Expires(a).Compare(disrupt.Expires(b)) })
		var list []string
		for _, n := range expiring {
			list = append(list, n.Name+" at "+gate.Clock(disrupt.Expires(n)))
		}
		text := "Karpenter expires nodes whatever is held: " + some(list)
		if holdsScaleUp {
			text += ". With scale-up held their pods get no new node: replace them first."
		}
		warnings = append(warnings, text)
	}
	if holdsScaleUp && in.For > 0 {
		warnings = append(warnings, "The hold on scale-up ends on time only while a console or `joiner run` is there; otherwise run `joiner resume`.")
	}
	if holdsScaleUp && in.Scope.Pool != "" && len(snap.Pools) > 1 {
		warnings = append(warnings, "Karpenter may launch for the same pods in another pool.")
	}
	return warnings
}

func some(items []string) string {
	const shown = 5
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
