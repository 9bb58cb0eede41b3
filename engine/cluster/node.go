package cluster

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// Node is a Node, a NodeClaim, or the two joined by provider ID. It never changes: a later
// Snapshot holds the same pointer until something about the node or its pods does.
type Node struct {
	// Name is the Node's name, or the claim's until a Node appears.
	Name string
	// Object and Claim are the API objects, trimmed; one may be nil. Copy before editing.
	Object *corev1.Node
	Claim  *karpv1.NodeClaim
	// Pool is the NodePool's name, or empty for a node that no pool manages.
	Pool string
	// Labels and Taints are as scheduling will see them: until a managed node is
	// initialized, the claim fills in, and taints that go by themselves are left out.
	Labels map[string]string
	Taints []corev1.Taint
	// Capacity and Allocatable are zero until the claim is launched.
	Capacity, Allocatable Resources
	// Pods are bound here and not finished, sorted by namespace and name. Requested sums them.
	Pods      []*Pod
	Requested Resources
	// DiskSlots is the attach limit of each CSI driver, from the CSINode.
	DiskSlots map[string]int
	// Offerings and Demand are the claim's annotations of those names.
	Offerings []apis.Offering
	Demand    map[string]int
	Created   time.Time
	// LastPodEvent is when a pod other than a daemon last came or went, as far as is known.
	LastPodEvent time.Time
	// Initialized is true of every Node that no pool manages.
	Ready, Initialized bool
	// Deleting means that the drain has begun. Leaving is also true before that,
	// once joiner or Karpenter has tainted the node for removal.
	Deleting, Leaving bool
}

// InstanceType, Zone and CapacityType read the well-known labels.
func (n *Node) InstanceType() string { return n.Labels[corev1.LabelInstanceTypeStable] }
func (n *Node) Zone() string         { return n.Labels[corev1.LabelTopologyZone] }
func (n *Node) CapacityType() string { return n.Labels[karpv1.CapacityTypeLabelKey] }

// Launched is false while a claim has no VM, so that its size is only intended.
func (n *Node) Launched() bool { return n.Object != nil || n.Claim.Status.ProviderID != "" }

// Condition returns one of the claim's conditions, or nil.
func (n *Node) Condition(conditionType string) *metav1.Condition {
	if n.Claim != nil {
		for i := range n.Claim.Status.Conditions {
			if c := &n.Claim.Status.Conditions[i]; c.Type == conditionType {
				return (*metav1.Condition)(c)
			}
		}
	}
	return nil
}

// Is reports whether one of the claim's conditions is True.
func (n *Node) Is(conditionType string) bool {
	c := n.Condition(conditionType)
	return c != nil && c.Status == metav1.ConditionTrue
}

// Reserved reports whether the node is kept for the pods that it was bought for.
func (n *Node) Reserved() bool {
	return n.Object != nil && slices.ContainsFunc(n.Object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == apis.ReservedTaint })
}

// Movable lists the pods that need another node when this one goes.
func (n *Node) Movable() (pods []*Pod) {
	for _, p := range n.Pods {
		if p.Reschedulable() {
			pods = append(pods, p)
		}
	}
	return pods
}

// Transient reports whether a taint is one that a starting node loses by itself.
func Transient(t corev1.Taint) bool {
	switch t.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, karpv1.UnregisteredTaintKey, apis.ReservedTaint,
		"node.cloudprovider.kubernetes.io/uninitialized":
		return true
	}
	return strings.HasPrefix(t.Key, "readiness.k8s.io/")
}

// HasTaint reports whether taints holds one with t's key and effect.
func HasTaint(taints []corev1.Taint, t corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(o corev1.Taint) bool { return o.MatchTaint(&t) })
}

// StartupGrace is how long a new node's undeclared taints are expected to go by themselves.
// Network agents that taint a node need a minute or two; after this the taint is taken as real.
const StartupGrace = 10 * time.Minute

