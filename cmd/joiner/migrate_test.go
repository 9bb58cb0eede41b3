package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

func appsNode(i int) string { return fmt.Sprintf("aks-apps-123-vmss%06d", i) }

// serveAgentPool serves a cluster whose agent pool apps has a node with a pod that can move,
// one with a pod that selects the agent pool, one with a guarded pod, and a drained one.
func serveAgentPool(t *testing.T, nodeGroup string) (*sim.Cluster, string) {
	c, _, kubeconfig := serveCluster(t)
	exits(t, 0, "default", "install", "--default-pools", kubeconfig)
	cat := catalog.Builtin(catalog.BuiltinRegion)
	size := cat.Size("Standard_E4s_v5")
	capacity, allocatable := cat.Resources(size, nil)
	for i := range 4 {
		labels := cat.Labels(size, nil, sample.Zone(cat, i), karpv1.CapacityTypeOnDemand)
		maps.Copy(labels, map[string]string{aks.LabelAgentPool: "apps", "agentpool": "apps", aks.LabelCluster: nodeGroup, "team": "shop", "rack": fmt.Sprint(i)})
		c.Add(sim.ReadyNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: appsNode(i), Labels: labels},
			Status: corev1.NodeStatus{Capacity: capacity.List(), Allocatable: allocatable.List()},
			Spec: corev1.NodeSpec{Unschedulable: i == 3, ProviderID: "azure:///subscriptions/$(it's)/resourceGroups/mc", Taints: []corev1.Taint{
				{Key: "dedicated", Value: "shop", Effect: corev1.TaintEffectNoSchedule}, {Key: "DeletionCandidateOfClusterAutoscaler", Effect: corev1.TaintEffectPreferNoSchedule}}}}))
	}
	for i, name := range []string{"free", "pinned", "guarded"} {
		d := sample.Workload(corev1.NamespaceDefault, name, "1", "1Gi")
		d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
		if d.Spec.Template.Spec.NodeSelector = map[string]string{"team": "shop"}; name == "pinned" {
			d.Spec.Template.Spec.NodeSelector["agentpool"] = "apps"
		}
		c.Add(sim.RunningDeployment(d, appsNode(i))...)
	}
	c.Add(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "guarded"}, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guarded"}}}})
	c.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: cluster.AutoscalerStatus}, Data: map[string]string{"status": "- name: aks-apps-123-vmss"}})
	return c, kubeconfig
}

func TestMigrateShowsWhatMovesWhatStaysAndTheCost(t *testing.T) {
	c, kubeconfig := serveAgentPool(t, "MC_prod_shop_westus2")
	writes := c.Writes("ada")
	step := offlineJSON[migrateStep](t, "", "migrate", "apps", "--create-nodepool", "--dry-run", kubeconfig)
	if !slices.Equal(step.Nodes.Moving, []string{appsNode(0)}) || !slices.Equal(step.Nodes.Drained, []string{appsNode(3)}) ||
		step.Change.Launch[0].Pool != "apps" || step.Cost.AfterPerHour <= 0 || step.Cost.BeforePerHour <= step.Cost.AfterPerHour {
		t.Errorf("the plan is %+v, with %+v and %+v", step, step.Nodes, step.Cost)
	}
	for _, says := range []string{appsNode(1) + " stays: default/pinned selects the agentpool label", appsNode(2) + " stays: PodDisruptionBudget default/guarded",
		"Cost before: $0.252/h. After", "Cluster Autoscaler manages apps"} {
		exits(t, 0, says, "migrate", "apps", "--create-nodepool", "--dry-run", kubeconfig)
	}
	exits(t, 0, "2 to drain", "migrate", "apps", "--create-nodepool", "--dry-run", "--override-guards=lab", kubeconfig)
	exits(t, 0, "no NodePool can take pod default/free", "migrate", "apps", "--dry-run", kubeconfig)
	exits(t, 1, "AKSNodeClass gone does not exist", "migrate", "apps", "--create-nodepool", "--node-class=gone", kubeconfig)
	exits(t, 1, "no joiner leads", "migrate", "apps", "--create-nodepool", kubeconfig)
	exits(t, 2, "the name of the context, which is lab", "migrate", "apps", "--create-nodepool", "--override-guards=typo", kubeconfig)
	exits(t, 2, "the cluster has apps", "migrate", "app", kubeconfig)
	exits(t, 2, "--batch is a number of nodes", "migrate", "apps", "--batch=-1", kubeconfig)
	if c.Writes("ada") != writes {
		t.Errorf("%d writes were sent", c.Writes("ada")-writes)
	}
}

func TestMigratePrintsAPoolWithOnlyTheOwnersLabelsAndTaints(t *testing.T) {
	c, kubeconfig := serveAgentPool(t, "MC_prod_shop_westus2")
	pool := offlineJSON[karpv1.NodePool](t, "", "migrate", "apps", "--print-nodepool", kubeconfig)
	template := pool.Spec.Template
	if !maps.Equal(template.Labels, map[string]string{"team": "shop", aks.LabelMode: "user"}) || len(template.Spec.Taints) != 1 || template.Spec.Taints[0].Key != "dedicated" ||
		!strings.Contains(fmt.Sprint(template.Spec.Requirements), aks.LabelSKUFamily+" In [E]") {
		t.Errorf("the template is %+v", template)
	}
	if err := c.Client("ada").Create(t.Context(), &pool); err != nil {
		t.Fatal(err)
	}
	exits(t, 0, "1 to drain", "migrate", "apps", "--dry-run", kubeconfig)
}

func TestMigrateQuotesItsCommandsAndFailsWhileNodesAreLeft(t *testing.T) {
	for nodeGroup, target := range map[string]string{
		"MC_prod_shop_westus2":    `--resource-group prod --cluster-name shop`,
		"MC_my_prod_shop_westus2": `--resource-group "${RESOURCE_GROUP:?}" --cluster-name "${CLUSTER:?}"`,
	} {
		_, kubeconfig := serveAgentPool(t, nodeGroup)
		target = `--subscription '$(it'\''s)' ` + target + " --nodepool-name apps"
		exits(t, 1, "  az aks nodepool update "+target+" --disable-cluster-autoscaler\n  az aks nodepool delete-machines "+target+" --machine-names "+appsNode(3)+"\n",
			"migrate", "apps", kubeconfig)
	}
}

func TestAClusterThatServesOnlyV1beta1GetsAClearMessage(t *testing.T) {
	c, _, kubeconfig := serveCluster(t)
	c.Add(&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "nodepools.karpenter.sh"}, Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: "karpenter.sh", Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "NodePool", Plural: "nodepools"},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1beta1", Served: true, Storage: true}}}})
	for _, args := range [][]string{{"status"}, {"pause"}, {"migrate", "apps"}, {"plan", "--live"}} {
		exits(t, 1, "serves only karpenter.sh/v1beta1, and joiner needs karpenter.sh/v1", append(args, kubeconfig)...)
	}
}
