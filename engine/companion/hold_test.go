package companion_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

var (
	limits = []string{``, `limits: {},`, `limits: {cpu: 100},`, `limits: {cpu: "100"},`, `limits: {cpu: 1000m, memory: 1Ti},`, `limits: {cpu: 1k},`,
		`limits: {cpu: "1e3"},`, `limits: {cpu: "0.5"},`, `limits: {cpu: 0},`, `limits: {cpu: "0"},`, `limits: {cpu: 10000000000},`, `limits: {nodes: 3},`, `replicas: 2,`}
	budgets = []string{`{nodes: 20%}`, `{nodes: "0"}`, `{nodes: "0", reasons: [Drifted]}`, `{nodes: "0", reasons: [Empty, Underutilized, Drifted]}`,
		`{nodes: "3", future: kept}`, `{nodes: "1", reasons: [Haunted]}`, `{nodes: "2", schedule: "0 9 * * 1-5", duration: 8h}`}
	reasons = map[apis.Kind]karpv1.DisruptionReason{apis.Empty: "Empty", apis.Consolidation: "Underutilized", apis.Drift: "Drifted"}
)

// allowed asks Karpenter's own code how many of 100 nodes may go now.
func allowed(pool *karpv1.NodePool, kind apis.Kind) int {
	return pool.MustGetAllowedDisruptions(clock.RealClock{}, 100, reasons[kind])
}

func launches(pool *karpv1.NodePool) bool {
	limit, limited := pool.Spec.Limits[corev1.ResourceCPU]
	return !limited || !limit.IsZero()
}

func (w world) policy() gate.Policy {
	s := &apis.Supervision{}
	w.must(client.IgnoreNotFound(w.api.Get(w.Context(), client.ObjectKey{Name: apis.SupervisionName}, s)))
	return gate.Policy{SupervisionSpec: &s.Spec, Now: time.Now(), Companion: true}
}

// The same pools and edits go to two clusters, and joiner supervises only one of them.
func TestWhateverHappensPoolsAreHeldAsAskedAndComeBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			held, untouched := newWorld(t), newWorld(t)
			both := func(do func(world)) { do(held); do(untouched) }
			var pools []string
			add := func() {
				more := rapid.SampledFrom(limits).Draw(t, "limits") + " future: kept"
				if rapid.Bool().Draw(t, "budgets") {
					more += ", disruption: {consolidateAfter: 90s, budgets: [" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(budgets), 0, 3).Draw(t, "list"), ",") + "]}"
				}
				pools = append(pools, fmt.Sprint("p", len(pools)))
				both(func(w world) { w.create(pools[len(pools)-1], more) })
			}
			add()
			for range rapid.IntRange(1, 8).Draw(t, "steps") {
				pool := rapid.SampledFrom(pools).Draw(t, "pool")
				scope := apis.Scope{Pool: rapid.SampledFrom([]string{"", pool}).Draw(t, "scope"),
					Kind: rapid.SampledFrom([]apis.Kind{"", apis.Disruption, apis.ScaleUp, apis.Empty, apis.Consolidation, apis.Drift}).Draw(t, "kind")}
				switch rapid.IntRange(0, 8).Draw(t, "step") {
				case 0, 1:
					held.record(view.Suspend{Scope: scope, For: rapid.SampledFrom([]time.Duration{0, 30 * time.Minute, 50 * time.Hour}).Draw(t, "for")})
				case 2:
					held.record(view.SetMode{Scope: scope, Mode: rapid.SampledFrom([]string{"ask", "auto"}).Draw(t, "mode")})
				case 3:
					held.record(view.Resume{})
				case 4:
					time.Sleep(time.Hour)
				case 5:
					add()
				case 6:
					both(func(w world) {
						w.edit(pool, `[{op: add, path: /spec/disruption/budgets/0, value: {nodes: "7", future: new}}]`)
					})
				case 7:
					if held.pool(pool).Spec.Replicas == nil {
						patch := `{"spec":{"limits":{` + rapid.SampledFrom([]string{`"cpu":64`, `"cpu":"2k"`, `"memory":"9Gi"`}).Draw(t, "limit") + `}}}`
						both(func(w world) {
							w.must(w.api.Patch(t.Context(), rawPool(pool), client.RawPatch(types.MergePatchType, []byte(patch))))
						})
					}
				case 8: // a GitOps tool applies the owner's budgets again
					var own []any
					raw := rawPool(pool)
					untouched.must(untouched.api.Get(t.Context(), client.ObjectKey{Name: pool}, raw))
					own, _, _ = unstructured.NestedSlice(raw.Object, "spec", "disruption", "budgets")
					held.must(held.api.Get(t.Context(), client.ObjectKey{Name: pool}, raw))
					held.must(unstructured.SetNestedSlice(raw.Object, own, "spec", "disruption", "budgets"))
					held.must(held.api.Update(t.Context(), raw))
				}
				held.apply()
				for _, name := range pools {
					compare(t, held.policy(), held.pool(name), untouched.pool(name))
				}
			}
			held.record(view.Resume{})
			held.must(companion.Apply(t.Context(), held.api, companion.ReleaseAsked))
			for _, name := range pools {
				held.expect(name, untouched.stored(name))
			}
		})
	})
}

