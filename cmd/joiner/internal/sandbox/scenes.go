package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// Scenes need Run to be running. Each returns one sentence on what it did.

// spotNotice is the warning that Azure gives before it takes a spot VM back.
const spotNotice = 30 * time.Second

// Fragment adds six nodes to pool default and spreads three workloads thinly
// over them, one with a PodDisruptionBudget, which leaves much to consolidate.
func (c *Cloud) Fragment(ctx context.Context) (string, error) {
	const nodes = 6
	workload := func(name, cpu, memory string) *appsv1.Deployment {
		d := sample.Workload(corev1.NamespaceDefault, name, cpu, memory)
		d.Spec.Replicas = new(int32(nodes))
		return d
	}
	cart := workload("cart", "1", "2Gi")
	if err := c.absent(ctx, cart); err != nil {
		return "", err
	}
	objs, _, err := c.launched(ctx, "default", nodes, karpv1.CapacityTypeOnDemand, "Standard_D8s_v5")
	if err != nil {
		return "", err
	}
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: cart.Namespace, Name: cart.Name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: cart.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1))},
	}
	err = c.store(ctx, append(objs, cart, workload("search", "1500m", "3Gi"), workload("web", "500m", "1Gi"), budget)...)
	return "Six half-empty nodes now run cart, search and web; cart may lose one pod at a time.", err
}

// absent fails if a scene's Deployment exists, before the scene has changed anything.
func (c *Cloud) absent(ctx context.Context, d *appsv1.Deployment) error {
	err := c.api.Get(ctx, client.ObjectKeyFromObject(d), &appsv1.Deployment{})
	if err == nil {
		return fmt.Errorf("this scene has been staged already: Deployment %s/%s exists", d.Namespace, d.Name)
	}
	return client.IgnoreNotFound(err)
}

// NewImage publishes a node image, which drifts every node that has an older one.
// It notes the version on the node classes, so that an engine looks at once rather than within the minute.
func (c *Cloud) NewImage(ctx context.Context) (string, error) {
	version := c.Azure.PublishImage()
	var classes aks.AKSNodeClassList
	err := c.api.List(ctx, &classes)
	note := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"sandbox.joiner.sh/published":%q}}}`, version))
	for i := range classes.Items {
		err = errors.Join(err, c.api.Patch(ctx, &classes.Items[i], note))
	}
	return fmt.Sprintf("Azure has published node image %s.", version), err
}

// SpotEviction takes a node's VM away after Azure's 30 seconds of notice. With
// no name it picks a spot VM, and if there is none it first adds one, with a pool and a workload.
func (c *Cloud) SpotEviction(ctx context.Context, node string) (string, error) {
	if node == "" {
		vms := c.Azure.VMs()
		var err error
		if i := slices.IndexFunc(vms, func(vm emulator.VM) bool { return vm.Joined && vm.Offering.CapacityType == karpv1.CapacityTypeSpot }); i >= 0 {
			node = vms[i].Name
		} else if node, err = c.addSpotNode(ctx); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("Azure will take %s back in %v.", node, spotNotice), c.Azure.Evict(node, spotNotice)
}

func (c *Cloud) addSpotNode(ctx context.Context) (string, error) {
	pool, batch := sample.SpotPool(), sample.Workload(corev1.NamespaceDefault, "batch", "1", "2Gi")
	batch.Spec.Replicas, batch.Spec.Template.Spec.NodeSelector = new(int32(3)), map[string]string{karpv1.NodePoolLabelKey: pool.Name}
	if err := c.absent(ctx, batch); err != nil {
		return "", fmt.Errorf("there is no spot node to evict, and %w", err)
	}
	if err := c.api.Create(ctx, pool); err != nil && !apierrors.IsAlreadyExists(err) {
		return "", err
	}
	objs, nodes, err := c.launched(ctx, pool.Name, 1, karpv1.CapacityTypeSpot, "Standard_D4s_v5")
	if err != nil {
		return "", err
	}
	if err := c.store(ctx, append(objs, batch)...); err != nil {
		return "", err
	}
	return nodes[0].Name, wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := c.api.Get(ctx, client.ObjectKeyFromObject(batch), batch)
		return batch.Status.ReadyReplicas == *batch.Spec.Replicas, err
	})
}

// StockOut fails every launch in a zone, such as westus2-1, until Restock. No name means the first zone.
func (c *Cloud) StockOut(zone string) (string, error) {
	zones := []string{sample.Zone(c.Catalog, 0), sample.Zone(c.Catalog, 1), sample.Zone(c.Catalog, 2)}
	if zone = cmp.Or(zone, zones[0]); !slices.Contains(zones, zone) {
		return "", fmt.Errorf("there is no zone %q; the zones are %v", zone, zones)
	}
	restock := c.Azure.SellOut("", zone)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restocks = append(c.restocks, restock)
	return fmt.Sprintf("Zone %s has run out of VMs.", zone), nil
}

// Restock ends every StockOut.
func (c *Cloud) Restock() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, restock := range c.restocks {
		restock()
	}
	c.restocks = nil
	return "Every zone has VMs again."
}
