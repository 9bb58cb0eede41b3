// Package emulator is a stateful Azure at the HTTP level: the parts of Resource Manager that
// joiner calls, and the Retail Prices API. It refuses what Azure's documents say that Azure
// refuses, and boots each VM by reading its custom data. It shares no code with the provider,
// and knows Kubernetes only through Cluster.
package emulator

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/catalog"
)

// Cluster is the Kubernetes that VMs join. Run makes all the calls, one at a time.
type Cluster interface {
	// Admit fails unless token is a live bootstrap token and ca is the cluster's PEM. See Tokens.
	Admit(ctx context.Context, token string, ca []byte) error
	// Join registers a node and keeps it Ready.
	Join(ctx context.Context, node *corev1.Node) error
	// Stop says that a node's VM is gone.
	Stop(node string)
	// SetCondition reports a condition, as AKS's node problem detector would.
	SetCondition(ctx context.Context, node string, condition corev1.NodeCondition) error
}

// Timing is how long things take. The zero value does everything at once.
type Timing struct {
	// Request is the latency of every call.
	Request time.Duration
	// NIC, Create, Extension and Delete are the lengths of operations.
	NIC, Create, Extension, Delete time.Duration
	// Boot runs from the end of Create until the node registers.
	Boot time.Duration
}

var (
	// Quick suits a demonstration.
	Quick = Timing{Create: time.Second, Boot: 2 * time.Second, Delete: time.Second}
	// Lifelike is a guess at Azure's pace, not a measurement.
	Lifelike = Timing{Request: 150 * time.Millisecond, NIC: 2 * time.Second, Create: 40 * time.Second,
		Extension: 10 * time.Second, Delete: 20 * time.Second, Boot: 30 * time.Second}
)

// Options configure an Emulator.
type Options struct {
	// Catalog gives the region, sizes and prices, and any quota. It defaults to the built-in one.
	Catalog *catalog.Catalog
	// Cluster may be nil, and then no VM joins anything.
	Cluster Cluster
	Timing  Timing
	// PageSize is the length of a page of any list. It defaults to 200.
	PageSize int
	// Seed decides the random failures. See SetFailureRate.
	Seed uint64
}

// Emulator is one subscription with one AKS cluster. It is safe for concurrent use.
type Emulator struct {
	catalog  *catalog.Catalog
	cluster  Cluster
	pageSize int
	mux      *http.ServeMux
	wake     chan struct{}

	mu     sync.Mutex
	timing Timing
	// agenda is sorted by time. Its events run under mu, and leave calls to the cluster in outbox.
	agenda []event
	outbox []func(context.Context)

	managed    armcontainerservice.ManagedCluster
	subnets    map[string]*subnet
	pools      []string
	images     []imageVersion
	quotas     map[string]*catalog.Quota
	vms        map[string]*vm
	nics       map[string]*nic
	operations map[string]*operation

	faults      []*Fault
	quirks      []*Quirk
	denied      []string
	failureRate float64
	random      *rand.Rand
	buckets     map[string]*rate.Limiter
	calls       []Call
	serial      int
}

type event struct {
	at time.Time
	do func()
}

// New returns an Emulator. It serves requests at once, but VMs join and leave only during Run.
func New(o Options) *Emulator {
	if o.Catalog == nil {
		o.Catalog = catalog.Builtin(catalog.BuiltinRegion)
	}
	e := &Emulator{
		catalog: o.Catalog, cluster: o.Cluster, pageSize: cmp.Or(o.PageSize, 200), timing: o.Timing, wake: make(chan struct{}, 1),
		managed: managedCluster(o.Catalog.Region), quotas: quotasOf(o.Catalog),
		subnets: map[string]*subnet{"aks-subnet": {addresses: 1 << 16}}, pools: []string{OutboundPool, "kubernetes"},
		vms: map[string]*vm{}, nics: map[string]*nic{}, operations: map[string]*operation{},
		random: rand.New(rand.NewPCG(o.Seed, 0)), buckets: map[string]*rate.Limiter{},
	}
	e.mux = e.routes()
	e.publish(time.Now().AddDate(0, 0, -30))
	e.publish(time.Now().AddDate(0, 0, -10))
	return e
}

// Run boots and stops nodes until ctx ends.
func (e *Emulator) Run(ctx context.Context) {
	for ctx.Err() == nil {
		var due <-chan time.Time
		unlock := e.lock()
		work := e.outbox
		e.outbox = nil
		if len(e.agenda) > 0 {
			due = time.After(time.Until(e.agenda[0].at))
		}
		unlock()
		for _, do := range work {
			do(ctx)
		}
		select {
		case <-ctx.Done():
		case <-e.wake:
		case <-due:
		}
	}
}

// SetTiming applies to what starts from now on.
func (e *Emulator) SetTiming(t Timing) {
	defer e.lock()()
	e.timing = t
}

// lock also catches up with the clock, so that no caller depends on Run having woken first.
func (e *Emulator) lock() (unlock func()) {
	e.mu.Lock()
	e.catchUp()
	return e.mu.Unlock
}

func (e *Emulator) catchUp() {
	for len(e.agenda) > 0 && !e.agenda[0].at.After(time.Now()) {
		do := e.agenda[0].do
		e.agenda[0], e.agenda = event{}, e.agenda[1:]
		do()
	}
}

func (e *Emulator) after(delay time.Duration, do func()) {
	at := time.Now().Add(delay)
	i := sort.Search(len(e.agenda), func(i int) bool { return e.agenda[i].at.After(at) })
	if e.agenda = slices.Insert(e.agenda, i, event{at, do}); i == 0 {
		e.nudge()
	}
}

// tell queues a call to the cluster, which must not be made under the lock.
func (e *Emulator) tell(do func(context.Context)) {
	if e.cluster != nil {
		e.outbox = append(e.outbox, do)
		e.nudge()
	}
}

func (e *Emulator) nudge() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}
