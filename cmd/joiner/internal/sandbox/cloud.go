package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/sim"
)

// DefaultBootTime is long enough to watch a node come up, and short enough to wait for.
const DefaultBootTime = 3 * time.Second

// Cloud is the emulated Azure with the kubelets of its VMs.
type Cloud struct {
	// Azure is both an http.Handler and, for the address emulator.URL, an http.RoundTripper.
	Azure    *emulator.Emulator
	Kubelets *sim.Kubelets
	Catalog  *catalog.Catalog

	api client.Client
	// store puts objects into the cluster as they are, status included, owners first.
	store func(context.Context, ...client.Object) error

	mu       sync.Mutex
	restocks []func()
}

// machines is the cluster as the emulator sees it.
type machines struct {
	emulator.Tokens
	*sim.Kubelets
}

func newCloud(cfg *rest.Config, cat *catalog.Catalog, bootTime time.Duration) (*Cloud, error) {
	api, err := cluster.NewClient(cfg)
	if err != nil {
		return nil, err
	}
	c := &Cloud{Kubelets: sim.NewKubelets(cfg), Catalog: cmp.Or(cat, catalog.Builtin(catalog.BuiltinRegion)), api: api}
	bootTime = cmp.Or(bootTime, DefaultBootTime)
	c.Azure = emulator.New(emulator.Options{
		Catalog: c.Catalog, Cluster: machines{emulator.Tokens{Reader: api}, c.Kubelets},
		Timing: emulator.Timing{Create: bootTime / 3, Boot: bootTime - bootTime/3, Delete: bootTime / 3},
	})
	return c, nil
}

// AzureOptions aims the provider at this Azure, in memory. It reads the cluster through reader and cfg, and fills store.
func (c *Cloud) AzureOptions(reader client.Reader, cfg *rest.Config, store *catalog.Store) azure.Options {
	return azure.Options{Client: reader, Config: cfg, Store: store, Emulator: emulator.URL, Transport: c.Azure}
}

// Run boots VMs and plays their kubelets until ctx ends.
func (c *Cloud) Run(ctx context.Context) {
	var running crash.WaitGroup
	defer running.Wait()
	running.Go(func() { c.Kubelets.Run(ctx) })
	c.Azure.Run(ctx)
}

// systemNodes returns the nodes of the system agent pool, which take no application pods.
func (c *Cloud) systemNodes() []*corev1.Node {
	nodes := make([]*corev1.Node, 3)
	for i := range nodes {
		nodes[i] = sim.ReadyNode(c.Azure.SystemNode(i, c.Catalog.Size("Standard_D4ds_v5")))
		nodes[i].Spec.Taints = []corev1.Taint{sample.CriticalAddonsOnly}
	}
	return nodes
}

// Attach returns a Cloud whose VMs join the API server at cfg, which it gives
// system nodes, a bootstrap token and a CA. It refuses a cluster that has real nodes.
func Attach(ctx context.Context, cfg *rest.Config, bootTime time.Duration) (*Cloud, error) {
	c, err := newCloud(cfg, nil, bootTime)
	if err != nil {
		return nil, err
	}
	c.store = c.create
	var nodes corev1.NodeList
	if err := c.api.List(ctx, &nodes); err != nil {
		return nil, fmt.Errorf("cannot list the nodes at %s: %w", cfg.Host, err)
	}
	for _, node := range nodes.Items {
		// A tunnel puts any cluster on loopback, and our kubelets would finish its pods' deletions while they still ran.
		if node.Status.NodeInfo.ContainerRuntimeVersion != "" {
			return nil, fmt.Errorf("node %s has a real kubelet; the emulator needs a control plane without nodes, such as that of `make lab`", node.Name)
		}
	}
	for _, obj := range emulator.ClusterObjects() {
		if err := c.api.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil {
			return nil, fmt.Errorf("cannot create %s: %w", obj.GetName(), err)
		}
	}
	for _, node := range c.systemNodes() {
		if err := c.Kubelets.Join(ctx, node); err != nil {
			return nil, err
		}
	}
	return c, nil
}
