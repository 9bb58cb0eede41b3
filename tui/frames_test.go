package tui

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/joiner-aks/joiner/engine/view"
)

var frames = map[string]string{
	"overview": "1", "pending": "2", "proposals": "3 j", "claims": "4 G", "nodes": "5 j", "map": "6", "pods": "7", "skus": "8", "pools": "9", "history": "0",
	"proposal": "enter", "progress": "3 G enter", "node": "5 j enter", "fit": "2 w", "help": "5 ?",
	"approve": "j a", "choose": "s down right", "pause": "p", "force-capacity": "9 f", "force-nodes": "5 f",
}

func TestGoldenFrames(t *testing.T) {
	for name, keys := range frames {
		for _, size := range []tea.WindowSizeMsg{{Width: 80, Height: 24}, {Width: 200, Height: 50}} {
			story(t, func(c *console) {
				c.send(size)
				c.keys(keys)
				golden(t, fmt.Sprintf("testdata/%s-%dx%d.txt", name, size.Width, size.Height), c.text())
			})
		}
	}
}

func TestGoldenColours(t *testing.T) {
	for _, theme := range []Theme{Light, Dark} {
		story(t, func(c *console) {
			c.palette = newPalette(theme, termenv.ANSI256)
			golden(t, "testdata/overview-"+string(theme)+".ansi", c.View()+"\n")
		})
	}
}

func TestCase36LoadingIsShownAsLoading(t *testing.T) {
	story(t, func(c *console) {
		for _, key := range "1234567890" {
			c.keys(string(key))
			c.shows("Loading from prod-westus2")
			c.lacks("0 pending")
			c.lacks("Nothing needs you")
		}
		c.keys("p y")
		c.did(view.Suspend{})
		// The first listing is slow, and so is the sorting of it.
		c.slow = true
		c.keys("7")
		c.change(func(v *view.View) { *v = *largeCluster(294, 6982) })
		c.keys("/service-13-")
		c.shows("/service-13-", "working…")
		c.settle()
		c.shows("7 pending", "299 nodes", "51 of 7000")
		c.keys("esc")
		c.settle()
		c.shows(" 7000 ")
	}, func(v *view.View) { *v = view.View{Banner: view.Banner{Context: v.Banner.Context, Loading: true}} })
}

func TestALongListKeepsItsCursorAndMarksWhileItIsSorted(t *testing.T) {
	story(t, func(c *console) {
		c.keys("5 /fleet enter j space")
		c.slow = true
		c.change(func(v *view.View) { v.Nodes = slices.Delete(v.Nodes, 0, 7) })
		time.Sleep(bigRefresh)
		c.keys("space j")
		c.settle()
		c.shows("2099 of 2099", " *fleet-node-00001", " *fleet-node-00002", "› fleet-node-00004")
		c.slow = false
		c.keys("f")
		c.shows("Force out fleet-node-00001, fleet-node-00002")
	}, func(v *view.View) { *v = *largeCluster(2100, 0) })
}

func TestCase37StaleDataIsMarkedWithItsAge(t *testing.T) {
	story(t, func(c *console) {
		c.change(func(v *view.View) { v.Banner.StaleSince, v.Banner.Problem = time.Now(), "401 Unauthorized" })
		time.Sleep(5 * time.Minute)
		for _, keys := range frames {
			c.keys("esc esc 1 g " + keys)
			c.shows("STALE 5m", "401 Unauthorized")
		}
		c.keys("esc esc 1 g a")
		c.shows("how the cluster was 5m ago")
		c.change(func(v *view.View) { v.Banner.StaleSince, v.Banner.Problem = time.Time{}, "" })
		c.lacks("STALE")
		c.lacks("how the cluster was")
	})
}

func TestCase38StateNeedsNoColour(t *testing.T) {
	story(t, func(c *console) {
		c.keys("5 space")
		c.shows("[Nodes]", " *aks-default-b9q4z", "› aks-default-m3n8c", "● Ready", "✗ Draining", "↑ Booting")
		if frame := c.View(); strings.Contains(frame, "38;") || strings.Contains(frame, "48;") {
			t.Errorf("a colourless frame has colour: %q", frame)
		}
		c.keys("esc p")
		c.shows("[ Cancel ]")
	})
}

