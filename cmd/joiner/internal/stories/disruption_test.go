package stories

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

func count(v *view.View, statuses ...view.Status) (n int) {
	for _, node := range claims(v) {
		if slices.Contains(statuses, node.Status) {
			n++
		}
	}
	return n
}

func noneDrains(v *view.View) bool { return count(v, view.Draining, view.Terminating) == 0 }

// finish follows a proposal to its end, with a rule that must hold all the way.
func (w *world) finish(kind apis.Kind, rule string, holds func(*view.View) bool) *view.View {
	w.Helper()
	return w.until("the "+string(kind)+" is done", func(v *view.View) bool {
		if !holds(v) {
			w.Fatalf("expected that %s\n%s", rule, describe(v))
		}
		return event(v, "done", kind) != nil
	})
}

func capacityFirst(v *view.View) bool {
	return noneDrains(v) || count(v, view.Launching, view.Booting, view.Initializing) == 0
}

func (w *world) newImage() {
	_, err := w.NewImage(w.Context())
	w.must(err)
}

// oversized leaves three 3 CPU pods on a D16, in a pool that allows smaller sizes.
func (w *world) oversized() {
	w.only(d16)
	w.running("web", "3", 3)
	w.only(d4, d8, d16)
}

func TestCase07ReplacementsAreReadyBeforeTheFirstEviction(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.oversized()
		p := w.waiting(apis.Consolidation)
		if p.PricePerHour != 0.516 || p.SavingPerHour != 0.172 {
			w.Errorf("it costs %s and saves %s", p.PricePerHour, p.SavingPerHour)
		}
		w.do(view.Approve{Shown: p})
		w.finish(apis.Consolidation, "capacity comes first", capacityFirst)
		w.throughout(2*time.Hour, "the cluster rests", func(v *view.View) bool { return len(v.Proposals) == 0 && ready(v, "web") == 3 })
		w.tidy()
	})
}

func TestCase13AMoveIsDroppedWhenItsReplacementCannotBeHad(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.oversized()
		p := w.waiting(apis.Consolidation)
		w.Azure.SellOut(d4)
		w.Azure.SellOut(d8)
		w.do(view.Approve{Shown: p})
		w.happened("failed", apis.Consolidation)
		w.tidy()
		if v := w.View(); sizes(v) != d16 || ready(v, "web") != 3 {
			w.Errorf("got\n%s", describe(v))
		}
	})
}

func TestAPauseOrARejectionUndoesAWaveThatHasNotEvicted(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.oversized()
		old := claims(w.View())[0].Name
		booting := func(v *view.View) bool { return count(v, view.Booting) > 0 }
		w.do(view.Approve{Shown: w.waiting(apis.Consolidation)})
		w.until("the replacements boot", booting)
		w.do(view.Suspend{Scope: apis.Scope{Kind: apis.Consolidation}})
		w.tidy()
		if v := w.View(); len(claims(v)) != 1 || claims(v)[0].Name != old || find(v, apis.Consolidation, apis.Paused) == nil {
			w.Fatalf("after the pause:\n%s", describe(v))
		}
		w.do(view.Resume{})
		w.do(view.Reject{Shown: w.until("the approval still holds", booting).Proposals[0]})
		w.tidy()
		if v := w.View(); len(claims(v)) != 1 || claims(v)[0].Name != old || len(v.Proposals) != 0 {
			w.Fatalf("after the rejection:\n%s", describe(v))
		}
	})
}

func TestAReplacementIsFinishedWhereverTheEngineIsKilled(t *testing.T) {
	for name, status := range map[string]view.Status{"launching": view.Launching, "booting": view.Booting, "draining": view.Draining, "terminating": view.Terminating} {
		t.Run(name, func(t *testing.T) {
			story(t, apis.Guarded, func(w *world) {
				w.oversized()
				w.do(view.Approve{Shown: w.waiting(apis.Consolidation)})
				w.until("it is "+name, func(v *view.View) bool { return count(v, status) > 0 })
				w.restart()
				w.finish(apis.Consolidation, "capacity comes first", capacityFirst)
				w.tidy()
				if v := w.View(); ready(v, "web") != 3 || strings.Contains(sizes(v), d16) || v.Pools[0].CostPerHour != 0.516 {
					w.Errorf("got\n%s", describe(v))
				}
			})
		})
	}
}

