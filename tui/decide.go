package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

func cannotAct(m *model) string {
	return cmp.Or(cannotPause(m), unless(!m.view.Banner.Loading, "Still loading."))
}

// cannotPause ignores loading: the stop switch must not wait for a large cluster to be listed.
func cannotPause(m *model) string {
	return unless(!m.view.Banner.ReadOnly, "This console is read-only; start it without --readonly to act.")
}

// act opens a dialog, after the offer to install joiner's CRDs if the cluster lacks them.
func (m *model) act(d *dialog) tea.Cmd {
	if b := &m.view.Banner; b.Installed || b.Loading || m.installed {
		return m.open(d)
	}
	return m.open(&dialog{title: "Install joiner's two CRDs first", verb: "install",
		body: func(width int) []line {
			return slices.Concat(
				prose("Adds", plain, "the Proposal and Supervision CRDs, which hold decisions and pauses, and their admission policy. No pod is started; `joiner uninstall` removes them.", width),
				prose("Then", plain, d.title+", which asks again", width))
		},
		intents: fixed(view.Install{}),
		then: func() tea.Cmd {
			m.installed = true
			if m.dialog != nil {
				return nil
			}
			return m.open(d)
		}})
}

func fixed(intents ...view.Intent) func() ([]view.Intent, error) {
	return func() ([]view.Intent, error) { return intents, nil }
}

// targets returns the marked rows or else the selected one, or says why a key must not act on them.
// stops is true of a key that could also be meant for a running proposal.
func (m *model) targets(stops bool) ([]subject, string) {
	switch s := m.screen().(type) {
	case *page:
		if s.gone {
			return nil, "This " + string(s.about.ref.Type) + " has gone."
		}
	case lister:
		if len(s.state().marks) > 0 {
			marked := s.marked()
			if l := s.state(); len(marked) < len(l.marks) && (!l.filter.empty() || l.faults) {
				return nil, "The filter hides some marked rows; lift it, or clear the marks with esc."
			}
			return marked, unless(len(marked) > 0, "The marked rows have gone; esc clears the marks.")
		}
		if l := s.state(); time.Since(l.lost) < reactionTime || stops && time.Since(l.passed) < reactionTime {
			return nil, "The selected row has just gone. Look at the cursor, and press again."
		}
	}
	return []subject{m.screen().subject()}, ""
}

// proposals returns those that a key means, and that pass: the selected ones, else those that the
// selection leads to, else the only one that waits.
func (m *model) proposals(pass func(*view.Proposal) bool) (found []*view.Proposal, why string) {
	var running view.Proposal
	running.Status.Phase = view.Running
	targets, why := m.targets(pass(&running))
	if why != "" {
		return nil, why
	}
	add := func(p *view.Proposal) {
		if pass(p) && !slices.Contains(found, p) {
			found = append(found, p)
		}
	}
	for _, s := range targets {
		for _, p := range s.proposals(m.view) {
			add(p)
			why = fmt.Sprintf("Proposal %s is %s.", p.ID, strings.ToLower(string(p.Status.Phase)))
			if p.Advice {
				why = "This is advice, since no joiner leads here; f carries it out."
			}
		}
	}
	if len(found) > 0 {
		return found, ""
	}
	if why != "" {
		return nil, why
	}
	for _, p := range m.view.Proposals {
		if undecided(p) {
			add(p)
		}
	}
	if len(found) > 1 {
		return nil, fmt.Sprintf("%d proposals wait; select one in Proposals (3).", len(found))
	}
	return found, unless(len(found) == 1, "No proposal is waiting.")
}

// proposals returns those that a row is, or names. A key on that row means no other.
func (s subject) proposals(v *view.View) (named []*view.Proposal) {
	if s.proposal != nil {
		return []*view.Proposal{s.proposal}
	}
	if e := s.event; e != nil && e.Proposal != nil {
		return []*view.Proposal{cmp.Or(openProposal(v, e.ID), e.Proposal)}
	}
	for _, ref := range append(s.links(), s.ref) {
		if p := openProposal(v, ref.Name); ref.Type == view.ProposalRef && p != nil {
			named = append(named, p)
		}
	}
	return named
}

func approvable(p *view.Proposal) bool { return undecided(p) && !p.Advice }
func rejectable(p *view.Proposal) bool { return !p.Advice && !p.Status.Phase.Finished() }

func cannotApprove(m *model) string {
	_, why := m.proposals(approvable)
	return cmp.Or(cannotAct(m), why)
}

