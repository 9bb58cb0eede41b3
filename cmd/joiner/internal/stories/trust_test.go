package stories

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

// attach opens another operator's console.
func (w *world) attach(user string, readOnly bool) (_ *world, stop func()) {
	e, err := engine.New(engine.Config{REST: w.Config(user), Catalog: catalog.NewStore(w.Catalog), Host: engine.Console, ReadOnly: readOnly})
	w.must(err)
	return &world{T: w.T, Sandbox: w.Sandbox, Engine: e}, background(w.T, e.Run)
}

func TestCase33TheHistorySaysWhyEachNodeWent(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		went := map[string]string{}
		gone := func(name, why string) {
			went[name] = why
			w.until(name+" is gone", func(v *view.View) bool {
				return !strings.Contains(describe(v), name) && len(v.Proposals) == 0 && v.Banner.Pending == 0
			})
		}
		only := func() *view.Node {
			return claims(w.until("one node runs", func(v *view.View) bool { return ready(v, "web") == 1 }))[0]
		}
		w.running("web", "3", 1)
		n := only()
		w.newImage()
		gone(n.Name, "image")
		n = only()
		w.must(w.Azure.Evict(n.Name, 30*time.Second))
		gone(n.Name, "spot")
		n = only()
		w.deleteClaim(n)
		gone(n.Name, "deleted outside joiner")
		n = only()
		w.scale("web", 0)
		gone(n.Name, "empty")
		w.restart()
		for name, why := range went {
			e, err := w.Why(w.Context(), view.Ref{Type: view.NodeRef, Name: name})
			if said := e.Answer + strings.Join(e.Details, " "); err != nil || !strings.Contains(said, why) || !strings.Contains(said, "Jan 1 00:") || !strings.Contains(said, ", by ") {
				w.Errorf("%s went for %s, but joiner says %q (%v)", name, why, said, err)
			}
		}
	})
}

func TestCase37NothingHappensOnStaleDataAndItRecovers(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.running("web", "1", 1)
		signIn := w.Cluster.Intercept(func(r sim.Request) error {
			// Only the watches fail, so nothing but the engine's own caution keeps it from acting.
			if r.User == "ada" && r.Resource == "pods" && !r.IsWrite() {
				return apierrors.NewUnauthorized("the token has expired")
			}
			return nil
		})
		w.Cluster.BreakWatches()
		broke := time.Now()
		w.until("the view is stale", func(v *view.View) bool { return !v.Banner.StaleSince.IsZero() && alerted(v, "sign in again") })
		w.newImage()
		w.throughout(5*time.Minute, "no node is replaced", func(v *view.View) bool { return len(claims(v)) == 1 && noneDrains(v) })
		if since := w.View().Banner.StaleSince; since.Sub(broke).Abs() > 2*time.Second {
			w.Errorf("stale since %s, broken at %s", since, broke)
		}
		signIn()
		w.happened("done", apis.Drift)
	})
}

func TestConsolesShareOneQueueAndTheLeadersBackOffs(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		bo, stop := w.attach("bo", false)
		defer stop()
		w.only(d4)
		w.Azure.SellOut(d4, "westus2-1", "westus2-2", "westus2-3")
		w.deploy("web", "3", "1Gi", 1)
		if p := bo.waiting(apis.ScaleUp); p.ID != w.waiting(apis.ScaleUp).ID || bo.View().Banner.Role != view.Attached || w.Cluster.Writes("bo") != 0 {
			w.Fatalf("as %s, after %d writes, bo sees\n%s", bo.View().Banner.Role, w.Cluster.Writes("bo"), describe(bo.View()))
		}
		bo.do(view.Approve{Shown: bo.waiting(apis.ScaleUp)})
		if by := w.happened("approved", apis.ScaleUp).By; by != "bo" {
			w.Errorf("approved by %s", by)
		}
		bo.until("bo sees the back-off", func(v *view.View) bool { return alerted(v, "is not tried until") })
		w.happened("failed", apis.ScaleUp)
		time.Sleep(time.Minute)
		tried := len(w.Azure.Calls(emulator.CreateVM))
		w.restart()
		w.do(view.SetPreset{Preset: "auto"})
		if time.Sleep(20 * time.Minute); len(w.Azure.Calls(emulator.CreateVM)) != tried {
			w.Error("the next leader tried the sold-out size again")
		}
	})
}

