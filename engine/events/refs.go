package events

import (
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

const karpenterAPI = "karpenter.sh/v1"

// Pod refers to a pod.
func Pod(p *cluster.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

// Node refers to a node's Node, or to its claim while it has none.
func Node(n *cluster.Node) corev1.ObjectReference {
	if n.Object == nil {
		return Claim(n.Claim)
	}
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Object.Name, UID: n.Object.UID}
}

// Claim refers to a NodeClaim.
func Claim(c *karpv1.NodeClaim) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: karpenterAPI, Kind: "NodeClaim", Name: c.Name, UID: c.UID}
}

// Pool refers to a NodePool.
func Pool(p *karpv1.NodePool) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: karpenterAPI, Kind: "NodePool", Name: p.Name, UID: p.UID}
}
