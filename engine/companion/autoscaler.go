package companion

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// ScaleSets names the scale sets that a running Cluster Autoscaler manages.
type ScaleSets []string

// groupName reads both forms of the status: the text of versions before 1.30, and the YAML since.
var groupName = regexp.MustCompile(`(?mi)^[ \t-]*name:[ \t]+(\S+)[ \t]*$`)

// autoscalerSilence is when a status counts as left behind. Cluster Autoscaler rewrites it every ten seconds.
const autoscalerSilence = 15 * time.Minute

// Autoscaled reads Cluster Autoscaler's status, and is empty if there is none or it may not be read.
func Autoscaled(snap *cluster.Snapshot, now time.Time) (sets ScaleSets) {
	status := snap.ConfigMaps.In(metav1.NamespaceSystem, cluster.AutoscalerStatus)
	if status == nil {
		return nil
	}
	updated, err := time.Parse("2006-01-02 15:04:05 -0700 MST", status.Annotations["cluster-autoscaler.kubernetes.io/last-updated"])
	if err == nil && now.Sub(updated) > autoscalerSilence {
		return nil
	}
	for _, match := range groupName.FindAllStringSubmatch(status.Data["status"], -1) {
		sets = append(sets, match[1])
	}
	return sets
}

// Owns reports whether a node is a member of one of the scale sets. Its name is then the set's, and six digits of base 36.
func (sets ScaleSets) Owns(n *cluster.Node) bool {
	return n.Pool == "" && len(n.Name) > 6 && slices.Contains(sets, n.Name[:len(n.Name)-6])
}

// Samples returns one node of each scale set that has any, as Cluster Autoscaler takes one to model the next.
func (sets ScaleSets) Samples(snap *cluster.Snapshot) (nodes []*cluster.Node) {
	for _, set := range sets {
		if i := slices.IndexFunc(snap.Nodes, func(n *cluster.Node) bool {
			return ScaleSets{set}.Owns(n) && n.Ready && !n.Object.Spec.Unschedulable
		}); i >= 0 {
			nodes = append(nodes, snap.Nodes[i])
		}
	}
	return nodes
}

// Suits reports whether a pod could run on a new node like sample, going by labels, taints and size.
func Suits(sample *cluster.Node, pod *cluster.Pod) bool {
	selector := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{NodeSelector: pod.NodeSelector, Affinity: pod.Affinity}})
	selected, _ := selector.Match(sample.Object) // a malformed term selects nothing
	return selected && pod.Requests.Fits(sample.Allocatable) && !slices.ContainsFunc(sample.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !pod.Tolerates(&t)
	})
}
