package lifecycle

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
)

type editor[T client.Object] func(context.Context, client.Client, T, func(T)) (T, error)

// persist applies change to the newest version of obj. Kubelets and controllers write to a new
// node all the time, and a claim may change during a call to the cloud.
func persist[T client.Object](ctx context.Context, c client.Client, edit editor[T], obj T, change func(T)) (T, error) {
	for attempt := 1; ; attempt++ {
		next, err := edit(ctx, c, obj, change)
		if !apierrors.IsConflict(err) || attempt == 5 {
			return next, err
		}
		newest := obj.DeepCopyObject().(T)
		if err := c.Get(ctx, client.ObjectKeyFromObject(obj), newest); err != nil {
			return obj, err
		}
		if newest.GetUID() != obj.GetUID() {
			return obj, err
		}
		obj = newest
	}
}

func amend[T client.Object](ctx context.Context, c client.Client, obj T, change func(T)) (T, error) {
	return persist(ctx, c, cluster.Edit[T], obj, change)
}

func hold[T client.Object](ctx context.Context, c client.Client, obj T, finalizer string) error {
	_, err := amend(ctx, c, obj, func(o T) { controllerutil.AddFinalizer(o, finalizer) })
	return err
}

func release[T client.Object](ctx context.Context, c client.Client, obj T, finalizer string) error {
	_, err := amend(ctx, c, obj, func(o T) { controllerutil.RemoveFinalizer(o, finalizer) })
	return client.IgnoreNotFound(err)
}

// discard deletes obj, but not a successor of the same name.
func discard(ctx context.Context, c client.Client, obj client.Object) error {
	if obj.GetDeletionTimestamp() != nil {
		return nil
	}
	return client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
}

// report edits a claim's status, and records an Event for each condition that becomes true or false.
func (c *controller) report(ctx context.Context, claim *karpv1.NodeClaim, change func(*karpv1.NodeClaim)) (*karpv1.NodeClaim, error) {
	next, err := persist(ctx, c.Watcher, cluster.EditStatus[*karpv1.NodeClaim], claim, change)
	if err != nil {
		return claim, err
	}
	for _, now := range next.Status.Conditions {
		if was := (&cluster.Node{Claim: claim}).Condition(now.Type); now.IsUnknown() || was != nil && was.Status == now.Status {
			continue
		}
		if text := fmt.Sprintf("%s is %s", now.Type, now.Status); now.IsTrue() {
			c.Events.Normal(events.Claim(claim), now.Type, text)
		} else {
			c.Events.Warning(events.Claim(claim), now.Type, text+": "+now.Message)
		}
	}
	return next, nil
}

// waiting shows on a claim why one of its conditions is not true yet.
func (c *controller) waiting(ctx context.Context, claim *karpv1.NodeClaim, conditionType, reason, message string) error {
	_, err := c.report(ctx, claim, func(claim *karpv1.NodeClaim) {
		claim.StatusConditions().SetUnknownWithReason(conditionType, reason, message)
	})
	return err
}

var validReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$`)

// reasonOf is the cloud's code for err, where the API server would take that as a reason.
func reasonOf(err error, otherwise string) string {
	if code := classified(err).Code; validReason.MatchString(code) {
		return code
	}
	return otherwise
}

const causeNodeDeleted = "its Node was deleted"

// remove deletes a claim, having said why. One that is deleted already keeps its cause.
func (c *controller) remove(ctx context.Context, claim *karpv1.NodeClaim, cause string) error {
	claim, err := amend(ctx, c.Watcher, claim, func(claim *karpv1.NodeClaim) {
		if claim.DeletionTimestamp == nil {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, apis.CauseAnnotation, cause)
		}
	})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	c.Log.Info("deleting claim", "claim", claim.Name, "cause", cause)
	return discard(ctx, c.Watcher, claim)
}

// fail shows on a claim the stage that it will never pass, and removes it.
func (c *controller) fail(ctx context.Context, claim *karpv1.NodeClaim, conditionType, reason, cause string) error {
	claim, err := c.report(ctx, claim, func(claim *karpv1.NodeClaim) { claim.StatusConditions().SetFalse(conditionType, reason, cause) })
	if err != nil {
		return err
	}
	return c.remove(ctx, claim, cause)
}

func without[T any](list []T, unwanted func(T) bool) []T {
	if !slices.ContainsFunc(list, unwanted) {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), unwanted)
}
