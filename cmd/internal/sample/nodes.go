package sample

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/sim"
)

// Zone deals out the region's three zones in turn.
func Zone(cat *catalog.Catalog, turn int) string { return cat.ZoneLabel(fmt.Sprint(1 + turn%3)) }

func readyNode(cat *catalog.Catalog, name string, class *aks.AKSNodeClass, offering apis.Offering) *corev1.Node {
	size := cat.Size(offering.InstanceType)
	capacity, allocatable := cat.Resources(size, class)
	labels := cat.Labels(size, class, offering.Zone, offering.CapacityType)
	labels[corev1.LabelHostname] = name
	return sim.ReadyNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()},
	})
}

// Managed describes a node that an autoscaler launched some time ago.
type Managed struct {
	// Pool is as stored, with its UID.
	Pool                       *karpv1.NodePool
	Class                      *aks.AKSNodeClass
	Claim, ProviderID, ImageID string
	Offering                   apis.Offering
	Launched                   time.Time
}

// Objects returns the node's initialized NodeClaim and its Ready Node.
func (m Managed) Objects(cat *catalog.Catalog) (*karpv1.NodeClaim, *corev1.Node) {
	launched := metav1.NewTime(m.Launched.Truncate(time.Second))
	node := readyNode(cat, cloud.NodeName(m.Claim), m.Class, m.Offering)
	maps.Copy(node.Labels, m.Pool.Spec.Template.Labels)
	node.Labels[karpv1.NodePoolLabelKey] = m.Pool.Name

	claim := m.Pool.Spec.Template.DeepCopy().ToNodeClaim()
	claim.ObjectMeta = metav1.ObjectMeta{
		Name: m.Claim, UID: uuid.NewUUID(), CreationTimestamp: launched, Labels: maps.Clone(node.Labels),
		Annotations:     map[string]string{karpv1.NodePoolHashAnnotationKey: m.Pool.Hash(), karpv1.NodePoolHashVersionAnnotationKey: karpv1.NodePoolHashVersion},
		Finalizers:      []string{karpv1.TerminationFinalizer},
		OwnerReferences: ownedBy("NodePool", m.Pool),
	}
	classSpec, _ := json.Marshal(m.Class.Spec) // plain data, which cannot fail
	claim.Annotations[apis.ClassSpecAnnotation] = string(classSpec)
	delete(claim.Labels, corev1.LabelHostname)
	claim.Spec.Requirements = append(claim.Spec.Requirements, karpv1.NodeSelectorRequirementWithMinValues{
		Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{m.Offering.InstanceType},
	})
	claim.Status = karpv1.NodeClaimStatus{
		NodeName: node.Name, ProviderID: m.ProviderID, ImageID: m.ImageID,
		Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable, LastPodEventTime: launched,
	}
	for _, t := range []string{karpv1.ConditionTypeLaunched, karpv1.ConditionTypeRegistered, karpv1.ConditionTypeInitialized, status.ConditionReady} {
		claim.Status.Conditions = append(claim.Status.Conditions, status.Condition{
			Type: t, Status: metav1.ConditionTrue, Reason: t, LastTransitionTime: launched, ObservedGeneration: 1,
		})
	}

	node.Labels[karpv1.NodeRegisteredLabelKey], node.Labels[karpv1.NodeInitializedLabelKey] = "true", "true"
	node.CreationTimestamp, node.Finalizers, node.OwnerReferences = launched, slices.Clone(claim.Finalizers), ownedBy("NodeClaim", claim)
	node.Spec.ProviderID, node.Spec.Taints = m.ProviderID, slices.Clone(claim.Spec.Taints)
	return claim, node
}

func ownedBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: new(true)}}
}
