package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
)

// NodePool returns a pool of the group's name, with the labels and taints that all its nodes share, and
// their architecture, capacity type and family. Its node class is the named one, or that of another pool.
func (g *Group) NodePool(class string) (*karpv1.NodePool, error) {
	first := g.Nodes[0]
	if os := first.Labels[corev1.LabelOSStable]; os == string(corev1.Windows) {
		return nil, gate.Invalid("agent pool %s runs Windows, and a NodePool on AKS cannot", g.Name)
	}
	labels := maps.Clone(first.Labels)
	maps.DeleteFunc(labels, func(key, value string) bool {
		return key != aks.LabelMode && ownedByPlatform(key) || slices.ContainsFunc(g.Nodes, func(n *cluster.Node) bool {
			other, ok := n.Labels[key]
			return !ok || other != value
		})
	})
	var taints []corev1.Taint
	for _, t := range first.Taints {
		if !passing(t) && !slices.ContainsFunc(g.Nodes, func(n *cluster.Node) bool { return !cluster.HasTaint(n.Taints, t) }) {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
		}
	}
	var requirements []karpv1.NodeSelectorRequirementWithMinValues
	require := func(key, value string) {
		if value != "" {
			requirements = append(requirements, karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		}
	}
	require(corev1.LabelArchStable, first.Labels[corev1.LabelArchStable])
	require(corev1.LabelOSStable, string(corev1.Linux))
	require(karpv1.CapacityTypeLabelKey, cmp.Or(g.planner.Catalog.OfferingOf(first).CapacityType, karpv1.CapacityTypeOnDemand))
	if size := g.planner.Catalog.Size(first.InstanceType()); size != nil {
		require(aks.LabelSKUFamily, size.Labels()[aks.LabelSKUFamily])
	}
	return &karpv1.NodePool{
		TypeMeta:   metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodePool"},
		ObjectMeta: metav1.ObjectMeta{Name: g.Name},
		Spec: karpv1.NodePoolSpec{
			Template: karpv1.NodeClaimTemplate{ObjectMeta: karpv1.ObjectMeta{Labels: labels}, Spec: karpv1.NodeClaimTemplateSpec{
				NodeClassRef: g.classRef(class), Requirements: requirements, Taints: taints,
				ExpireAfter: karpv1.MustParseNillableDuration("Never"), // an agent pool's nodes do not expire either
			}},
			// Ten minutes is how long Cluster Autoscaler leaves a node that is not needed.
			Disruption: karpv1.Disruption{ConsolidationPolicy: karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized, ConsolidateAfter: karpv1.MustParseNillableDuration("10m")},
		},
	}, nil
}

func (g *Group) classRef(name string) *karpv1.NodeClassReference {
	ref := karpv1.NodeClassReference{Group: aks.GroupVersion.Group, Kind: aks.Kind, Name: "default"}
	if pools := g.planner.Snapshot.Pools; len(pools) > 0 {
		ref = *cmp.Or(cmp.Or(pools.Get("default"), pools[0]).Spec.Template.Spec.NodeClassRef, &ref)
	}
	ref.Name = cmp.Or(name, ref.Name)
	return &ref
}

// ownedByPlatform reports whether Kubernetes, AKS or an autoscaler sets a label, rather than the pool's owner.
func ownedByPlatform(key string) bool {
	domain := "." + karpv1.GetLabelDomain(key)
	return slices.Contains([]string{"agentpool", "storageprofile", "storagetier", "accelerator"}, key) ||
		slices.ContainsFunc([]string{".kubernetes.io", ".k8s.io", ".azure.com", ".karpenter.sh"}, func(owner string) bool { return strings.HasSuffix(domain, owner) })
}

// passing reports whether a taint tells of a node's state rather than of its purpose.
func passing(t corev1.Taint) bool {
	return cluster.Transient(t) || strings.HasSuffix(t.Key, "ClusterAutoscaler") ||
		slices.Contains([]string{"node.kubernetes.io", "joiner.sh"}, karpv1.GetLabelDomain(t.Key))
}

// Shrink returns the commands that delete the drained nodes' VMs, for a POSIX shell.
func (g *Group) Shrink(drained []string) []string {
	commands := []string{}
	if len(drained) == 0 {
		return commands
	}
	// The node resource group is MC_<group>_<cluster>_<region>, unless its owner named it.
	target := `--resource-group "${RESOURCE_GROUP:?}" --cluster-name "${CLUSTER:?}"`
	if parts := strings.Split(g.Nodes[0].Labels[aks.LabelCluster], "_"); len(parts) == 4 && strings.EqualFold(parts[0], "MC") {
		target = fmt.Sprintf("--resource-group %s --cluster-name %s", quote(parts[1]), quote(parts[2]))
	}
	if rest, ok := strings.CutPrefix(g.Nodes[0].Object.Spec.ProviderID, "azure:///subscriptions/"); ok {
		subscription, _, _ := strings.Cut(rest, "/")
		target = "--subscription " + quote(subscription) + " " + target
	}
	target += " --nodepool-name " + quote(g.Name)
	if g.Autoscaled {
		commands = append(commands, "az aks nodepool update "+target+" --disable-cluster-autoscaler")
	}
	command := "az aks nodepool delete-machines " + target + " --machine-names"
	for _, name := range drained {
		command += " " + quote(name)
	}
	return append(commands, command)
}

func quote(word string) string {
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
