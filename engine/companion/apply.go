package companion

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
)

// Settled reports whether a pool is held exactly as the policy calls for.
func Settled(pool *karpv1.NodePool, policy gate.Policy, asking Asking) bool {
	have, err := HoldOf(pool)
	return err == nil && have.same(Wanted(pool, have, policy, asking)) && have.Intact(pool)
}

// Apply brings the holds on all pools in line with the stored supervision.
func Apply(ctx context.Context, c client.Client, asking Asking) error {
	return (&Keeper{Client: c}).apply(ctx, asking, supervision)
}

// Release lifts every hold, whatever the supervision says.
func Release(ctx context.Context, c client.Client) error {
	none := func(context.Context, client.Client) (*apis.SupervisionSpec, error) {
		return &apis.SupervisionSpec{}, nil
	}
	return client.IgnoreNotFound((&Keeper{Client: c}).apply(ctx, ReleaseAsked, none))
}

func supervision(ctx context.Context, c client.Client) (*apis.SupervisionSpec, error) {
	s := &apis.Supervision{}
	return &s.Spec, client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Name: apis.SupervisionName}, s))
}

// Keeper applies holds again and again. It remembers them, so that it also notices an edit
// that takes the annotation away, and can still put back what that had saved.
type Keeper struct {
	Client client.Client
	last   map[types.UID]remembered
}

type remembered struct {
	Hold
	under *apis.SupervisionSpec
}

// Keep is Apply for a caller with a watch: it sends no request while the watched pools are settled.
func (k *Keeper) Keep(ctx context.Context, pools []*karpv1.NodePool, policy gate.Policy, asking Asking) error {
	if slices.ContainsFunc(pools, func(pool *karpv1.NodePool) bool { return !Settled(pool, policy, asking) }) {
		return k.apply(ctx, asking, supervision)
	}
	clear(k.last)
	for _, pool := range pools {
		k.remember(pool, policy)
	}
	return nil
}

func (k *Keeper) remember(settled *karpv1.NodePool, policy gate.Policy) {
	if k.last == nil {
		k.last = map[types.UID]remembered{}
	}
	h, _ := HoldOf(settled) // a damaged one is not settled
	k.last[settled.UID] = remembered{h, policy.SupervisionSpec}
}

// mostRounds allows for Karpenter, which writes a busy pool's status several times a second.
const mostRounds = 20

// apply reads the pools first and the supervision second, and patches a pool only if it is still as read.
// So a process never undoes a hold that another placed for a newer supervision. It ends with a round
// that finds nothing to do.
func (k *Keeper) apply(ctx context.Context, asking Asking, read func(context.Context, client.Client) (*apis.SupervisionSpec, error)) error {
	var errs []error
	failed := map[string]bool{}
	for range mostRounds {
		pools := &unstructured.UnstructuredList{}
		pools.SetAPIVersion("karpenter.sh/v1")
		pools.SetKind("NodePoolList")
		if err := k.Client.List(ctx, pools); err != nil {
			return err
		}
		spec, err := read(ctx, k.Client)
		if err != nil {
			return err
		}
		policy, done := gate.Policy{SupervisionSpec: spec, Now: time.Now(), Companion: true}, true
		for i := range pools.Items {
			raw := &pools.Items[i]
			if failed[raw.GetName()] {
				continue
			}
			settled, err := k.settle(ctx, raw, policy, asking)
			if done = done && settled; client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
				errs, failed[raw.GetName()] = append(errs, fmt.Errorf("NodePool %s: %w", raw.GetName(), err)), true
			}
		}
		if done {
			return errors.Join(errs...)
		}
	}
	return errors.Join(append(errs, errors.New("something else keeps changing the NodePools; try again"))...)
}