// Undeclared lists the taints on a new managed node that keep pods off although its claim
// names them nowhere. They hold back initialization for StartupGrace, so no second node is bought.
func (n *Node) Undeclared() (taints []corev1.Taint) {
	if n.Claim == nil || n.Object == nil {
		return nil
	}
	for _, t := range n.Object.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule && !Transient(t) && !marksLeaving(t) &&
			t.Key != corev1.TaintNodeUnschedulable && !HasTaint(n.Claim.Spec.Taints, t) && !HasTaint(n.Claim.Spec.StartupTaints, t) {
			taints = append(taints, t)
		}
	}
	return taints
}

// ClaimNameOf returns the claim that a Node is named after. An agent pool's nodes begin with aks-
// too, so it is false unless the Node bears a mark that only a claim gives.
func ClaimNameOf(node *corev1.Node) (string, bool) {
	name, ok := strings.CutPrefix(node.Name, "aks-")
	return name, ok && (node.Labels[karpv1.NodePoolLabelKey] != "" || node.Labels[aks.LabelNodeClass] != "" ||
		HasTaint(node.Spec.Taints, karpv1.UnregisteredNoExecuteTaint))
}

func marksLeaving(t corev1.Taint) bool {
	return t.Key == apis.LeavingTaint || t.Key == karpv1.DisruptedTaintKey
}

// newNode joins the two objects. The caller adds the pods.
func newNode(obj *corev1.Node, claim *karpv1.NodeClaim) *Node {
	n := &Node{Object: obj, Claim: claim}
	if obj != nil {
		n.Name, n.Labels, n.Taints, n.Created = obj.Name, obj.Labels, obj.Spec.Taints, obj.CreationTimestamp.Time
		n.Capacity, n.Allocatable = ResourcesOf(obj.Status.Capacity), ResourcesOf(obj.Status.Allocatable)
		n.Ready = slices.ContainsFunc(obj.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		n.Initialized = claim == nil || obj.Labels[karpv1.NodeInitializedLabelKey] == "true" || n.Is(karpv1.ConditionTypeInitialized)
		n.Deleting = obj.DeletionTimestamp != nil
		n.Leaving = slices.ContainsFunc(obj.Spec.Taints, marksLeaving)
	}
	if claim != nil {
		n.addClaim(claim)
	}
	if cordon := (corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}); obj != nil &&
		obj.Spec.Unschedulable && !HasTaint(n.Taints, cordon) {
		n.Taints = append(slices.Clip(n.Taints), cordon)
	}
	if outdated := func(t corev1.Taint) bool { return t.Key == apis.OutdatedTaint }; slices.ContainsFunc(n.Taints, outdated) {
		n.Taints = slices.DeleteFunc(slices.Clone(n.Taints), outdated) // a hint to the scheduler, and no reason to buy
	}
	n.Pool = n.Labels[karpv1.NodePoolLabelKey]
	n.Leaving = n.Leaving || n.Deleting
	return n
}

func (n *Node) addClaim(claim *karpv1.NodeClaim) {
	n.Created = claim.CreationTimestamp.Time
	n.LastPodEvent = claim.Status.LastPodEventTime.Time
	n.Deleting = n.Deleting || claim.DeletionTimestamp != nil
	// An annotation that someone has mangled lists nothing.
	if json.Unmarshal([]byte(claim.Annotations[apis.OfferingsAnnotation]), &n.Offerings) != nil {
		n.Offerings = nil
	}
	if n.Initialized {
		return
	}
	if json.Unmarshal([]byte(claim.Annotations[apis.DemandAnnotation]), &n.Demand) != nil {
		n.Demand = nil
	}
	if n.Object == nil {
		n.Name = claim.Name
	}
	labels := map[string]string{corev1.LabelHostname: n.Name}
	maps.Copy(labels, claim.Labels)
	maps.Copy(labels, n.Labels)
	n.Labels = labels
	taints := slices.Clone(claim.Spec.Taints)
	for _, t := range n.Taints {
		if marksLeaving(t) {
			taints = append(taints, t)
		}
	}
	n.Taints = taints
	n.Capacity, n.Allocatable = orEstimate(n.Capacity, claim.Status.Capacity), orEstimate(n.Allocatable, claim.Status.Allocatable)
}

// orEstimate fills in what a starting node does not report yet, such as its GPUs.
func orEstimate(reported Resources, estimate corev1.ResourceList) Resources {
	list := reported.List()
	fill(&list, estimate)
	return ResourcesOf(list)
}
