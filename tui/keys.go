package tui

import (
	"cmp"
	"math"
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"

	"github.com/joiner-aks/joiner/engine/view"
)

// A binding is one row of the key map, which feeds dispatch, the footer, help and docs/keys.md.
type binding struct {
	group string
	keys  []string
	// shown names the keys where listing them would not do.
	shown string
	help  string
	// short puts the binding in the footer while it is available.
	short string
	// unavailable says why the key does nothing here, or is nil or empty.
	unavailable func(*model) string
	run         func(m *model, key string) tea.Cmd
}

func (b *binding) name() string { return cmp.Or(b.shown, strings.Join(b.keys, " ")) }

func (b *binding) blocked(m *model) string {
	if b.unavailable == nil {
		return ""
	}
	return b.unavailable(m)
}

func keyless(run func(*model) tea.Cmd) func(*model, string) tea.Cmd {
	return func(m *model, _ string) tea.Cmd { return run(m) }
}

func onList(change func(*model, lister, string)) func(*model, string) tea.Cmd {
	return func(m *model, key string) tea.Cmd {
		change(m, m.screen().(lister), key)
		return nil
	}
}

// The groups of the key map.
const acting, looking, moving, staging = "Act", "Look", "Move", "Sandbox"

func keyMap() []binding {
	all := []binding{
		{acting, []string{"a"}, "", "Approve the proposal, or all that are marked", "approve", cannotApprove, keyless((*model).approve)},
		{acting, []string{"x"}, "", "Reject the proposal, or stop a running one", "reject", cannotReject, keyless((*model).reject)},
		{acting, []string{"s"}, "", "Choose another size or capacity type for the proposal", "size", cannotChoose, keyless((*model).choose)},
		{acting, []string{"p"}, "", "Pause everything, one kind or one pool; or resume", "pause", cannotPause, keyless((*model).pauseOrResume)},
		{acting, []string{"f"}, "", "Force what is selected: a proposal now; capacity for pending pods, a pool or a SKU; nodes to be consolidated or replaced", "force", cannotAct, keyless((*model).force)},
		{acting, []string{"m"}, "", "Set the preset, or the mode of one kind or pool", "", cannotAct, keyless((*model).mode)},
		{acting, []string{"+", "=", "-"}, "+ -", "Scale the inflate Deployment by one pod", "", cannotAct, (*model).nudgeInflate},

		{looking, []string{"enter"}, "", "Open the row, or follow the link", "open", cannotOpen, keyless((*model).enter)},
		{looking, []string{"d"}, "", "Describe, and say why", "", needsRow, keyless(func(m *model) tea.Cmd { return m.describe(m.screen().subject()) })},
		{looking, []string{"w"}, "", "What would this pod or pool get, and why not each other size", "what fits", cannotFit, keyless((*model).fit)},
		{looking, []string{"y"}, "", "Show the YAML (in a dialog, y confirms)", "", cannotYAML, keyless((*model).yaml)},
		{looking, []string{"c"}, "", "Copy the name, or the YAML on show, through the terminal", "", needsName, keyless((*model).copy)},
		{looking, []string{"z"}, "", "Group the map by pool or by zone", "pool/zone", needsMap, onList(func(_ *model, l lister, _ string) { l.(*nodeMap).regroup() })},
		{looking, []string{"/"}, "", "Filter: a regular expression, ! to invert, or -l and a label selector", "filter", needsList, onList(func(m *model, l lister, _ string) {
			m.prompt = &prompt{list: l.state()}
			m.prompt.set("")
		})},
		{looking, []string{"N", "A", "S", "C", "M", "P"}, "", "Sort by name, age, status, CPU, memory or price; again to reverse", "", needsColumns, onList(sortList)},
		{looking, []string{"<", ">"}, "", "Sort by the previous or next column", "", needsColumns, onList(sortList)},
		{looking, []string{" "}, "space", "Mark the row, for a, x or f", "", needsList, onList(func(_ *model, l lister, _ string) { l.toggleMark() })},
		{looking, []string{"ctrl+w"}, "", "Show the wide columns", "", needsColumns, onList(func(_ *model, l lister, _ string) { l.state().wide = !l.state().wide })},
		{looking, []string{"ctrl+z"}, "", "Show faults only", "", needsList, onList(func(_ *model, l lister, _ string) { l.state().faults = !l.state().faults })},

		{moving, []string{"esc"}, "", "Back out one layer: dialog, marks, filter, page, view", "back", cannotGoBack, keyless((*model).back)},
		{moving, []string{"tab", "shift+tab"}, "", "Next or previous view", "", nil, func(m *model, key string) tea.Cmd {
			m.show(m.tab + map[string]int{"tab": 1, "shift+tab": -1}[key])
			return nil
		}},
		{moving, strings.Split("1234567890", ""), "1…9 0", "Go to a view by its place", "", nil, func(m *model, key string) tea.Cmd {
			m.show(int(key[0]-'0') - 1)
			return nil
		}},
		{moving, []string{":"}, "", "Go to a view by name, or give a command", "", nil, keyless(func(m *model) tea.Cmd {
			m.prompt = &prompt{}
			return nil
		})},
		{moving, []string{"j", "k", "down", "up"}, "j k ↓ ↑", "Down and up", "", nil, (*model).step},
		{moving, []string{"h", "l", "left", "right"}, "h l ← →", "Left and right, among tiles, links and choices", "", nil, (*model).step},
		{moving, []string{"g", "G", "home", "end"}, "g G", "Top and bottom", "", nil, (*model).step},
		{moving, []string{"ctrl+f", "ctrl+b", "pgdown", "pgup"}, "ctrl+f ctrl+b", "Page down and up", "", nil, (*model).step},
		{moving, []string{"?"}, "", "Help for this view", "", nil, keyless((*model).help)},
		{moving, []string{"q"}, "q ctrl+c", "Quit; on a page, q closes it", "", nil, keyless(func(m *model) tea.Cmd {
			if len(m.pages) > 0 {
				m.pages = m.pages[:len(m.pages)-1]
				return nil
			}
			return m.quit()
		})},
	}
	for _, s := range scenes {
		all = append(all, binding{staging, []string{s.key}, "", strings.ToUpper(s.does[:1]) + s.does[1:], "", needsSandbox,
			keyless(func(m *model) tea.Cmd { return m.do([]view.Intent{s.scene}, nil) })})
	}
	return all
}