func TestCase15ANodeThatFillsWhileTheTaintIsThrottledStays(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		node := claims(w.running("web", "100m", 1))[0].Name
		lift := w.Cluster.Intercept(func(r sim.Request) error {
			if r.User == "ada" && r.Resource == "nodes" && r.IsWrite() {
				return apierrors.NewTooManyRequests("throttled", 1)
			}
			return nil
		})
		w.scale("web", 0)
		w.until("it is picked as empty", func(v *view.View) bool {
			p := find(v, apis.Empty, apis.Running)
			return p != nil && p.Status.Wave != nil
		})
		w.scale("web", 8)
		w.until("pods land on it", func(v *view.View) bool { return ready(v, "web") == 8 })
		lift()
		w.happened("withdrawn", apis.Empty)
		w.tidy()
		if v := w.View(); claims(v)[0].Name != node || ready(v, "web") != 8 {
			w.Errorf("got\n%s", describe(v))
		}
	})
}

func TestCase15ALateApprovalRemovesNoNodeThatHasFilled(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.do(view.SetMode{Scope: apis.Scope{Kind: apis.Empty}, Mode: "ask"})
		w.running("web", "100m", 1)
		w.scale("web", 0)
		shown := w.waiting(apis.Empty)
		w.stop()
		w.scale("web", 8)
		edit(w, &apis.Proposal{ObjectMeta: metav1.ObjectMeta{Name: shown.ID}}, func(p *apis.Proposal) {
			p.Spec.Decision = &apis.Decision{Verdict: apis.Approve, By: "test", At: metav1.Now(), Revision: shown.Revision}
		})
		time.Sleep(time.Minute)
		w.start()
		w.throughout(10*time.Minute, "the node stays", noneDrains)
		w.happened("withdrawn", apis.Empty)
	})
}

func TestCase16ARolloutStopsAtANodeThatIsBornDrifted(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		w.budget("1")
		w.running("web", "3", 3)
		w.Azure.Misboot(emulator.Quirk{KubeletVersion: "v1.34.9"})
		w.newImage()
		if failure := w.happened("failed", apis.Drift); !strings.Contains(failure.Why, "born drifted") || !strings.Contains(failure.Why, "1.34.9") {
			w.Errorf("it failed with %q", failure.Why)
		}
		time.Sleep(7 * time.Hour)
		if creates := len(w.Azure.Calls(emulator.CreateVM)); creates != 4 || ready(w.View(), "web") != 3 {
			w.Errorf("%d VMs were created, want 3 and one replacement\n%s", creates, describe(w.View()))
		}
	})
}

func TestCase19ARolloutIsApprovedOncePacedAndPausable(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		w.budget("2")
		w.running("web", "3", 6)
		w.pool(func(s *karpv1.NodePoolSpec) { s.Template.Labels["team"] = "shop" })
		p := w.waiting(apis.Drift)
		if len(p.Remove) != 6 || !strings.Contains(p.Why, "team") {
			w.Errorf("it removes %d nodes because %q", len(p.Remove), p.Why)
		}
		labelled := func(v *view.View) int {
			return len(slices.DeleteFunc(claims(v), func(n *view.Node) bool { return n.Labels["team"] == "" || n.Status != view.Ready }))
		}
		w.do(view.Approve{Shown: p})
		w.until("the first wave drains", func(v *view.View) bool { return !noneDrains(v) })
		w.do(view.Suspend{Scope: apis.Scope{Kind: apis.Drift}})
		w.tidy()
		w.scale("web", 7)
		w.until("a new node has the label too", func(v *view.View) bool { return ready(v, "web") == 7 && labelled(v) == 3 })
		w.do(view.Resume{Scope: apis.Scope{Kind: apis.Drift}})
		v := w.finish(apis.Drift, "at most two go at once", func(v *view.View) bool { return count(v, view.Cordoned, view.Draining, view.Terminating) <= 2 })
		if event(v, "done", apis.Drift).ID != p.ID || labelled(v) != 7 {
			w.Errorf("got\n%s", describe(v))
		}
	})
}

