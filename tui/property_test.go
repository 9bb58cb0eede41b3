package tui

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"
	"pgregory.net/rapid"

	"github.com/joiner-aks/joiner/engine/view"
)

var awkward = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"\x1b[2J", "\x1b]0;title\a", "\x1b[5m", "\u009b31m", "\r", "\n", "\b", "\t", "\u202e", "\xff", "日本語のノード", "👩‍👩‍👧", "🇸", "1", "\ufe0f", "e\u0301", " ", strings.Repeat("long", 70),
}), 0, 5), func(parts []string) string { return strings.Join(parts, "") })

var anyKey = rapid.OneOf(
	rapid.SampledFrom(slices.Concat(slices.Collect(func(yield func(string) bool) {
		for _, b := range keyMap() {
			for _, key := range b.keys {
				yield(key)
			}
		}
	}), []string{"backspace", "ctrl+u", "ctrl+c", "n"})),
	rapid.SampledFrom([]string{"a", "x", "f", "p", "s", "y", "enter", "esc", "tab", "down", "right"}))

// anyPhrase is what single keys would never spell.
var anyPhrase = rapid.SampledFrom([]string{"/-l space app=web enter", "/! space -l space a", "/^w.*b enter", "/web enter", ":pods space -l space app enter",
	":nodes enter", ":pause space drift enter", ":resume space x enter", ":inflate space 3 enter", ":ctx enter", ":theme space light enter"})

// taint adds text to every plain string in a value. The fixture shares some, so each is visited once.
func taint(v reflect.Value, text string, seen map[uintptr]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			taint(v.Elem(), text, seen)
		}
	case reflect.Slice:
		if v.CanSet() { // the fixture's slices may belong to other tests too
			v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		}
		for i := range v.Len() {
			taint(v.Index(i), text, seen)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				taint(v.Field(i), text, seen)
			}
		}
	case reflect.String:
		if v.Type() == reflect.TypeFor[string]() && v.Len() > 0 && !seen[v.UnsafeAddr()] {
			seen[v.UnsafeAddr()] = true
			v.SetString(text + v.String() + text)
		}
	}
}

func TestNoSizeKeyOrTextBreaksAFrame(t *testing.T) {
	ours := newPalette(Dark, termenv.ANSI256)
	sgr := regexp.MustCompile("\x1b\\[[0-9;]*m")
	rapid.Check(t, func(t *rapid.T) {
		v, text := largeCluster(rapid.SampledFrom([]int{0, 30, 300}).Draw(t, "nodes"), 40), awkward.Draw(t, "text")
		v.Banner.Sandbox = rapid.Bool().Draw(t, "sandbox")
		if rapid.Bool().Draw(t, "alarms") {
			b := &v.Banner
			b.Pauses, b.Holds, b.Forbidden, b.StaleSince, b.Problem = []view.Pause{pauseOf(view.Scope{})}, []string{"h"}, []string{"f"}, time.Now(), "p"
		}
		taint(reflect.ValueOf(v), text, map[uintptr]bool{})
		c := newConsole(t, v, Options{})
		c.palette, c.engine.remark, c.engine.preview = ours, text, view.Preview{Warnings: []string{text}, Guards: []string{text}}
		for range 25 {
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 0:
				c.send(tea.WindowSizeMsg{Width: rapid.IntRange(minWidth, 250).Draw(t, "width"), Height: rapid.IntRange(minHeight, 70).Draw(t, "height")})
			case 1:
				c.send(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(text), Paste: true})
			case 2:
				c.keys(anyPhrase.Draw(t, "phrase"))
			case 3:
				c.change(func(*view.View) {})
			default:
				c.send(keyMsg(anyKey.Draw(t, "key")))
			}
			if !strings.Contains(checkFrame(t, c, sgr), "7 pending") {
				t.Fatalf("the banner is lost:\n%s", c.text())
			}
		}
		c.send(tea.WindowSizeMsg{Width: rapid.IntRange(1, 80).Draw(t, "width"), Height: rapid.IntRange(1, 24).Draw(t, "height")})
		checkFrame(t, c, sgr)
	})
}

