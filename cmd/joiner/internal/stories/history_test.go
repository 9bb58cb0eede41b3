package stories

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

// refuse fails one kind of request until lift is called.
func (w *world) refuse(verb, resource string) (lift func()) {
	return w.Cluster.Intercept(func(r sim.Request) error {
		if r.Verb == verb && r.Resource == resource {
			return apierrors.NewServiceUnavailable("down")
		}
		return nil
	})
}

func (w *world) deleteClaim(n *view.Node) {
	w.must(w.api.Delete(w.Context(), &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: n.Claim}}))
}

func (w *world) wentFor(n *view.Node, why string) {
	w.Helper()
	w.until(n.Name+" is gone", func(v *view.View) bool { return !strings.Contains(describe(v), n.Name) })
	time.Sleep(time.Minute)
	e, err := w.Why(w.Context(), view.Ref{Type: view.NodeRef, Name: n.Name})
	if said := e.Answer + strings.Join(e.Details, " "); err != nil || !strings.Contains(said, why) {
		w.Errorf("%s went for %q, but joiner says %q (%v)", n.Name, why, said, err)
	}
}

func TestAClaimOutlastsARestartUntilItsRemovalIsRecorded(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		n := claims(w.running("web", "3", 1))[0]
		lift := w.refuse("create", "proposals")
		w.deleteClaim(n)
		time.Sleep(5 * time.Minute)
		if vms := w.Azure.VMs(); len(vms) > 0 {
			w.Errorf("the history holds up the deletion of %v", vms)
		}
		w.restart()
		lift()
		w.wentFor(n, "deleted outside joiner")
	})
}

func TestASparedNodeIsRecordedWithTheCauseThatTakesItLater(t *testing.T) {
	for why, take := range map[string]func(*world, *view.Node){
		"deleted outside joiner": (*world).deleteClaim,
		"its Node was deleted": func(w *world, n *view.Node) {
			w.must(w.api.Delete(w.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}))
		},
	} {
		t.Run(why, func(t *testing.T) {
			story(t, apis.Guarded, func(w *world) {
				w.spareAtTheLastMoment()
				n := claims(w.View())[0]
				take(w, n)
				w.wentFor(n, why)
			})
		})
	}
}

func TestAClaimThatOutlivesItsNodeKeepsItsCause(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		n := claims(w.running("web", "3", 1))[0]
		lift := w.Cluster.Intercept(func(r sim.Request) error {
			if r.IsWrite() && r.Name == n.Claim && w.api.Get(w.Context(), client.ObjectKey{Name: n.Name}, &corev1.Node{}) != nil {
				return apierrors.NewServiceUnavailable("down")
			}
			return nil
		})
		w.scale("web", 0)
		w.happened("done", apis.Empty)
		time.Sleep(time.Minute)
		lift()
		if w.wentFor(n, "empty"); event(w.View(), "removed", apis.Removal) != nil {
			w.Errorf("it is recorded twice: %+v", w.View().History)
		}
	})
}
