package companion

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
)

// Settled reports whether a pool is held exactly as the policy calls for.
func Settled(pool *karpv1.NodePool, policy gate.Policy, asking Asking) bool {
	have, err := HoldOf(pool)
	return err == nil && have.same(wanted(pool, have, policy, asking)) && have.Intact(pool)
}

// Apply brings the holds on pools in line with the policy. Each pool takes one patch, which
// also saves what it changes, and which fails rather than overwrite an edit made meanwhile.
func Apply(ctx context.Context, c client.Client, pools []*karpv1.NodePool, policy gate.Policy, asking Asking) error {
	var errs []error
	for _, pool := range pools {
		if Settled(pool, policy, asking) {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return applyOne(ctx, c, pool.Name, policy, asking) })
		if client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("NodePool %s: %w", pool.Name, err))
		}
	}
	return errors.Join(errs...)
}

// applyOne edits the pool untyped: a merge patch replaces the whole list of budgets, and
// fields of a newer Karpenter in them must survive.
func applyOne(ctx context.Context, c client.Client, name string, policy gate.Policy, asking Asking) error {
	raw := &unstructured.Unstructured{}
	raw.SetAPIVersion("karpenter.sh/v1")
	raw.SetKind("NodePool")
	if err := c.Get(ctx, client.ObjectKey{Name: name}, raw); err != nil {
		return err
	}
	pool := &karpv1.NodePool{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, pool); err != nil {
		return err
	}
	have, err := HoldOf(pool)
	if err != nil {
		return err
	}
	want := wanted(pool, have, policy, asking)
	if want.Reverted = have.Reverted; !have.Intact(pool) && have.same(want) {
		want.Reverted = new(metav1.Now())
	}
	next := raw.DeepCopy()
	if err := errors.Join(setLimit(next, pool, have, &want), setBudgets(next, pool, have, want), annotate(next, want)); err != nil {
		return err
	}
	_, err = cluster.Edit(ctx, c, raw, func(u *unstructured.Unstructured) { u.Object = next.Object })
	return err
}

func setLimit(u *unstructured.Unstructured, pool *karpv1.NodePool, have Hold, want *Hold) error {
	limits, _, err := unstructured.NestedMap(u.Object, "spec", "limits")
	if err != nil || !have.ScaleUp && !want.ScaleUp {
		return err
	}
	if limits == nil {
		limits = map[string]any{}
	}
	// Any limit but joiner's own 0 is the owner's latest word.
	if want.CPU = have.CPU; !have.ScaleUp || !zeroCPU(pool) {
		switch cpu := limits["cpu"].(type) {
		case string:
			want.CPU = new(intstr.FromString(cpu))
		case int64:
			want.CPU = new(intstr.FromInt32(int32(cpu)))
		default:
			want.CPU = nil
		}
	}
	switch {
	case want.ScaleUp:
		limits["cpu"] = "0"
	case want.CPU == nil:
		delete(limits, "cpu")
	case want.CPU.Type == intstr.Int:
		limits["cpu"] = int64(want.CPU.IntVal)
	default:
		limits["cpu"] = want.CPU.StrVal
	}
	if !want.ScaleUp {
		want.CPU = nil
	}
	if len(limits) == 0 {
		unstructured.RemoveNestedField(u.Object, "spec", "limits")
		return nil
	}
	return unstructured.SetNestedMap(u.Object, limits, "spec", "limits")
}

func setBudgets(u *unstructured.Unstructured, pool *karpv1.NodePool, have, want Hold) error {
	budgets, _, err := unstructured.NestedSlice(u.Object, "spec", "disruption", "budgets")
	if err != nil || len(have.Budgets)+len(want.Budgets) == 0 {
		return err
	}
	for _, at := range ownBudgets(pool, have) {
		budgets = slices.Delete(budgets, at, at+1)
	}
	for _, b := range want.Budgets {
		entry, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&b)
		if err != nil {
			return err
		}
		budgets = append(budgets, entry)
	}
	return unstructured.SetNestedSlice(u.Object, append([]any{}, budgets...), "spec", "disruption", "budgets")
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
		h.Undo += " set spec.limits.cpu to " + h.CPU.String() + ";"
	}
	if len(h.Budgets) > 0 {
		h.Undo += " remove the budgets listed here from spec.disruption.budgets;"
	}
	h.Undo += " remove this annotation"
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(u.Object, string(data), "metadata", "annotations", apis.HoldAnnotation)
}
