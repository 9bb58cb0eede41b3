package sim_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Nodes hold two pods, so after any history as many pods run as there are places or replicas.
func TestAnyHistorySettlesWithEveryPlaceUsedAndNoneTwice(t *testing.T) {
	type move struct{ what, n int }
	moves := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
		return move{rapid.IntRange(0, 4).Draw(t, "what"), rapid.IntRange(0, 5).Draw(t, "n")}
	}), 5, 25)
	for seed := range 40 {
		inWorld(t, func(w *world) {
			web, nodes, replicas := deployment("web", 0), map[string]bool{}, 0
			w.Add(web)
			patch := func(format string, n int) error {
				return w.api.Patch(w.ctx, web, client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, format, n)))
			}
			for _, m := range moves.Example(seed) {
				name := fmt.Sprint("node-", m.n)
				switch m.what {
				case 0:
					nodes[name] = true
					w.must(w.kubelets.Join(w.ctx, node(name, "1", "2")))
				case 1:
					delete(nodes, name)
					w.must(client.IgnoreNotFound(w.api.Delete(w.ctx, node(name, "1", "2"))))
				case 2:
					replicas = 2 * m.n
					w.must(patch(`{"spec":{"replicas":%d}}`, replicas))
				case 3:
					w.must(patch(`{"spec":{"template":{"spec":{"containers":[{"name":"web","image":"v%d"}]}}}}`, m.n))
				case 4:
					w.BreakWatches()
					w.Compact()
				}
			}
			time.Sleep(5 * time.Minute)
			total := 0
			for name, pods := range w.running("web") {
				if total += pods; pods > 2 || !nodes[name] {
					w.t.Errorf("seed %d: %d pods run on %s", seed, pods, name)
				}
			}
			// A rollout that is stuck for want of room has pods beyond its replicas.
			if want := min(len(w.pods("web")), 2*len(nodes)); total != want || len(w.pods("web")) < replicas {
				w.t.Errorf("seed %d: %d of %d pods run, for %d replicas on %d nodes", seed, total, len(w.pods("web")), replicas, len(nodes))
			}
		})
	}
}

func TestAnInformerSyncsAndFollows(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(&corev1.ConfigMap{ObjectMeta: named("before")})
		informer := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(w.Config("ann")), 0).Core().V1().ConfigMaps().Informer()
		go informer.RunWithContext(w.ctx)
		time.Sleep(time.Second)
		w.must(w.api.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: named("after")}))
		if keys := informer.GetStore().ListKeys(); len(keys) != 2 {
			t.Errorf("the informer has %v", keys)
		}
	})
}