func TestAReadOnlyEngineWritesNothing(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		viewer, stop := w.attach("viewer", true)
		defer stop()
		w.do(view.Inflate{Replicas: 1})
		p := viewer.waiting(apis.ScaleUp)
		for _, intent := range []view.Intent{view.Approve{Shown: p}, view.Reject{Shown: p}, view.Suspend{}, view.Inflate{}, view.Install{}, view.Force{Kind: apis.ScaleUp}} {
			if _, err := viewer.Do(w.Context(), intent); !errors.Is(err, engine.ErrReadOnly) {
				w.Errorf("%T gave %v", intent, err)
			}
		}
		if writes := w.Cluster.Writes("viewer"); writes != 0 {
			w.Errorf("%d writes", writes)
		}
	})
}

func TestTheBootstrapTokenAppearsNowhere(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		var secrets corev1.SecretList
		w.must(w.api.List(w.Context(), &secrets))
		secret := string(secrets.Items[0].Data["token-secret"])
		var seen logBuffer
		w.Cluster.Observe(func(_, after client.Object) {
			if _, isSecret := after.(*corev1.Secret); !isSecret {
				_ = json.NewEncoder(&seen).Encode(after)
			}
		})
		w.Azure.Misboot(emulator.Quirk{ExitCode: 50, Times: 2})
		w.Azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: emulator.InternalError, Late: true, Times: 1})
		w.deploy("web", "1", "1Gi", 1)
		v := w.until("a launch succeeds after those that failed", func(v *view.View) bool {
			w.must(json.NewEncoder(&seen).Encode([]any{v, v.History}))
			return ready(v, "web") == 1
		})
		w.stop()
		all := seen.String() + w.log.String()
		if len(secret) < 16 || event(v, "failed", apis.ScaleUp) == nil || !strings.Contains(event(v, "failed", apis.ScaleUp).Why, "50") {
			w.Fatalf("the story did not go as meant\n%s", describe(v))
		}
		if strings.Contains(all, secret) {
			w.Error("the token is in a log, an Event, a View or a stored object")
		}
	})
}

func TestTakingOverFromAStoppedKarpenterReplacesNoNode(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		old := claims(w.running("web", "3", 3))
		w.stop()
		for _, n := range old {
			vm, _ := w.Azure.VM(n.Name)
			w.Azure.Seed(emulator.Seed{Claim: n.Claim, Pool: n.Pool, Offering: vm.Offering, Maker: emulator.Karpenter})
			edit(w, &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: n.Claim}}, func(c *karpv1.NodeClaim) {
				own := func(key, _ string) bool { return strings.HasPrefix(key, "joiner.sh/") }
				maps.DeleteFunc(c.Labels, own)
				maps.DeleteFunc(c.Annotations, own)
			})
		}
		w.start()
		w.throughout(time.Hour, "every node stays", func(v *view.View) bool { return len(v.Proposals) == 0 && count(v, view.Ready) == 3 })
		w.scale("web", 0)
		w.until("Karpenter's VMs go with their claims", func(*view.View) bool { return len(w.Azure.VMs()) == 0 })
	})
}

func TestALeaderLiftsTheHoldsOnKarpenterOnceNothingIsPaused(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.do(view.Suspend{})
		w.must(companion.Apply(w.Context(), w.api, companion.LeaveAsked))
		held := func(v *view.View) bool { return len(v.Banner.Holds) > 0 }
		w.until("the hold shows", held)
		w.throughout(time.Hour, "the hold stays", held)
		w.do(view.Resume{})
		w.until("the hold is lifted", func(v *view.View) bool { return !held(v) })
	})
}

func TestManySmallAlertsBuryNoCriticalOne(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		var blocks []apis.Block
		until := metav1.NewTime(time.Now().Add(time.Hour))
		for _, size := range w.Catalog.Sizes[:30] {
			blocks = append(blocks, apis.Block{InstanceType: size.Name, Reason: "sold out", Until: until})
		}
		w.stop()
		edit(w, &apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}}, func(s *apis.Supervision) {
			s.Status.Blocks = append(blocks, apis.Block{Reason: "SubnetIsFull", Until: until})
		})
		w.start()
		w.until("the full subnet is the first alert", func(v *view.View) bool {
			return len(v.Alerts) > 0 && strings.Contains(v.Alerts[0].Text, "SubnetIsFull")
		})
	})
}
