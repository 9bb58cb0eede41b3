package tui

import (
	"context"
	"errors"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

func TestTheFirstScreenApprovesWithAThenY(t *testing.T) {
	story(t, func(c *console) {
		c.shows("7 pending", "Standard_D8als_v6", "press  a ")
		c.keys("a")
		c.shows("Cluster   sandbox", "6 pods placed", "+$0.322/h", "$235/month", "Ceiling   $0.344/h", "[ Cancel ]")
		c.keys("enter")
		c.did()
		c.keys("ay")
		c.did(view.Approve{Shown: c.view.Proposals[0]})
	}, sandbox)
}

func TestAProposalThatArrivesLaterTakesAnUntouchedCursor(t *testing.T) {
	story(t, func(c *console) {
		p := scaleUp("late")
		c.change(func(v *view.View) { v.Proposals = append(v.Proposals, p) })
		c.keys("a y")
		c.did(view.Approve{Shown: p})
	}, func(v *view.View) { v.Proposals = v.Proposals[2:] })
}

func TestADialogAnswersForWhatItShowed(t *testing.T) {
	story(t, func(c *console) {
		shown := c.view.Proposals[0]
		c.keys("a")
		c.change(func(v *view.View) {
			v.Proposals[0] = scaleUp(shown.ID)
			v.Proposals[0].Revision, v.Proposals[0].PricePerHour = 3, 9
		})
		c.shows("has changed since", "+$0.322/h")
		c.keys("y")
		c.did(view.Approve{Shown: shown})
	})
}

func TestAKeyMeantForAVanishedRowDoesNothing(t *testing.T) {
	story(t, func(c *console) {
		c.change(func(v *view.View) { v.Proposals = v.Proposals[1:] })
		c.keys("a")
		c.shows("has just gone")
		time.Sleep(reactionTime)
		c.keys("x y")
		c.did(view.Reject{Shown: c.view.Proposals[0]})
	})
}

func TestMarkedProposalsAreApprovedTogether(t *testing.T) {
	story(t, func(c *console) {
		c.keys("3 space space a")
		c.shows("Approve 2 proposals", "+$0.018/h", "8 pods", "every replica")
		c.keys("down right down ok enter y")
		c.did(view.Approve{Shown: c.view.Proposals[0], SurgeFirst: true, Reason: "ok"}, view.Approve{Shown: c.view.Proposals[1], SurgeFirst: true, Reason: "ok"})
		c.lacks("marked")
	})
}

func TestAnotherSizeShowsItsPriceBeforeItIsChosen(t *testing.T) {
	story(t, func(c *console) {
		c.keys("s down d8as_v5 down right right")
		c.shows("$0.069/h spot")
		c.keys("y")
		c.did(view.Choose{ID: "s-7c21d", Pin: view.Pin{InstanceType: "Standard_D8as_v5", CapacityType: "spot"}})
		c.keys("s down nonsense enter y")
		c.shows("no size nonsense")
		c.did()
	})
}

func TestPauseAndResume(t *testing.T) {
	story(t, func(c *console) {
		c.keys("p y")
		c.did(view.Suspend{})
		c.keys("p down right down right down 45m down yes space sir enter y")
		s := view.Scope{Kind: view.Disruption, Pool: "default"}
		c.did(view.Suspend{Scope: s, For: 45 * time.Minute, Reason: "yes sir"})
		c.keys("p down down down -5m enter y")
		c.shows("give the time as")
		c.change(func(v *view.View) { v.Banner.Pauses = []view.Pause{pauseOf(s)} })
		c.keys("esc p y p down right y")
		c.did(view.Resume{}, view.Resume{Scope: s})
	})
}

func TestAnEarlyYStandsOnlyIfThePreviewHasNoWarning(t *testing.T) {
	story(t, func(c *console) {
		c.slow = true
		c.keys("py")
		c.settle()
		c.did(view.Suspend{})
		c.engine.preview.Warnings = []string{"node a expires during the pause"}
		c.keys("py")
		c.settle()
		c.did()
		c.shows("node a expires", "Not done yet")
		c.keys("y")
		c.settle()
		c.did(view.Suspend{})
	})
}

func TestForceFollowsTheSelection(t *testing.T) {
	story(t, func(c *console) {
		up, down := c.view.Proposals[0], c.view.Proposals[1]
		one := view.Request{Pool: "default", Count: 1}
		one.KeepFor.Duration = 30 * time.Minute
		c.change(func(v *view.View) { v.Pending[1].Stuck = false })
		for _, step := range []struct {
			keys string
			want view.Intent
		}{
			{"f y", view.Approve{Shown: up, Now: true}},
			{"2 f y", view.Approve{Shown: up, Now: true}},
			{"2 j f y", view.Force{Kind: view.ScaleUp, Shown: &up.Change}},
			{"9 f y", view.Force{Kind: view.ScaleUp, Request: one, Shown: &up.Change}},
			{"8 j f y", view.Force{Kind: view.ScaleUp, Request: one, Pin: view.Pin{InstanceType: "Standard_D8ls_v5"}, Shown: &up.Change}},
			{"5 f y", view.Force{Kind: view.Consolidation, Request: view.Request{Nodes: []string{"aks-default-b9q4z"}}, Shown: &down.Change}},
			{"5 j space space f down right y", view.Force{Kind: view.Replacement, Request: view.Request{Nodes: []string{"aks-default-m3n8c", "aks-default-p5t1w"}}, Shown: &down.Change}},
		} {
			c.keys(step.keys)
			c.did(step.want)
		}
	})
}

func TestGuardsTakeATypedWord(t *testing.T) {
	story(t, func(c *console) {
		c.engine.preview.Guards = []string{"PodDisruptionBudget shop/cart"}
		c.keys("5 f y y enter ctrl+u")
		c.send(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(overrideWord), Paste: true})
		c.keys("enter")
		c.shows("PodDisruptionBudget shop/cart", "Type override")
		c.did()
		c.keys("override enter")
		c.did(view.Force{Kind: view.Consolidation, Request: view.Request{Nodes: []string{"aks-default-b9q4z"}, Override: true}, Shown: &c.view.Proposals[1].Change})
	})
}

