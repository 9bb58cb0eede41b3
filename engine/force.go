package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/disrupt"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/report"
	"github.com/joiner-aks/joiner/engine/view"
)

// mostForced bounds a forced scale-up well above real use, against a slip of the finger.
const mostForced = 1000

// defaultKeep stops capacity bought ahead of demand from being removed as empty at once.
const defaultKeep = 30 * time.Minute

// complete checks a request, and fills in what the operator left to joiner.
func complete(snap *cluster.Snapshot, cat *catalog.Catalog, in view.Force) (_ view.Force, err error) {
	req := &in.Request
	switch in.Pin, err = cat.ReadPin(in.Pin); {
	case err != nil:
		return in, gate.InputError(err.Error())
	case req.Count > mostForced:
		return in, gate.Invalid("at most %d nodes can be forced at once", mostForced)
	case req.Count < 0 || req.Batch < 0 || req.KeepFor.Duration < 0:
		return in, gate.Invalid("a count, a batch or a time to keep cannot be negative")
	}
	if in.Kind == apis.ScaleUp {
		if req.Count > 0 && req.Pool == "" && len(snap.Pools) == 1 {
			req.Pool = snap.Pools[0].Name
		} else if req.Count > 0 && req.Pool == "" {
			req.Pool = "default"
		}
		if req.Count > 0 && req.KeepFor.Duration == 0 {
			req.KeepFor.Duration = defaultKeep
		}
		return in, checkPool(snap, req.Pool)
	}
	if len(req.Nodes) == 0 {
		return in, gate.Invalid("name at least one node")
	}
	var nodes []string
	for _, name := range req.Nodes {
		n := report.FindNode(snap, name)
		if n == nil {
			return in, gate.Invalid("there is no node or NodeClaim %q", name)
		}
		if n.Claim == nil && in.Kind != apis.Migration {
			return in, gate.Invalid("node %s has no NodeClaim, so its VM is not joiner's to remove; see `joiner migrate`", name)
		}
		if n.Object == nil {
			return in, gate.Invalid("NodeClaim %s has no node yet; to give it up, run `kubectl delete nodeclaim %[1]s`", n.Name)
		}
		if !slices.Contains(nodes, n.Name) {
			nodes = append(nodes, n.Name)
		}
	}
	req.Nodes = nodes
	return in, nil
}

func (e *Engine) tryRequest(snap *cluster.Snapshot, in view.Force) (disrupt.Action, error) {
	a, err := execute.Requested(plan.New(snap, e.cfg.Catalog.Learn(snap), time.Now()), in.Kind, in.Request, in.Pin)
	if errors.Is(err, execute.ErrNothingToDo) {
		err = errors.New("no waiting pod would get a node that way; give a count to add capacity anyway")
	}
	return a, err
}

func guards(snap *cluster.Snapshot, nodes []string) (found []string) {
	for _, name := range nodes {
		found = append(found, disrupt.Guards(snap, snap.Node(name), time.Now())...)
	}
	return found
}

// PreviewOn previews a Force on a cluster that the caller may have added to. It shows the action
// even where guards are in its way, so that the operator can weigh going past them.
func (e *Engine) PreviewOn(snap *cluster.Snapshot, in view.Force) (view.Preview, error) {
	in, err := complete(snap, e.cfg.Catalog.Get(), in)
	if err != nil {
		return view.Preview{}, err
	}
	preview := view.Preview{Guards: guards(snap, in.Request.Nodes)}
	in.Request.Override = in.Request.Override || len(preview.Guards) > 0
	a, err := e.tryRequest(snap, in)
	if err != nil {
		return preview, err
	}
	preview.Change = &a.Change
	for _, pause := range e.policy(snap).PausesOf(in.Kind, a.Pools...) {
		preview.Warnings = append(preview.Warnings, "This goes past a pause: "+gate.DescribePause(pause))
	}
	return preview, nil
}

func (e *Engine) force(ctx context.Context, desk gate.Desk, in view.Force, role view.Role) (id, message string, err error) {
	if role == view.Observer {
		return "", "", errNobodyActs
	}
	snap, err := e.look(ctx)
	if err != nil {
		return "", "", err
	}
	if h := e.watcher.Health(); !h.Fresh() {
		return "", "", errors.New("nothing is forced on stale or partial data: " + report.Problem(h))
	}
	if in, err = complete(snap, e.cfg.Catalog.Get(), in); err != nil {
		return "", "", err
	}
	if found := guards(snap, in.Request.Nodes); len(found) > 0 && !in.Request.Override {
		return "", "", fmt.Errorf("%s; going past that takes a separate confirmation", strings.Join(found, "; "))
	}
	a, err := e.tryRequest(snap, in)
	if err != nil {
		return "", "", err
	}
	if in.Shown != nil {
		a.Change = *in.Shown // the engine checks the action against this before it starts
	}
	id, err = desk.Submit(ctx, apis.ProposalSpec{Kind: in.Kind, Pools: a.Pools, Change: a.Change, Pin: gate.PinOrNil(in.Pin),
		Request: &in.Request, Decision: desk.Sign(apis.Force, in.Reason, in.SurgeFirst)})
	return id, "forced " + id + ": " + a.Change.Summary, err
}
