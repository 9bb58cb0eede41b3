package tui

import (
	"slices"

	tea "github.com/charmbracelet/bubbletea"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/joiner-aks/joiner/engine/view"
)

// contexts lists the kubeconfig's contexts, or switches to the one named.
func (m *model) contexts(name string) tea.Cmd {
	current := m.view.Banner.Context
	switch {
	case m.opts.Switch == nil:
		return m.say(warn, "This console has no other context.")
	case m.switching:
		return m.say(warn, "Still connecting.")
	case name == "":
		self := func(name string) string { return name }
		m.push(&table[string]{title: "Contexts", empty: "The kubeconfig has no contexts.", id: self, words: self,
			rows:  func(*view.View) []string { return m.opts.Contexts },
			about: func(name string) subject { return subject{context: name} },
			columns: []column[string]{nameColumn("NAME", 20, self),
				wordColumn("STATE", 0, func(name string) string { return unless(name != current, "current") })}})
		return nil
	case name == current:
		m.pages = nil
		return nil
	case !slices.Contains(m.opts.Contexts, name):
		return m.say(warn, "No context "+name+"; :ctx lists them.")
	}
	return m.leave("Switch to "+name, "switch", func() tea.Cmd { return m.switchTo(name) })
}

func (m *model) switchTo(name string) tea.Cmd {
	m.say(dim, "Connecting to "+name+"…")
	m.switching = true
	var src view.Source
	failed := make(chan error, 1)
	m.switches.Go(func() {
		defer utilruntime.HandleCrash()
		var err error
		src, err = m.opts.Switch(m.ctx, name)
		failed <- err
	})
	return m.background(func() func() tea.Cmd {
		err := <-failed
		return func() tea.Cmd {
			if m.switching = false; err != nil {
				return m.say(bad, "Still on "+m.view.Banner.Context+": "+err.Error())
			}
			tab := m.tab
			m.attach(src)
			m.tab, m.prompt = tab, nil
			m.say(good, "Now on "+name+".")
			return m.watch()
		}
	})
}
