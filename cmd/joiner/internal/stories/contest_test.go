package stories

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

func TestNoReplacementIsBoughtThatAWaitingPodWouldTake(t *testing.T) {
	for kind, provoke := range map[apis.Kind]func(*world){
		apis.Consolidation: func(w *world) { w.only(d4, d8) },
		apis.Drift:         func(w *world) { w.only(d4) },
	} {
		t.Run(string(kind), func(t *testing.T) {
			story(t, apis.Automatic, func(w *world) {
				w.only(d8)
				w.running("web", "3", 1)
				w.do(view.SetMode{Scope: apis.Scope{Kind: apis.ScaleUp}, Mode: "ask"})
				picky := sample.Workload("default", "picky", "3", "1Gi")
				picky.Spec.Replicas, picky.Spec.Template.Spec.NodeSelector = new(int32(1)), map[string]string{corev1.LabelInstanceTypeStable: d4}
				w.must(w.api.Create(w.Context(), picky))
				w.until("the pod waits", func(v *view.View) bool { return len(v.Pending) > 0 })

				provoke(w)
				w.throughout(3*time.Hour, "nothing is bought unanswered", func(v *view.View) bool { return sizes(v) == d8 })
				if p := find(w.View(), kind, apis.Running); p == nil || !strings.Contains(p.Status.Message, "default/picky") {
					w.Fatalf("the %s does not name the pod that it waits for\n%s", kind, describe(w.View()))
				}
				w.do(view.Approve{Shown: w.waiting(apis.ScaleUp)})
				w.finish(kind, "nothing fails", func(v *view.View) bool { return event(v, "failed", kind) == nil })
				if w.tidy(); sizes(w.View()) != d4+" "+d4 || len(w.View().Pending) > 0 {
					w.Error(describe(w.View()))
				}
			})
		})
	}
}

func TestAFullPoolKeepsItsLimitAndSaysWhyANodeIsOverdue(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		limit := func(cpu string) {
			w.pool(func(s *karpv1.NodePoolSpec) {
				s.Limits, s.Template.Spec.ExpireAfter = karpv1.Limits{corev1.ResourceCPU: resource.MustParse(cpu)}, karpv1.MustParseNillableDuration("1h")
			})
		}
		limit("4")
		w.running("web", "3", 1)
		w.scale("web", 2)
		w.throughout(2*time.Hour, "the limit holds", func(v *view.View) bool { return sizes(v) == d4 })
		v := w.View()
		if p := find(v, apis.Expiry, apis.Running); p == nil || !strings.Contains(p.Status.Message, "none of its own") || !alerted(v, "1 node past expireAfter") {
			w.Fatal(describe(v))
		}
		limit("8")
		w.happened("done", apis.Expiry)
	})
}
