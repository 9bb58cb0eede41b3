package soak

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/sim"
)

// lasts ends a fault after a time.
func (w *world) lasts(length time.Duration, what string, end func()) {
	w.say("%s for %v", what, length)
	w.faults.Go(func() {
		time.Sleep(length)
		end()
	})
}

// killLeader strikes at one of the leader's next writes, or in a while if it makes too few.
func (w *world) killLeader(r *rand.Rand) {
	p := w.engines.leader()
	if p == nil {
		return
	}
	downtime := between(r, time.Second, 20*time.Minute)
	p.writesLeft.Store(1 + r.Int64N(40))
	w.faults.Go(func() {
		select {
		case <-p.ctx.Done():
		case <-time.After(5 * time.Minute):
			p.kill()
		}
		w.lasts(downtime, p.user+" is killed, with no successor", w.succeed)
	})
}

func (w *world) restartLeader(*rand.Rand) {
	if p := w.engines.leader(); p != nil {
		p.stop()
		w.lasts(10*time.Second, p.user+" is shut down", w.succeed)
	}
}

// loseLease keeps the leader from the API server, but not from Azure, until a standby has taken over.
func (w *world) loseLease(*rand.Rand) {
	p := w.engines.leader()
	if p == nil || len(w.engines.living()) > 1 {
		return
	}
	p.isolated.Store(true)
	w.Cluster.BreakWatches()
	w.startEngine()
	w.lasts(2*leaseDuration, p.user+" is isolated", func() {
		p.isolated.Store(false)
		time.Sleep(10 * time.Minute)
		if leader := w.engines.leader(); leader != nil && leader != p {
			p.stop()
		}
	})
}

func (w *world) upsetAPI(r *rand.Rand) {
	type upset struct {
		what      string
		intercept func(sim.Hook) func()
		share     float64
		err       error
	}
	u := pick(r,
		upset{"the API server throttles", w.Cluster.Intercept, 0.4, apierrors.NewTooManyRequests("too many requests", 1)},
		upset{"the API server is down", w.Cluster.Intercept, 1, errCutOff},
		upset{"the API server fails now and then", w.Cluster.Intercept, 0.2, apierrors.NewServiceUnavailable("etcd has no leader")},
		upset{"Kubernetes credentials have expired", w.Cluster.Intercept, 1, apierrors.NewUnauthorized("the token has expired")},
		upset{"the API server's replies get lost", w.Cluster.InterceptReply, 0.3, errCutOff})
	w.lasts(between(r, 10*time.Second, 5*time.Minute), u.what, u.intercept(func(req sim.Request) error {
		if strings.HasPrefix(req.User, enginePrefix) && rand.Float64() < u.share {
			return u.err
		}
		return nil
	}))
	if u.share == 1 && r.IntN(2) == 0 {
		w.breakWatches(r)
	}
}

func (w *world) breakWatches(r *rand.Rand) {
	w.say("watches break")
	w.Cluster.BreakWatches()
	if r.IntN(2) == 0 {
		w.Cluster.Compact()
	}
}

// longestLag is how far a watch that seems well may be behind.
const longestLag = 800 * time.Millisecond

func (w *world) slowWatches(r *rand.Rand) {
	w.engines.lag.Store(int64(longestLag))
	w.lasts(between(r, time.Minute, 10*time.Minute), "watches lag", func() { w.engines.lag.Store(0) })
}

func (w *world) upsetAzure(r *rand.Rand) {
	length := between(r, time.Minute, 15*time.Minute)
	if r.IntN(3) == 0 {
		w.Azure.SetFailureRate(0.3)
		w.lasts(length, "Azure fails at random", func() { w.Azure.SetFailureRate(0) })
		return
	}
	fault := pick(r,
		emulator.Fault{Error: emulator.Error{Status: http.StatusUnauthorized, Code: "ExpiredAuthenticationToken", Message: "The access token has expired."}},
		emulator.Fault{Error: emulator.Throttled},
		emulator.Fault{Error: emulator.InternalError},
		emulator.Fault{Op: emulator.CreateVM, Error: emulator.InternalError, Late: true},
		emulator.Fault{Op: emulator.CreateVM, Error: emulator.OSProvisioningTimedOut, Late: true, BootsAfter: 3 * time.Minute},
		emulator.Fault{Op: emulator.CreateVM, Error: emulator.RegionalQuotaExceeded},
		emulator.Fault{Op: emulator.CreateVM, Error: emulator.DisallowedByPolicy},
		emulator.Fault{Op: emulator.CreateNIC, Error: emulator.SubnetIsFull},
		emulator.Fault{Op: emulator.DeleteVM, Error: emulator.InternalError, Late: true},
		emulator.Fault{Op: emulator.DeleteNIC, Error: emulator.NICReserved})
	w.lasts(length, "Azure answers "+string(fault.Op)+" with "+fault.Error.Code, w.Azure.Inject(fault))
}

func (w *world) stockOut(r *rand.Rand) {
	size, zone := pick(r, "", pick(r, w.Catalog.Sizes...).Name), pick(r, "", sample.Zone(w.Catalog, r.IntN(3)))
	w.lasts(between(r, 2*time.Minute, time.Hour), "stock-out of size "+size+" in zone "+zone, w.Azure.SellOut(size, zone))
}

func (w *world) misboot(r *rand.Rand) {
	quirk := pick(r, emulator.Quirk{NeverJoins: true, Times: 2}, emulator.Quirk{ExitCode: 50, Times: 2})
	w.lasts(10*time.Minute, "two new nodes never join", w.Azure.Misboot(quirk))
}

func (w *world) loseNode(r *rand.Rand) {
	vms := w.Azure.VMs()
	if len(vms) == 0 {
		return
	}
	switch vm := pick(r, vms...); {
	case vm.Offering.CapacityType == "spot" || r.IntN(3) == 0:
		notice := pick(r, 0, 30*time.Second, 30*time.Second)
		w.say("Azure takes %s in %v", vm.Name, notice)
		w.audit.lose(vm.Name)
		w.must(w.Azure.Evict(vm.Name, notice))
	case vm.Joined:
		w.say("%s falls sick", vm.Name)
		// Its Node may have just gone.
		w.must(client.IgnoreNotFound(w.Kubelets.SetCondition(w.t.Context(), vm.Name, corev1.NodeCondition{
			Type: "kubernetes.azure.com/NodeHealthy", Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()})))
	}
}
