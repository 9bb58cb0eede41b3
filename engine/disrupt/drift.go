package disrupt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/plan"
)

// Karpenter's and the Azure provider's reasons for drift.
const (
	poolDrift         = "NodePoolDrifted"
	requirementsDrift = "RequirementsDrifted"
	classDrift        = "NodeClassDrift"
	versionDrift      = "K8sVersionDrift"
	imageDrift        = "ImageDrift"
	identityDrift     = "KubeletIdentityDrift"
)

// DriftOf says how a node differs from what its pool would launch now.
func DriftOf(snap *cluster.Snapshot, cat *catalog.Catalog, node *cluster.Node) (Drift, bool) {
	pool := snap.Pools.Get(node.Pool)
	if pool == nil {
		return Drift{}, false
	}
	return newStandard(snap, cat, pool).driftOf(node)
}

// standard is what one pool's nodes are compared with.
type standard struct {
	cat   *catalog.Catalog
	pool  *karpv1.NodePool
	class *aks.AKSNodeClass
	hash  string
	// classChanges remembers the comparison with each class spec that claims have recorded.
	classChanges map[string]string
}

func newStandard(snap *cluster.Snapshot, cat *catalog.Catalog, pool *karpv1.NodePool) *standard {
	return &standard{cat, pool, snap.ClassOf(pool.Spec.Template.Spec.NodeClassRef), pool.Hash(), map[string]string{}}
}

func (s *standard) driftOf(n *cluster.Node) (Drift, bool) {
	if !n.Launched() {
		return Drift{}, false
	}
	for _, check := range []struct {
		reason string
		change func(*cluster.Node) string
	}{
		{poolDrift, s.template}, {requirementsDrift, s.requirements}, {classDrift, s.classSpec},
		{versionDrift, s.version}, {imageDrift, s.image}, {identityDrift, s.identity},
	} {
		if detail := check.change(n); detail != "" {
			return Drift{check.reason, detail}, true
		}
	}
	// Karpenter also sets this for a size that is missing from one listing of the catalogue.
	if c := n.Condition(karpv1.ConditionTypeDrifted); n.Is(karpv1.ConditionTypeDrifted) && c.Reason != "InstanceTypeNotFound" {
		return Drift{c.Reason, "Karpenter marked the node as drifted (" + c.Reason + ")"}, true
	}
	return Drift{}, false
}

const arrow = " → "

// change words a difference, and is empty if there is none.
func change(field, from, to string) string {
	if from == to {
		return ""
	}
	return field + ": " + cmp.Or(from, "none") + arrow + cmp.Or(to, "none")
}

// aim is a change without its old value: what a replacement is meant to bring about.
func aim(detail string) string {
	field, rest, _ := strings.Cut(detail, ": ")
	_, to, _ := strings.Cut(rest, arrow)
	return field + arrow + to
}

func (s *standard) template(n *cluster.Node) string {
	want := &s.pool.Spec.Template
	if n.Claim == nil {
		// Others taint and label Nodes too, so only what is missing counts.
		for _, t := range want.Spec.Taints {
			if !slices.ContainsFunc(n.Taints, func(o corev1.Taint) bool { return o.ToString() == t.ToString() }) {
				return change("taint "+t.Key, "", t.ToString())
			}
		}
		return unmet("label", n.Labels, want.Labels)
	}
	have, hash := &n.Claim.Spec, n.Claim.Annotations[karpv1.NodePoolHashAnnotationKey]
	if hash == "" || hash == s.hash || n.Claim.Annotations[karpv1.NodePoolHashVersionAnnotationKey] != karpv1.NodePoolHashVersion {
		return ""
	}
	detail := cmp.Or(
		unmet("label", n.Claim.Labels, want.Labels),
		unmet("annotation", n.Claim.Annotations, want.Annotations),
		change("taints", taintText(have.Taints), taintText(want.Spec.Taints)),
		change("startupTaints", taintText(have.StartupTaints), taintText(want.Spec.StartupTaints)),
		change("nodeClassRef", className(have.NodeClassRef), className(want.Spec.NodeClassRef)),
		change("expireAfter", lifetimeText(have.ExpireAfter), lifetimeText(want.Spec.ExpireAfter)),
		change("terminationGracePeriod", graceText(have.TerminationGracePeriod), graceText(want.Spec.TerminationGracePeriod)),
		s.dropped("label", n.Claim.Labels, want.Labels),
		s.dropped("annotation", n.Claim.Annotations, want.Annotations))
	// If nothing shows, and whoever hashed the claim got the same for the pool, the two agree.
	if detail == "" && hash != s.pool.Annotations[karpv1.NodePoolHashAnnotationKey] {
		return change("template hash", hash, s.hash)
	}
	return detail
}

func unmet(what string, have, want map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, ok := have[key]; !ok || value != want[key] {
			return change(what+" "+key, value, cmp.Or(want[key], `""`))
		}
	}
	return ""
}