func (m *model) dispatch(key string) tea.Cmd {
	for _, b := range keyMap() {
		if !slices.Contains(b.keys, key) {
			continue
		}
		if why := b.blocked(m); why != "" {
			return m.say(warn, why)
		}
		return b.run(m, key)
	}
	return nil
}

// footer lists the keys that matter here, as many as fit.
func (m *model) footer(width int) line {
	hint := func(key, does string) line { return spaced(text(accent|bold, key), text(dim, does)) }
	last := join(gap(2), hint("tab", "views"), hint("?", "help"))
	var hints line
	for _, b := range keyMap() {
		if b.short == "" || b.blocked(m) != "" {
			continue
		}
		if b.keys[0] == "p" && len(m.view.Banner.Pauses) > 0 {
			b.short = "resume"
		}
		if more := join(gap(2), hints, hint(b.keys[0], b.short)); more.width()+last.width()+2 <= width {
			hints = more
		}
	}
	return spread(hints, last, width)
}

func unless(ok bool, why string) string {
	if ok {
		return ""
	}
	return why
}

func needsList(m *model) string {
	_, ok := m.screen().(lister)
	return unless(ok, "This page is not a list.")
}

func needsColumns(m *model) string {
	return cmp.Or(needsList(m), unless(needsMap(m) != "", "The map has no columns."))
}

