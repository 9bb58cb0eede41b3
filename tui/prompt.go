package tui

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// longestInput bounds what can be typed or pasted into a prompt or a field.
const longestInput = 256

// edit applies a key to a line of input.
func edit(input, key string) string {
	switch {
	case key == "backspace" || key == "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(input)
		return input[:len(input)-size]
	case key == "ctrl+u":
		return ""
	case utf8.RuneCountInString(key) == 1:
		return bounded(input + key)
	}
	return input
}

func bounded(input string) string {
	runes := []rune(input)
	return string(runes[:min(len(runes), longestInput)])
}

// typing shows the end of some input, with a caret.
func typing(input string, width int) line {
	l := cat(text(plain, input), text(accent, "▏"))
	return l.cut(l.width()-width, l.width())
}

// A prompt reads a command after :, or the filter of a list after /.
type prompt struct {
	list    *list
	text    string
	problem string
}

func (p *prompt) set(input string) {
	p.text, p.problem = bounded(input), ""
	if p.list == nil {
		return
	}
	// Half-typed expressions are common, so the last good filter stays in force.
	if f, err := parseFilter(p.text); err != nil {
		p.problem = err.Error()
	} else {
		p.list.filter = f
	}
}

func (p *prompt) press(m *model, key string) tea.Cmd {
	switch {
	case key == "esc":
		p.set("")
		m.prompt = nil
	case key == "enter" && p.list == nil:
		m.prompt = nil
		return m.command(p.text)
	case key == "enter" && p.problem == "":
		m.prompt = nil
	case key == "tab" && p.list == nil:
		if names := completions(p.text); len(names) > 0 {
			p.text = names[0]
		}
	default:
		p.set(edit(p.text, key))
	}
	return nil
}

func (p *prompt) draw(width int) line {
	sign, hint := "/", text(dim, "regular expression, ! inverts, -l SELECTOR")
	if p.list == nil {
		sign, hint = ":", text(dim, strings.Join(completions(p.text), " "))
	} else if p.problem != "" {
		hint = text(bad, p.problem)
	}
	return cat(text(accent|bold, sign), typing(p.text, width-1), gap(2), hint)
}

// A command is what follows a colon, other than the name of a view.
type command struct {
	names      []string
	args, help string
	run        func(m *model, arg string) tea.Cmd
}

func commands() []command {
	bare := func(run func(*model) tea.Cmd) func(*model, string) tea.Cmd {
		return func(m *model, arg string) tea.Cmd {
			if arg != "" {
				return m.say(warn, "That command takes nothing after it.")
			}
			return run(m)
		}
	}
	return []command{
		{[]string{"ctx", "context", "contexts"}, "[NAME]", "List the contexts, or switch to one", (*model).contexts},
		{[]string{"pause"}, "[KIND]", "Pause, even while something else is paused", (*model).pause},
		{[]string{"resume"}, "[KIND]", "Lift pauses; for everything, also holds that a crash left", (*model).resume},
		{[]string{"inflate"}, "N", "Set the replicas of the inflate Deployment", func(m *model, arg string) tea.Cmd {
			n, err := strconv.Atoi(arg)
			if err != nil || n < 0 || n > view.MostInflated {
				return m.say(warn, "Give a number of replicas up to "+strconv.Itoa(view.MostInflated)+", as in :inflate 6")
			}
			return m.inflateTo(n)
		}},
		{[]string{"theme"}, "light|dark", "Choose the colours", func(m *model, arg string) tea.Cmd {
			var theme Theme
			if err := theme.Set(arg); err != nil {
				return m.say(warn, "No such theme: "+err.Error())
			}
			m.palette = newPalette(theme, m.profile)
			return nil
		}},
		{[]string{"help"}, "", "Show the keys", bare((*model).help)},
		{[]string{"quit", "q", "q!"}, "", "Quit", bare((*model).quit)},
	}
}

func completions(prefix string) (names []string) {
	for _, t := range newTabs() {
		names = append(names, strings.ToLower(t.name))
	}
	for _, c := range commands() {
		names = append(names, c.names[0])
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (m *model) command(input string) tea.Cmd {
	name, arg, _ := strings.Cut(strings.TrimSpace(input), " ")
	name, arg = strings.ToLower(name), strings.TrimSpace(arg)
	if name == "" {
		return nil
	}
	for i, t := range m.tabs {
		if name != strings.ToLower(t.name) && !slices.Contains(t.aliases, name) {
			continue
		}
		f, err := parseFilter(strings.TrimPrefix(arg, "/"))
		if err != nil {
			return m.say(warn, err.Error())
		}
		m.show(i)
		t.screen.state().filter = f
		return nil
	}
	for _, c := range commands() {
		if slices.Contains(c.names, name) {
			return c.run(m, arg)
		}
	}
	if names := completions(name); len(names) == 1 {
		return m.command(names[0] + " " + arg)
	}
	return m.say(warn, "No command :"+name+". Press ? for the list.")
}
