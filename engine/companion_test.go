package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

var (
	askForAll    = view.SetPreset{Preset: "supervised"}
	replaceFirst = view.Force{Kind: apis.Replacement, Request: view.Request{Nodes: []string{"aks-default-first"}}}
)

func (j *besideJoiner) explains(workload, reason string) *view.View {
	j.b.Helper()
	return j.shows(workload+" pending with "+reason, func(v *view.View) bool {
		return slices.ContainsFunc(v.Pending, func(g view.Pending) bool { return g.Workload == workload && strings.Contains(g.Reason, reason) })
	})
}

func (j *besideJoiner) asks() *view.Proposal {
	j.b.Helper()
	return j.shows("a proposal", func(v *view.View) bool { return len(v.Proposals) == 1 && !v.Proposals[0].Advice }).Proposals[0]
}

func TestCompanionLooksWithoutWriting(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		j := b.start(engine.Console)
		if banner := j.View().Banner; banner.Role != view.Companion || !strings.Contains(banner.InCharge, "Karpenter: it has marked NodePool default") {
			b.Errorf("the banner is %+v", banner)
		}
		j.alerts("due to expire")
		b.deploy("big", 1, "12", nil)
		j.explains("default/big", "needs a new node in pool default")
		b.addClaim("default-theirs", "Standard_D32as_v5")
		j.explains("default/big", "waits for NodeClaim default-theirs")
		time.Sleep(time.Minute)
		why, err := j.Why(b.Context(), view.Ref{Type: view.ClaimRef, Name: "default-theirs"})
		if b.must(err); why.Launch == nil || !slices.ContainsFunc(why.Launch.Ranked, func(c view.Candidate) bool { return c.InstanceType == "Standard_D16as_v5" }) ||
			!strings.Contains(fmt.Sprint(why.Details), "would cost") {
			b.Errorf("the size is explained as %+v", why)
		}
		preview, err := j.Preview(b.Context(), view.Suspend{For: 11 * time.Hour})
		if b.must(err); !strings.Contains(fmt.Sprint(preview.Warnings), "expires nodes whatever is held: aks-default-first") {
			b.Errorf("a pause warns of %q", preview.Warnings)
		}
		_, err = j.Preview(b.Context(), replaceFirst)
		b.must(err)
		if j.quit(); b.Writes(j.user) > 0 {
			b.Errorf("looking sent %d writes", b.Writes(j.user))
		}
	})
}

func TestCompanionAdvisesAConsolidationThatKarpenterMissed(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		b.must(b.api.Patch(b.Context(), b.original, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"disruption":{"consolidateAfter":"0s"}}}`))))
		j := b.start(engine.Console)
		advice := j.alerts("Advice: Replace").Proposals[0]
		j.ends(j.do(view.Approve{Shown: advice}), apis.Done)
		if b.expectTidy(); len(b.claims()) != 1 || b.claims()[0].Name == "default-first" {
			b.Errorf("the claims are %v", b.claims())
		}
	})
}

func TestCompanionNamesAStallingClaimAndAnUnknownSize(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		b.must(b.kubelets.Join(b.Context(), b.machine("foreign", "Standard_D2as_v5", map[string]string{corev1.LabelInstanceTypeStable: "m5.large"})))
		b.must(b.api.Patch(b.Context(), b.machine("aks-default-first", "Standard_D2as_v5", nil),
			client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"node.kubernetes.io/instance-type":"m5.2xlarge"}}}`))))
		b.refuses.Store(true)
		b.addClaim("default-stuck", "Standard_D2as_v5")
		b.deploy("big", 1, "12", nil)
		j := b.start(engine.Console)
		j.explains("default/big", "stalled by NodeClaim default-stuck")
		j.alerts("stalls Karpenter in every pool")
		if v := j.alerts("lacks 1 size in use, such as m5.2xlarge"); v.Banner.Unpriced < 2 {
			b.Errorf("%d nodes have no price", v.Banner.Unpriced)
		}
	})
}

