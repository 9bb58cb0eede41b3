package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// provisioner is the v1alpha5 API.
type provisioner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Labels        map[string]string                `json:"labels"`
		Annotations   map[string]string                `json:"annotations"`
		Requirements  []corev1.NodeSelectorRequirement `json:"requirements"`
		Taints        []corev1.Taint                   `json:"taints"`
		StartupTaints []corev1.Taint                   `json:"startupTaints"`
		Kubelet       tree                             `json:"kubeletConfiguration"`
		Provider      tree                             `json:"provider"`
		ProviderRef   *struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Name       string `json:"name"`
		} `json:"providerRef"`
		TTLSecondsAfterEmpty   *int64 `json:"ttlSecondsAfterEmpty"`
		TTLSecondsUntilExpired *int64 `json:"ttlSecondsUntilExpired"`
		Limits                 struct {
			Resources corev1.ResourceList `json:"resources"`
		} `json:"limits"`
		Weight        *int32 `json:"weight"`
		Consolidation struct {
			Enabled bool `json:"enabled"`
		} `json:"consolidation"`
	} `json:"spec"`
	Status tree `json:"status"`
}

func (r *report) fromProvisioner(d *document, old *provisioner, pool tree) (kubelet tree) {
	from := at(pool, "spec")
	delete(pool, "spec")
	// Providers used to fill these in, and a v1 pool that is silent allows spot and arm64.
	requirements, _ := from["requirements"].([]any)
	for _, implied := range [][2]string{{corev1.LabelArchStable, "amd64"}, {corev1.LabelOSStable, "linux"}, {karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand}} {
		named := func(req corev1.NodeSelectorRequirement) bool {
			return cmp.Or(karpv1.NormalizedLabels[req.Key], req.Key) == implied[0]
		}
		if !slices.ContainsFunc(old.Spec.Requirements, named) && old.Spec.Labels[implied[0]] == "" {
			requirements = append(requirements, tree{"key": implied[0], "operator": "In", "values": []any{implied[1]}})
		}
	}
	from["requirements"] = requirements
	for _, key := range []string{"labels", "annotations"} {
		move(from, key, pool, "spec.template.metadata", key)
	}
	for _, key := range []string{"requirements", "taints", "startupTaints"} {
		move(from, key, pool, "spec.template.spec", key)
	}
	move(from, "providerRef", pool, "spec.template.spec", "nodeClassRef")
	move(at(from, "limits"), "resources", pool, "spec", "limits")
	move(from, "weight", pool, "spec", "weight")
	seconds := func(n *int64) string {
		if n == nil {
			return karpv1.Never
		}
		return fmt.Sprintf("%ds", *n)
	}
	at(pool, "spec.template.spec")["expireAfter"] = seconds(old.Spec.TTLSecondsUntilExpired)
	policy, after := karpv1.ConsolidationPolicyWhenEmpty, seconds(old.Spec.TTLSecondsAfterEmpty)
	if old.Spec.Consolidation.Enabled {
		policy, after = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized, "0s"
		if old.Spec.TTLSecondsAfterEmpty != nil {
			r.fail(d.errorf("spec has both consolidation.enabled and ttlSecondsAfterEmpty; keep one"))
		}
	}
	at(pool, "spec")["disruption"] = tree{"consolidationPolicy": string(policy), "consolidateAfter": after}
	if len(old.Spec.Provider) > 0 {
		r.note(d, "dropped spec.provider (%s): such settings go in an AKSNodeClass", strings.Join(slices.Sorted(maps.Keys(old.Spec.Provider)), ", "))
	}
	return old.Spec.Kubelet
}
