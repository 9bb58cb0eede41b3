package tui

import (
	"context"
	"slices"
	"strconv"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

// overrideWord must be typed to go past a PodDisruptionBudget or do-not-disrupt.
const overrideWord = "override"

// A dialog is the only way from a key to a change in a real cluster. Its closures hold
// what it opened with, whatever moves beneath it.
type dialog struct {
	title, verb string
	body        func(width int) []line
	fields      []*field
	// intents turns the fields into what is to be done, or says what is wrong with them.
	intents func() ([]view.Intent, error)
	// then runs once the intents have been carried out.
	then func() tea.Cmd
	// keys lets the dialog take keys of its own while no text is being typed.
	keys func(key string) bool
	// previews asks the engine first. Only a dialog that insists can be confirmed if that fails.
	previews, insists bool
	// leaving marks the dialog that a second ctrl+c skips.
	leaving bool

	// focus counts the fields, then Cancel, then the verb.
	focus, offset int
	problem       string
	preview       view.Preview
	previewErr    error
	// asking is true while a preview is under way, and outdated if the fields have changed since.
	asking, outdated bool
	// eager remembers a y that came before the preview.
	eager bool
	guard *field
}

// A field is a choice, a line of text, or text with suggestions.
type field struct {
	label, value string
	choices      []string
	typed        bool
	// blank is shown for an empty value, and note beside any.
	blank string
	note  func(value string) line
	// silent fields do not bear on the preview.
	silent bool
}

func choice(label string, choices ...string) *field {
	return &field{label: label, value: choices[0], choices: choices}
}

func reasonField() *field {
	return &field{label: "Reason", typed: true, blank: "optional, for the history", silent: true}
}

func (f *field) cycle(step int) {
	if n := len(f.choices); n > 0 {
		f.value = f.choices[(max(slices.Index(f.choices, f.value), min(0, -step))+step+n)%n]
	}
}

func (f *field) draw(focused bool, width int) line {
	value := text(bold, f.value)
	if f.typed && focused {
		value = typing(f.value, width-labelWidth-6)
	}
	if f.value == "" {
		value = cat(value, text(dim, f.blank))
	}
	if len(f.choices) > 0 {
		value = cat(text(accent, "‹ "), value, text(accent, " ›"))
	}
	if f.note != nil {
		value = spaced(value, f.note(f.value))
	}
	if focused {
		return cat(text(accent|bold, "› "+f.label).fit(labelWidth), value)
	}
	return cat(label("  "+f.label), value)
}

// open shows a dialog, on Cancel.
func (m *model) open(d *dialog) tea.Cmd {
	m.dialog, m.notice, d.focus = d, notice{}, len(d.fields)
	return d.askPreview(m)
}

func (d *dialog) askPreview(m *model) tea.Cmd {
	d.problem, d.eager = "", false
	if !d.previews {
		return nil
	}
	if d.asking {
		d.outdated = true
		return nil
	}
	d.answer(view.Preview{}, nil)
	intents, err := d.intents()
	if err != nil {
		d.problem = err.Error()
		return nil
	}
	d.asking = true
	return ask(m, func(ctx context.Context, src view.Source) (all view.Preview, err error) {
		for _, intent := range intents {
			p, err := src.Preview(ctx, intent)
			if err != nil {
				return all, err
			}
			all = view.Preview{Change: p.Change, Warnings: slices.Concat(all.Warnings, p.Warnings), Guards: slices.Concat(all.Guards, p.Guards)}
		}
		return all, nil
	}, func(p view.Preview, err error) tea.Cmd {
		d.asking = false
		if m.dialog != d {
			return nil
		}
		if eager := d.eager; d.outdated {
			d.outdated = false
			cmd := d.askPreview(m)
			d.eager = eager
			return cmd
		}
		d.answer(p, err)
		if !d.eager {
			return nil
		}
		// An early y stands only if the preview has nothing to show.
		if d.eager = false; err == nil && p.Change == nil && len(p.Warnings)+len(p.Guards) == 0 {
			return d.confirm(m)
		}
		d.problem = unless(err != nil, "Not done yet: read this, then press y.")
		return nil
	})
}

// answer takes a preview. Guards add the field for the typed confirmation, empty each time.
func (d *dialog) answer(p view.Preview, err error) {
	onField, button := d.focus < len(d.fields), d.focus-len(d.fields)
	d.fields = slices.DeleteFunc(d.fields, func(f *field) bool { return f == d.guard })
	d.preview, d.previewErr, d.guard = p, err, nil
	if len(p.Guards) > 0 {
		d.guard = &field{label: "Confirm", typed: true, silent: true, blank: "type " + overrideWord + " to go past the guards"}
		d.fields = append(d.fields, d.guard)
	}
	if !onField {
		d.focus = len(d.fields) + button
	}
}

func (d *dialog) focused() *field {
	if d.focus < len(d.fields) {
		return d.fields[d.focus]
	}
	return nil
}

func (d *dialog) paste(m *model, pasted string) tea.Cmd {
	if f := d.focused(); f != nil && f.typed && f != d.guard {
		f.value = bounded(f.value + pasted)
		return d.changed(m, f)
	}
	return nil
}

func (d *dialog) changed(m *model, f *field) tea.Cmd {
	if f.silent {
		return nil
	}
	return d.askPreview(m)
}

func (d *dialog) press(m *model, key string) tea.Cmd {
	f, stops := d.focused(), len(d.fields)+2
	typing := f != nil && f.typed
	arrow := key == "left" || key == "right"
	switch {
	case key == "esc", !typing && (key == "n" || key == "q"), key == "enter" && d.focus == len(d.fields):
		m.dialog = nil
	case key == "enter" && (f == nil || f == d.guard), key == "y" && !typing:
		return d.confirm(m)
	case key == "enter":
		d.focus = stops - 1
	case key == "tab", key == "down", key == "j" && !typing:
		d.focus = (d.focus + 1) % stops
		if key != "tab" && f == nil && len(d.fields) > 0 {
			d.focus = 0
		}
	case key == "shift+tab", key == "up", key == "k" && !typing:
		d.focus = (d.focus + stops - 1) % stops
	case key == "pgdown" || key == "ctrl+f":
		d.offset += 5
	case key == "pgup" || key == "ctrl+b":
		d.offset -= 5
	case !typing && d.keys != nil && d.keys(key):
		return d.askPreview(m)
	case f == nil:
		d.focus = max(stops-2, min(stops-1, d.focus+sideways[key]))
	default:
		before := f.value
		if arrow || !typing {
			f.cycle(sideways[key])
		} else {
			f.value = edit(f.value, key)
		}
		if f.value != before {
			return d.changed(m, f)
		}
	}
	return nil
}

func (d *dialog) confirm(m *model) tea.Cmd {
	intents, err := d.intents()
	switch {
	case err != nil:
		d.problem = err.Error()
	case d.asking:
		d.eager = true
	case d.previewErr != nil && !d.insists:
	case d.guard != nil && strings.TrimSpace(d.guard.value) != overrideWord:
		d.focus, d.problem = len(d.fields)-1, "Type "+overrideWord+", then press enter."
	default:
		m.dialog = nil
		return m.do(intents, d.then)
	}
	return nil
}

// over draws the dialog in the middle of the body, which fades behind it.
func (d *dialog) over(m *model, body []line, width int) []line {
	outer := min(width, 96)
	inner := outer - 4
	b := &m.view.Banner

	var content []line
	if !b.StaleSince.IsZero() {
		content = prose("Stale", bad|bold, "this is how the cluster was "+age(b.StaleSince)+" ago", inner)
	}
	if d.previewErr != nil {
		content = append(content, prose("Cannot", bad, d.previewErr.Error(), inner)...)
	}
	// Long lists must not push what a force does out of sight, so all but their first item follow it.
	var rest []line
	list := func(name string, s style, items []string) {
		for i, item := range items {
			if i > 0 && d.preview.Change != nil {
				rest = append(rest, prose(name, s, item, inner)...)
				continue
			} else if len(items) > 1 && d.preview.Change != nil {
				item += " (" + strconv.Itoa(len(items)-1) + " more below)"
			}
			content = append(content, prose(name, s, item, inner)...)
		}
	}
	list("Guard", bad|bold, d.preview.Guards)
	list("Warning", warn|bold, d.preview.Warnings)
	content = slices.Concat(content, d.body(inner), rest)
	if d.asking {
		content = append(content, text(dim, "… Checking what this would do."))
	}

	var form []line
	for i, f := range d.fields {
		form = append(form, f.draw(i == d.focus, inner))
	}
	form = append(form, text(bad, d.problem), d.buttons(inner))
	head := fact("Cluster", dotted(text(bold, b.Context), text(spot, unless(!b.Sandbox, "simulated")), text(dim, b.Region)))
	room := len(body) - 2 - len(head) - len(form)
	if len(d.fields) > 0 && len(content) < room {
		content = append(content, nil)
	}
	rows := slices.Concat(head, window(content, &d.offset, room, "ctrl+f"), form)
	rows = rows[max(0, len(rows)-len(body)+2):]

	title := text(bold, " "+d.title+" ").clip(outer - 4)
	box := []line{cat(text(accent, "╭─"), title, repeat(accent, "─", outer-3-title.width()), text(accent, "╮"))}
	for _, row := range rows {
		box = append(box, cat(text(accent, "│ "), row.fit(inner), text(accent, " │")))
	}
	box = append(box, cat(text(accent, "╰"), repeat(accent, "─", outer-2), text(accent, "╯")))

	x, y := (width-outer)/2, (len(body)-len(box))/3
	for i := range body {
		body[i] = body[i].fit(width).in(faint)
		if i >= y && i < y+len(box) {
			body[i] = cat(body[i].cut(0, x), box[i-y], body[i].cut(x+outer, width))
		}
	}
	return body
}

func (d *dialog) buttons(width int) line {
	button := func(name string, focused bool) line {
		if focused {
			return text(accent|bold|inverse, "[ "+name+" ]")
		}
		return text(plain, "  "+name+"  ")
	}
	hint := "y " + d.verb + " · esc cancel"
	switch f := d.focused(); {
	case f != nil && f.typed:
		hint = "enter when done · esc cancel"
	case f != nil:
		hint = "← → change · " + hint
	case len(d.fields) > 0:
		hint += " · ↑ ↓ options"
	}
	n := len(d.fields)
	return spread(text(dim, hint), cat(button("Cancel", d.focus == n), gap(1), button(strings.ToUpper(d.verb[:1])+d.verb[1:]+" (y)", d.focus == n+1)), width)
}

// do carries out intents in order, and stops at the first that fails.
func (m *model) do(intents []view.Intent, then func() tea.Cmd) tea.Cmd {
	if len(intents) == 0 {
		return then()
	}
	m.say(dim, "Working…")
	return ask(m, func(ctx context.Context, src view.Source) (said []string, err error) {
		for _, intent := range intents {
			outcome, err := src.Do(ctx, intent)
			if err != nil {
				return said, err
			}
			said = append(said, outcome)
		}
		return said, nil
	}, func(said []string, err error) tea.Cmd {
		for _, intent := range intents[:len(said)] {
			m.lessons.note(intent)
		}
		if err != nil {
			return m.say(bad, strings.Join(append([]string{err.Error()}, said...), "; already done: "))
		}
		m.say(good, strings.Join(said, "; "))
		if then == nil {
			return nil
		}
		return then()
	})
}
