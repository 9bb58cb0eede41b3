// Package sim is a Kubernetes cluster in a process: an API server that real
// clients reach without a socket, the controllers that node provisioning
// depends on, and kubelets. It knows nothing of the engine or of any cloud.
//
// Everything is driven by changes and nothing polls, so days of fake time cost
// nothing under testing/synctest. Create the Cluster inside the bubble.
//
// It differs from a real cluster in these ways: CEL rules and admission
// policies are not evaluated, a CRD serves only its storage version,
// server-side apply merges without tracking owners, dependents are always
// collected in the background, and the scheduler neither preempts nor weighs
// preferences.
package sim

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Version is the Kubernetes version that the API server reports.
const Version = "v1.34.3"

func init() {
	// The last of client-go's error handlers spaces errors a millisecond apart,
	// counting from process start. A synctest bubble begins in the year 2000,
	// so there the first error would sleep for decades.
	utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1]
}

// Cluster is a simulated control plane. Its API works from New onwards; its
// controllers act only while Run does.
type Cluster struct {
	faults faults
	agenda *agenda

	// mu guards all that follows. Controllers hold it for a whole step, so they
	// never act on a stale read.
	mu        sync.Mutex
	revision  uint64
	kinds     map[schema.GroupVersionResource]*kind
	byGVK     map[schema.GroupVersionKind]*kind
	byOwner   index[types.UID]
	byNode    index[string]
	byLabel   index[podLabel]
	listings  map[uint64]*listing
	listed    uint64
	observers []func(before, after client.Object)
	scheduler scheduler

	pods, nodes, namespaces, events, budgets, crds *kind
	deployments, replicaSets, daemonSets           *kind
	claims, volumes                                *kind
}

// New returns a cluster that holds only the standard namespaces.
func New() *Cluster {
	c := &Cluster{
		agenda:   newAgenda(),
		kinds:    map[schema.GroupVersionResource]*kind{},
		byGVK:    map[schema.GroupVersionKind]*kind{},
		byOwner:  index[types.UID]{},
		byNode:   index[string]{},
		byLabel:  index[podLabel]{},
		listings: map[uint64]*listing{},
	}
	c.faults.init()
	c.scheduler.init(c)
	c.serveBuiltins()
	for _, name := range []string{"default", "kube-system", "kube-public", corev1.NamespaceNodeLease} {
		c.ensureNamespace(name)
	}
	return c
}

// Run runs the scheduler and the controllers until ctx ends.
func (c *Cluster) Run(ctx context.Context) { c.agenda.run(ctx) }

// Config returns a client configuration that reaches the cluster in memory, as user.
func (c *Cluster) Config(user string) *rest.Config {
	return &rest.Config{Host: "https://sandbox.invalid", Transport: transport{c}, BearerToken: user, QPS: -1}
}

// Client returns a client for user that knows every kind in client-go's global scheme.
func (c *Cluster) Client(user string) client.WithWatch {
	cl, err := client.NewWithWatch(c.Config(user), client.Options{Scheme: scheme.Scheme})
	utilruntime.Must(err) // only a malformed configuration fails
	return cl
}

// Observe calls see for every later change to any object, in order. Before is
// nil for a creation and after is nil for a removal; custom resources are
// unstructured. It runs with the cluster locked, so it must not block, call
// the cluster or modify the objects.
func (c *Cluster) Observe(see func(before, after client.Object)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, see)
}