// dropped finds a key on a claim that only an earlier template can have put there.
func (s *standard) dropped(what string, have, want map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(have)) {
		_, wanted := want[key]
		domain := karpv1.GetLabelDomain(key)
		system := slices.ContainsFunc([]string{"kubernetes.io", "k8s.io", "karpenter.sh", "azure.com", "joiner.sh"},
			func(d string) bool { return strings.HasSuffix(domain, d) })
		required := slices.ContainsFunc(s.pool.Spec.Template.Spec.Requirements,
			func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == key })
		if !wanted && !system && !required {
			return change(what+" "+key, cmp.Or(have[key], `""`), "")
		}
	}
	return ""
}

func taintText(taints []corev1.Taint) string {
	var words []string
	for _, t := range taints {
		words = append(words, t.ToString())
	}
	return strings.Join(distinct(words), ", ")
}

func className(ref *karpv1.NodeClassReference) string {
	if ref == nil {
		return ""
	}
	return ref.Name
}

func lifetimeText(d karpv1.NillableDuration) string {
	if d.Duration == nil {
		return karpv1.Never
	}
	return d.String()
}

func graceText(d *metav1.Duration) string {
	if d == nil {
		return ""
	}
	return d.Duration.String()
}

func (s *standard) requirements(n *cluster.Node) string {
	all := s.pool.Spec.Template.Spec.Requirements
	for i, r := range all {
		key := cmp.Or(karpv1.NormalizedLabels[r.Key], r.Key)
		labels, known := s.labelsWith(n, key)
		if _, ok := plan.Satisfies(labels, all[i:i+1]); known && !ok {
			return change("requirement "+r.Key, labels[key], strings.TrimSpace(fmt.Sprint(r.Operator, " ", strings.Join(r.Values, ", "))))
		}
	}
	return ""
}

// labelsWith returns the labels that speak for key. The absence of a well-known label
// proves nothing, unless the catalogue has the size and says that it lacks the label too.
func (s *standard) labelsWith(n *cluster.Node, key string) (labels map[string]string, known bool) {
	if n.Claim != nil {
		if _, ok := n.Claim.Labels[key]; ok {
			return n.Claim.Labels, true
		}
	}
	if _, ok := n.Labels[key]; ok || !karpv1.WellKnownLabels.Has(key) {
		return n.Labels, true
	}
	size := s.cat.Size(n.InstanceType())
	if size == nil {
		return nil, false
	}
	_, ok := size.Labels()[key]
	return size.Labels(), ok || size.GPUs == 0 && (key == aks.LabelGPUName || key == aks.LabelGPUManufacturer)
}

func (s *standard) classSpec(n *cluster.Node) string {
	if n.Claim == nil || s.class == nil {
		return ""
	}
	recorded := n.Claim.Annotations[apis.ClassSpecAnnotation]
	detail, ok := s.classChanges[recorded]
	if !ok {
		var old aks.Spec
		if json.Unmarshal([]byte(recorded), &old) == nil {
			detail = specChange(old, s.class.Spec)
		}
		s.classChanges[recorded] = detail
	}
	return detail
}

// specChange names the first field that differs. Tags are changed in place, so they drift nothing.
func specChange(from, to aks.Spec) string {
	flat := func(spec aks.Spec) map[string]string {
		spec.Tags = nil
		data, _ := json.Marshal(spec.Defaulted()) // plain fields cannot fail
		fields := map[string]string{}
		flatten(fields, "spec", data)
		return fields
	}
	old, now := flat(from), flat(to)
	for _, field := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))) {
		if detail := change(field, old[field], now[field]); detail != "" {
			return "node class " + detail
		}
	}
	return ""
}

func flatten(into map[string]string, field string, value json.RawMessage) {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) != nil {
		into[field] = strings.Trim(string(value), `"`)
	}
	for key, inner := range object {
		flatten(into, field+"."+key, inner)
	}
}

func (s *standard) version(n *cluster.Node) string {
	if n.Claim == nil || n.Object == nil || s.class == nil {
		return ""
	}
	return knownChange("Kubernetes version", strings.TrimPrefix(n.Object.Status.NodeInfo.KubeletVersion, "v"),
		strings.TrimPrefix(s.class.Status.KubernetesVersion, "v"))
}

// image compares versions of one image. Another image altogether is drift only on joiner's
// own claims, since NAP boots its nodes from a private gallery that no class of joiner's lists.
func (s *standard) image(n *cluster.Node) string {
	if n.Claim == nil || n.Claim.Status.ImageID == "" || s.class == nil || len(s.class.Status.Images) == 0 {
		return ""
	}
	id, detail := n.Claim.Status.ImageID, ""
	if n.Claim.Labels[apis.ProposalLabel] != "" {
		detail = change("image", id, s.class.Status.Images[0].ID)
	}
	image, version, _ := strings.Cut(id, "/versions/")
	for _, candidate := range s.class.Status.Images {
		if strings.EqualFold(candidate.ID, id) {
			return ""
		}
		if other, latest, _ := strings.Cut(candidate.ID, "/versions/"); strings.EqualFold(other, image) {
			detail = change("image "+path.Base(image), version, latest)
		}
	}
	return detail
}

func (s *standard) identity(n *cluster.Node) string {
	return knownChange("kubelet identity", n.Labels[aks.LabelKubeletIdentity], s.cat.ClusterLabels[aks.LabelKubeletIdentity])
}

func knownChange(field, from, to string) string {
	if from == "" || to == "" {
		return ""
	}
	return change(field, from, to)
}