func TestCase38TextCanBeReadOnItsBackground(t *testing.T) {
	luminance := func(colour int) float64 {
		r, g, b := termenv.ConvertToRGB(termenv.ANSI256Color(colour)).LinearRgb()
		return 0.2126*r + 0.7152*g + 0.0722*b + 0.05
	}
	const white, black = 231, 16
	for role := dim; role <= spot; role++ {
		ink := inks[role]
		for _, on := range []struct {
			ink, paper int
			least      float64
		}{{ink.light, white, 4.5}, {ink.dark, black, 4.5}, {ink.either, white, 3}, {ink.either, black, 3}} {
			a, b := luminance(on.ink), luminance(on.paper)
			if contrast := math.Max(a, b) / math.Min(a, b); role != faint && contrast < on.least {
				t.Errorf("colour %d on %d has contrast %.1f", on.ink, on.paper, contrast)
			}
		}
	}
	for _, theme := range []Theme{Auto, Light, Dark} {
		if got := newPalette(theme, termenv.TrueColor).paint(text(plain, "x")); got != "x" {
			t.Errorf("plain text in theme %s is %q, not in the terminal's own foreground", theme, got)
		}
	}
}

func TestCase39ANodeShowsWhatItsLivePodsRequest(t *testing.T) {
	story(t, func(c *console) {
		c.keys("5 enter")
		c.shows("1 of 3.86 requested", "─ 1 pod ─")
	}, func(v *view.View) {
		v.Nodes = []*view.Node{node("default-a", "Standard_D4s_v5", 4, 0.192, shape("shop", "web", 1000, gi))}
	})
}

func TestEachReasonForAnEmptyListLooksDifferent(t *testing.T) {
	for phrase, edit := range map[string]func(*view.Banner){
		"No pod is waiting":                func(*view.Banner) {},
		"Loading from":                     func(b *view.Banner) { b.Loading = true },
		"Forbidden: ana may not list pods": func(b *view.Banner) { b.Forbidden = []string{"pods"} },
		"does not serve pods":              func(b *view.Banner) { b.Missing = []string{"pods"} },
		"Disconnected":                     func(b *view.Banner) { b.StaleSince = time.Now() },
	} {
		story(t, func(c *console) {
			c.keys("2")
			c.shows(phrase)
		}, func(v *view.View) { v.Pending = nil; edit(&v.Banner) })
	}
	story(t, func(c *console) {
		c.keys("2 /nothing enter")
		c.shows("No row passes the filter", "0 of 2")
	})
}

func pauseOf(s view.Scope) view.Pause {
	p := view.Pause{Scope: s, By: "bo", Reason: "INC-42"}
	p.At.Time = ago(3 * time.Minute)
	return p
}

func TestPausesAndHoldsAreInEveryFrame(t *testing.T) {
	for _, keys := range frames {
		story(t, func(c *console) {
			c.keys(keys)
			c.shows("7 pending", "PAUSED", "by bo 3m ago: INC-42", "7 pods for 6m", "HOLDING", "limits of default", "Azure retail, 1999-12-31")
		}, func(v *view.View) {
			v.Banner.Pauses, v.Banner.Holds = []view.Pause{pauseOf(view.Scope{})}, []string{"limits of default"}
		})
	}
}

func TestUnknownPricesAreNeverZero(t *testing.T) {
	story(t, func(c *console) {
		c.shows("≥$1.193/h", "unknown")
		c.lacks("$0.000")
	}, func(v *view.View) {
		p := v.Proposals[0]
		v.Banner.Unpriced, p.PricePerHour, p.CeilingPerHour, p.Launch[0].PricePerHour = 1, 0, 0, 0
	})
}

func TestASmallTerminalSaysSoAndConfirmsNothing(t *testing.T) {
	story(t, func(c *console) {
		c.keys("a")
		c.send(tea.WindowSizeMsg{Width: 40, Height: 10})
		c.keys("y")
		c.shows("too small", "60x18")
		c.did()
	})
}

func TestLinksLeadFromPodToProposalToClaim(t *testing.T) {
	story(t, func(c *console) {
		c.keys("2 enter")
		c.shows("─ pod default/inflate", "The engine's answer")
		c.keys("enter")
		c.shows("─ proposal s-7c21d")
		c.keys("3 G enter enter")
		c.shows("─ nodeclaim default-x7k2p")
		c.change(func(v *view.View) {
			n := *v.Nodes[5]
			n.Name, n.Status = "aks-default-x7k2p", view.Ready
			v.Nodes = slices.Insert(v.Nodes[:5], 4, &n)
		})
		c.keys("enter")
		c.shows("─ node aks-default-x7k2p", "● Ready")
		c.keys("y")
		c.shows("name: aks-default-x7k2p")
		c.keys("esc c")
		if got := c.terminal.String(); got != ansi.SetSystemClipboard("aks-default-x7k2p") {
			t.Errorf("copying sent %q", got)
		}
	})
}

