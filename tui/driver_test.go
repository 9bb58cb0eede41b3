package tui

import (
	"bytes"
	"context"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/joiner-aks/joiner/engine/view"
)

var update = flag.Bool("update", false, "rewrite the golden frames and docs/keys.md")

func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || strings.ReplaceAll(string(want), "\r\n", "\n") != got {
		t.Errorf("%s is stale (%v); run `go test ./tui -update` and read the diff. Now:\n%s", path, err, got)
	}
}

// engine is a view.Source that records what it is asked.
type engine struct {
	mu      sync.Mutex
	view    *view.View
	updated chan struct{}
	preview view.Preview
	// refuse fails every Preview and Do; remark goes into every answer.
	refuse error
	remark string
	done   []view.Intent
}

func newEngine(v *view.View) *engine { return &engine{view: v, updated: make(chan struct{})} }

func (e *engine) publish(v *view.View) {
	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.updated)
	e.view, e.updated = v, make(chan struct{})
}

func (e *engine) View() *view.View {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.view
}

func (e *engine) Updated() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.updated
}

func (e *engine) Preview(_ context.Context, intent view.Intent) (view.Preview, error) {
	p := e.preview
	if f, ok := intent.(view.Force); ok {
		p.Change = &e.View().Proposals[map[bool]int{true: 0, false: 1}[f.Kind == view.ScaleUp]].Change
	}
	return p, e.refuse
}

func (e *engine) Do(_ context.Context, intent view.Intent) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.refuse == nil {
		e.done = append(e.done, intent)
	}
	return "done" + e.remark, e.refuse
}

func (e *engine) Why(_ context.Context, ref view.Ref) (view.Explanation, error) {
	return view.Explanation{Subject: ref, Answer: "The engine's answer about " + ref.Name + e.remark, Details: []string{"pool default: a detail" + e.remark}}, nil
}

func (e *engine) Fit(context.Context, view.Ref) ([]view.Candidate, error) { return ranked, nil }

func (e *engine) YAML(_ context.Context, ref view.Ref) (string, error) {
	return "metadata:\n  name: " + ref.Name + e.remark + "\n", nil
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// console drives the model as Bubble Tea would, but runs its commands in turn.
type console struct {
	*model
	t        failer
	engine   *engine
	terminal bytes.Buffer
	// slow holds commands back until settle.
	slow    bool
	backlog []tea.Cmd
	exited  bool
}

func newConsole(t failer, v *view.View, opts Options) *console {
	c := &console{t: t, engine: newEngine(v)}
	opts.Output = &c.terminal
	c.model = newModel(context.Background(), c.engine, opts, termenv.Ascii)
	c.send(nil)
	return c
}

// story runs a test in a bubble, on busyCluster as the edits leave it.
func story(t *testing.T, test func(c *console), edits ...func(*view.View)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		v := busyCluster()
		for _, edit := range edits {
			edit(v)
		}
		test(newConsole(t, v, Options{}))
	})
}

func sandbox(v *view.View) { v.Banner.Sandbox, v.Banner.Context = true, "sandbox" }

func (c *console) send(msg tea.Msg) {
	_, cmd := c.Update(msg)
	c.run(cmd)
}

func (c *console) run(cmd tea.Cmd) {
	c.backlog = append(c.backlog, cmd)
	if !c.slow {
		c.settle()
	}
}

func (c *console) settle() {
	for len(c.backlog) > 0 {
		cmd := c.backlog[0]
		if c.backlog = c.backlog[1:]; cmd == nil {
			continue
		}
		switch msg := cmd().(type) {
		case tea.BatchMsg:
			c.backlog = append(c.backlog, msg...)
		case tea.QuitMsg:
			c.exited = true
		case doneMsg:
			_, next := c.Update(msg)
			c.backlog = append(c.backlog, next)
		}
	}
}

// change publishes an edited copy of the View.
func (c *console) change(edit func(*view.View)) {
	v := *c.engine.View()
	v.Proposals, v.Nodes = slices.Clone(v.Proposals), slices.Clone(v.Nodes)
	edit(&v)
	c.engine.publish(&v)
	c.run(c.pull())
	c.send(nil)
}

var namedKeys = func() map[string]tea.KeyType {
	keys := map[string]tea.KeyType{"space": tea.KeySpace}
	for k := tea.KeyF20; k <= tea.KeyBackspace; k++ {
		if name := k.String(); name != "" && k != tea.KeyRunes {
			keys[name] = k
		}
	}
	return keys
}()

func keyMsg(key string) tea.KeyMsg {
	if k, ok := namedKeys[key]; ok {
		return tea.KeyMsg{Type: k}
	}
	return tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(key)}
}

// keys presses named keys, and types any other word at once.
func (c *console) keys(script string) {
	for key := range strings.FieldsSeq(script) {
		c.send(keyMsg(key))
		c.View()
	}
}

func (c *console) text() string {
	lines := strings.Split(ansi.Strip(c.View()), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (c *console) shows(phrases ...string) {
	c.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(c.text(), phrase) {
			c.t.Fatalf("the screen lacks %q:\n%s", phrase, c.text())
		}
	}
}

func (c *console) lacks(phrase string) {
	c.t.Helper()
	if strings.Contains(c.text(), phrase) {
		c.t.Fatalf("the screen shows %q:\n%s", phrase, c.text())
	}
}

// did checks what the engine has been told to do since the last check.
func (c *console) did(want ...view.Intent) {
	c.t.Helper()
	if !reflect.DeepEqual(c.engine.done, want) {
		c.t.Fatalf("the engine did %+v, not %+v:\n%s", c.engine.done, want, c.text())
	}
	c.engine.done = nil
}
