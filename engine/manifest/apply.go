package manifest

import (
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func (l *loader) addCustom(docs []*document) {
	var pools []*karpv1.NodePool
	classes, edited := map[string]bool{}, map[string]bool{}
	for _, d := range l.upgrade(docs, l.live) {
		if !l.mergeLive(d) {
			continue
		}
		obj := l.accept(d)
		switch o := obj.(type) {
		case nil:
			continue
		case *karpv1.NodePool:
			if old := l.live.Pools.Get(o.Name); old != nil {
				o.UID, o.CreationTimestamp, o.Status = old.UID, old.CreationTimestamp, old.Status
				if !equality.Semantic.DeepEqual(old.Spec, o.Spec) {
					o.Status.Conditions = nil
				}
				if (old.Spec.Replicas == nil) != (o.Spec.Replicas == nil) {
					l.fail(d.errorf("spec.replicas: a pool cannot change between static and dynamic; make a new one"))
				}
			}
			// Karpenter stamps a pool whenever it changes. A hash of another version is not ours to redo.
			if version := o.Annotations[karpv1.NodePoolHashVersionAnnotationKey]; version == "" || version == karpv1.NodePoolHashVersion {
				metav1.SetMetaDataAnnotation(&o.ObjectMeta, karpv1.NodePoolHashAnnotationKey, o.Hash())
				metav1.SetMetaDataAnnotation(&o.ObjectMeta, karpv1.NodePoolHashVersionAnnotationKey, karpv1.NodePoolHashVersion)
			}
			pools = append(pools, o)
		case *aks.AKSNodeClass:
			if old := l.live.Classes.Get(o.Name); old != nil {
				o.UID, o.CreationTimestamp, o.Status = old.UID, old.CreationTimestamp, old.Status
				if !equality.Semantic.DeepEqual(old.Spec, o.Spec) {
					o.Status.Conditions, edited[o.Name] = nil, true
				}
			}
			classes[o.Name] = true
		}
		l.state.Put(obj)
	}
	// A condition is a verdict on the old spec, and the edit may be its repair.
	for _, pool := range l.state.Snapshot().Pools {
		if ref := pool.Spec.Template.Spec.NodeClassRef; cluster.IsAKS(ref) && edited[ref.Name] {
			pool = pool.DeepCopy()
			pool.Status.Conditions = nil
			l.state.Put(pool)
		}
	}
	for _, pool := range pools {
		if ref := pool.Spec.Template.Spec.NodeClassRef; cluster.IsAKS(ref) && !classes[ref.Name] && l.live.Classes.Get(ref.Name) == nil {
			classes[ref.Name] = true
			l.notef("AKSNodeClass %s was not found, so a default node class is assumed", ref.Name)
			l.state.Put(l.accept(newClass(&document{}, ref.Name, tree{})))
		}
	}
}

// mergeLive does to a pool or class of the cluster what `kubectl apply` would: a field that the file
// lacks goes only if the last apply had it. It reports false if the file is at fault.
func (l *loader) mergeLive(d *document) bool {
	var live client.Object
	if pool := l.live.Pools.Get(d.Metadata.Name); pool != nil && d.Kind == "NodePool" {
		live = pool
	} else if class := l.live.Classes.Get(d.Metadata.Name); class != nil && d.Kind == aks.Kind {
		live = class
	} else {
		return true
	}
	if !l.decode(d, kinds[d.Kind].new()) {
		return false
	}
	current, err := json.Marshal(live)
	var patch []byte
	if err == nil {
		patch, err = jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), d.data, current)
	}
	if err == nil {
		stored := *d
		stored.data, d.merged = current, true
		_, d.inherited = new(report).admit(&stored)
		d.data, err = jsonpatch.MergePatch(current, patch)
	}
	if err != nil {
		l.fail(d.errorf("cannot be applied to the cluster's copy: %v", err))
	} else if live.GetAnnotations()[corev1.LastAppliedConfigAnnotation] == "" {
		l.note(d, "kubectl apply did not make it, so a field that the file lacks stays as in the cluster; set one to null to remove it")
	}
	return err == nil
}
