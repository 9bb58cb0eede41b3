package sim

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RunningDeployment returns, for Add, d with its ReplicaSet and one Running pod
// on each of nodes, which may repeat. It sets d's replicas to match.
func RunningDeployment(d *appsv1.Deployment, nodes ...string) []client.Object {
	prepareOwner(d)
	d.Spec.Replicas = new(int32(len(nodes)))
	rs := replicaSetFor(d.DeepCopy(), *d.Spec.Replicas)
	prepareOwner(rs)
	objs := []client.Object{d, rs}
	model := started(podFrom(&rs.Spec.Template, rs, replicaSetKind))
	for _, node := range nodes {
		objs = append(objs, placed(model, node))
	}
	return objs
}

// RunningDaemonSet returns, for Add, ds with a Running pod on each of nodes where it belongs.
func RunningDaemonSet(ds *appsv1.DaemonSet, nodes ...*corev1.Node) []client.Object {
	prepareOwner(ds)
	objs := []client.Object{ds}
	model := started(daemonPod(ds.DeepCopy()))
	for _, node := range nodes {
		if selects(model, node) && tolerates(model, node) {
			objs = append(objs, pinTo(placed(model, node.Name), node.Name))
		}
	}
	return objs
}

func prepareOwner(obj client.Object) {
	obj.SetNamespace(cmp.Or(obj.GetNamespace(), corev1.NamespaceDefault))
	obj.SetUID(cmp.Or(obj.GetUID(), uuid.NewUUID()))
}

func placed(model *corev1.Pod, node string) *corev1.Pod {
	pod := *model
	pod.Spec.NodeName = node
	return &pod
}
