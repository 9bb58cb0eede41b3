package lifecycle

import (
	"fmt"
	"sync"
	"time"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// failures turns launches that keep failing into back-offs in the catalogue, where the planner
// heeds them and the console shows them. It is safe for concurrent use.
type failures struct {
	catalog *catalog.Store

	mu                  sync.Mutex
	refusals, allStarts backOff
	// sizes holds those whose last node did not start, and streak those since any node did.
	sizes  map[string]*backOff
	streak map[string]bool
	pools  map[string]*attempts
}

func newFailures(store *catalog.Store) *failures {
	return &failures{catalog: store, sizes: map[string]*backOff{}, streak: map[string]bool{}, pools: map[string]*attempts{}}
}

type backOff struct {
	length time.Duration
	until  time.Time
}

// extend doubles the back-off and reports true, unless it still runs: a batch that fails together counts once.
func (b *backOff) extend(least, most time.Duration) bool {
	if time.Now().Before(b.until) {
		return false
	}
	b.length = min(max(2*b.length, least), most)
	b.until = time.Now().Add(b.length)
	return true
}

// refused pauses all launches, unless the cloud has named a narrower scope.
func (f *failures) refused(e *cloud.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(e.Blocks) > 0 {
		f.catalog.Block(e.Blocks...)
	} else if !e.OneClaim && f.refusals.extend(time.Minute, 10*time.Minute) {
		f.catalog.Block(catalog.Block{Reason: e.Error(), Until: f.refusals.until})
	}
}

func (f *failures) launched() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusals = backOff{}
}

// failedToStart blocks a size at its second failure in a row, since the fault may be the size's,
// as with a GPU driver. When three sizes have failed and nothing has started, it is the cluster's.
func (f *failures) failedToStart(snap *cluster.Snapshot, n *cluster.Node, reason, cause string) {
	size := f.catalog.Get().OfferingOf(n).InstanceType
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attemptsOf(snap, n.Pool).add(verdict{reason, cause})
	if size == "" {
		return
	}
	if b := f.sizes[size]; b == nil {
		f.sizes[size] = &backOff{}
	} else if b.extend(5*time.Minute, time.Hour) {
		f.catalog.Block(catalog.Block{InstanceType: size, Until: b.until,
			Reason: fmt.Sprintf("nodes of this size keep failing to start; %s was removed because %s", n.Claim.Name, cause)})
	}
	if f.streak[size] = true; len(f.streak) >= 3 && f.allStarts.extend(2*time.Minute, 15*time.Minute) {
		f.catalog.Block(catalog.Block{Until: f.allStarts.until,
			Reason: fmt.Sprintf("nodes of every size tried fail to start; %s was removed because %s", n.Claim.Name, cause)})
	}
}

func (f *failures) registered(snap *cluster.Snapshot, n *cluster.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attemptsOf(snap, n.Pool).add(healthy)
}

func (f *failures) started(n *cluster.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sizes, n.InstanceType())
	clear(f.streak)
	f.allStarts = backOff{}
}

// verdict is how an attempt ended, or a pool's NodeRegistrationHealthy. Its zero value is "unknown".
type verdict struct{ reason, message string }

var healthy = verdict{reason: "Registered"}

// attempts holds the last four of one version of a pool and its class, as Karpenter does.
type attempts struct {
	pool, class int64
	last        []verdict
}

func (a *attempts) add(v verdict) { a.last = append(a.last[max(0, len(a.last)-3):], v) }

func (f *failures) attemptsOf(snap *cluster.Snapshot, name string) *attempts {
	pool, now := snap.Pools.Get(name), &attempts{}
	if pool == nil {
		return now
	}
	now.pool = pool.Generation
	if class := snap.ClassOf(pool.Spec.Template.Spec.NodeClassRef); class != nil {
		now.class = class.Generation
	}
	if a := f.pools[name]; a == nil || a.pool != now.pool || a.class != now.class {
		f.pools[name] = now
	}
	return f.pools[name]
}

// verdictOn is a failure if two of the pool's last four attempts were.
func (f *failures) verdictOn(snap *cluster.Snapshot, pool string) verdict {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.attemptsOf(snap, pool).last
	switch failed := without(last, func(v verdict) bool { return v == healthy }); {
	case len(failed) >= 2:
		return failed[len(failed)-1]
	case len(failed) < len(last):
		return healthy
	}
	return verdict{}
}