func compare(t *rapid.T, policy gate.Policy, got, own *karpv1.NodePool) {
	stopped := func(kind apis.Kind) bool {
		return len(policy.PausesOf(kind, got.Name)) > 0 || policy.Mode(kind, got.Name) == apis.Ask
	}
	if want := launches(own) && (!stopped(apis.ScaleUp) || own.Spec.Replicas != nil); launches(got) != want {
		t.Fatalf("pool %s has limits %v; launching should be %t", got.Name, got.Spec.Limits, want)
	}
	for kind := range reasons {
		want := allowed(own, kind)
		if stopped(kind) {
			want = 0
		}
		if allowed(got, kind) != want {
			t.Fatalf("pool %s allows %d for %s, not %d", got.Name, allowed(got, kind), kind, want)
		}
	}
	if seen := companion.Unheld(cluster.NewState(got).Snapshot()).Pools[0]; !equality.Semantic.DeepEqual(seen.Spec, own.Spec) {
		t.Fatalf("plans would see\n%+v\nand not\n%+v", seen.Spec, own.Spec)
	}
}

func inWorld(t *testing.T, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.create("default", `limits: {cpu: 100}`)
		test(t, w)
	})
}

func TestATimedPauseEndsWithoutJoinerAndItsBudgetIsThenRemoved(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		before := w.stored("default")
		time.Sleep(20 * time.Second) // the schedule then lies in the year before
		w.do(view.Suspend{Scope: apis.Scope{Kind: apis.Disruption}, For: 30 * time.Minute})
		time.Sleep(30*time.Minute - time.Second)
		if n := allowed(w.pool("default"), apis.Drift); n != 0 {
			t.Fatalf("%d nodes may go before the pause ends", n)
		}
		time.Sleep(time.Minute)
		if n := allowed(w.pool("default"), apis.Drift); n != 10 {
			t.Fatalf("after the pause %d nodes may go, not the default 10%%", n)
		}
		if kinds := w.hold("default").Kinds(time.Now()); len(kinds) > 0 {
			t.Errorf("a spent budget is said to hold %v", kinds)
		}
		w.apply()
		w.expect("default", before)
	})
}

func TestTheAnnotationSaysHowToUndoTheHold(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.do(view.Suspend{})
		for _, step := range []string{"kubectl edit nodepool default", "set spec.limits.cpu to 100;", "spec.disruption.budgets", "remove this annotation"} {
			if undo := w.hold("default").Undo; !strings.Contains(undo, step) {
				t.Errorf("%q lacks %q", undo, step)
			}
		}
	})
}

func TestAZeroLimitThatTheOwnerSetsMeanwhileStays(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.do(view.Suspend{})
		w.edit("default", `[{op: replace, path: /spec/limits/cpu, value: 0}]`)
		w.do(view.Resume{})
		if launches(w.pool("default")) {
			t.Error("the owner's limit was overwritten")
		}
	})
}