func TestCompanionGoesOnWithoutAKindThatItMayNotList(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		b.Deny(func(r sim.Request) bool {
			return strings.HasPrefix(r.User, "joiner") && r.Resource == "poddisruptionbudgets"
		})
		j := b.start(engine.Console)
		if v := j.alerts("may not list poddisruptionbudgets, so the nodes view"); len(v.Nodes) != 1 || v.Banner.Pods != 2 {
			b.Errorf("the rest of the view has %d nodes and %d pods", len(v.Nodes), v.Banner.Pods)
		}
		j.do(view.Suspend{For: time.Minute})
		b.expectHeld("default")
		time.Sleep(62 * time.Second)
		b.expectReleased("default")
		j.do(askForAll)
		j.alerts("NOT held as asked: ask mode needs proposals")
		b.expectReleased("default")
	})
}

func TestCompanionHoldsLaterPoolsAndShoutsAtARevert(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		j := b.start(engine.Console)
		j.do(view.Suspend{})
		b.addPool("later")
		time.Sleep(time.Second)
		b.expectHeld("later")
		pool := b.pool("default")
		pool.Spec, pool.Annotations = b.original.Spec, b.original.Annotations
		b.must(b.api.Update(b.Context(), pool))
		j.alerts("Something undid the hold on pool default")
		b.expectHeld("default")
		j.quit()
		b.expectHeld("default") // a pause outlasts the console
		b.addPool("last")
		b.start(engine.Console).alerts("Pool last is not held although it is paused")
		b.resume()
		b.expectReleased("default")
		b.expectReleased("later")
	})
}

func TestCompanionShowsWhatATimedPauseLeavesBehind(t *testing.T) {
	for kind, alert := range map[apis.Kind]string{"": "Scale-up is still held in pool default", apis.Drift: "would recur in a year"} {
		besideKarpenter(t, func(b *beside) {
			j := b.start(engine.Command)
			j.do(view.Suspend{Scope: apis.Scope{Kind: kind}, For: time.Minute})
			j.quit()
			b.start(engine.Console).alerts(alert)
			b.resume()
			b.expectReleased("default")
		})
	}
}

func TestCompanionLaunchesOnlyWhatIsApprovedWithAWellFormedClaim(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		j := b.start(engine.Console)
		j.do(askForAll)
		b.expectHeld("default")
		b.deploy("big", 1, "12", nil)
		p := j.asks()
		if time.Sleep(5 * time.Minute); len(b.claims()) != 1 {
			b.Fatal("a claim was made without approval")
		}
		j.ends(j.do(view.Approve{Shown: p}), apis.Done)
		claim := slices.DeleteFunc(b.claims(), func(c karpv1.NodeClaim) bool { return c.Name == "default-first" })[0]
		if claim.Labels[karpv1.NodePoolLabelKey] != "default" || claim.Labels["example.com/othernodeclass"] != "default" || claim.Labels["team"] != "shop" ||
			claim.Annotations[karpv1.NodePoolHashAnnotationKey] != "theirs" || claim.Annotations[karpv1.NodePoolHashVersionAnnotationKey] != "v9" ||
			claim.OwnerReferences[0].UID != b.original.UID || claim.Spec.Resources.Requests.Cpu().Value() != 12 || *claim.Spec.ExpireAfter.Duration != 10*time.Hour {
			b.Errorf("the claim is %+v", claim)
		}
		b.expectTidy()
		b.expectHeld("default")
		if i := slices.IndexFunc(j.View().Nodes, func(n *view.Node) bool { return n.Drift != "" }); i >= 0 {
			b.Errorf("a node is shown as drifted: %s", j.View().Nodes[i].Drift)
		}
	})
}

func TestCompanionWithdrawsAClaimThatCannotLaunch(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		b.refuses.Store(true)
		j, began := b.start(engine.Command), time.Now()
		j.ends(j.do(replaceFirst), apis.Failed)
		if claims := b.claims(); len(claims) != 1 || claims[0].Name != "default-first" || time.Since(began) > 5*time.Second {
			b.Errorf("after %s the claims are %v", time.Since(began), claims)
		}
		b.expectTidy()
	})
}