func checkFrame(t *rapid.T, c *console, sgr *regexp.Regexp) (first string) {
	lines := strings.Split(c.View(), "\n")
	if len(lines) != c.height {
		t.Fatalf("%d lines on a screen of %d", len(lines), c.height)
	}
	for _, l := range lines {
		bare := sgr.ReplaceAllStringFunc(l, func(code string) string {
			return unless(code == ansi.ResetStyle || slices.Contains(c.palette[:], code), code)
		})
		if ansi.StringWidth(l) > c.width || strings.ContainsFunc(bare, func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }) {
			t.Fatalf("on a screen %d wide: %q", c.width, l)
		}
	}
	return lines[0]
}

func TestNothingChangesARealClusterWithoutItsConfirmation(t *testing.T) {
	acted := 0
	rapid.Check(t, func(t *rapid.T) {
		v := busyCluster()
		v.Banner.Installed, v.Banner.ReadOnly = rapid.Bool().Draw(t, "installed"), rapid.IntRange(0, 4).Draw(t, "readonly") == 4
		c := newConsole(t, v, Options{})
		for range 60 {
			key, paste := anyKey.Draw(t, "key"), rapid.IntRange(0, 9).Draw(t, "paste") == 9
			asked, onVerb := c.dialog != nil, c.dialog != nil && c.dialog.focus == len(c.dialog.fields)+1
			msg := keyMsg(key)
			if paste {
				msg = tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune("ay\rpy\r"), Paste: true}
			}
			c.send(msg)
			if confirmed := !paste && !v.Banner.ReadOnly && (asked && key == "y" || onVerb && key == "enter"); !confirmed {
				c.did()
			}
			acted += len(c.engine.done)
			c.engine.done = nil
		}
	})
	if acted == 0 {
		t.Error("no run reached a confirmation")
	}
}

func TestAMovingRowNeverRedirectsAnAction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			some := func(label string) (proposals []*view.Proposal, nodes []*view.Node) {
				for _, id := range rapid.SliceOfNDistinct(rapid.SampledFrom(strings.Fields("a b c d e f")), 2, 6, rapid.ID).Draw(t, label) {
					p := scaleUp(id)
					p.Status.Phase = rapid.SampledFrom([]view.Phase{view.Waiting, view.Running}).Draw(t, "phase")
					proposals, nodes = append(proposals, p), append(nodes, node(id, "Standard_D4s_v5", 4, view.Price(rapid.IntRange(1, 3).Draw(t, "price"))))
				}
				return proposals, nodes
			}
			v := busyCluster()
			v.Alerts = nil
			v.Proposals, v.Nodes = some("before")
			c := newConsole(t, v, Options{})
			c.keys(rapid.SampledFrom([]string{"1", "3", "3 S", "4", "5 P", "6"}).Draw(t, "view") + strings.Repeat(" j", rapid.IntRange(0, 3).Draw(t, "down")))
			meant, key := c.screen().subject(), "f"
			if p := meant.proposal; p != nil && p.Status.Phase == view.Waiting {
				key = rapid.SampledFrom([]string{"a", "x", "f"}).Draw(t, "key")
			} else if p != nil {
				key = "x"
			}
			for _, key := range []string{key, "y"} {
				for range rapid.IntRange(0, 2).Draw(t, "changes") {
					c.change(func(v *view.View) { v.Proposals, v.Nodes = some("after") })
				}
				c.keys(key)
			}
			for _, intent := range c.engine.done {
				var right bool
				switch intent := intent.(type) {
				case view.Approve:
					right = intent.Shown.ID == meant.ref.Name
				case view.Reject:
					right = intent.Shown.ID == meant.ref.Name
				case view.Force:
					right = meant.node != nil && slices.Equal(intent.Request.Nodes, []string{meant.node.Name})
				}
				if !right {
					t.Fatalf("%s on %s did %+v", key, meant.title(), intent)
				}
			}
		})
	})
}

func FuzzFilter(f *testing.F) {
	for _, seed := range []string{"web", "!web", "^a.*z$", "(", "-l app=web", "-l a in (b,c),!d", "! -l x", "日本", `\x1b`} {
		f.Add(seed, "shop/web-1")
	}
	f.Fuzz(func(t *testing.T, source, row string) {
		plain, err := parseFilter(source)
		if err != nil || plain.empty() || strings.HasPrefix(strings.TrimSpace(source), "!") {
			return
		}
		if same := plain; same != plain {
			t.Errorf("%q differs from itself, so its list would never rest", source)
		}
		inverted, err := parseFilter("!" + source)
		labels := map[string]string{"app": row}
		if err != nil || plain.passes(row, labels) == inverted.passes(row, labels) {
			t.Errorf("! does not invert %q on %q (%v)", source, row, err)
		}
	})
}
