package sim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (c *Cluster) budgetsCovering(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	var covering []*policyv1.PodDisruptionBudget
	for key, e := range c.budgets.objects {
		if pdb := e.obj.(*policyv1.PodDisruptionBudget); key.Namespace == pod.Namespace && selectorOf(pdb.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			covering = append(covering, pdb)
		}
	}
	return covering
}

// queueBudgets recounts the budgets that cover either version of a changed pod.
func (c *Cluster) queueBudgets(versions ...*corev1.Pod) {
	for _, pod := range versions {
		if pod == nil {
			continue
		}
		for _, pdb := range c.budgetsCovering(pod) {
			c.queueSync(c.budgets, keyOf(pdb), pace(int(pdb.Status.ExpectedPods)))
		}
	}
}

func (c *Cluster) syncBudget(e *entry) {
	pdb := e.obj.(*policyv1.PodDisruptionBudget)
	pods := c.podsMatching(pdb.Namespace, selectorOf(pdb.Spec.Selector))
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: pdb.Generation}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && ready(pod) {
			status.CurrentHealthy++
		}
	}
	switch least, most := pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable; {
	case most != nil:
		status.ExpectedPods = c.expectedPods(pods)
		status.DesiredHealthy = max(0, status.ExpectedPods-scaled(most, status.ExpectedPods, true))
	case least != nil && least.Type == intstr.Int:
		status.ExpectedPods, status.DesiredHealthy = int32(len(pods)), least.IntVal
	case least != nil:
		status.ExpectedPods = c.expectedPods(pods)
		status.DesiredHealthy = scaled(least, status.ExpectedPods, true)
	}
	if status.ExpectedPods > 0 {
		status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	}
	if !same(status, pdb.Status) {
		pdb = shallowCopy(pdb)
		pdb.Status = status
		c.put(c.budgets, pdb)
	}
}

// expectedPods sums the replicas that the pods' workloads ask for.
func (c *Cluster) expectedPods(pods []*corev1.Pod) (total int32) {
	workloads := map[*entry]bool{}
	for _, pod := range pods {
		for owner := c.controllerOf(pod); owner != nil; {
			above := c.controllerOf(owner.obj)
			if owner.kind != c.replicaSets || above == nil || above.kind != c.deployments {
				workloads[owner] = true
				break
			}
			owner = above
		}
	}
	for e := range workloads {
		switch w := e.obj.(type) {
		case *appsv1.Deployment:
			total += *w.Spec.Replicas
		case *appsv1.ReplicaSet:
			total += *w.Spec.Replicas
		case *appsv1.StatefulSet:
			total += *w.Spec.Replicas
		}
	}
	return total
}
