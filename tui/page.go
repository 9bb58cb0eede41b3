package tui

import (
	"context"
	"slices"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// A page is scrolling text: help, YAML, or the live description of a subject.
type page struct {
	title   string
	about   subject
	content func(m *model, width int) []line
	offset  int
	// source is the YAML on show.
	source string

	// The rest is for a description, which follows its subject from View to View.
	live bool
	seen *view.View
	gone bool
	link int
	// why is the engine's explanation, asked for at asked about the View explained.
	why       func(width int) []line
	asked     time.Time
	explained *view.View
	busy      bool
}

// whyEvery spaces out explanations, each of which may run the planner.
const whyEvery = 3 * time.Second

func (p *page) subject() subject { return p.about }

func (p *page) move(down, right int) {
	p.offset = max(0, p.offset+down)
	p.link = max(0, min(p.link+right, len(p.about.links())-1))
}

func (p *page) refresh(m *model) tea.Cmd {
	v, ref := m.view, p.about.ref
	if !p.live || p.seen == v && p.explained == v {
		return nil
	}
	if p.seen != v {
		s, ok := p.about.again(v)
		if p.seen, p.gone = v, !ok; ok {
			p.about = s
		}
	}
	if p.gone || ref.Type == view.ProposalRef || ref.Type == view.SizeRef || p.busy || time.Since(p.asked) < whyEvery {
		return nil
	}
	p.busy, p.explained = true, v
	return ask(m, func(ctx context.Context, src view.Source) (view.Explanation, error) { return src.Why(ctx, ref) },
		func(e view.Explanation, err error) tea.Cmd {
			p.busy, p.asked = false, time.Now()
			p.why = func(width int) []line { return explanation(e, err, width) }
			return nil
		})
}

func explanation(e view.Explanation, err error, width int) []line {
	if err != nil {
		return wrap(nil, dim, "No explanation: "+err.Error(), width)
	}
	out := wrap(nil, bold, e.Answer, width)
	for _, detail := range e.Details {
		out = append(out, wrap(text(dim, "· "), plain, detail, width)...)
	}
	if e.Launch != nil {
		out = append(out, rivals(e.Launch, width)...)
	}
	return out
}

func (p *page) draw(m *model, width, height int) []line {
	var note line
	if p.gone {
		note = text(warn, "gone; this is how it last was")
	}
	out := []line{rule(text(plain, p.title), note, width)}
	if links := p.links(); len(links) > 0 {
		p.link = min(p.link, len(links)-1)
		out = append(out, linkBar(links, p.link, width))
	}
	return append(out, window(p.content(m, width), &p.offset, height-len(out), "j, ctrl+f")...)
}

func (p *page) links() []view.Ref {
	if p.source != "" {
		return nil
	}
	return p.about.links()
}

func linkBar(links []view.Ref, current, width int) line {
	var bar line
	end := 0
	for i, ref := range links {
		if name := string(ref.Type) + " " + ref.Name; i == current {
			bar = cat(bar, text(accent|bold, "["+name+"]"))
			end = bar.width()
		} else {
			bar = cat(bar, text(accent, " "+name+" "))
		}
	}
	from := max(0, end-(width-labelWidth-1))
	return cat(label("← → enter"), bar.cut(from, bar.width()))
}

func (m *model) describe(s subject) tea.Cmd {
	if top, ok := m.screen().(*page); s.context != "" || ok && top.live && top.about.ref == s.ref {
		return nil
	}
	p := &page{title: s.title(), about: s, live: s.ref.Type != "" && s.event == nil, seen: m.view}
	if s == (subject{ref: s.ref}) {
		p.seen = nil
	}
	p.content = func(m *model, width int) []line {
		lines := p.about.description(m.view, width)
		if p.why == nil {
			return lines
		}
		// A node's pods can fill many screens, so the answer goes before them.
		if p.about.node != nil {
			return slices.Concat(p.why(width), []line{nil}, lines)
		}
		return slices.Concat(lines, []line{nil, heading("Why", width)}, p.why(width))
	}
	m.push(p)
	return nil
}

func cannotOpen(m *model) string {
	if p, ok := m.screen().(*page); ok {
		return unless(len(p.links()) > 0, "This page has no links.")
	}
	return needsRow(m)
}

func (m *model) enter() tea.Cmd {
	s := m.screen().subject()
	var ref view.Ref
	switch p, onPage := m.screen().(*page); {
	case onPage:
		links := p.links()
		ref = links[min(p.link, len(links)-1)]
	case s.context != "":
		return m.contexts(s.context)
	case s.alert != nil && s.alert.Cause.Name != "":
		ref = s.alert.Cause
	case s.event != nil && s.event.Proposal != nil:
		return m.describe(aboutProposal(s.event.Proposal))
	case s == subject{ref: s.ref}:
		ref = s.ref
	default:
		return m.describe(s)
	}
	target, ok := resolve(m.view, ref)
	if !ok {
		return m.say(warn, "There is no "+target.title()+" now.")
	}
	return m.describe(target)
}

func cannotYAML(m *model) string {
	ref := m.screen().subject().ref
	return unless(ref.Name != "" && ref.Type != view.SizeRef && ref.Type != "", "No Kubernetes object is selected.")
}

func (m *model) yaml() tea.Cmd {
	s := m.screen().subject()
	if top, ok := m.screen().(*page); ok && top.source != "" {
		return nil
	}
	p := &page{title: "YAML of " + s.title(), about: s, content: func(*model, int) []line { return []line{text(warn, "… Loading.")} }}
	m.push(p)
	return ask(m, func(ctx context.Context, src view.Source) (string, error) { return src.YAML(ctx, s.ref) },
		func(source string, err error) tea.Cmd {
			var lines []line
			wrapped := 0
			p.source = source
			p.content = func(_ *model, width int) []line {
				if err != nil {
					return wrap(text(bad, "✗ "), bad, err.Error(), width)
				}
				if wrapped != width {
					lines, wrapped = highlight(source, width), width
				}
				return lines
			}
			return nil
		})
}

// highlight colours the keys of YAML, and folds long lines so that nothing is hidden.
func highlight(source string, width int) (out []line) {
	for row := range strings.SplitSeq(strings.TrimRight(source, "\n"), "\n") {
		l := text(plain, row)
		if key, value, ok := strings.Cut(row+" ", ": "); ok && !strings.Contains(strings.TrimLeft(key, " -"), " ") {
			l = cat(text(accent, key+":"), text(plain, strings.TrimRight(" "+value, " ")))
		}
		for from := 0; from == 0 || from < l.width(); from += width {
			out = append(out, l.cut(from, from+width))
		}
	}
	return out
}

func cannotFit(m *model) string {
	t := m.screen().subject().ref.Type
	return unless(t == view.PodRef || t == view.PoolRef, "Select a pod or a pool first.")
}

// fit lists every size with the reason that a pod or pool would or would not get it.
func (m *model) fit() tea.Cmd {
	s := m.screen().subject()
	var candidates []view.Candidate
	t := candidateTable("Sizes for "+s.title()+unless(s.ref.Type != view.PodRef, " by itself"), &candidates)
	t.empty = "Asking the planner…"
	m.push(t)
	return ask(m, func(ctx context.Context, src view.Source) ([]view.Candidate, error) { return src.Fit(ctx, s.ref) },
		func(answer []view.Candidate, err error) tea.Cmd {
			candidates, t.empty, t.shown.view = answer, "The catalogue has no sizes.", nil
			if err != nil {
				t.empty = err.Error()
			}
			return nil
		})
}
