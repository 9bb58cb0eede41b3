package engine

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/install"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

func (e *Engine) inflate(ctx context.Context, replicas int) (string, error) {
	if replicas < 0 || replicas > view.MostInflated {
		return "", gate.Invalid("inflate takes from 0 to %d replicas", view.MostInflated)
	}
	name, d := e.cfg.Namespace+"/inflate", &appsv1.Deployment{}
	switch err := e.watcher.Get(ctx, client.ObjectKey{Namespace: e.cfg.Namespace, Name: "inflate"}, d); {
	case apierrors.IsNotFound(err) && replicas == 0:
		return "there is no Deployment " + name, nil
	case apierrors.IsNotFound(err):
		if err := e.await(ctx, "nodepools"); err != nil {
			return "", err
		}
		return "created " + name + " with " + words.Count(replicas, "replica"), e.watcher.Create(ctx, e.newInflate(replicas))
	case err != nil:
		return "", err
	case replicas == 0 && install.Owns(d):
		return "deleted " + name, e.watcher.Delete(ctx, d, client.Preconditions{UID: &d.UID})
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
	return "scaled " + name + " to " + words.Count(replicas, "replica"), e.watcher.Patch(ctx, d, patch)
}

// newInflate makes pods that do nothing and fit only on the nodes of a NodePool.
func (e *Engine) newInflate(replicas int) *appsv1.Deployment {
	labels := map[string]string{"app": "inflate"}
	pod := corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(0)), AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(65534)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		Containers: []corev1.Container{{
			Name: "inflate", Image: "busybox:1.37", Command: []string{"sleep", "infinity"},
			SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1.5Gi")}},
		}},
	}
	if slices.ContainsFunc(e.watcher.State.Snapshot().Pools, func(p *karpv1.NodePool) bool { return p.Spec.Template.Labels["intent"] == "apps" }) {
		pod.NodeSelector = map[string]string{"intent": "apps"}
	} else {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpExists}}}}}}}
	}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.cfg.Namespace, Name: "inflate", Labels: install.Labels()},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod}},
	}
}
