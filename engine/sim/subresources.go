package sim

import (
	"fmt"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *Cluster) evict(r *call, e *entry) (runtime.Object, error) {
	eviction := &policyv1.Eviction{}
	if err := r.decode(eviction); err != nil {
		return nil, err
	}
	options := eviction.DeleteOptions
	if options == nil {
		options = &metav1.DeleteOptions{}
	}
	if err := checkPreconditions(e, options.Preconditions); err != nil {
		return nil, err
	}
	charged, err := c.budgetToCharge(e.pod())
	if err != nil {
		return nil, err
	}
	if r.DryRun || len(options.DryRun) > 0 {
		return success(), nil
	}
	if charged != nil {
		charged = shallowCopy(charged)
		charged.Status.DisruptionsAllowed--
		c.put(c.budgets, charged)
	}
	c.delete(e, options.GracePeriodSeconds)
	return success(), nil
}

// budgetToCharge returns the budget that evicting pod uses up, if any, or the reason that it may not be evicted.
func (c *Cluster) budgetToCharge(pod *corev1.Pod) (*policyv1.PodDisruptionBudget, error) {
	if finished(pod) || pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil {
		return nil, nil
	}
	budgets := c.budgetsCovering(pod)
	if len(budgets) == 0 {
		return nil, nil
	}
	if len(budgets) > 1 {
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	pdb := budgets[0]
	if !ready(pod) {
		policy := pdb.Spec.UnhealthyPodEvictionPolicy
		if policy != nil && *policy == policyv1.AlwaysAllow || pdb.Status.DesiredHealthy > 0 && pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy {
			return nil, nil
		}
	}
	if pdb.Status.DisruptionsAllowed > 0 {
		return pdb, nil
	}
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", pdb.Name, pdb.Status.DesiredHealthy, pdb.Status.CurrentHealthy),
	}}
	return nil, err
}

func (c *Cluster) bind(r *call, e *entry) (runtime.Object, error) {
	binding := &corev1.Binding{}
	if err := r.decode(binding); err != nil {
		return nil, err
	}
	if node := e.pod().Spec.NodeName; node != "" {
		return nil, apierrors.NewConflict(c.pods.groupResource(), r.Name, fmt.Errorf("pod %s is already assigned to node %q", r.Name, node))
	}
	if !r.DryRun {
		c.put(c.pods, boundTo(e.pod(), binding.Target.Name))
	}
	return success(), nil
}

func (c *Cluster) scale(r *call, e *entry) (runtime.Object, error) {
	d := e.obj.(*appsv1.Deployment)
	if r.Verb == "get" {
		return scaleOf(d), nil
	}
	wanted := &autoscalingv1.Scale{}
	if err := r.revise(scaleOf(d), wanted); err != nil {
		return nil, err
	}
	if wanted.Spec.Replicas < 0 {
		return nil, e.kind.invalid(d, field.Invalid(field.NewPath("spec", "replicas"), wanted.Spec.Replicas, "must be greater than or equal to 0"))
	}
	next := shallowCopy(d)
	next.ResourceVersion, next.Spec.Replicas = wanted.ResourceVersion, &wanted.Spec.Replicas
	stored, err := c.update(r, e, next)
	if err != nil {
		return nil, err
	}
	return scaleOf(stored.(*appsv1.Deployment)), nil
}

func scaleOf(d *appsv1.Deployment) *autoscalingv1.Scale {
	return &autoscalingv1.Scale{
		TypeMeta:   metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "Scale"},
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, UID: d.UID, ResourceVersion: d.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: *d.Spec.Replicas},
		Status:     autoscalingv1.ScaleStatus{Replicas: d.Status.Replicas, Selector: selectorOf(d.Spec.Selector).String()},
	}
}
