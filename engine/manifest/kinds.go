package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// kind is a kind of object that bears on a plan.
type kind struct {
	// versions are the apiVersions that are read, today's first.
	versions   []string
	namespaced bool
	stage      stage
	new        func() client.Object
}

// stage is when an object is decoded. Whatever depends on other objects waits, as compact
// JSON, until the whole input is read, so that the order of files does not matter.
type stage int

const (
	atOnce stage = iota
	// custom kinds are upgraded together, then defaulted and checked by their CRDs.
	custom
	pods
	// StatefulSets come before other workloads, since they cannot choose their pods' names.
	statefulSets
	workloads
	budgets
	stages
)

func of[T any, P interface {
	*T
	client.Object
}](s stage, namespaced bool, versions ...string) kind {
	return kind{versions, namespaced, s, func() client.Object { return P(new(T)) }}
}

const (
	karpenterV1      = "karpenter.sh/v1"
	karpenterV1beta1 = "karpenter.sh/v1beta1"
)

var kinds = map[string]kind{
	"Pod":                   of[corev1.Pod](pods, true, "v1"),
	"Node":                  of[corev1.Node](atOnce, false, "v1"),
	"Namespace":             of[corev1.Namespace](atOnce, false, "v1"),
	"LimitRange":            of[corev1.LimitRange](atOnce, true, "v1"),
	"PersistentVolume":      of[corev1.PersistentVolume](atOnce, false, "v1"),
	"PersistentVolumeClaim": of[corev1.PersistentVolumeClaim](pods, true, "v1"),
	"DaemonSet":             of[appsv1.DaemonSet](atOnce, true, "apps/v1"),
	"Deployment":            of[appsv1.Deployment](workloads, true, "apps/v1"),
	"ReplicaSet":            of[appsv1.ReplicaSet](workloads, true, "apps/v1"),
	"StatefulSet":           of[appsv1.StatefulSet](statefulSets, true, "apps/v1"),
	"Job":                   of[batchv1.Job](workloads, true, "batch/v1"),
	"CronJob":               of[batchv1.CronJob](workloads, true, "batch/v1", "batch/v1beta1"),
	"PodDisruptionBudget":   of[policyv1.PodDisruptionBudget](budgets, true, "policy/v1", "policy/v1beta1"),
	"PriorityClass":         of[schedulingv1.PriorityClass](atOnce, false, "scheduling.k8s.io/v1"),
	"RuntimeClass":          of[nodev1.RuntimeClass](atOnce, false, "node.k8s.io/v1", "node.k8s.io/v1beta1"),
	"StorageClass":          of[storagev1.StorageClass](atOnce, false, "storage.k8s.io/v1"),
	"CSINode":               of[storagev1.CSINode](atOnce, false, "storage.k8s.io/v1"),
	"VolumeAttachment":      of[storagev1.VolumeAttachment](atOnce, false, "storage.k8s.io/v1"),
	"NodePool":              of[karpv1.NodePool](custom, false, karpenterV1, karpenterV1beta1),
	"Provisioner":           of[karpv1.NodePool](custom, false, "karpenter.sh/v1alpha5"),
	"NodeClaim":             of[karpv1.NodeClaim](custom, false, karpenterV1, karpenterV1beta1),
	"NodeOverlay":           of[karpv1alpha1.NodeOverlay](custom, false, "karpenter.sh/v1alpha1"),
	aks.Kind:                of[aks.AKSNodeClass](custom, false, aks.GroupVersion.String(), "karpenter.azure.com/v1alpha2"),
	"Supervision":           of[apis.Supervision](custom, false, apis.GroupVersion.String()),
}

var (
	kindNames = slices.Sorted(maps.Keys(kinds))
	kindName  = regexp.MustCompile(`^[A-Za-z0-9]+$`)
)

// classify returns the kind of d, if it is one that matters and d names itself properly.
func (r *report) classify(d *document, namespace string) (kind, bool) {
	k, known := kinds[d.Kind]
	if gvk := d.gvk(); !slices.Contains(k.versions, d.APIVersion) {
		// Other projects have a NodePool or a Job too. In these groups, it is a slip.
		ours := !strings.Contains(gvk.Group, ".") || strings.HasPrefix(gvk.Group, "karpenter.") || scheme.Scheme.IsGroupRegistered(gvk.Group)
		if ours && known {
			r.fail(d.errorf("apiVersion %q is not read; use %s", d.APIVersion, k.versions[0]))
		} else if ours && !scheme.Scheme.Recognizes(gvk) {
			if meant := closest(d.Kind, kindNames); meant != "" && slices.Contains(kinds[meant].versions, d.APIVersion) {
				r.fail(d.errorf("unknown kind; did you mean %s?", meant))
			} else if !kindName.MatchString(d.Kind) {
				r.fail(d.errorf("a kind is written in plain letters and digits"))
			}
		}
		return k, false
	}
	meta := &d.Metadata
	if !k.namespaced {
		meta.Namespace = ""
	} else if meta.Namespace == "" {
		meta.Namespace = cmp.Or(namespace, corev1.NamespaceDefault)
	}
	if meta.Name == "" {
		meta.Name = strings.TrimRight(meta.GenerateName, "-.")
	}
	switch {
	case meta.Name == "":
		r.fail(d.errorf("metadata.name is missing"))
	case isTemplate(meta.Name + meta.Namespace):
		r.fail(d.errorf(unrendered))
	case len(validation.IsDNS1123Subdomain(meta.Name)) > 0:
		r.fail(d.errorf("metadata.name must be lower-case letters, digits, - and ., and at most 253 of them"))
	case k.namespaced && len(validation.IsDNS1123Label(meta.Namespace)) > 0:
		r.fail(d.errorf("metadata.namespace must be lower-case letters, digits and -, and at most 63 of them"))
	default:
		return k, true
	}
	return k, false
}