func cannotReject(m *model) string {
	_, why := m.proposals(rejectable)
	return cmp.Or(cannotAct(m), why)
}

// terms is what an operator must know of a change before agreeing to it.
func (m *model) terms(c *view.Change, width int) []line {
	return slices.Concat(prose("What", plain, c.Summary, width), bill(c, width), risks(c, width),
		[]line{nil}, picture(m.view, c, width, 3), []line{priceNote(&m.view.Banner)})
}

// showing is the body of a dialog about proposals. It says so if one has moved on since.
func (m *model) showing(shown []*view.Proposal) func(int) []line {
	return func(width int) (out []line) {
		for _, p := range shown {
			if now := openProposal(m.view, p.ID); now == nil {
				out = append(out, prose("Ended", warn|bold, p.ID+" is no longer open", width)...)
			} else if now.Revision != p.Revision {
				out = append(out, prose("Revised", warn, p.ID+" has changed since; your answer covers only what is shown here", width)...)
			} else if p.Status.Phase == view.Paused {
				out = append(out, prose("Paused", warn, p.ID+" starts only once resumed (p) or forced (f)", width)...)
			}
		}
		if len(shown) == 1 {
			return slices.Concat(out, prose("Changed", warn|bold, shown[0].Status.Changed, width), m.terms(&shown[0].Change, width))
		}
		var sum view.Change
		var rows []line
		for _, p := range shown {
			sum.Launch, sum.Remove = append(sum.Launch, p.Launch...), append(sum.Remove, p.Remove...)
			sum.Dark, sum.Risks = append(sum.Dark, p.Dark...), append(sum.Risks, p.Risks...)
			sum.Pods += p.Pods
			sum.PricePerHour += p.PricePerHour
			sum.CeilingPerHour += max(p.CeilingPerHour, p.PricePerHour)
			delta, _ := net(&p.Change)
			sum.SavingPerHour -= delta
			rows = append(rows, spread(spaced(text(accent, p.ID), text(plain, p.Summary)), costChange(&p.Change), width))
		}
		return slices.Concat(out, bill(&sum, width), risks(&sum, width), rows, []line{priceNote(&m.view.Banner)})
	}
}

func named(shown []*view.Proposal) string {
	if len(shown) == 1 {
		return fmt.Sprintf("%s (%s, revision %d)", shown[0].ID, shown[0].Kind, shown[0].Revision)
	}
	return view.Count(len(shown), "proposal")
}

// unmark clears the marks once they have been acted on.
func (m *model) unmark() func() tea.Cmd {
	l, ok := m.screen().(lister)
	return func() tea.Cmd {
		if ok {
			l.state().marks = nil
		}
		return nil
	}
}

func surgeField() *field {
	f := choice("Surge", "no", "yes")
	f.note = func(string) line { return text(dim, "start an extra replica before the last one goes") }
	return f
}

func (m *model) approve() tea.Cmd {
	shown, _ := m.proposals(approvable)
	return m.act(m.approval(shown, false))
}

func (m *model) approval(shown []*view.Proposal, now bool) *dialog {
	surge, reason := surgeField(), reasonField()
	d := &dialog{title: "Approve " + named(shown), verb: "approve", body: m.showing(shown), fields: []*field{reason}, then: m.unmark()}
	if slices.ContainsFunc(shown, func(p *view.Proposal) bool { return len(p.Dark) > 0 }) {
		d.fields = []*field{surge, reason}
	}
	d.intents = func() (intents []view.Intent, _ error) {
		for _, p := range shown {
			intents = append(intents, view.Approve{Shown: p, Now: now, SurgeFirst: surge.value == "yes", Reason: reason.value})
		}
		return intents, nil
	}
	return d
}

func (m *model) reject() tea.Cmd {
	shown, _ := m.proposals(rejectable)
	reason := reasonField()
	d := &dialog{title: "Reject " + named(shown), verb: "reject", body: m.showing(shown), fields: []*field{reason}, then: m.unmark(),
		intents: func() (intents []view.Intent, _ error) {
			for _, p := range shown {
				intents = append(intents, view.Reject{Shown: p, Reason: reason.value})
			}
			return intents, nil
		}}
	if len(shown) == 1 && shown[0].Status.Phase == view.Running {
		d.title, d.verb = "Stop "+named(shown)+" before its next eviction", "stop"
	}
	return m.act(d)
}
