// Package sample builds the objects of a typical AKS cluster, for the sandbox,
// `joiner emulate` and the lab. It only builds them; callers store them.
package sample

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/install"
)

// The label that pool default gives its nodes, and that the sample workloads select.
const intentKey, intentApps = "intent", "apps"

// CriticalAddonsOnly keeps application pods off system nodes.
var CriticalAddonsOnly = corev1.Taint{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}

// Pools returns the two NodePools that NAP installs, each after its node class.
func Pools() []client.Object {
	return []client.Object{NodeClass("default"), DefaultPool(), NodeClass("system-surge"), quickPool("system-surge", "30%")}
}

// DefaultPool returns NAP's pool default, labelled intent=apps. It gives up
// nodes after seconds and half of them at once, so that a demo is quick.
func DefaultPool() *karpv1.NodePool {
	pool := quickPool("default", "50%")
	pool.Spec.Template.Labels[intentKey] = intentApps
	return pool
}

// SpotPool returns a pool of spot nodes of class default. Sample workloads do not select it.
func SpotPool() *karpv1.NodePool {
	pool := quickPool("default", "50%")
	pool.Name, pool.Spec.Template.Labels = "spot", nil
	for _, r := range pool.Spec.Template.Spec.Requirements {
		if r.Key == karpv1.CapacityTypeLabelKey {
			r.Values[0] = karpv1.CapacityTypeSpot
		}
	}
	return pool
}

func quickPool(name, budget string) *karpv1.NodePool {
	pool := install.DefaultPool(name)
	pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("3s")
	pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: budget}}
	return pool
}

// NodeClass returns a class with every setting at its default.
func NodeClass(name string) *aks.AKSNodeClass {
	return &aks.AKSNodeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: *new(aks.Spec).Defaulted()}
}

// Inflate returns the Deployment default/inflate.
func Inflate(replicas int32) *appsv1.Deployment {
	d := Workload(corev1.NamespaceDefault, "inflate", "1", "1.5Gi")
	d.Spec.Replicas = &replicas
	return d
}

// Workload returns a Deployment of one pod for pool default, labelled app=name.
func Workload(namespace, name, cpu, memory string) *appsv1.Deployment {
	selector, template := podsOf(name, cpu, memory)
	template.Spec.NodeSelector = map[string]string{intentKey: intentApps}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(1)), Selector: selector, Template: template},
	}
}

// DaemonSets returns some of those that AKS runs on every node.
func DaemonSets() []*appsv1.DaemonSet {
	daemon := func(name, cpu, memory string) *appsv1.DaemonSet {
		selector, template := podsOf(name, cpu, memory)
		template.Spec.PriorityClassName = "system-node-critical"
		template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		return &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name},
			Spec:       appsv1.DaemonSetSpec{Selector: selector, Template: template},
		}
	}
	return []*appsv1.DaemonSet{daemon("kube-proxy", "100m", "0"), daemon("cloud-node-manager", "50m", "50Mi"), daemon("csi-azuredisk-node", "30m", "60Mi")}
}

func podsOf(app, cpu, memory string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: app, Image: "pause:3.6",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
			}},
		}}},
	}
}
