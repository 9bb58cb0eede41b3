package stories

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

func TestCase21SurgeFirstKeepsAReplicaReady(t *testing.T) {
	for name, replicas := range map[string]int32{"one replica": 1, "two on one node": 2} {
		t.Run(name, func(t *testing.T) {
			story(t, apis.Guarded, func(w *world) {
				w.only(d4)
				node := claims(w.running("web", "1", replicas))[0].Name
				force := view.Force{Kind: apis.Replacement, Request: apis.Request{Nodes: []string{node}}, SurgeFirst: true}
				preview, err := w.Preview(w.Context(), force)
				if w.must(err); !slices.Equal(preview.Change.Dark, []string{"default/Deployment/web"}) {
					w.Errorf("dark: %v", preview.Change.Dark)
				}
				var uncovered atomic.Bool
				w.Cluster.Intercept(func(r sim.Request) error {
					if r.Subresource == "eviction" && strings.HasPrefix(r.Name, "web") && !slices.ContainsFunc(claims(w.View()), func(n *view.Node) bool {
						return n.Name != node && ready(&view.View{Nodes: []*view.Node{n}}, "web") > 0
					}) {
						uncovered.Store(true)
					}
					return nil
				})
				w.do(force)
				w.finish(apis.Replacement, "a replica is ready", func(v *view.View) bool { return ready(v, "web") > 0 })
				if w.tidy(); uncovered.Load() || ready(w.View(), "web") != int(replicas) || sizes(w.View()) != d4 {
					w.Errorf("evicted with no replica elsewhere: %t\n%s", uncovered.Load(), describe(w.View()))
				}
			})
		})
	}
}

// stalledSurge replaces a node whose extra replica has to wait for a scale-up, and returns that node.
func (w *world) stalledSurge() string {
	w.only(d4)
	w.deploy("web", "1", "1Gi", 1)
	w.do(view.Approve{Shown: w.waiting(apis.ScaleUp)})
	node := claims(w.until("it runs", func(v *view.View) bool { return ready(v, "web") == 1 }))[0].Name
	// The scheduler keeps the extra replica off the replacement, as a spread over zones can.
	w.Cluster.Intercept(func(r sim.Request) error {
		if r.Subresource == "scale" && r.Verb == "update" && count(w.View(), view.Ready) == 1 {
			spare := claims(w.View())[slices.IndexFunc(claims(w.View()), func(n *view.Node) bool { return n.Name != node })]
			edit(w, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: spare.Name}}, func(n *corev1.Node) { n.Spec.Unschedulable = true })
		}
		return nil
	})
	w.do(view.Force{Kind: apis.Replacement, Request: apis.Request{Nodes: []string{node}}, SurgeFirst: true})
	w.waiting(apis.ScaleUp)
	return node
}

func TestASurgeWaitsForTheNodeThatItsExtraReplicaNeeds(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.stalledSurge()
		time.Sleep(9*time.Minute + 50*time.Second)
		w.do(view.Approve{Shown: w.waiting(apis.ScaleUp)})
		w.finish(apis.Replacement, "a replica is ready", func(v *view.View) bool { return ready(v, "web") > 0 })
	})
}

func TestAGuardThatAppearsDuringASurgeStopsTheDrain(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		node := w.stalledSurge()
		edit(w, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, func(n *corev1.Node) {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, karpv1.DoNotDisruptAnnotationKey, "true")
		})
		w.do(view.Approve{Shown: w.waiting(apis.ScaleUp)})
		if e := w.happened("failed", apis.Replacement); !strings.Contains(e.Why, karpv1.DoNotDisruptAnnotationKey) {
			w.Errorf("it failed as %s", e.Why)
		}
		if w.tidy(); !slices.ContainsFunc(claims(w.View()), func(n *view.Node) bool { return n.Name == node }) || ready(w.View(), "web") != 1 {
			w.Error(describe(w.View()))
		}
	})
}

func TestASurgeIsTakenBackOnlyOnce(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		node := claims(w.running("web", "1", 1))[0].Name
		rescaled := make(chan struct{}, 9)
		w.Cluster.Intercept(func(r sim.Request) error {
			if r.Subresource == "scale" && r.Verb == "update" {
				rescaled <- struct{}{}
			}
			return nil
		})
		w.do(view.Force{Kind: apis.Replacement, Request: apis.Request{Nodes: []string{node}}, SurgeFirst: true})
		<-rescaled
		<-rescaled
		time.Sleep(200 * time.Millisecond)
		w.scale("web", 2)
		if w.tidy(); ready(w.View(), "web") != 2 {
			w.Errorf("the owner asked for 2 replicas and has %d", ready(w.View(), "web"))
		}
	})
}
