package tui

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/joiner-aks/joiner/engine/view"
)

const (
	// ageTick moves the ages on while nothing else changes.
	ageTick = time.Second
	// pullGap keeps a busy cluster from redrawing faster than anyone can read.
	pullGap = 50 * time.Millisecond
	// patience bounds a request to the engine.
	patience = time.Minute
	// minWidth and minHeight are the least in which a dialog can still be read.
	minWidth, minHeight = 60, 18
)

// model is the console's state. Only Bubble Tea's goroutine touches it.
type model struct {
	ctx           context.Context
	opts          Options
	profile       termenv.Profile
	palette       *palette
	askBackground bool
	reply         backgroundReply
	width, height int

	// switches lets Run outlast a call of Options.Switch, whose caller has then to clean up.
	switches  sync.WaitGroup
	switching bool

	*session
	prompt *prompt
	notice notice
}

// A session is all that belongs to one cluster, and is dropped when the context changes.
type session struct {
	src     view.Source
	updated <-chan struct{}
	view    *view.View

	tabs []tab
	tab  int
	// pages lie over the tab, the last on top. front is the screen that was last refreshed.
	pages   []screen
	front   screen
	dialog  *dialog
	inflate inflater
	lessons lessons
	// installed covers the moment between Install and the View that knows of it.
	installed bool
}

// A notice is the outcome of the last key, shown above the footer for a while.
type notice struct {
	style style
	text  string
	until time.Time
}

type (
	// pullMsg says that the session has a newer View, or that the ages have moved on.
	pullMsg struct{ session *session }
	// doneMsg carries the end of some background work back to the UI's goroutine.
	doneMsg struct {
		session *session
		apply   func() tea.Cmd
	}
)

func newModel(ctx context.Context, src view.Source, opts Options, profile termenv.Profile) *model {
	m := &model{ctx: ctx, opts: opts, profile: profile, palette: newPalette(opts.Theme, profile),
		width: cmp.Or(opts.Width, 80), height: cmp.Or(opts.Height, 24)}
	m.attach(src)
	return m
}

func (m *model) attach(src view.Source) {
	m.session = &session{src: src, updated: src.Updated(), tabs: newTabs()}
	m.view = src.View()
}

func (m *model) Init() tea.Cmd {
	var ask tea.Cmd
	if m.askBackground {
		ask = m.emit(ansi.RequestBackgroundColor)
	}
	return tea.Batch(ask, m.refresh(), m.watch())
}

// watch waits for a reason to draw again. The engine never waits for the console.
func (m *model) watch() tea.Cmd {
	s, updated := m.session, m.updated
	return func() tea.Msg {
		time.Sleep(pullGap)
		select {
		case <-m.ctx.Done():
			return nil
		case <-updated:
		case <-time.After(ageTick - pullGap):
		}
		return pullMsg{s}
	}
}

// pull takes the newest View.
func (m *model) pull() tea.Cmd {
	old := m.view
	m.updated = m.src.Updated()
	m.view = m.src.View()
	if m.opts.Bell && slices.ContainsFunc(m.view.Proposals, func(p *view.Proposal) bool {
		before := openProposal(old, p.ID)
		return p.Status.Phase == view.Waiting && !p.Advice && (before == nil || before.Status.Phase != view.Waiting)
	}) {
		return m.emit("\a")
	}
	return nil
}

// emit sends the terminal a sequence that draws nothing.
func (m *model) emit(sequence string) tea.Cmd {
	return func() tea.Msg {
		_, _ = io.WriteString(m.opts.Output, sequence) // a broken terminal ends the program through its input
		return nil
	}
}

// background runs work off the UI's goroutine, then what it returns on it.
func (m *model) background(work func() (apply func() tea.Cmd)) tea.Cmd {
	s := m.session
	return func() tea.Msg { return doneMsg{s, work()} }
}

// ask puts a question to the engine in the background.
func ask[T any](m *model, question func(context.Context, view.Source) (T, error), answer func(T, error) tea.Cmd) tea.Cmd {
	src := m.src
	return m.background(func() func() tea.Cmd {
		ctx, cancel := context.WithTimeout(m.ctx, patience)
		defer cancel()
		result, err := question(ctx, src)
		return func() tea.Cmd { return answer(result, err) }
	})
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		if msg.Width > 0 && msg.Height > 0 { // a bare pseudo-terminal reports no size
			m.width, m.height = msg.Width, msg.Height
		}
	case pullMsg:
		if msg.session == m.session {
			cmd = tea.Batch(m.pull(), m.watch())
		}
	case doneMsg:
		if msg.session == m.session {
			cmd = msg.apply()
		}
	case tea.KeyMsg:
		cmd = m.input(msg)
	}
	return m, tea.Batch(cmd, m.refresh())
}