func TestCase20ExpiryIsAnnouncedAndGoesOneAtATime(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		w.budget("1")
		w.pool(func(s *karpv1.NodePoolSpec) { s.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("5h") })
		deadline := claims(w.running("web", "3", 10))[0].Expires
		time.Sleep(4 * time.Hour)
		w.waiting(apis.Expiry)
		time.Sleep(time.Minute)
		p := w.waiting(apis.Expiry)
		if !time.Now().Before(deadline) || len(p.Remove) != 10 || !alerted(w.View(), "10 nodes due to expire") {
			w.Fatalf("at %s, for %s:\n%s", time.Now(), deadline, describe(w.View()))
		}
		w.do(view.Approve{Shown: p})
		w.finish(apis.Expiry, "one goes at a time, replacement first", func(v *view.View) bool {
			return count(v, view.Cordoned, view.Draining, view.Terminating) <= 1 && count(v, view.Ready, view.Cordoned) >= 10
		})
	})
}

func TestCase27ASpotEvictionWaitsForNothing(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d8)
		w.budget("0")
		node := claims(w.running("web", "1", 5))[0].Name
		w.do(view.Suspend{Scope: apis.Scope{Kind: apis.Disruption}})
		began := time.Now()
		w.must(w.Azure.Evict(node, 30*time.Second))
		w.until("it drains and a replacement is on its way", func(v *view.View) bool { return !noneDrains(v) && len(claims(v)) == 2 })
		if took := time.Since(began); took > 3*time.Second {
			w.Errorf("that took %s of the 30 s", took)
		}
		w.happened("done", apis.Eviction)
		w.until("the pods run again", func(v *view.View) bool { return ready(v, "web") == 5 && len(claims(v)) == 1 })
	})
}

func TestCase28OneSwitchStopsEveryPoolAcrossARestart(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		w.running("web", "3", 4)
		batch := sample.Workload("default", "batch", "3", "1Gi")
		batch.Spec.Template.Spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: "spot"}
		w.must(errors.Join(w.api.Create(w.Context(), sample.SpotPool()), w.api.Create(w.Context(), batch)))
		w.until("both pools have nodes", func(v *view.View) bool { return ready(v, "batch") == 1 })
		old := claims(w.View())
		mended := w.Azure.Misboot(emulator.Quirk{NeverJoins: true})
		w.newImage()
		w.until("replacements are launched", func(v *view.View) bool { return count(v, view.Booting) > 0 })
		w.do(view.Suspend{Scope: apis.Scope{Kind: apis.Disruption}})
		w.restart()
		mended()
		w.scale("web", 5)
		w.until("scale-up still works", func(v *view.View) bool { return ready(v, "web") == 5 })
		w.tidy()
		for _, n := range old {
			if !slices.ContainsFunc(claims(w.View()), func(now *view.Node) bool { return now.Name == n.Name && now.Status == view.Ready }) {
				w.Errorf("%s did not stay\n%s", n.Name, describe(w.View()))
			}
		}
	})
}

func TestCase29AForcedReplacementObeysThePDBAndIsSigned(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		w.budget("0")
		w.protect("web", 1)
		node := claims(w.running("web", "1", 3))[0].Name
		w.do(view.Force{Kind: apis.Replacement, Request: apis.Request{Nodes: []string{node}}, Reason: "noisy disk"})
		v := w.finish(apis.Replacement, "capacity comes first and two pods stay ready", func(v *view.View) bool { return capacityFirst(v) && ready(v, "web") >= 2 })
		if e := event(v, "forced", apis.Replacement); e.By != "ada" || e.Why != "noisy disk" || claims(v)[0].Name == node {
			w.Errorf("the history has %+v", e)
		}
	})
}

func TestGoingPastAPDBTakesAnOverride(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.protect("web", 0)
		force := view.Force{Kind: apis.Replacement, Request: apis.Request{Nodes: []string{claims(w.running("web", "1", 1))[0].Name}}}
		if _, err := w.Do(w.Context(), force); err == nil || !strings.Contains(err.Error(), "PodDisruptionBudget default/web") {
			w.Fatalf("forcing gave %v", err)
		}
		force.Request.Override = true
		w.do(force)
		w.finish(apis.Replacement, "capacity comes first", capacityFirst)
	})
}

