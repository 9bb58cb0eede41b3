package tui

import (
	"errors"
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// scopeFields choose a kind and a pool; both start at all.
func (m *model) scopeFields() (kind, pool *field, chosen func() view.Scope) {
	kind = &field{label: "Kind", blank: "everything", choices: []string{"", string(view.Disruption)}}
	for _, k := range view.Kinds {
		kind.choices = append(kind.choices, string(k))
	}
	kind.note = func(value string) line {
		return text(dim, unless(value != string(view.Disruption), "all but scale-up"))
	}
	pool = &field{label: "Pool", blank: "all pools", choices: append([]string{""}, m.poolNames()...)}
	return kind, pool, func() view.Scope { return view.Scope{Kind: view.Kind(kind.value), Pool: pool.value} }
}

func (m *model) pauseOrResume() tea.Cmd {
	if len(m.view.Banner.Pauses) > 0 {
		return m.resume("")
	}
	return m.pause("")
}

func (m *model) pause(only string) tea.Cmd {
	if why := cannotPause(m); why != "" {
		return m.say(warn, why)
	}
	kind, pool, chosen := m.scopeFields()
	if kind.value = strings.ToLower(only); !slices.Contains(kind.choices, kind.value) {
		return m.say(warn, "The kinds are "+strings.Join(kind.choices[1:], ", ")+".")
	}
	span := &field{label: "For", typed: true, blank: "until resumed", choices: []string{"", "15m", "30m", "1h", "4h", "24h"}}
	reason := reasonField()
	return m.act(&dialog{title: "Pause", verb: "pause", fields: []*field{kind, pool, span, reason}, previews: true, insists: true,
		body: func(width int) []line {
			effect := "nothing new starts, and work that has not begun evicting stops"
			if k := chosen().Kind; k == "" || k == view.ScaleUp {
				effect += "; pending pods get no new node"
			}
			return slices.Concat(fact("Pauses", text(bold, scope(chosen()))), prose("Effect", plain, effect, width))
		},
		intents: func() ([]view.Intent, error) {
			d, err := parseDuration(span.value)
			return []view.Intent{view.Suspend{Scope: chosen(), For: d, Reason: reason.value}}, err
		}})
}

func (m *model) resume(only string) tea.Cmd {
	if why := cannotPause(m); why != "" {
		return m.say(warn, why)
	}
	b := m.view.Banner
	which, scopes := choice("Resume", "everything"), map[string]view.Scope{}
	for _, p := range b.Pauses {
		if name := scope(p.Scope); !slices.Contains(which.choices, name) {
			which.choices, scopes[name] = append(which.choices, name), p.Scope
		}
	}
	if only != "" {
		if which.value = strings.ToLower(only); !slices.Contains(which.choices, which.value) {
			return m.say(warn, "No pause is for "+only+" alone. :resume lists those that there are.")
		}
	}
	reason := reasonField()
	return m.act(&dialog{title: "Resume", verb: "resume", fields: []*field{which, reason},
		body: func(width int) (out []line) {
			for _, p := range b.Pauses {
				out = append(out, prose("Paused", plain, pause(p), width)...)
			}
			return slices.Concat(out, holds(&b, width),
				prose("Effect", plain, "what is in auto or already approved starts at once", width),
				prose("Instead", dim, ":pause adds another pause", width))
		},
		intents: func() ([]view.Intent, error) {
			return []view.Intent{view.Resume{Scope: scopes[which.value], Reason: reason.value}}, nil
		}})
}

func holds(b *view.Banner, width int) (out []line) {
	for _, hold := range b.Holds {
		out = append(out, prose("Holding", warn, hold, width)...)
	}
	return out
}

// mode sets a preset when the scope is everything, and otherwise that scope's mode.
func (m *model) mode() tea.Cmd {
	kind, pool, chosen := m.scopeFields()
	if s := m.screen().subject(); s.pool != nil {
		pool.value = s.pool.Name
	}
	current := m.view.Banner.Mode
	mode := choice("Mode", "ask", "auto", "guarded")
	if preset := strings.TrimSuffix(current, "+"); slices.Contains(mode.choices, preset) && pool.value == "" {
		mode.value = preset
	}
	mode.note = func(value string) line {
		return text(dim, map[string]string{"ask": "wait for approval", "auto": "act without asking", "guarded": "ask only before evicting pods"}[value])
	}
	return m.act(&dialog{title: "Set the mode", verb: "set", fields: []*field{mode, kind, pool}, previews: true,
		body: func(width int) []line {
			effect := scope(chosen()) + " becomes " + mode.value
			if chosen() == (view.Scope{}) {
				effect += ", and modes set for single kinds or pools are dropped"
			}
			return slices.Concat(fact("Now", text(plain, current)), prose("Effect", plain, effect, width))
		},
		intents: func() ([]view.Intent, error) {
			switch {
			case chosen() != view.Scope{} && mode.value == "guarded":
				return nil, errGuardedScope
			case chosen() != view.Scope{}:
				return []view.Intent{view.SetMode{Scope: chosen(), Mode: mode.value}}, nil
			case mode.value == "ask":
				return []view.Intent{view.SetPreset{Preset: "supervised"}}, nil
			}
			return []view.Intent{view.SetPreset{Preset: mode.value}}, nil
		}})
}

var errGuardedScope = errors.New("guarded is for the whole cluster; a kind or a pool takes ask or auto")

func (m *model) quit() tea.Cmd { return m.leave("Quit", "quit", func() tea.Cmd { return tea.Quit }) }

// leave asks first if going away stops something, lifts a hold, or leaves inflate behind.
func (m *model) leave(title, verb string, then func() tea.Cmd) tea.Cmd {
	b := m.view.Banner
	held := len(b.Holds) > 0 && !b.ReadOnly
	inflated := m.inflate.used && m.replicas() > 0
	if b.Sandbox || b.Leaving == "" && !held && !inflated {
		return then()
	}
	keep, cleanUp := choice("Holds", "release", "keep"), choice("Inflate", "clean up", "leave running")
	keep.note = func(string) line { return text(dim, "those of ask mode; a pause stays either way") }
	d := &dialog{title: title, verb: verb, leaving: true, then: then,
		body: func(width int) []line {
			return slices.Concat(prose("Leaving", warn|bold, b.Leaving, width), holds(&b, width),
				prose("Inflate", plain, unless(!inflated, "still has "+view.Count(m.replicas(), "replica")+", whose nodes cost money"), width))
		},
		intents: func() (intents []view.Intent, _ error) {
			if inflated && cleanUp.value == "clean up" {
				intents = append(intents, view.Inflate{})
			}
			if keep.value == "keep" {
				intents = append(intents, view.KeepHolds{})
			}
			return intents, nil
		}}
	if held {
		d.fields = append(d.fields, keep)
	}
	if inflated {
		d.fields = append(d.fields, cleanUp)
	}
	return m.open(d)
}
