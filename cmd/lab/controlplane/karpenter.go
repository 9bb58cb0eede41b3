package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// KarpenterOptions describe the cloud that Karpenter buys from.
type KarpenterOptions struct {
	// Catalog is the built-in one if nil.
	Catalog *catalog.Catalog
	// BootTime is how long a node takes to register.
	BootTime time.Duration
	// Flags are more of Karpenter's own, such as --log-level=debug.
	Flags []string
}

// KarpenterPool returns NAP's default pool under another name, with the node class that StartKarpenter creates.
func KarpenterPool(name string) *karpv1.NodePool {
	pool := sample.DefaultPool()
	pool.Name = name
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: kwokapis.Group, Kind: "KWOKNodeClass", Name: "default"}
	return pool
}

// StartKarpenter runs the real Karpenter, with its CRDs, a node class and kubelets
// for its nodes, and returns once it holds its Lease. It creates no NodePool: see KarpenterPool.
func (cp *ControlPlane) StartKarpenter(ctx context.Context, options KarpenterOptions) (*Process, error) {
	program, err := Build("cmd/lab/karpenter")
	if err != nil {
		return nil, err
	}
	if err := cp.InstallCRDs(ctx, append(apis.KarpenterCRDs(), kwokapis.KWOKNodeClassCRD)...); err != nil {
		return nil, err
	}
	class := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": kwokapis.Group + "/v1alpha1", "kind": "KWOKNodeClass", "metadata": map[string]any{"name": "default"},
		"spec": map[string]any{"nodeRegistrationDelay": options.BootTime.String()},
	}}
	// This client maps kinds by discovery; joiner's own knows no KWOKNodeClass.
	discovering, err := client.New(cp.Config(Admin), client.Options{})
	if err != nil {
		return nil, err
	}
	sizes, err := json.Marshal(kwokSizes(cmp.Or(options.Catalog, catalog.Builtin(catalog.BuiltinRegion))))
	if err != nil {
		return nil, err
	}
	if err := cp.write("instance-types.json", sizes); err != nil {
		return nil, err
	}
	cmd := cp.Command(context.Background(), program, append([]string{
		"--leader-election-namespace=kube-system", "--instance-types-file-path=instance-types.json"}, options.Flags...)...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+cp.Kubeconfig("karpenter"))
	karpenter, err := cp.Spawn("karpenter", cmd)
	if err != nil {
		return nil, err
	}
	cp.RunKubelets()
	return karpenter, karpenter.Await(ctx, func(ctx context.Context) error {
		if !strings.Contains(strings.ToLower(karpenter.Log()), "successfully acquired lease") {
			return errors.New("it does not hold its Lease")
		}
		return discovering.Apply(ctx, client.ApplyConfigurationFromUnstructured(class), client.FieldOwner("lab"), client.ForceOwnership)
	})
}

// kwokSize is an entry of the kwok provider's instance types file.
type kwokSize struct {
	Name             string              `json:"name"`
	Architecture     string              `json:"architecture"`
	OperatingSystems []string            `json:"operatingSystems"`
	Resources        corev1.ResourceList `json:"resources"`
	Offerings        []kwokOffering      `json:"offerings"`
}

type kwokOffering struct {
	Price        float64
	Requirements []corev1.NodeSelectorRequirement
}

func kwokSizes(cat *catalog.Catalog) []kwokSize {
	is := func(key, value string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
	}
	var sizes []kwokSize
	for _, s := range cat.Sizes {
		// The provider takes 100m and 10Mi off, which must leave what joiner expects.
		_, allocatable := cat.Resources(s, nil)
		size := kwokSize{Name: s.Name, Architecture: s.Arch, OperatingSystems: []string{"linux"}, Resources: allocatable.List()}
		size.Resources[corev1.ResourceCPU] = *resource.NewMilliQuantity(allocatable.MilliCPU+100, resource.DecimalSI)
		size.Resources[corev1.ResourceMemory] = *resource.NewQuantity(allocatable.Memory+10<<20, resource.BinarySI)
		for _, capacityType := range []string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot} {
			for _, zone := range s.Zones {
				if s.Price(capacityType) == 0 {
					continue
				}
				// An offering's requirements are the provider's only way to give a node Azure's labels.
				offering := kwokOffering{Price: float64(s.Price(capacityType)), Requirements: []corev1.NodeSelectorRequirement{
					is(corev1.LabelTopologyZone, cat.ZoneLabel(zone)), is(karpv1.CapacityTypeLabelKey, capacityType),
				}}
				for _, key := range []string{aks.LabelSKUName, aks.LabelSKUFamily, aks.LabelSKUVersion, aks.LabelSKUCPU} {
					offering.Requirements = append(offering.Requirements, is(key, s.Labels()[key]))
				}
				size.Offerings = append(size.Offerings, offering)
			}
		}
		if len(size.Offerings) > 0 {
			sizes = append(sizes, size)
		}
	}
	return sizes
}