func needsMap(m *model) string {
	_, ok := m.screen().(*nodeMap)
	return unless(ok, "Only the map has groups.")
}

func needsRow(m *model) string {
	return unless(m.screen().subject() != subject{}, "Nothing is selected.")
}

func needsName(m *model) string {
	return unless(m.screen().subject().ref.Name != "", "Nothing with a name is selected.")
}

func needsSandbox(m *model) string {
	return cmp.Or(unless(m.view.Banner.Sandbox, "Only in joiner demo."), cannotAct(m))
}

func cannotGoBack(m *model) string {
	l, ok := m.screen().(lister)
	narrowed := ok && (len(l.state().marks) > 0 || l.state().filter.source != "" || l.state().faults)
	return unless(narrowed || len(m.pages) > 0 || m.tab != 0, "This is the first screen; q quits.")
}

func (m *model) back() tea.Cmd {
	state := &list{}
	if l, ok := m.screen().(lister); ok {
		state = l.state()
	}
	switch {
	case len(state.marks) > 0:
		state.marks = nil
	case state.filter.source != "" || state.faults:
		state.filter, state.faults = filter{}, false
	case len(m.pages) > 0:
		m.pages = m.pages[:len(m.pages)-1]
	default:
		m.show(0)
	}
	return nil
}

func sortList(m *model, l lister, key string) {
	if !l.sortBy(key) {
		m.say(warn, "This list has no such column; < and > go through those it has.")
	}
}

func (m *model) step(key string) tea.Cmd {
	const far = math.MaxInt32 / 2
	page := max(1, m.height/2)
	down := map[string]int{"j": 1, "down": 1, "k": -1, "up": -1, "g": -far, "home": -far, "G": far, "end": far,
		"ctrl+f": page, "pgdown": page, "ctrl+b": -page, "pgup": -page}
	m.screen().move(down[key], sideways[key])
	return nil
}

var sideways = map[string]int{"l": 1, "right": 1, "h": -1, "left": -1}

func (m *model) copy() tea.Cmd {
	content := view.Clean(m.screen().subject().ref.Name)
	what := content
	if p, ok := m.screen().(*page); ok && p.source != "" {
		content, what = view.CleanLines(p.source), "the YAML"
	}
	m.say(good, "Sent "+what+" to the terminal's clipboard.")
	return m.emit(ansi.SetSystemClipboard(content))
}

// help opens the key map, with the reason beside each key that does nothing in this view.
func (m *model) help() tea.Cmd {
	t, bindings := m.tabs[m.tab], keyMap()
	reasons := make([]string, len(bindings))
	for i := range bindings {
		reasons[i] = bindings[i].blocked(m)
	}
	m.push(&page{title: "Help: " + t.name, content: func(_ *model, width int) []line {
		const keyWidth = 19
		column := half(width)
		entry := func(key string, s style, help string) []line {
			return wrap(text(accent|bold, key).fit(keyWidth), s, help, column)
		}
		left, right := wrap(nil, plain, t.help, column), []line(nil)
		side := &left
		for i, b := range bindings {
			if b.group == moving {
				side = &right
			}
			if i == 0 || b.group != bindings[i-1].group {
				*side = append(*side, nil, heading(b.group, column))
			}
			if reasons[i] == "" {
				*side = append(*side, entry(b.name(), plain, b.help)...)
			} else {
				*side = append(*side, entry(b.name(), dim, b.help+" ("+strings.TrimSuffix(reasons[i], ".")+")")...)
			}
		}
		right = append(right, nil, heading("Commands", column))
		for _, t := range m.tabs {
			right = append(right, entry(":"+strings.ToLower(t.name), plain, t.help)...)
		}
		for _, c := range commands() {
			right = append(right, entry(":"+c.names[0]+" "+c.args, plain, c.help)...)
		}
		return sideBySide(left, right, width)
	}})
	return nil
}