func TestCompanionReleasesAskModeOnQuitUnlessKept(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		b.deploy("big", 1, "12", nil)
		j := b.start(engine.Console)
		j.do(askForAll)
		p := j.asks()
		j.quit()
		b.expectReleased("default")

		j = b.start(engine.Console)
		j.ends(p.ID, apis.Withdrawn)
		j.alerts("Ask mode is set for pool default but not in force")
		j.do(askForAll)
		j.do(view.KeepHolds{})
		j.quit()
		b.expectHeld("default")
	})
}

func TestCompanionCrashLeavesAHoldThatShowsAndClears(t *testing.T) {
	for name, clear := range map[string]func(*beside){
		"resume": (*beside).resume,
		"a console that quits before the Lease has run out": func(b *beside) {
			j := b.start(engine.Console)
			j.do(askForAll)
			j.quit()
		},
	} {
		t.Run(name, func(t *testing.T) {
			besideKarpenter(t, func(b *beside) {
				j := b.start(engine.Console)
				j.do(askForAll)
				time.Sleep(5 * time.Second)
				j.kill()
				if holds := b.start(engine.Console).View().Banner.Holds; len(holds) != 1 || !strings.HasPrefix(holds[0], "scale-up") {
					b.Errorf("the first view shows %q", holds)
				}
				clear(b)
				b.expectReleased("default")
			})
		})
	}
}

func TestCompanionRunKeepsAskModeGoing(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		run := b.start(engine.Headless)
		console := b.start(engine.Console)
		console.do(askForAll)
		time.Sleep(time.Second)
		var patches atomic.Int32
		b.Intercept(func(r sim.Request) error {
			if r.IsWrite() && r.Resource == "nodepools" {
				patches.Add(1)
			}
			return nil
		})
		console.quit()
		b.resume()
		b.deploy("big", 1, "12", nil)
		run.asks()
		if b.expectHeld("default"); patches.Load() > 0 {
			b.Error("the hold was let go for a moment")
		}
	})
}

func TestCompanionPausesThroughRunForAnOperatorWhoMayOnlyDecide(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		j := b.start(engine.Command)
		b.Deny(func(r sim.Request) bool { return r.User == j.user && r.IsWrite() && r.Group != apis.GroupVersion.Group })
		if _, err := j.Do(b.Context(), view.Suspend{}); !strings.Contains(fmt.Sprint(err), "pools could not be changed") {
			b.Errorf("with nobody to hold Karpenter, the answer is %v", err)
		}
		b.start(engine.Headless)
		time.Sleep(time.Second)
		b.Intercept(func(r sim.Request) error {
			if r.IsWrite() && r.Resource == "nodepools" {
				time.Sleep(3 * time.Second)
			}
			return nil
		})
		j.do(view.Resume{})
		b.expectReleased("default")
	})
}

// killAtEachStep kills a console after its first write for an intent, on a new cluster after its second, and so on.
func killAtEachStep(t *testing.T, atLeast int32, prepare func(*beside) view.Intent, check func(*beside)) {
	for step, killed := int32(1), true; killed && !t.Failed(); step++ {
		besideKarpenter(t, func(b *beside) {
			intent := prepare(b)
			j := b.start(engine.Console)
			j.dieAfter(step)
			_, _ = j.Do(b.Context(), intent) // it fails if the kill comes first
			for end := time.Now().Add(3 * time.Minute); !j.dead.Load() && time.Now().Before(end); {
				time.Sleep(time.Second)
			}
			if killed = j.dead.Load(); !killed && step <= atLeast {
				b.Errorf("it took only %d writes", step-1)
			}
			j.kill()
			if check(b); b.Failed() {
				b.Logf("it was killed after write %d", step)
			}
		})
	}
}

func TestCompanionKilledAtEachStepOfAHold(t *testing.T) {
	killAtEachStep(t, 3, func(b *beside) view.Intent {
		b.addPool("other")
		return view.Suspend{}
	}, func(b *beside) {
		run := b.start(engine.Headless)
		time.Sleep(20 * time.Second)
		b.expectHeld("default")
		b.expectHeld("other")
		run.quit()
		b.resume()
		b.expectReleased("default")
		b.expectReleased("other")
	})
}

