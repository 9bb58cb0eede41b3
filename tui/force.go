package tui

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// force picks what to force from what is selected.
func (m *model) force() tea.Cmd {
	targets, why := m.targets(false)
	if why != "" {
		return m.say(warn, why)
	}
	s := targets[0]
	if s.alert != nil || s == (subject{ref: s.ref}) {
		s, _ = resolve(m.view, s.ref)
		targets = []subject{s}
	}
	switch {
	case s.proposal != nil, s.pending != nil && slices.ContainsFunc(s.proposals(m.view), undecided):
		shown, why := m.proposals(undecided)
		if why != "" {
			return m.say(warn, why)
		}
		return m.act(m.forceProposals(shown))
	case s.node != nil:
		return m.act(m.forceNodes(targets))
	case s.pending != nil && s.pending.Stuck:
		return m.say(warn, "Forcing would get it no node: "+s.pending.Reason)
	case len(targets) > 1 && s.pending == nil:
		return m.say(warn, "f adds capacity for one row at a time; esc clears the marks.")
	}
	return m.act(m.forceCapacity(s))
}

func skips(width int) []line {
	return prose("Skips", warn, "pauses, budgets and timers; capacity still comes first", width)
}

func (m *model) forceProposals(shown []*view.Proposal) *dialog {
	d := m.approval(shown, true)
	body := d.body
	d.title, d.verb, d.previews = "Force "+named(shown), "force", true
	d.body = func(width int) []line { return append(skips(width), body(width)...) }
	return d
}

// forcing completes a dialog that sends one Force, bound to what its preview showed.
func (m *model) forcing(d *dialog, build func() (view.Force, error)) *dialog {
	reason := reasonField()
	d.verb, d.previews, d.fields, d.then = "force", true, append(d.fields, reason), m.unmark()
	d.intents = func() ([]view.Intent, error) {
		f, err := build()
		f.Shown, f.Request.Override, f.Reason = d.preview.Change, d.guard != nil, reason.value
		return []view.Intent{f}, err
	}
	d.body = func(width int) []line {
		if d.preview.Change == nil {
			return nil
		}
		return append(skips(width), m.terms(d.preview.Change, width)...)
	}
	return d
}

func (m *model) forceNodes(targets []subject) *dialog {
	var names []string
	for _, s := range targets {
		names = append(names, s.node.Name)
	}
	how, surge := choice("Action", "consolidate", "replace"), surgeField()
	how.note = func(value string) line {
		if value == "replace" {
			return text(dim, "move the pods to new nodes")
		}
		return text(dim, "move the pods to wherever is cheapest")
	}
	return m.forcing(&dialog{title: "Force out " + view.Some(names, 2), fields: []*field{how, surge}}, func() (view.Force, error) {
		f := view.Force{Kind: view.Consolidation, Request: view.Request{Nodes: names}, SurgeFirst: surge.value == "yes"}
		if how.value == "replace" {
			f.Kind = view.Replacement
		}
		return f, nil
	})
}

func (m *model) poolNames() (names []string) {
	for _, p := range m.view.Pools {
		names = append(names, p.Name)
	}
	return names
}

// forceCapacity buys what the pending pods need, or a number of nodes.
func (m *model) forceCapacity(s subject) *dialog {
	pool := &field{label: "Pool", blank: "any", choices: append([]string{""}, m.poolNames()...)}
	nodes := &field{label: "Nodes", typed: true, blank: "what the pending pods need", choices: []string{"", "1", "2", "3", "5", "10"}}
	keep := &field{label: "Keep", value: "30m", typed: true, blank: "joiner's default", choices: []string{"", "10m", "30m", "1h", "4h", "24h"}}
	var pin view.Pin
	if s.size != nil {
		pin.InstanceType = s.size.Name
	}
	size, capacityType := m.offeringFields(pin, nil)
	if s.pool != nil || s.size != nil || m.view.Banner.Pending == 0 {
		nodes.value = "1"
		if pool.cycle(1); slices.Contains(pool.choices, "default") {
			pool.value = "default"
		}
	} else {
		keep.value = ""
	}
	if s.pool != nil {
		pool.value = s.pool.Name
	}
	return m.forcing(&dialog{title: "Force capacity now", fields: []*field{pool, size, capacityType, nodes, keep}}, func() (f view.Force, err error) {
		f = view.Force{Kind: view.ScaleUp, Request: view.Request{Pool: pool.value}}
		if nodes.value != "" {
			if f.Request.Count, err = strconv.Atoi(strings.TrimSpace(nodes.value)); err != nil || f.Request.Count < 1 {
				return f, errors.New("give the nodes as a number, from 1")
			}
		}
		if f.Request.KeepFor.Duration, err = parseDuration(keep.value); err != nil {
			return f, err
		}
		f.Pin, err = m.pin(size, capacityType)
		return f, err
	})
}

// parseDuration takes nothing for 0.
func parseDuration(input string) (time.Duration, error) {
	if input == "" {
		return 0, nil
	}
	d, err := time.ParseDuration(strings.TrimSpace(input))
	if err != nil || d <= 0 {
		return 0, errors.New("give the time as 30m, 2h or 1h30m")
	}
	return d, nil
}
