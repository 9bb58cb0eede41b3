package stories

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

func nothingBought(v *view.View) bool { return len(claims(v)) == 0 }

func TestNothingIsBoughtOrRemovedUntilApproved(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.do(view.Inflate{Replicas: 6})
		p := w.waiting(apis.ScaleUp)
		if v := w.View(); v.Banner.Pending != 6 || p.Pods != 6 || len(p.Launch[0].Ranked) < 2 || p.Launch[0].Ranked[1].Lost == "" {
			w.Fatalf("want 6 pending with a ranked proposal, got\n%s", describe(v))
		}
		w.throughout(time.Hour, "nothing is bought", nothingBought)
		w.do(view.Approve{Shown: p, Reason: "launch day"})
		w.until("all run", func(v *view.View) bool { return ready(v, "inflate") == 6 && v.Banner.Pending == 0 })
		if done := w.happened("done", apis.ScaleUp); done.Proposal.Status.SpentPerHour != p.PricePerHour {
			w.Errorf("spent %s, approved %s", done.Proposal.Status.SpentPerHour, p.PricePerHour)
		}
		if e := w.happened("approved", apis.ScaleUp); e.By != "ada" || e.Why != "launch day" {
			w.Errorf("the history has %+v", e)
		}
		w.do(view.Inflate{})
		w.waiting(apis.Empty)
		w.throughout(time.Hour, "the nodes stay", func(v *view.View) bool { return claims(v)[0].Status == view.Ready })
		w.do(view.SetPreset{Preset: "guarded"})
		w.until("the nodes go", nothingBought)
		w.tidy()
	})
}

func TestARejectedScaleUpReturnsOnlyWithOtherPodsOrLater(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.do(view.Inflate{Replicas: 6})
		w.do(view.Reject{Shown: w.waiting(apis.ScaleUp)})
		w.until("it is gone", func(v *view.View) bool { return len(v.Proposals) == 0 })
		w.restart()
		w.throughout(5*time.Minute, "it stays away", func(v *view.View) bool { return len(v.Proposals) == 0 && nothingBought(v) })
		if reason := w.View().Pending[0].Reason; !strings.Contains(reason, "rejected by ada") {
			w.Errorf("the pods wait because %q", reason)
		}
		w.do(view.Inflate{Replicas: 7})
		began := time.Now()
		w.do(view.Reject{Shown: w.waiting(apis.ScaleUp)})
		if time.Since(began) > 5*time.Second {
			w.Errorf("a further pod was proposed only after %s", time.Since(began))
		}
		time.Sleep(time.Minute)
		w.waiting(apis.ScaleUp)
	})
}

func TestAPauseHoldsEvenAnApprovalUntilItEnds(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.do(view.Inflate{Replicas: 2})
		p := w.waiting(apis.ScaleUp)
		w.do(view.Suspend{For: 30 * time.Minute, Reason: "incident"})
		w.do(view.Approve{Shown: p})
		w.throughout(29*time.Minute, "nothing is bought", nothingBought)
		if reason := w.View().Pending[0].Reason; !strings.Contains(reason, "paused by ada") || !strings.Contains(reason, "incident") {
			w.Errorf("the pods wait because %q", reason)
		}
		w.until("they run", func(v *view.View) bool { return ready(v, "inflate") == 2 })
	})
}

func TestAnApprovalCoversWhatWasShownAndNoMore(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.do(view.Inflate{Replicas: 3})
		shown := w.waiting(apis.ScaleUp)
		time.Sleep(5 * time.Second)
		w.do(view.Inflate{Replicas: 60})
		w.until("the same proposal grows", func(v *view.View) bool { return v.Proposals[0].ID == shown.ID && v.Proposals[0].Pods == 60 })
		w.do(view.Approve{Shown: shown})
		if spent := w.happened("done", apis.ScaleUp).Proposal.Status.SpentPerHour; spent.Exceeds(shown.PricePerHour) {
			w.Errorf("spent %s, approved %s", spent, shown.PricePerHour)
		}
		if rest := w.waiting(apis.ScaleUp); rest.ID == shown.ID || rest.Pods != 57 {
			w.Errorf("the newcomers have %s for %d pods", rest.ID, rest.Pods)
		}
	})
}

func TestADearerPlanAsksAgainAndSaysWhy(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.only(d4)
		w.deploy("web", "3", "1Gi", 1)
		shown := w.waiting(apis.ScaleUp)
		w.only(d8)
		w.do(view.Approve{Shown: shown})
		v := w.until("it asks again", func(v *view.View) bool { return v.Proposals[0].Status.Changed != "" })
		if p := v.Proposals[0]; p.ID != shown.ID || p.Decision != nil || !strings.Contains(p.Status.Changed, "$0.344/h") || !strings.Contains(p.Status.Changed, "$0.172/h") {
			w.Errorf("got\n%s", describe(v))
		}
		w.throughout(10*time.Minute, "nothing is bought", nothingBought)
	})
}

