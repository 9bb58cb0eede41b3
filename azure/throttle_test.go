package azure

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
)

func TestA429PausesEveryCaller(t *testing.T) {
	// The SDK waits out a short Retry-After itself, and returns a long one as an error.
	each(t, connected, map[string]time.Duration{"short": 20 * time.Second, "long": 120 * time.Second}, func(w *world, pause time.Duration) {
		throttled := emulator.Throttled
		throttled.RetryAfter = pause
		w.azure.Inject(emulator.Fault{Op: emulator.ListNICs, Error: throttled, Times: 1})
		start, before := time.Now(), len(w.azure.Calls())
		var listed error
		var wg sync.WaitGroup
		wg.Go(func() { _, listed = w.p.List(w.ctx) })
		synctest.Wait()
		_, err := w.launch("a", onDemand(d4))
		w.must(err)
		wg.Wait()
		for _, c := range w.azure.Calls()[before+1:] {
			if c.Time.Sub(start) < pause {
				w.Errorf("%s was called %v into the pause", c.Op, c.Time.Sub(start))
			}
		}
		if pause < time.Minute {
			w.must(listed)
		} else if e := w.wantClass(listed, cloud.Transient); e.RetryAfter != pause {
			w.Errorf("RetryAfter is %v", e.RetryAfter)
		}
	})
}

func TestABusyResourcePausesNobodyElse(t *testing.T) {
	connected(t, func(w *world) {
		w.azure.Inject(emulator.Fault{Op: emulator.GetVM, Error: emulator.AnotherOperation})
		_, err := w.p.Get(w.ctx, "a")
		if _ = w.wantClass(err, cloud.Transient); w.p.throttle.paused() > 0 {
			w.Error("all calls are paused")
		}
	})
}

// burst launches nodes at once. It returns how long that took until the last VM ran and until
// the last node registered, each as a multiple of the least that Azure's pace allows.
func (w *world) burst(nodes int, pace emulator.Timing) (launched, joined float64) {
	w.azure.SetTiming(pace)
	req := w.request("", onDemand(d4), aks.Spec{})
	var mu sync.Mutex
	var lastLaunch, lastJoin time.Time
	note := func(at *time.Time) {
		mu.Lock()
		defer mu.Unlock()
		*at = time.Now()
	}
	w.cluster.Observe(func(before, after client.Object) {
		if _, ok := after.(*corev1.Node); ok && before == nil {
			note(&lastJoin)
		}
	})
	start := time.Now()
	var wg sync.WaitGroup
	for i := range nodes {
		wg.Go(func() {
			req := req
			req.Claim = claimNamed(fmt.Sprint("default-", i))
			_, err := w.p.Launch(w.ctx, req)
			if note(&lastLaunch); err == nil {
				err = w.p.Finish(w.ctx, req.Claim.Name)
			}
			if err != nil {
				w.Error(err)
			}
		})
	}
	wg.Wait()
	for _, c := range w.azure.Calls() {
		if c.Status == http.StatusTooManyRequests {
			w.Errorf("%s of %s was throttled", c.Op, c.Name)
		}
	}
	w.wantResources(nodes, nodes)
	// The floor has no reads and no polling: two writes a node, of which 200 pass at once and then 10 a second.
	floor := 2*pace.Request + pace.NIC + pace.Create + time.Duration(max(0, 2*nodes-200))*100*time.Millisecond
	mu.Lock()
	defer mu.Unlock()
	return float64(lastLaunch.Sub(start)) / float64(floor), float64(lastJoin.Sub(start)) / float64(floor+pace.Boot)
}

// The clock is synctest's, so this measures the pacing and not the machine.
func TestABurstOf100IsPacedCloseToTheFloor(t *testing.T) {
	connected(t, func(w *world) {
		launched, joined := w.burst(100, emulator.Lifelike)
		if w.Logf("launched at %.3f and joined at %.3f times the floor", launched, joined); joined > 1.2 || joined < 1 {
			w.Fail()
		}
	})
}

func TestALargeBurstIsNeverThrottled(t *testing.T) {
	connected(t, func(w *world) {
		launched, joined := w.burst(250, emulator.Lifelike)
		w.Logf("launched at %.3f and joined at %.3f times the floor", launched, joined)
	})
}

// BenchmarkBurstOf100 runs on the real clock, and takes about two minutes.
func BenchmarkBurstOf100(b *testing.B) {
	for b.Loop() {
		w := newWorld(b, emulator.Options{})
		w.connect()
		launched, joined := w.burst(100, emulator.Lifelike)
		b.ReportMetric(launched, "launched/floor")
		b.ReportMetric(joined, "joined/floor")
	}
}