func TestAStuckDrainNamesThePodAndThePDB(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.protect("web", 0)
		node := claims(w.running("web", "1", 1))[0]
		w.must(w.api.Delete(w.Context(), &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: node.Claim}}))
		w.until("an alert names both", func(v *view.View) bool { return alerted(v, "default/web allows no disruption of pod default/web-") })
	})
}

func TestASickNodeIsReplaced(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		sick := claims(w.running("web", "3", 5))[0].Name
		w.must(w.Kubelets.SetCondition(w.Context(), sick, corev1.NodeCondition{Type: "kubernetes.azure.com/NodeHealthy", Status: corev1.ConditionFalse}))
		v := w.finish(apis.Repair, "capacity comes first", capacityFirst)
		if removed := event(v, "done", apis.Repair).Proposal.Status.Removed; !slices.Equal(removed, []string{sick}) {
			w.Errorf("removed %v, want %s", removed, sick)
		}
	})
}

func TestAReplacementStaysInsideThePoolsLimit(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		w.pool(func(s *karpv1.NodePoolSpec) { s.Limits = karpv1.Limits{"cpu": resource.MustParse("8")} })
		node := claims(w.running("web", "3", 2))[0].Name
		w.do(view.Force{Kind: apis.Replacement, Request: apis.Request{Nodes: []string{node}}})
		if v := w.finish(apis.Replacement, "capacity comes first", capacityFirst); len(claims(v)) != 2 {
			w.Errorf("got\n%s", describe(v))
		}
	})
}

// spareAtTheLastMoment pauses a consolidation whose claim could not be deleted.
func (w *world) spareAtTheLastMoment() {
	w.oversized()
	lift := w.refuse("delete", "nodeclaims")
	w.do(view.Approve{Shown: w.waiting(apis.Consolidation)})
	w.until("it is about to delete", func(v *view.View) bool {
		wave := v.Proposals[0].Status.Wave
		return wave != nil && wave.Stage == apis.Draining
	})
	w.do(view.Suspend{})
	time.Sleep(2 * time.Second)
	lift()
	w.tidy()
}

func TestAPauseBetweenTheLastCheckAndTheDeletionSparesTheNode(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		if w.spareAtTheLastMoment(); sizes(w.View()) != d16 {
			w.Errorf("got\n%s", describe(w.View()))
		}
	})
}

func TestABlockedRolloutGivesWayToNodesThatFallDueLater(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.only(d4)
		w.budget("1")
		w.running("web", "3", 2)
		w.newImage()
		p := w.until("the roll-out starts", func(v *view.View) bool { return count(v, view.Booting) == 1 }).Proposals[0]
		pinned := p.Remove[slices.IndexFunc(p.Remove, func(n apis.Leaving) bool { return n.Node != p.Status.Wave.Nodes[0] })].Node
		edit(w, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pinned}}, func(n *corev1.Node) {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, karpv1.DoNotDisruptAnnotationKey, "true")
		})
		time.Sleep(10 * time.Minute)
		w.newImage()
		w.until("the other node is replaced again", func(*view.View) bool { return len(w.Azure.Calls(emulator.CreateVM)) == 4 })
	})
}

func TestANodeWithoutAClaimIsNeverProposed(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		node := w.Azure.SystemNode(7, w.Catalog.Size(d4))
		node.Labels[karpv1.NodePoolLabelKey] = "default"
		w.Cluster.Add(sim.ReadyNode(node))
		w.throughout(time.Hour, "nothing is proposed", func(v *view.View) bool { return len(v.History) == 0 })
	})
}

func TestARejectedConsolidationHoldsUpNoRollout(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.oversized()
		w.do(view.Reject{Shown: w.waiting(apis.Consolidation)})
		w.happened("rejected", apis.Consolidation)
		rejected := time.Now()
		w.newImage()
		if w.waiting(apis.Drift); time.Since(rejected) > 5*time.Minute {
			w.Errorf("the drift was proposed after %v", time.Since(rejected))
		}
	})
}
