package tui

import (
	"slices"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// overview is the first screen. Its rows are the decision queue and the alerts.
type overview struct {
	*table[subject]
	// fleet fills the room that the rest leaves.
	fleet *nodeMap
}

func (o overview) refresh(m *model) tea.Cmd { return tea.Batch(o.table.refresh(m), o.fleet.refresh(m)) }

func newOverview() overview {
	return overview{&table[subject]{
		title: "Needs you", rows: concerns, about: func(s subject) subject { return s },
		id: func(s subject) string {
			if s.alert == nil {
				return s.ref.Name
			}
			// An alert's text carries figures that change while it stays the same alert.
			if s.ref.Name != "" {
				return words(string(s.ref.Type), s.ref.Name, s.alert.Since.String())
			}
			return s.alert.Text
		},
		words: func(s subject) string {
			if s.alert != nil {
				return s.alert.Text
			}
			return proposalWords(s.proposal)
		},
		fault:    func(s subject) bool { return s.alert != nil && s.alert.Severity != view.Notice },
		fleeting: func(s subject) bool { return s.proposal == nil || !undecided(s.proposal) },
	}, newNodeMap()}
}

// concerns puts decisions first, so that a approves at once; then alerts; then work in progress.
func concerns(v *view.View) []subject {
	var decide, alerts, running []subject
	for _, p := range v.Proposals {
		if undecided(p) && !p.Advice {
			decide = append(decide, aboutProposal(p))
		} else {
			running = append(running, aboutProposal(p))
		}
	}
	for i := range v.Alerts {
		a := &v.Alerts[i]
		if p := openProposal(v, a.Cause.Name); a.Cause.Type != view.ProposalRef || p == nil || !undecided(p) {
			alerts = append(alerts, subject{ref: a.Cause, alert: a})
		}
	}
	return slices.Concat(decide, alerts, running)
}

func concern(s subject, width int) line {
	const stateWidth, readable = 11, 120
	width = min(width, readable)
	if a := s.alert; a != nil {
		state := text(accent, "· notice")
		switch a.Severity {
		case view.Critical:
			state = text(bad|bold, "✗ critical")
		case view.Warning:
			state = text(warn, "▲ warning")
		}
		return spread(cat(state.fit(stateWidth), text(plain, a.Text)), text(dim, unless(a.Since.IsZero(), age(a.Since))), width)
	}
	p := s.proposal
	return spread(cat(phase(p).fit(stateWidth), text(plain, p.Summary)), cat(costChange(&p.Change), text(dim, age(p.Created)).right(6)), width)
}

func (o overview) draw(m *model, width, height int) []line {
	v, rows := m.view, o.shown.rows
	plotRows := 1
	if height >= 24 {
		plotRows = min(7, height/6)
	}
	eventRows := min(max(1, len(v.History)), max(2, height/7))
	room := height - plotRows - eventRows - 2

	o.title = "Needs you"
	if len(rows) > 0 && !slices.ContainsFunc(rows, func(s subject) bool { return s.alert != nil || undecided(s.proposal) }) {
		o.title = "In progress"
	}
	out := []line{o.caption(m, width)}
	switch {
	case len(rows) > 0:
		shown := min(len(rows), max(3, room/2))
		o.top = max(0, min(o.top, o.cursor, len(rows)-shown), o.cursor-shown+1)
		for i := o.top; i < o.top+shown; i++ {
			out = append(out, o.decorate(i, concern(rows[i], width-gutter), width))
		}
		if height >= 28 {
			out = append(out, nil)
		}
		out = append(out, m.preview(o.subject(), width, room-len(out))...)
	case o.shown.total > 0 || v.Banner.Loading || !v.Banner.StaleSince.IsZero():
		out = append(out, o.absence(m, width)...)
	case len(v.Pending) > 0:
		out = append(out, cat(gap(gutter), text(plain, "Nothing to decide yet.")))
		for _, p := range v.Pending[:min(len(v.Pending), 3)] {
			out = append(out, cat(gap(gutter), text(warn, "○ "), dotted(textf(plain, "%s of %s", view.Count(p.Count, "pod"), p.Workload), text(dim, p.Reason))))
		}
	default:
		out = append(out, cat(gap(gutter), text(good|bold, "✓ Nothing needs you.")))
	}
	if spare := room - len(out) - 2; spare >= 4 && len(o.fleet.shown.rows) > 0 {
		tiles, legend := o.fleet.tiles(width, spare, -1)
		out = append(append(out, nil, rule(text(plain, "Map"), legend, width)), tiles...)
	}
	// What a tall screen has left over goes to the events.
	out = tall(out, min(room, max(len(out)+1, room-len(v.History)+eventRows)))
	out = append(out, trends(v, width, plotRows)...)
	out = append(out, heading("Recent", width))
	var events [][]line
	for i := range min(len(v.History), max(0, height-len(out))) {
		e := &v.History[i]
		events = append(events, []line{text(dim, clock(e.At)), action(e), dotted(text(plain, e.What), text(dim, e.By))})
	}
	if len(v.History) == 0 {
		return append(out, text(dim, "No events yet."))
	}
	return append(out, grid(events)...)
}
