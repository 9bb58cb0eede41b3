package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

// shownNodes is how many nodes a warning names.
const shownNodes = 5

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
		warnings = append(warnings, "Already draining, which cannot be stopped: "+words.Some(draining, shownNodes))
	}
	if role, _ := e.role(snap); role == view.Observer {
		return append(warnings, "No joiner leads and no Karpenter is seen here, so this pause binds only a joiner that starts later.")
	} else if role == view.Standby && companion.Detect(snap, time.Now()).Alive {
		return append(warnings, "A console started with --lead does not hold the Karpenter that runs here; `joiner pause` does.")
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
		text := "Karpenter expires nodes whatever is held: " + words.Some(list, shownNodes)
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
