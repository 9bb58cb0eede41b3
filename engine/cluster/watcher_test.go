package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

type world struct {
	*sim.Cluster
	*testing.T
	w *cluster.Watcher
}

// watching runs test against a cluster without controllers, which prepare has filled before the Watcher starts.
func watching(t *testing.T, prepare func(*sim.Cluster), test func(world)) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.New()
		prepare(c)
		api, err := cluster.NewClient(c.Config("joiner"))
		if err != nil {
			t.Fatal(err)
		}
		w := cluster.NewWatcher(api)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { w.Run(ctx) })
		test(world{c, t, w})
	})
}

// current returns nil if Current is still waiting after a minute.
func (w world) current() *cluster.Snapshot {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	snap, _ := w.w.Current(ctx)
	return snap
}

func (w world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func oneNode(c *sim.Cluster) { c.Add(node("n")) }

func TestEveryPageIsListedAndNothingIsWritten(t *testing.T) {
	watching(t, func(c *sim.Cluster) {
		oneNode(c)
		for i := range 1203 {
			c.Add(pod(fmt.Sprint("p", i), "n", "1m"))
		}
	}, func(w world) {
		if n := w.current().Node("n"); len(n.Pods) != 1203 || n.Requested.MilliCPU != 1203 || !n.LastPodEvent.IsZero() {
			t.Errorf("%d pods ask for %dm, the last seen to come at %v", len(n.Pods), n.Requested.MilliCPU, n.LastPodEvent)
		}
		time.Sleep(time.Hour)
		w.Add(pod("late", "n", "1m"))
		synctest.Wait()
		if at := w.current().Node("n").LastPodEvent; !at.Equal(time.Now()) || w.Writes("joiner") != 0 {
			t.Errorf("the last pod came at %v; %d writes", at, w.Writes("joiner"))
		}
	})
}

func TestCurrentHoldsEveryKindOfWrite(t *testing.T) {
	watching(t, oneNode, func(w world) {
		ctx, n := w.Context(), w.current().Node("n").Object
		// With the watches cut and slow to return, only waiting can show a write.
		w.Intercept(func(r sim.Request) error {
			if r.Verb == "watch" {
				time.Sleep(time.Second)
			}
			return nil
		})
		cut := func() { time.Sleep(5 * time.Second); w.BreakWatches() }
		cut()
		w.must(w.w.Create(ctx, node("m")))
		if w.current().Node("m") == nil {
			t.Error("a create is missing")
		}
		cut()
		n, err := cluster.Edit(ctx, w.w, n, func(n *corev1.Node) { n.Finalizers = []string{"example.com/hold"} })
		if w.must(err); len(w.current().Node("n").Object.Finalizers) == 0 {
			t.Error("an edit is missing")
		}
		cut()
		n, err = cluster.EditStatus(ctx, w.w, n, func(n *corev1.Node) { n.Status.Conditions = sim.ReadyNode(n).Status.Conditions })
		if w.must(err); !w.current().Node("n").Ready {
			t.Error("a status edit is missing")
		}
		cut()
		if w.must(w.w.Delete(ctx, n)); !w.current().Node("n").Deleting {
			t.Error("a deletion is missing")
		}
	})
}

func TestEditKeepsWhatWasTrimmedAndRefusesStaleData(t *testing.T) {
	watching(t, func(c *sim.Cluster) {
		n := node("n")
		n.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "note": "x"}
		n.Status.Addresses = []corev1.NodeAddress{{Type: "InternalIP", Address: "10.0.0.1"}}
		c.Add(n)
	}, func(w world) {
		stale := w.current().Node("n").Object
		got, err := cluster.Edit(w.Context(), w.w, stale, func(n *corev1.Node) { delete(n.Annotations, "note") })
		if w.must(err); len(got.Annotations) != 1 || len(got.Status.Addresses) != 1 {
			t.Errorf("the edit left %v and %v", got.Annotations, got.Status.Addresses)
		}
		if _, err := cluster.Edit(w.Context(), w.w, stale, func(n *corev1.Node) { n.Spec.Unschedulable = true }); !apierrors.IsConflict(err) {
			t.Errorf("an edit of stale data gave %v", err)
		}
	})
}

func TestCase37AnOutageIsStaleAndRecoveryMissesNothing(t *testing.T) {
	for name, fault := range map[string]error{"expired sign-in": apierrors.NewUnauthorized("expired"), "no route": errors.New("connection refused")} {
		t.Run(name, func(t *testing.T) {
			watching(t, oneNode, func(w world) {
				w.current()
				time.Sleep(time.Minute)
				began := time.Now()
				recovered := w.Intercept(func(r sim.Request) error {
					if r.User == "joiner" {
						return fault
					}
					return nil
				})
				w.BreakWatches()
				w.must(w.Client("ann").Delete(w.Context(), node("n")))
				w.Add(node("m"))
				w.Compact()
				time.Sleep(15 * time.Second)
				if h := w.w.Health().Of("nodes"); w.current() != nil || h.Standing != cluster.Stale || h.Since.Sub(began) > 15*time.Second || h.Err == nil {
					w.Fatalf("old data passes for live: %+v", h)
				}
				recovered()
				if snap := w.current(); snap == nil || snap.Node("n") != nil || snap.Node("m") == nil {
					w.Fatalf("after recovery: %+v", snap)
				}
			})
		})
	}
}

func TestNothingIsCurrentWithoutTheBudgets(t *testing.T) {
	watching(t, func(c *sim.Cluster) {
		c.Deny(func(r sim.Request) bool { return r.Resource == "poddisruptionbudgets" })
	}, func(w world) {
		if w.current() != nil || !w.w.Health().Settled() || w.w.Health().Of("poddisruptionbudgets").Standing != cluster.Forbidden {
			t.Errorf("health: %+v", w.w.Health())
		}
	})
}

func TestAMissingKindIsEmptyUntilItsCRDComes(t *testing.T) {
	watching(t, oneNode, func(w world) {
		if w.current() == nil || w.w.Health().Of("supervisions").Standing != cluster.Missing {
			w.Fatalf("health: %+v", w.w.Health())
		}
		for _, text := range apis.OwnCRDs() {
			crd := &apiextensionsv1.CustomResourceDefinition{}
			w.must(yaml.Unmarshal(text, crd))
			w.Add(crd)
		}
		// Current must hold this write although the Watcher has yet to learn that the kind is served.
		w.must(w.w.Create(w.Context(), &apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}}))
		if began := time.Now(); len(w.current().Supervisions) != 1 || time.Since(began) > time.Second {
			t.Errorf("the new object is missing, or took %v", time.Since(began))
		}
	})
}

func TestAWatchCacheThatIsAheadOfTheListingIsNoOutage(t *testing.T) {
	for refusals, stale := range map[int32]bool{2: false, 5: true} {
		watching(t, func(c *sim.Cluster) {
			var watches atomic.Int32
			c.Intercept(func(r sim.Request) error {
				if r.Verb == "watch" && r.Resource == "nodes" && watches.Add(1) <= refusals {
					return apierrors.NewResourceExpired("too old resource version")
				}
				return nil
			})
		}, func(w world) {
			seen := false
			for range 200 {
				time.Sleep(50 * time.Millisecond)
				seen = seen || w.w.Health().Of("nodes").Standing == cluster.Stale
			}
			if seen != stale || w.current() == nil {
				w.Errorf("after %d refusals: seen stale %t, now %+v", refusals, seen, w.w.Health().Of("nodes"))
			}
		})
	}
}