func TestTheOperatorPicksAnotherSize(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.do(view.Inflate{Replicas: 1})
		p := w.waiting(apis.ScaleUp)
		if _, err := w.Do(w.Context(), view.Choose{ID: p.ID, Pin: apis.Pin{InstanceType: "Standard_E8as_v5"}}); err == nil {
			w.Error("a size outside the pool was accepted")
		}
		w.do(view.Choose{ID: p.ID, Pin: apis.Pin{InstanceType: d8}})
		v := w.until("it shows the new price", func(v *view.View) bool { return v.Proposals[0].PricePerHour == 0.344 })
		if lost := v.Proposals[0].Launch[0].Ranked[1].Lost; !strings.Contains(lost, "operator chose") {
			w.Errorf("the runner-up lost because %q", lost)
		}
		w.do(view.Approve{Shown: v.Proposals[0]})
		w.until("that size runs the pod", func(v *view.View) bool { return ready(v, "inflate") == 1 && sizes(v) == d8 })
	})
}

func TestBatching(t *testing.T) {
	firstClaim := func(w *world) time.Duration {
		began := time.Now()
		w.until("a claim is made", func(v *view.View) bool { return !nothingBought(v) })
		return time.Since(began)
	}
	t.Run("a lone pod does not wait the whole window", func(t *testing.T) {
		story(t, apis.Guarded, func(w *world) {
			w.do(view.Inflate{Replicas: 1})
			if took := firstClaim(w); took > 500*time.Millisecond {
				w.Errorf("it took %s", took)
			}
		})
	})
	t.Run("a trickle is planned together, and not for ever", func(t *testing.T) {
		story(t, apis.Guarded, func(w *world) {
			for replicas := 2; nothingBought(w.View()); replicas++ {
				w.do(view.Inflate{Replicas: replicas})
				time.Sleep(800 * time.Millisecond)
			}
			if pods := w.happened("proposed", apis.ScaleUp).Proposal.Pods; pods != 14 {
				w.Errorf("the first batch has %d pods, want the 14 of the first 10 s", pods)
			}
		})
	})
}

func TestAKillWhileCreatingClaimsBuysWhatWasApproved(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.only(d4)
		w.deploy("web", "3", "1Gi", 8)
		p := w.waiting(apis.ScaleUp)
		allowed := make(chan struct{}, 3)
		lift := w.Cluster.Intercept(func(r sim.Request) error {
			if r.Verb != "create" || r.Resource != "nodeclaims" {
				return nil
			}
			select {
			case allowed <- struct{}{}:
				return nil
			default:
				return apierrors.NewServiceUnavailable("down")
			}
		})
		w.do(view.Approve{Shown: p})
		w.until("three claims exist", func(v *view.View) bool { return len(claims(v)) == 3 })
		w.restart()
		lift()
		w.until("all run", func(v *view.View) bool { return ready(v, "web") == 8 })
		if done := w.happened("done", apis.ScaleUp); done.ID != p.ID || len(w.Azure.VMs()) != 8 {
			w.Errorf("%s finished with %d VMs", done.ID, len(w.Azure.VMs()))
		}
	})
}

func TestCase03LessMemoryThanPredictedIsBoughtOnce(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d2, d4)
		w.Azure.Misboot(emulator.Quirk{InstanceType: d2, LessMemory: 300 << 20})
		w.deploy("cache", "100m", "4800Mi", 1)
		w.until("it runs on a larger size", func(v *view.View) bool { return ready(v, "cache") == 1 && sizes(v) == d4 })
		time.Sleep(time.Hour)
		if creates := w.Azure.Calls(emulator.CreateVM); len(creates) != 2 || creates[0].Offering.InstanceType != d2 {
			w.Errorf("VMs created: %v", creates)
		}
	})
}

func TestCase05AnUndeclaredTaintBuysNoSecondNode(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		const key = "node.cilium.io/agent-not-ready"
		w.Azure.Misboot(emulator.Quirk{Taints: []corev1.Taint{{Key: key, Value: "true", Effect: corev1.TaintEffectNoExecute}}})
		w.only(d4)
		w.deploy("web", "3", "1Gi", 1)
		node := claims(w.until("a warning names the taint", func(v *view.View) bool { return alerted(v, key) }))[0]
		time.Sleep(time.Minute)
		edit(w, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, func(n *corev1.Node) { n.Spec.Taints = nil })
		w.until("the pod runs", func(v *view.View) bool { return ready(v, "web") == 1 })
		if creates := len(w.Azure.Calls(emulator.CreateVM)); creates != 1 {
			w.Errorf("%d VMs were created", creates)
		}
	})
}

func TestCase31CapacityAheadOfDemandIsKeptForItsTime(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.pool(func(s *karpv1.NodePoolSpec) { s.Limits = karpv1.Limits{"cpu": resource.MustParse("16")} })
		time.Sleep(time.Second)
		force := view.Force{Kind: apis.ScaleUp, Pin: apis.Pin{InstanceType: d8}, Request: apis.Request{Count: 3, KeepFor: metav1.Duration{Duration: 2 * time.Hour}}}
		if _, err := w.Do(w.Context(), force); err == nil || !strings.Contains(err.Error(), "limit") {
			w.Errorf("three D8 under a limit of 16 CPU: %v", err)
		}
		force.Request.Count = 2
		w.do(force)
		w.happened("done", apis.ScaleUp)
		w.throughout(115*time.Minute, "both stay", func(v *view.View) bool { return sizes(v) == d8+" "+d8 && len(v.Proposals) == 0 })
		w.until("they go as empty", nothingBought)
	})
}