func TestAnEditBetweenReadAndPatchIsKept(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		raced := false
		w.Intercept(func(r sim.Request) error {
			if r.Verb == "patch" && r.Resource == "nodepools" && !raced {
				raced = true
				w.edit("default", `[{op: replace, path: /spec/limits/cpu, value: 7}]`)
			}
			return nil
		})
		w.do(view.Suspend{})
		w.do(view.Resume{})
		if limit := w.pool("default").Spec.Limits[corev1.ResourceCPU]; limit.Value() != 7 {
			t.Errorf("the limit is %s", &limit)
		}
	})
}

func TestAKeeperThatHasNotHeardOfAPauseLeavesItsHoldAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		stale := w.policy()
		w.do(view.Suspend{})
		writes := w.Writes("joiner")
		w.must((&companion.Keeper{Client: w.api}).Keep(t.Context(), []*karpv1.NodePool{w.pool("default")}, stale, companion.HoldAsked))
		if w.Writes("joiner") != writes {
			t.Errorf("it changed the pool to %s", w.stored("default"))
		}
	})
}

func TestARevertIsPutBackAndRecorded(t *testing.T) {
	for name, revert := range map[string]string{
		"limit":      `[{op: replace, path: /spec/limits/cpu, value: 100}]`,
		"budget":     `[{op: remove, path: /spec/disruption/budgets/1}]`,
		"annotation": `[{op: remove, path: /metadata/annotations}]`,
		"everything": `[{op: remove, path: /metadata/annotations}, {op: remove, path: /spec/disruption}, {op: replace, path: /spec/limits/cpu, value: 100}]`,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w world) {
				before, keeper := w.stored("default"), &companion.Keeper{Client: w.api}
				keep := func() {
					w.must(keeper.Keep(t.Context(), []*karpv1.NodePool{w.pool("default")}, w.policy(), companion.HoldAsked))
				}
				w.record(view.Suspend{})
				if keep(); w.hold("default").Reverted != nil {
					t.Fatal("a new hold is said to have been reverted")
				}
				w.edit("default", revert)
				keep()
				if pool := w.pool("default"); launches(pool) || allowed(pool, apis.Drift) > 0 || w.hold("default").Reverted == nil {
					t.Errorf("the pool is %s, with %v", w.stored("default"), pool.Annotations)
				}
				w.record(view.Resume{})
				keep()
				w.expect("default", before)
			})
		})
	}
}

func TestOnlyAProcessThatStaysHoldsForAskMode(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.record(view.SetPreset{Preset: "supervised"})
		for _, step := range []struct {
			asking companion.Asking
			held   bool
		}{{companion.LeaveAsked, false}, {companion.HoldAsked, true}, {companion.LeaveAsked, true}, {companion.ReleaseAsked, false}} {
			if w.must(companion.Apply(t.Context(), w.api, step.asking)); launches(w.pool("default")) == step.held {
				t.Fatalf("after %+v the pool is %s", step, w.stored("default"))
			}
		}
		w.do(view.Suspend{Scope: apis.Scope{Kind: apis.Drift}})
		w.must(companion.Apply(t.Context(), w.api, companion.ReleaseAsked))
		if kinds := w.hold("default").Kinds(time.Now()); !slices.Equal(kinds, []string{"drift"}) {
			t.Errorf("without ask mode %v is held, not the pause alone", kinds)
		}
		if w.must(companion.Release(t.Context(), w.api)); !w.hold("default").Empty() {
			t.Error("Release left a hold")
		}
	})
}

func TestAPoolThatCannotBeHeldIsNamedAndTheOthersAreHeld(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.create("damaged", ``)
		w.create("barred", ``)
		w.edit("damaged", `[{op: add, path: /metadata/annotations, value: {joiner.sh/hold: '{"scaleUp":true,"cpu":"lots"}'}}]`)
		w.Intercept(func(r sim.Request) error {
			if r.Verb == "patch" && r.Name == "barred" {
				return errors.New("refused")
			}
			return nil
		})
		before := w.stored("damaged")
		w.record(view.Suspend{})
		err := companion.Apply(t.Context(), w.api, companion.HoldAsked)
		if text := fmt.Sprint(err); !strings.Contains(text, "NodePool barred") || !strings.Contains(text, "NodePool damaged is damaged") {
			t.Errorf("the error is %v", err)
		}
		if w.expect("damaged", before); launches(w.pool("default")) {
			t.Error("the sound pool is not held")
		}
	})
}
