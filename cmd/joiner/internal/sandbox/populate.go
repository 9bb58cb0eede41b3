package sandbox

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/sim"
)

const replicasPerApp, appsPerNamespace = 50, 20

// populate adds the system nodes, and managed nodes that already run their share of pods.
func (s *Sandbox) populate(managed, pods int) error {
	objs, nodes, err := s.launched(context.Background(), "default", managed, karpv1.CapacityTypeOnDemand, "Standard_D8s_v5", "Standard_D8as_v5", "Standard_D8ds_v5")
	if err != nil {
		return err
	}
	objs = append(objs, emulator.ClusterObjects()...)
	system := s.systemNodes()
	for _, node := range system {
		objs = append(objs, node)
	}
	for _, ds := range sample.DaemonSets() {
		objs = append(objs, sim.RunningDaemonSet(ds, append(system, nodes...)...)...)
	}
	s.Cluster.Add(objs...)

	for app := 0; app*replicasPerApp < pods; app++ {
		var hosts []string
		for i := app * replicasPerApp; i < min(pods, (app+1)*replicasPerApp); i++ {
			hosts = append(hosts, nodes[i%managed].Name)
		}
		// The largest pods would just fill a node's 7.5 free cores; most are smaller.
		perNode := (pods + managed - 1) / managed
		milliCPU := min(7500/perNode, 2000) * (100 - app%4*10) / 100
		d := sample.Workload(fmt.Sprintf("team-%02d", app/appsPerNamespace), fmt.Sprintf("service-%03d", app), fmt.Sprint(milliCPU, "m"), fmt.Sprint(3*milliCPU, "Mi"))
		s.Cluster.Add(sim.RunningDeployment(d, hosts...)...)
	}
	return nil
}

// launched creates the VMs of n nodes of a pool, of each size and in each zone
// in turn. It returns their NodeClaims and Nodes for storing, and the Nodes alone.
func (c *Cloud) launched(ctx context.Context, poolName string, n int, capacityType string, sizes ...string) (objs []client.Object, nodes []*corev1.Node, err error) {
	pool, class := &karpv1.NodePool{}, &aks.AKSNodeClass{}
	if err := c.api.Get(ctx, client.ObjectKey{Name: poolName}, pool); err != nil {
		return nil, nil, fmt.Errorf("the scene needs NodePool %s: %w", poolName, err)
	}
	if err := c.api.Get(ctx, client.ObjectKey{Name: pool.Spec.Template.Spec.NodeClassRef.Name}, class); err != nil {
		return nil, nil, fmt.Errorf("the scene needs the AKSNodeClass of NodePool %s: %w", poolName, err)
	}
	for i := range n {
		m := sample.Managed{
			Pool: pool, Class: class, Launched: time.Now().Add(-time.Hour - time.Duration(i%100)*17*time.Minute),
			Offering: apis.Offering{InstanceType: sizes[i/3%len(sizes)], Zone: sample.Zone(c.Catalog, i), CapacityType: capacityType},
		}
		for taken := true; taken; _, taken = c.Azure.VM(cloud.NodeName(m.Claim)) {
			m.Claim = poolName + "-" + rand.String(5)
		}
		vm := c.Azure.Seed(emulator.Seed{Claim: m.Claim, Pool: poolName, Offering: m.Offering, Created: m.Launched})
		m.ProviderID, m.ImageID = vm.ProviderID, vm.ImageID
		claim, node := m.Objects(c.Catalog)
		// Pods are about to arrive; until they have, the node must not look long empty.
		claim.Status.LastPodEventTime.Time = time.Now()
		objs, nodes = append(objs, claim, node), append(nodes, node)
	}
	return objs, nodes, nil
}
