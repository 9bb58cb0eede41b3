// Package cluster keeps a Kubernetes cluster as a compact model and hands out immutable
// Snapshots of it. Watches and files feed the same State. It decides nothing.
package cluster

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

var discard = logr.Discard()

// Snapshot is the cluster at one moment. Nothing reachable from it may be changed.
// Every list is sorted by namespace and name.
type Snapshot struct {
	// Version rises with every change but that of a Lease, which is renewed all the time.
	Version uint64
	Nodes   []*Node
	// Unbound holds the pods without a node. See Pending.
	Unbound []*Pod
	// Daemons has the shape of each DaemonSet's next pod, node affinity included.
	Daemons []*Shape
	PDBs    []*PDB

	Pools             Objects[*karpv1.NodePool]
	Classes           Objects[*aks.AKSNodeClass]
	Overlays          Objects[*karpv1alpha1.NodeOverlay]
	Namespaces        Objects[*corev1.Namespace]
	LimitRanges       Objects[*corev1.LimitRange]
	RuntimeClasses    Objects[*nodev1.RuntimeClass]
	VolumeClaims      Objects[*corev1.PersistentVolumeClaim]
	Volumes           Objects[*corev1.PersistentVolume]
	StorageClasses    Objects[*storagev1.StorageClass]
	VolumeAttachments Objects[*storagev1.VolumeAttachment]
	Proposals         Objects[*apis.Proposal]
	Supervisions      Objects[*apis.Supervision]
	// Leases holds joiner's Lease and Karpenter's; Deployments only those named inflate.
	Leases      Objects[*coordinationv1.Lease]
	Deployments Objects[*appsv1.Deployment]
	// ConfigMaps holds Cluster Autoscaler's status. Like a Lease, it does not raise the Version.
	ConfigMaps Objects[*corev1.ConfigMap]
}

// Objects is a sorted list of API objects of one kind.
type Objects[T metav1.Object] []T

// Get returns the cluster-scoped object of that name, or nil.
func (l Objects[T]) Get(name string) T { return l.In("", name) }

// In returns the namespaced object of that name, or nil.
func (l Objects[T]) In(namespace, name string) (found T) {
	if i, ok := slices.BinarySearchFunc(l, key{namespace, name}, func(o T, k key) int { return keyOf(o).compare(k) }); ok {
		return l[i]
	}
	return found
}

type key struct{ namespace, name string }

func keyOf(o metav1.Object) key { return key{o.GetNamespace(), o.GetName()} }

func (k key) compare(o key) int {
	if k.namespace != o.namespace {
		return cmp.Compare(k.namespace, o.namespace)
	}
	return cmp.Compare(k.name, o.name)
}

// PDB is a PodDisruptionBudget with its selector compiled.
type PDB struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// Selects reports whether the budget covers pods of this shape.
func (b *PDB) Selects(s *Shape) bool {
	return b.Namespace == s.Namespace && b.selector.Matches(labels.Set(s.Labels))
}

// PDBsOf lists the budgets that cover pods of a shape.
func (s *Snapshot) PDBsOf(shape *Shape) (found []*PDB) {
	first, _ := slices.BinarySearchFunc(s.PDBs, shape.Namespace, func(b *PDB, ns string) int { return cmp.Compare(b.Namespace, ns) })
	for _, b := range s.PDBs[first:] {
		if b.Namespace != shape.Namespace {
			break
		}
		if b.Selects(shape) {
			found = append(found, b)
		}
	}
	return found
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *Node {
	if i, ok := slices.BinarySearchFunc(s.Nodes, name, func(n *Node, name string) int { return cmp.Compare(n.Name, name) }); ok {
		return s.Nodes[i]
	}
	return nil
}

// Claim returns the node whose NodeClaim has that name, or nil.
func (s *Snapshot) Claim(name string) *Node {
	for _, n := range s.Nodes {
		if n.Claim != nil && n.Claim.Name == name {
			return n
		}
	}
	return nil
}

// Pending lists the pods that wait for capacity: the scheduler has found no node, and no
// preemption is making room on one. A pod nominated to a node that is still starting waits too.
func (s *Snapshot) Pending() []*Pod {
	pods := make([]*Pod, 0, len(s.Unbound))
	for _, p := range s.Unbound {
		if !p.Unschedulable || p.Daemon() || p.Static() || !p.Deleting.IsZero() {
			continue
		}
		if n := s.Node(p.Nominated); n == nil || !n.Initialized || n.Leaving {
			pods = append(pods, p)
		}
	}
	return pods
}

// Settings returns what operators have set, or the defaults.
func (s *Snapshot) Settings() *apis.SupervisionSpec {
	if sup := s.Supervisions.Get(apis.SupervisionName); sup != nil {
		return &sup.Spec
	}
	return &apis.SupervisionSpec{}
}

// ClassOf returns the AKSNodeClass that ref names, or nil.
func (s *Snapshot) ClassOf(ref *karpv1.NodeClassReference) *aks.AKSNodeClass {
	if !IsAKS(ref) {
		return nil
	}
	return s.Classes.Get(ref.Name)
}

// IsAKS reports whether ref names the kind of node class that joiner can launch.
func IsAKS(ref *karpv1.NodeClassReference) bool {
	return ref != nil && ref.Group == aks.GroupVersion.Group && ref.Kind == aks.Kind
}