// settle reports whether a pool is settled, and if not sends one patch, which also saves what it changes.
// It edits the pool untyped: a merge patch replaces the whole list of budgets, and fields of a newer
// Karpenter in them must survive.
func (k *Keeper) settle(ctx context.Context, raw *unstructured.Unstructured, policy gate.Policy, asking Asking) (bool, error) {
	pool := &karpv1.NodePool{}
	if err := convert(raw.Object, pool); err != nil {
		return false, err
	}
	if Settled(pool, policy, asking) {
		k.remember(pool, policy)
		return true, nil
	}
	have, err := HoldOf(pool)
	if err != nil {
		return false, err
	}
	last := k.last[pool.UID]
	wiped := have.Empty() && !last.Empty() && equality.Semantic.DeepEqual(last.under, policy.SupervisionSpec)
	if wiped {
		have = last.Hold
	}
	want := Wanted(pool, have, policy, asking)
	if want.Reverted = have.Reverted; wiped || !have.Intact(pool) {
		want.Reverted = new(metav1.Now())
	}
	next := raw.DeepCopy()
	if err := errors.Join(setLimit(next, have, &want), setBudgets(next, pool, have, &want), annotate(next, want)); err != nil {
		return false, err
	}
	if err := k.Client.Patch(ctx, next, client.MergeFromWithOptions(raw, client.MergeFromWithOptimisticLock{})); err != nil {
		return false, err
	}
	stored := &karpv1.NodePool{}
	if err = convert(next.Object, stored); err == nil && !want.Intact(stored) {
		err = errors.New("the API server dropped the hold from the patch; does an admission webhook rewrite the pool?")
	}
	return false, err
}

// convert goes through JSON, since runtime's converter garbles Karpenter's durations.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

func setLimit(u *unstructured.Unstructured, have Hold, want *Hold) error {
	limits, found, err := unstructured.NestedMap(u.Object, "spec", "limits")
	if err != nil || !have.ScaleUp && !want.ScaleUp {
		return err
	}
	if !found {
		limits = map[string]any{}
	}
	// Any limit but joiner's own "0" is the owner's latest word.
	saved := have.Saved
	if cpu, limited := limits["cpu"]; !have.ScaleUp || cpu != "0" {
		if saved = (Saved{EmptyLimits: found && len(limits) == 0}); limited {
			if saved.CPU, err = json.Marshal(cpu); err != nil {
				return err
			}
		}
	}
	switch {
	case want.ScaleUp:
		limits["cpu"], want.Saved = "0", saved
	case saved.CPU == nil:
		delete(limits, "cpu")
	case saved.CPU[0] == '"':
		limits["cpu"] = saved.limit()
	default:
		limits["cpu"] = json.Number(saved.CPU)
	}
	if len(limits) == 0 && !saved.EmptyLimits {
		unstructured.RemoveNestedField(u.Object, "spec", "limits")
		return nil
	}
	return unstructured.SetNestedMap(u.Object, limits, "spec", "limits")
}

func setBudgets(u *unstructured.Unstructured, pool *karpv1.NodePool, have Hold, want *Hold) error {
	budgets, _, err := unstructured.NestedSlice(u.Object, "spec", "disruption", "budgets")
	if err != nil || len(have.Budgets)+len(want.Budgets) == 0 {
		return err
	}
	own, kept := ownBudgets(pool, have), []any{}
	for i, b := range pool.Spec.Disruption.Budgets {
		if slices.Contains(own, i) {
			continue
		}
		if kept = append(kept, budgets[i]); indexOf(want.Budgets, b) >= 0 {
			want.Twins = append(want.Twins, b)
		}
	}
	var added []any
	if err := convert(want.Budgets, &added); err != nil {
		return err
	}
	return unstructured.SetNestedSlice(u.Object, append(kept, added...), "spec", "disruption", "budgets")
}

func annotate(u *unstructured.Unstructured, h Hold) error {
	if h.Empty() {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", apis.HoldAnnotation)
		return nil
	}
	h.Undo = "run `joiner resume`, or stop joiner and `kubectl edit nodepool " + u.GetName() + "`:"
	if h.ScaleUp && h.CPU == nil {
		h.Undo += " remove spec.limits.cpu;"
	} else if h.ScaleUp {
		h.Undo += " set spec.limits.cpu to " + h.limit() + ";"
	}
	if len(h.Budgets) > 0 {
		h.Undo += " remove the budgets listed here from the end of spec.disruption.budgets;"
	}
	h.Undo += " remove this annotation"
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(u.Object, string(data), "metadata", "annotations", apis.HoldAnnotation)
}