func TestCompanionKilledAtEachStepOfAResume(t *testing.T) {
	killAtEachStep(t, 3, func(b *beside) view.Intent {
		b.addPool("other")
		b.start(engine.Command).do(view.Suspend{})
		return view.Resume{}
	}, func(b *beside) {
		b.resume()
		b.expectReleased("default")
		b.expectReleased("other")
	})
}

func TestCompanionKilledAtEachStepOfAReplacement(t *testing.T) {
	killAtEachStep(t, 8, func(b *beside) view.Intent {
		b.Intercept(func(r sim.Request) error {
			if r.Verb == "delete" && r.Name == "default-first" && !slices.ContainsFunc(b.claims(), func(c karpv1.NodeClaim) bool {
				return c.Name != r.Name && c.StatusConditions().IsTrue(karpv1.ConditionTypeInitialized)
			}) {
				b.Error("the node went before its replacement was ready")
			}
			return nil
		})
		return replaceFirst
	}, func(b *beside) {
		b.resume()
		b.expectTidy()
		if claims := b.claims(); len(claims) != 1 || claims[0].Name == "default-first" || claims[0].Annotations[apis.ShieldAnnotation] != "" {
			b.Errorf("the claims are %v", claims)
		}
	})
}

func TestCompanionTellsOfCapacityThatIsKeptPastItsTime(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		j := b.start(engine.Command)
		force := view.Force{Kind: apis.ScaleUp, Request: view.Request{Count: 1}}
		force.Request.KeepFor.Duration = 2 * time.Minute
		j.ends(j.do(force), apis.Done)
		j.quit()
		b.start(engine.Console).alerts("still has a taint or do-not-disrupt of joiner's")
		b.resume()
		b.expectTidy()
	})
}

func TestClusterAutoscalersNodesAndRivalryAreShown(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		nodes := b.addAgentPool("apps", 1)
		b.deploy("either", 5, "3", nil)
		b.deploy("large", 1, "12", nil)
		b.deploy("pinned", 2, "3", map[string]string{aks.LabelAgentPool: "apps"})
		v := b.start(engine.Console).alerts("Both a NodePool and Cluster Autoscaler (agent pool apps) could buy a node for default/either")
		if text := fmt.Sprint(v.Alerts); strings.Count(text, "Both") != 1 {
			b.Errorf("the alerts are %s", text)
		}
		if n := v.Nodes[0]; n.Name != nodes[0] || n.Owner != "Cluster Autoscaler, agent pool apps" {
			b.Errorf("%s belongs to %q", n.Name, n.Owner)
		}
		b.Deny(func(r sim.Request) bool { return r.Resource == "configmaps" })
		j := b.start(engine.Console)
		j.alerts("cannot tell which nodes Cluster Autoscaler owns")
		j.ends(j.do(view.Force{Kind: apis.ScaleUp}), apis.Done)
	})
}

func TestMigrationKilledAtEachStepMovesEachPodOnce(t *testing.T) {
	var nodes []string
	var evictions atomic.Int32
	killAtEachStep(t, 15, func(b *beside) view.Intent {
		b.must(b.api.DeleteAllOf(b.Context(), &karpv1.NodeClaim{}))
		nodes = b.addAgentPool("apps", 2)
		time.Sleep(time.Minute)
		evictions.Store(0)
		b.InterceptReply(func(r sim.Request) error {
			if r.Subresource == "eviction" {
				evictions.Add(1)
			}
			return nil
		})
		return view.Force{Kind: apis.Migration, Request: view.Request{Nodes: nodes, Batch: 1}}
	}, func(b *beside) {
		j := b.start(engine.Command)
		j.Attend()
		j.shows("no open proposal", func(v *view.View) bool { return len(v.Proposals) == 0 })
		if b.expectTidy(nodes...); evictions.Load() != 2 || len(b.claims()) > 2 {
			b.Errorf("two pods took %d evictions and %d nodes", evictions.Load(), len(b.claims()))
		}
	})
}
