package tui

import (
	"context"
	"fmt"
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// viewLag is how long the View may take to show a change that the engine has accepted.
const viewLag = 3 * time.Second

// inflater adds up presses of + and -, which come faster than the View can follow.
type inflater struct {
	want    int
	sending bool
	sent    time.Time
	// used is true once this console has scaled inflate, and so should clean up.
	used bool
}

func (m *model) replicas() int {
	if m.inflate.sending || time.Since(m.inflate.sent) < viewLag {
		return m.inflate.want
	}
	return m.view.Banner.Inflate
}

var nudges = map[string]int{"+": 1, "=": 1, "-": -1}

func (m *model) nudgeInflate(key string) tea.Cmd {
	if m.replicas()+nudges[key] < 0 {
		return m.say(warn, "inflate has no replicas; + adds one.")
	}
	return m.inflateTo(m.replicas() + nudges[key])
}

func (m *model) inflateTo(n int) tea.Cmd {
	if why := cannotAct(m); why != "" {
		return m.say(warn, why)
	}
	if m.view.Banner.Sandbox {
		return m.sendInflate(n)
	}
	from := m.replicas()
	return m.open(&dialog{title: "Scale inflate on " + m.view.Banner.Context, verb: "scale",
		body: func(width int) []line {
			return slices.Concat(
				fact("Replicas", spaced(textf(bold, "%d → %d", from, n), text(dim, "(+ and - change it)"))),
				prose("Effect", warn, "This is a real cluster: inflate's pods make it buy real VMs. Quitting offers to clean up.", width))
		},
		keys: func(key string) bool {
			n = max(0, n+nudges[key])
			return nudges[key] != 0
		},
		intents: fixed(),
		then:    func() tea.Cmd { return m.sendInflate(n) }})
}

// sendInflate keeps one request under way at a time, so that the last press wins.
func (m *model) sendInflate(n int) tea.Cmd {
	in := &m.inflate
	in.want = n
	m.say(dim, fmt.Sprintf("Scaling inflate to %d…", n))
	if in.sending {
		return nil
	}
	in.sending = true
	return ask(m, func(ctx context.Context, src view.Source) (string, error) {
		return src.Do(ctx, view.Inflate{Replicas: n})
	}, func(outcome string, err error) tea.Cmd {
		in.sending, in.sent = false, time.Time{}
		if err != nil {
			return m.say(bad, err.Error())
		}
		in.used, in.sent = true, time.Now()
		if in.want != n {
			return m.sendInflate(in.want)
		}
		return m.say(good, outcome)
	})
}