func TestCase32UnreadyClaimsNeverPassTheLimit(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		w.pool(func(s *karpv1.NodePoolSpec) { s.Limits = karpv1.Limits{"cpu": resource.MustParse("16")} })
		w.Azure.Misboot(emulator.Quirk{NeverJoins: true})
		w.deploy("web", "3", "1Gi", 0)
		most := 0
		for round := range 20 {
			w.scale("web", int32(1+round*3%8))
			w.throughout(3*time.Minute, "there are at most four claims", func(v *view.View) bool {
				most = max(most, len(claims(v)))
				return most <= 4
			})
		}
		if most != 4 {
			w.Errorf("there were never more than %d claims", most)
		}
	})
}

func TestCase39FinishedPodsCountForNothing(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.only(d4)
		before := claims(w.running("web", "1", 1))[0]
		for i := range 5 {
			w.Cluster.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("job-", i)},
				Spec: corev1.PodSpec{NodeName: before.Name, Containers: []corev1.Container{{Name: "job",
					Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}},
				Status: corev1.PodStatus{Phase: corev1.PodSucceeded}})
		}
		time.Sleep(time.Minute)
		if after := claims(w.View())[0]; len(after.Pods) != len(before.Pods) || after.Requested.MilliCPU != before.Requested.MilliCPU {
			w.Errorf("the node shows %d pods and %dm, want %d and %dm", len(after.Pods), after.Requested.MilliCPU, len(before.Pods), before.Requested.MilliCPU)
		}
		w.scale("web", 3)
		w.until("more fit on the same node", func(v *view.View) bool { return ready(v, "web") == 3 && sizes(v) == d4 })
	})
}

func TestAHugeProposalIsSmallAndTakesFewWrites(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.only(d4)
		time.Sleep(time.Minute)
		before := w.Cluster.Writes("ada")
		for i := range 30_000 {
			w.Cluster.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("job-", i)},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "job",
					Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": *resource.NewMilliQuantity(int64(100+i%50), resource.DecimalSI)}}}},
					NodeSelector: map[string]string{"intent": "apps"}}})
		}
		v := w.until("all are in one proposal", func(v *view.View) bool { return len(v.Proposals) == 1 && v.Proposals[0].Pods == 30_000 })
		var stored apis.Proposal
		w.must(w.api.Get(w.Context(), client.ObjectKey{Name: v.Proposals[0].ID}, &stored))
		data, err := json.Marshal(stored)
		w.must(err)
		nodes := 0
		for _, l := range stored.Spec.Change.Launch {
			nodes += l.Count
		}
		if writes := w.Cluster.Writes("ada") - before; nodes < 1000 || len(data) > 200_000 || writes > 10 {
			w.Errorf("%d nodes take %d bytes and %d writes", nodes, len(data), writes)
		}
	})
}

func TestAnApprovalAboveTheCeilingDoesNotStarveThePool(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		w.do(view.Configure{CeilingPerHour: new(apis.Price(1))})
		w.do(view.Inflate{Replicas: 100})
		w.do(view.Approve{Shown: w.waiting(apis.ScaleUp)})
		w.throughout(10*time.Minute, "nothing is bought", nothingBought)
		w.do(view.Inflate{Replicas: 1})
		w.until("a need under the ceiling is met", func(v *view.View) bool { return ready(v, "inflate") == 1 })
	})
}

func TestARefusedClaimIsReportedAndNotRetriedAtOnce(t *testing.T) {
	story(t, apis.Guarded, func(w *world) {
		lift := w.Cluster.Intercept(func(r sim.Request) error {
			if r.Verb == "create" && r.Resource == "nodeclaims" {
				return apierrors.NewBadRequest("denied by a webhook")
			}
			return nil
		})
		w.do(view.Inflate{Replicas: 1})
		time.Sleep(150 * time.Second)
		if v := w.View(); len(v.History) > 9 || !strings.Contains(v.Pending[0].Reason, "denied by a webhook") {
			w.Errorf("after %d events:\n%s", len(v.History), describe(v))
		}
		lift()
		w.until("the pod runs", func(v *view.View) bool { return ready(v, "inflate") == 1 })
	})
}

func TestAProposalThatAsksAgainIsAnnouncedAgain(t *testing.T) {
	story(t, apis.Supervised, func(w *world) {
		w.only(d4)
		w.deploy("web", "3", "1Gi", 1)
		p := w.waiting(apis.ScaleUp)
		w.only(d8)
		time.Sleep(time.Minute)
		w.do(view.Approve{Shown: p})
		time.Sleep(time.Minute)
		w.log.Lock()
		defer w.log.Unlock()
		if got := strings.Count(w.log.String(), "phase=Waiting"); got != 2 {
			w.Errorf("it was announced %d times, want 2", got)
		}
	})
}