func TestRefusalsAreShown(t *testing.T) {
	story(t, func(c *console) {
		c.engine.refuse = errors.New("ana may not patch proposals")
		c.keys("a y")
		c.shows("✗ ana may not patch proposals")
		c.keys("5 f")
		c.engine.refuse = nil
		c.keys("y")
		c.shows("Cannot    ana may not")
		c.did()
	})
}

func TestModes(t *testing.T) {
	story(t, func(c *console) {
		c.keys("m y m down right y 9 m down right down right right y")
		c.did(view.SetPreset{Preset: "supervised"}, view.SetPreset{Preset: "auto"}, view.SetMode{Scope: view.Scope{Kind: view.ScaleUp, Pool: "default"}, Mode: "auto"})
	})
}

func TestTheFirstActionOffersToInstall(t *testing.T) {
	story(t, func(c *console) {
		c.keys("p")
		c.shows("Install joiner's two CRDs")
		c.keys("y")
		c.did(view.Install{})
		c.keys("y p y")
		c.did(view.Suspend{}, view.Suspend{})
	}, func(v *view.View) { v.Banner.Installed = false })
}

func TestFastInflatePressesAddUp(t *testing.T) {
	story(t, func(c *console) {
		c.slow = true
		c.keys("+ +++ -")
		c.settle()
		c.keys("+")
		c.settle()
		c.did(view.Inflate{Replicas: 7}, view.Inflate{Replicas: 9}, view.Inflate{Replicas: 10})
	}, sandbox, func(v *view.View) { v.Banner.Inflate = 6 })
}

func TestInflateOnARealClusterAsksAndCleansUp(t *testing.T) {
	story(t, func(c *console) {
		c.keys("+++")
		c.shows("Scale inflate on prod-westus2", "0 → 3")
		c.did()
		c.keys("y q")
		c.shows("clean up")
		c.keys("y")
		c.did(view.Inflate{Replicas: 3}, view.Inflate{})
		if !c.exited {
			t.Error("the console did not quit")
		}
	})
}

func TestQuittingSaysWhatStopsAndOffersToKeepHolds(t *testing.T) {
	leading := func(v *view.View) {
		v.Banner.Leaving, v.Banner.Holds = "nothing will launch nodes", []string{"limits of default"}
	}
	for keys, want := range map[string][]view.Intent{"y": nil, "down right y": {view.KeepHolds{}}, "ctrl+c": nil} {
		story(t, func(c *console) {
			c.keys("ctrl+c")
			c.shows("nothing will launch nodes")
			asked := !c.exited
			c.keys(keys)
			if c.did(want...); !asked || !c.exited {
				t.Errorf("%s: asked %v, quit %v", keys, asked, c.exited)
			}
		}, leading)
	}
	story(t, func(c *console) {
		if c.keys("q"); !c.exited {
			t.Error("the sandbox asked before quitting")
		}
	}, leading, sandbox)
}

func TestTheSandboxTeachesTheNextKey(t *testing.T) {
	story(t, func(c *console) {
		c.shows("press  + ")
		c.change(func(v *view.View) { v.Banner.Inflate = 1 })
		for _, s := range scenes {
			c.shows("press  " + s.key + " ")
			c.shows("for pods)")
			c.keys(s.key)
			c.did(s.scene)
			time.Sleep(time.Minute)
		}
		c.shows("press  p ")
	}, sandbox, func(v *view.View) { v.Proposals, v.Banner.Pending = nil, 0 })
}

func TestSwitchingContextDropsAllThatBelongedToTheLast(t *testing.T) {
	story(t, func(c *console) {
		other := newEngine(busyCluster())
		other.view.Banner.Context = "staging"
		c.opts.Contexts = []string{"broken", "prod-westus2", "staging"}
		c.opts.Switch = func(_ context.Context, name string) (view.Source, error) {
			if name == "broken" {
				return nil, errors.New("no route to host")
			}
			return other, nil
		}
		c.keys(":ctx enter enter")
		c.shows("Still on prod-westus2: no route to host")
		c.slow = true
		c.keys("G enter 1 a")
		c.settle()
		c.keys("y")
		c.settle()
		c.shows("staging")
		if c.did(); len(other.done) > 0 {
			t.Errorf("a dialog about prod-westus2 did %v on staging", other.done)
		}
	})
}