func TestSortingAndFiltering(t *testing.T) {
	for keys, first := range map[string]string{
		"5 P": "aks-default-p5t1w", "5 P P": "aks-default-b9q4z", "5 A": "default-x7k2p", "5 ctrl+z": "aks-default-r8d2k",
		"5 /SPOT": "aks-default-p5t1w", "5 /!default": "aks-system-vmss0", "5 /^aks.*c$": "aks-default-m3n8c", "5 /m3n(": "aks-default-m3n8c",
		"5 /-l space claim=default-r8d2k": "aks-default-r8d2k", ":no space system enter": "aks-system-vmss0", "5 jjj": "aks-default-r8d2k",
		"6 l": "aks-default-m3n8c", "6 z G": "aks-default-p5t1w",
	} {
		story(t, func(c *console) {
			c.keys(keys)
			if got := c.screen().subject().node; got == nil || got.Name != first {
				t.Errorf("after %q the cursor is not on %s:\n%s", keys, first, c.text())
			}
		})
	}
}

func TestTheTerminalsAnswerPicksTheThemeAndPressesNoKey(t *testing.T) {
	for answer, theme := range map[string]Theme{"11;rgb:ffff/ffff/ffff": Light, "11;rgb:1e/1e/2e": Dark} {
		story(t, func(c *console) {
			c.profile = termenv.ANSI256
			before := c.text()
			c.send(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune("]"), Alt: true})
			c.keys(answer[:9] + " " + answer[9:] + " ctrl+g")
			if *c.palette != *newPalette(theme, termenv.ANSI256) || c.text() != before {
				t.Errorf("%s did not just choose %s:\n%s", answer, theme, c.text())
			}
		})
	}
}

func TestTheBellRingsOnceWhenAProposalStartsToWait(t *testing.T) {
	story(t, func(c *console) {
		c.change(func(v *view.View) { v.Proposals = append(v.Proposals, scaleUp("unheard")) })
		c.opts.Bell = true
		c.change(func(v *view.View) { v.Proposals = append(v.Proposals, scaleUp("heard")) })
		c.change(func(*view.View) {})
		if got := c.terminal.String(); got != "\a" {
			t.Errorf("the terminal got %q", got)
		}
	})
}

func TestALabelFilterOutlastsNewData(t *testing.T) {
	story(t, func(c *console) {
		c.keys("5 /-l space claim=default-r8d2k enter")
		c.change(func(*view.View) {})
		c.shows("aks-default-r8d2k")
		c.lacks("aks-default-m3n8c")
	})
}

func TestPauseAndResumeTakeAKindOrRefuseIt(t *testing.T) {
	story(t, func(c *console) {
		drift := view.Scope{Kind: "drift"}
		c.keys(":pause space drift enter y")
		c.did(view.Suspend{Scope: drift})
		c.keys(":pause space drfit enter y :resume space drift enter y")
		c.did()
		c.change(func(v *view.View) { v.Banner.Pauses = []view.Pause{pauseOf(view.Scope{Pool: "gpu"}), pauseOf(drift)} })
		c.keys("esc :resume space drift enter y")
		c.did(view.Resume{Scope: drift})
	})
}

func TestAKeyOnARowThatNamesAProposalMeansNoOther(t *testing.T) {
	for _, row := range []string{"5 /x7k2p enter", "0 /patch enter"} {
		story(t, func(c *console) {
			c.change(func(v *view.View) { v.Proposals = v.Proposals[1:] })
			c.keys(row + " a")
			c.shows("Proposal d-90e3f is running")
			c.keys("x")
			c.shows("Stop d-90e3f")
		})
	}
}

func TestForceSaysWhyItCannotServeTheSelection(t *testing.T) {
	for keys, says := range map[string]string{
		"2 /train enter f":               "would get it no node: needs 400 CPU",
		"9 space space f":                "one row at a time",
		"5 g space space /m3n8c enter f": "hides some marked rows",
	} {
		story(t, func(c *console) {
			c.keys(keys)
			c.shows(says)
			c.keys("y")
			c.did()
		})
	}
}

func TestManyGuardsAndWarningsLeaveTheOutageInSight(t *testing.T) {
	story(t, func(c *console) {
		c.send(tea.WindowSizeMsg{Width: 80, Height: 24})
		many := slices.Repeat([]string{"pod shop/web-1 has the annotation karpenter.sh/do-not-disrupt"}, 15)
		c.engine.preview = view.Preview{Change: &c.view.Proposals[1].Change, Guards: many, Warnings: many}
		c.keys("5 f")
		c.shows("14 more below", "Outage")
	})
}

func TestQuittingInATinyTerminalStillAsks(t *testing.T) {
	story(t, func(c *console) {
		c.change(func(v *view.View) { v.Banner.Leaving = "nothing will launch nodes" })
		c.send(tea.WindowSizeMsg{Width: 50, Height: 24})
		c.keys("q")
		c.shows("to answer a question")
		c.send(tea.WindowSizeMsg{Width: 80, Height: 24})
		c.shows("nothing will launch nodes")
	})
}