func (m *model) refresh() tea.Cmd {
	s := m.screen()
	cmd := s.refresh(m)
	// No key was meant for a row that went while its list was out of sight.
	if l, ok := s.(lister); ok && s != m.front {
		l.state().slips = slips{}
	}
	m.front = s
	return cmd
}

// input splits keys that arrived joined. A paste is only ever text.
func (m *model) input(msg tea.KeyMsg) tea.Cmd {
	if taken, theme := m.reply.take(msg); taken {
		if theme != "" {
			m.palette = newPalette(theme, m.profile)
		}
		return nil
	}
	if msg.Paste {
		return m.paste(view.Clean(string(msg.Runes)))
	}
	var keys []string
	if msg.Alt { // esc, with the next key hard on its heels
		keys, msg.Alt = append(keys, "esc"), false
	}
	if msg.Type == tea.KeyRunes {
		keys = append(keys, strings.Split(string(msg.Runes), "")...)
	} else {
		keys = append(keys, msg.String())
	}
	var cmds []tea.Cmd
	for i, key := range keys {
		if i > 0 && m.prompt == nil {
			cmds = append(cmds, m.refresh())
		}
		cmds = append(cmds, m.press(key))
	}
	return tea.Batch(cmds...)
}

func (m *model) paste(pasted string) tea.Cmd {
	switch {
	case m.dialog != nil:
		return m.dialog.paste(m, pasted)
	case m.prompt != nil:
		m.prompt.set(m.prompt.text + pasted)
	}
	return nil
}

func (m *model) press(key string) tea.Cmd {
	switch {
	case m.cramped():
		// Nothing may be confirmed unseen.
		if key == "ctrl+c" {
			return tea.Quit
		} else if key == "q" && m.dialog == nil && m.prompt == nil {
			return m.quit()
		}
		return nil
	case key == "ctrl+c":
		if m.dialog != nil && m.dialog.leaving {
			return tea.Quit
		}
		m.prompt = nil
		return m.quit()
	case m.dialog != nil:
		return m.dialog.press(m, key)
	case m.prompt != nil:
		return m.prompt.press(m, key)
	}
	m.notice = notice{}
	return m.dispatch(key)
}

func (m *model) cramped() bool { return m.width < minWidth || m.height < minHeight }

func (m *model) screen() screen {
	if n := len(m.pages); n > 0 {
		return m.pages[n-1]
	}
	return m.tabs[m.tab].screen
}

// push opens a page. Following links in circles forgets the oldest.
func (m *model) push(s screen) {
	const deepest = 16
	m.pages = append(m.pages[max(0, len(m.pages)-deepest):], s)
}

func (m *model) show(tab int) { m.tab, m.pages = (tab+len(m.tabs))%len(m.tabs), nil }

func (m *model) say(s style, words string) tea.Cmd {
	stay := 4 * time.Second
	if s == bad {
		stay = time.Minute
	}
	m.notice = notice{s, words, time.Now().Add(stay)}
	return nil
}

func (m *model) View() string {
	lines := m.frame()
	rows := make([]string, len(lines))
	for i, l := range lines {
		// Characters of neighbouring spans can combine into something wider than their sum.
		rows[i] = ansi.Truncate(m.palette.paint(l), m.width, "")
	}
	return strings.Join(rows, "\n")
}

func (m *model) frame() []line {
	if m.cramped() {
		block := []line{textf(bold, "Terminal too small: %dx%d.", m.width, m.height),
			textf(plain, "Enlarge it to %dx%d or more,", minWidth, minHeight), text(plain, "or press q to quit.")}
		if m.dialog != nil || m.prompt != nil {
			block[2] = text(warn, "to answer a question; ctrl+c quits without.")
		}
		return tall(block, m.height)
	}
	width := m.width - 2
	top, bottom := m.banner(width), append(m.statusLines(width), m.footer(width))
	room := m.height - len(top) - len(bottom)
	body := tall(m.screen().draw(m, width, room), room)
	if m.dialog != nil {
		body, bottom = m.dialog.over(m, tall(body, room+len(bottom)), width), nil
	}
	lines := slices.Concat(top, body, bottom)
	for i, l := range lines {
		lines[i] = cat(gap(1), l.clip(width))
	}
	return lines
}
