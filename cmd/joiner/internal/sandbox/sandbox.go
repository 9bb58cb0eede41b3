// Package sandbox joins a Kubernetes cluster to the emulated Azure, and stages
// scenes on the pair. New makes both in memory, and works under
// testing/synctest; Attach puts the emulator beside a real API server.
package sandbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/sim"
)

// Options say what the sandbox opens with. The zero value is an idle cluster.
type Options struct {
	// Inflate is the replicas of Deployment default/inflate.
	Inflate int
	// BootTime is how long a VM takes to join; zero means DefaultBootTime.
	BootTime time.Duration
	// Nodes are already in pool default, with their NodeClaims and VMs. They
	// hold Pods application pods, besides their daemons.
	Nodes, Pods int
	// Budget, such as 100%, replaces that of pool default.
	Budget string
	// Catalog is what Azure offers; nil means the built-in one.
	Catalog *catalog.Catalog
}

// Sandbox is a whole AKS cluster in memory, with no autoscaler.
type Sandbox struct {
	*Cloud
	Cluster *sim.Cluster
}

// New returns a sandbox with every CRD, NAP's two pools, three system nodes,
// some DaemonSets and inflate. It fails on options that make no sense.
func New(options Options) (*Sandbox, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	cluster := sim.New()
	for _, manifest := range slices.Concat(apis.KarpenterCRDs(), apis.OwnCRDs()) {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(manifest, crd); err != nil {
			return nil, err
		}
		cluster.Add(crd)
	}
	cloud, err := newCloud(cluster.Config("emulator"), options.Catalog, options.BootTime)
	if err != nil {
		return nil, err
	}
	cloud.store = func(_ context.Context, objs ...client.Object) error {
		cluster.Add(objs...)
		return nil
	}
	s := &Sandbox{cloud, cluster}
	for _, obj := range sample.Pools() {
		if pool, ok := obj.(*karpv1.NodePool); ok && pool.Name == "default" && options.Budget != "" {
			pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: options.Budget}}
		}
		cluster.Add(obj)
	}
	cluster.Add(sample.Inflate(int32(options.Inflate)))
	return s, s.populate(options.Nodes, options.Pods)
}

// Limits of the options: twice the largest cluster that Kubernetes supports, and the pods that fit a node beside its daemons.
const maxNodes, maxPods, maxPodsPerNode = 10_000, 300_000, 240

func (o Options) check() error {
	switch {
	case o.Inflate < 0 || o.Inflate > maxPods:
		return fmt.Errorf("inflate can have 0 to %d replicas, not %d", maxPods, o.Inflate)
	case o.Nodes < 0 || o.Nodes > maxNodes:
		return fmt.Errorf("the sandbox can have 0 to %d nodes, not %d", maxNodes, o.Nodes)
	case o.Pods < 0 || o.Pods > maxPods:
		return fmt.Errorf("the sandbox can have 0 to %d pods, not %d", maxPods, o.Pods)
	case o.Pods > o.Nodes*maxPodsPerNode:
		return fmt.Errorf("%d pods need at least %d nodes, not %d", o.Pods, (o.Pods+maxPodsPerNode-1)/maxPodsPerNode, o.Nodes)
	case o.BootTime < 0:
		return fmt.Errorf("a VM cannot boot in %v", o.BootTime)
	}
	return nil
}

// Config returns a connection to the cluster as user.
func (s *Sandbox) Config(user string) *rest.Config { return s.Cluster.Config(user) }

// Run plays the cluster's controllers, its kubelets and Azure until ctx ends.
func (s *Sandbox) Run(ctx context.Context) {
	var running crash.WaitGroup
	defer running.Wait()
	running.Go(func() { s.Cluster.Run(ctx) })
	s.Cloud.Run(ctx)
}
