package cluster

import (
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// State collects objects and turns them into Snapshots. It is safe for concurrent use.
// A Snapshot costs time for what has changed, plus one pointer for each node.
type State struct {
	mu   sync.Mutex
	last *Snapshot
	// changed is whether last is out of date.
	changed bool
	version uint64
	fleet   fleet

	daemonSets        table[*appsv1.DaemonSet]
	pdbs              table[*policyv1.PodDisruptionBudget]
	pools             table[*karpv1.NodePool]
	classes           table[*aks.AKSNodeClass]
	overlays          table[*karpv1alpha1.NodeOverlay]
	namespaces        table[*corev1.Namespace]
	limitRanges       table[*corev1.LimitRange]
	runtimeClasses    table[*nodev1.RuntimeClass]
	volumeClaims      table[*corev1.PersistentVolumeClaim]
	volumes           table[*corev1.PersistentVolume]
	storageClasses    table[*storagev1.StorageClass]
	volumeAttachments table[*storagev1.VolumeAttachment]
	proposals         table[*apis.Proposal]
	supervisions      table[*apis.Supervision]
	leases            table[*coordinationv1.Lease]
	deployments       table[*appsv1.Deployment]
	configMaps        table[*corev1.ConfigMap]
}

// NewState returns a State that holds objs.
func NewState(objs ...client.Object) *State {
	s := &State{last: &Snapshot{}, fleet: newFleet()}
	for _, obj := range objs {
		s.Put(obj)
	}
	return s
}

// Put adds or replaces an object, which the State trims and then owns. Other kinds are ignored.
func (s *State) Put(obj client.Object) { s.set(obj, true) }

// Remove forgets the object of obj's kind, namespace and name.
func (s *State) Remove(obj client.Object) { s.set(obj, false) }

// PutPod adds or replaces a pod that is already converted, such as one of many replicas.
func (s *State) PutPod(p *Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fleet.setPod(key{p.Namespace, p.Name}, p) {
		s.changed = true
		s.version++
	}
}

// set reports whether the model changed.
func (s *State) set(obj client.Object, present bool) bool {
	var pod *Pod
	if in, ok := obj.(*corev1.Pod); ok && present {
		pod = NewPod(in) // the costly part, so outside the lock
	} else if present {
		obj.SetManagedFields(nil)
		switch obj.(type) {
		case *karpv1.NodePool, *aks.AKSNodeClass: // planning an edit needs to know what was last applied
		default:
			delete(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := true
	switch o := obj.(type) {
	case *corev1.Pod:
		changed = s.fleet.setPod(keyOf(o), pod)
	case *corev1.Node:
		s.fleet.setNode(o, present)
	case *karpv1.NodeClaim:
		s.fleet.setClaim(o, present)
	case *storagev1.CSINode:
		s.fleet.setSlots(o, present)
	case *appsv1.DaemonSet:
		s.daemonSets.set(o, present)
		if !present {
			delete(s.fleet.newestDaemon, keyOf(o))
		}
	case *policyv1.PodDisruptionBudget:
		s.pdbs.set(o, present)
	case *karpv1.NodePool:
		s.pools.set(o, present)
	case *aks.AKSNodeClass:
		s.classes.set(o, present)
	case *karpv1alpha1.NodeOverlay:
		s.overlays.set(o, present)
	case *corev1.Namespace:
		s.namespaces.set(o, present)
	case *corev1.LimitRange:
		s.limitRanges.set(o, present)
	case *nodev1.RuntimeClass:
		s.runtimeClasses.set(o, present)
	case *corev1.PersistentVolumeClaim:
		s.volumeClaims.set(o, present)
	case *corev1.PersistentVolume:
		s.volumes.set(o, present)
	case *storagev1.StorageClass:
		s.storageClasses.set(o, present)
	case *storagev1.VolumeAttachment:
		s.volumeAttachments.set(o, present)
	case *apis.Proposal:
		s.proposals.set(o, present)
	case *apis.Supervision:
		s.supervisions.set(o, present)
	case *appsv1.Deployment:
		s.deployments.set(o, present)
	case *coordinationv1.Lease:
		s.leases.set(o, present)
		s.changed = true
		return true
	case *corev1.ConfigMap:
		s.configMaps.set(o, present)
		s.changed = true
		return true
	default:
		changed = false
	}
	if changed {
		s.changed = true
		s.version++
	}
	return changed
}

// Snapshot returns the cluster as it is now: the same pointer until something changes.
func (s *State) Snapshot() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.changed {
		return s.last
	}
	next := &Snapshot{Version: s.version, Daemons: s.last.Daemons, PDBs: s.last.PDBs}
	if s.daemonSets.dirty || s.limitRanges.dirty || s.runtimeClasses.dirty || s.fleet.daemonsChanged {
		next.Daemons, s.fleet.daemonsChanged = s.daemons(), false
	}
	if s.pdbs.dirty {
		next.PDBs = compilePDBs(s.pdbs.list())
	}
	next.Nodes, next.Unbound = s.fleet.snapshot()
	next.Pools, next.Classes, next.Overlays = s.pools.list(), s.classes.list(), s.overlays.list()
	next.Namespaces, next.LimitRanges, next.RuntimeClasses = s.namespaces.list(), s.limitRanges.list(), s.runtimeClasses.list()
	next.VolumeClaims, next.Volumes = s.volumeClaims.list(), s.volumes.list()
	next.StorageClasses, next.VolumeAttachments = s.storageClasses.list(), s.volumeAttachments.list()
	next.Proposals, next.Supervisions = s.proposals.list(), s.supervisions.list()
	next.Leases, next.Deployments, next.ConfigMaps = s.leases.list(), s.deployments.list(), s.configMaps.list()
	s.last, s.changed = next, false
	return next
}

// daemons gives each DaemonSet the larger of its template's request and its newest pod's,
// because webhooks and autoscalers raise requests where the template does not show it.
func (s *State) daemons() (shapes []*Shape) {
	ranges, runtimes := s.limitRanges.list(), s.runtimeClasses.list()
	for _, ds := range s.daemonSets.list() {
		template := ds.Spec.Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace = ds.Namespace
		Admit(pod, ranges, runtimes)
		shape := ShapeOf(pod)
		shape.Owner = Owner{"DaemonSet", ds.Name}
		if newest := s.fleet.newestDaemon[keyOf(ds)]; newest != nil {
			shape.Requests = shape.Requests.Max(newest.Requests)
		}
		shape.Key = shape.digest()
		shapes = append(shapes, shape)
	}
	return shapes
}

func compilePDBs(list []*policyv1.PodDisruptionBudget) (out []*PDB) {
	for _, b := range list {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil {
			selector = labels.Nothing() // as the Eviction API reads it
		}
		out = append(out, &PDB{b, selector})
	}
	return out
}

// goLive makes later changes of pods count as events in time.
func (s *State) goLive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fleet.live = true
}
