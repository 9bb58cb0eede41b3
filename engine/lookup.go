package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/report"
	"github.com/joiner-aks/joiner/engine/view"
)

// Planner plans on the cluster as it is now, without joiner's own holds.
func (e *Engine) Planner(ctx context.Context) (*plan.Planner, error) {
	snap, err := e.look(ctx)
	if err != nil {
		return nil, err
	}
	return plan.New(snap, e.cfg.Catalog.Learn(snap), time.Now()), nil
}

// Why explains a pod, node, NodeClaim or pool.
func (e *Engine) Why(ctx context.Context, ref view.Ref) (view.Explanation, error) {
	planner, err := e.Planner(ctx)
	if err != nil {
		return view.Explanation{}, err
	}
	v, err := e.Await(ctx, func(v *view.View) bool { return v.Banner.Planned })
	if err != nil {
		return view.Explanation{}, err
	}
	return report.Why(planner, v, ref)
}

// Fit says of every size whether a pod or a pool could get it.
func (e *Engine) Fit(ctx context.Context, ref view.Ref) ([]view.Candidate, error) {
	planner, err := e.Planner(ctx)
	if err != nil {
		return nil, err
	}
	if ref.Type == view.PoolRef {
		if err := checkPool(planner.Snapshot, ref.Name); err != nil {
			return nil, err
		}
		return planner.FitPool(ref.Name), nil
	}
	pod, err := report.FindPod(planner.Snapshot, ref.Name)
	if err != nil {
		return nil, err
	}
	return planner.FitPod(pod), nil
}

var kinds = map[view.Type]schema.GroupVersionKind{
	view.PodRef:      {Version: "v1", Kind: "Pod"},
	view.NodeRef:     {Version: "v1", Kind: "Node"},
	view.ClaimRef:    {Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"},
	view.PoolRef:     {Group: "karpenter.sh", Version: "v1", Kind: "NodePool"},
	view.ProposalRef: apis.GroupVersion.WithKind("Proposal"),
}

// KindOf returns the Kubernetes kind of a type, which is empty for a size.
func KindOf(t view.Type) schema.GroupVersionKind { return kinds[t] }

// YAML returns the object as the API server has it, without its managed fields.
func (e *Engine) YAML(ctx context.Context, ref view.Ref) (string, error) {
	if n := report.FindNode(e.watcher.State.Snapshot(), ref.Name); n != nil && n.Claim != nil && (ref.Type == view.ClaimRef || ref.Type == view.NodeRef && n.Object == nil) {
		ref = view.Ref{Type: view.ClaimRef, Name: n.Claim.Name}
	}
	kind, ok := kinds[ref.Type]
	if !ok {
		return "", fmt.Errorf("a %s is not a Kubernetes object", ref.Type)
	}
	key := client.ObjectKey{Name: ref.Name}
	if ref.Type == view.PodRef {
		key.Namespace, key.Name, _ = strings.Cut(ref.Name, "/")
	}
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	if err := e.watcher.Get(ctx, key, obj); err != nil {
		return "", err
	}
	obj.SetManagedFields(nil)
	data, err := view.YAML(obj.Object)
	return string(data), err
}

// Namespace is where inflate lives, and where a pod is looked for by default.
func (e *Engine) Namespace() string { return e.cfg.Namespace }

// Settings returns the supervision as it is stored.
func (e *Engine) Settings() *apis.SupervisionSpec { return e.watcher.State.Snapshot().Settings() }

// Stored returns a View of what is stored: proposals, history, pools and modes. It does not wait
// for pods or nodes, so it is quick on any cluster.
func (e *Engine) Stored(ctx context.Context) (*view.View, error) {
	if err := e.awaitStored(ctx); err != nil {
		return nil, err
	}
	return new(report.Builder).Build(e.reportInput()), nil
}

// awaitStored waits for joiner's own objects, and fails if they cannot be read.
func (e *Engine) awaitStored(ctx context.Context) error {
	if err := e.await(ctx, "nodepools", "leases", "proposals", "supervisions"); err != nil {
		return err
	}
	for _, resource := range []string{"proposals", "supervisions"} {
		if k := e.watcher.Health().Of(resource); k.Standing == cluster.Missing {
			return ErrNotInstalled
		} else if k.Standing != cluster.Live {
			return fmt.Errorf("cannot read the %s: %w", resource, k.Err)
		}
	}
	return nil
}
