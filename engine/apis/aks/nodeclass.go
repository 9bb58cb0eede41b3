// Package aks holds AKSNodeClass, as the Azure provider for Karpenter defines it,
// and the labels that Azure nodes carry.
//
// +groupName=karpenter.azure.com
// +versionName=v1beta1
// +kubebuilder:object:generate=true
package aks

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// GroupVersion is the API of AKSNodeClass.
var GroupVersion = schema.GroupVersion{Group: "karpenter.azure.com", Version: "v1beta1"}

// Kind is the node class kind that joiner can launch.
const Kind = "AKSNodeClass"

func init() {
	scheme.Scheme.AddKnownTypes(GroupVersion, &AKSNodeClass{}, &AKSNodeClassList{})
	metav1.AddToGroupVersion(scheme.Scheme, GroupVersion)
}

// AKSNodeClass holds the Azure settings of a pool's nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=aksnodeclasses,scope=Cluster,shortName=aksnc;aksncs,categories=karpenter
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=ImageFamily,type=string,JSONPath=`.spec.imageFamily`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AKSNodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// +kubebuilder:default={}
	Spec   Spec   `json:"spec,omitempty"`
	Status Status `json:"status,omitempty"`
}

// AKSNodeClassList is a list of node classes.
//
// +kubebuilder:object:root=true
type AKSNodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AKSNodeClass `json:"items"`
}

// Status is what new nodes of the class get.
type Status struct {
	// Images are in order of preference.
	Images            []Image `json:"images,omitempty"`
	KubernetesVersion string  `json:"kubernetesVersion,omitempty"`
	// +kubebuilder:validation:Enum=Enabled;Disabled
	LocalDNSState string             `json:"localDNSState,omitempty"`
	Conditions    []metav1.Condition `json:"conditions,omitempty"`
}

// The conditions of a class. Ready is True when all the others are.
const (
	ConditionReady             = "Ready"
	ConditionImages            = "ImagesReady"
	ConditionKubernetesVersion = "KubernetesVersionReady"
	ConditionSubnets           = "SubnetsReady"
	ConditionValidation        = "ValidationSucceeded"
	ConditionLocalDNS          = "LocalDNSReady"
)

// Image is a node image and the sizes that can boot it.
type Image struct {
	ID           string                           `json:"id"`
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
}
