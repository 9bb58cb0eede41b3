package tui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/joiner-aks/joiner/engine/view"
)

// A span is clean text in one style, with its width in cells.
type span struct {
	text  string
	width int
	style style
}

// A line is one row of the screen, or part of one. Its methods leave it unchanged.
type line []span

// text is the only way from a string to the screen, so all that is shown has been cleaned.
func text(s style, words string) line {
	if words == "" {
		return nil
	}
	// Terminals disagree on whether the emoji selector widens the character before it.
	words = strings.ReplaceAll(view.Clean(words), "\ufe0f", "")
	return line{{words, ansi.StringWidth(words), s}}
}

func textf(s style, format string, args ...any) line { return text(s, fmt.Sprintf(format, args...)) }

func repeat(s style, cell string, n int) line {
	if n <= 0 {
		return nil
	}
	return line{{strings.Repeat(cell, n), n, s}}
}

func gap(n int) line { return repeat(plain, " ", n) }

func cat(parts ...line) line { return slices.Concat(parts...) }

// join puts sep between the parts that are not empty.
func join(sep line, parts ...line) (out line) {
	for _, part := range parts {
		if len(out) > 0 && len(part) > 0 {
			out = append(out, sep...)
		}
		out = append(out, part...)
	}
	return out
}

func dotted(parts ...line) line { return join(text(dim, " · "), parts...) }
func spaced(parts ...line) line { return join(gap(1), parts...) }

func (l line) width() (n int) {
	for _, s := range l {
		n += s.width
	}
	return n
}

// with adds attributes to every span.
func (l line) with(attributes style) line {
	l = slices.Clone(l)
	for i := range l {
		l[i].style |= attributes
	}
	return l
}

// in gives every span one style.
func (l line) in(s style) line {
	l = slices.Clone(l)
	for i := range l {
		l[i].style = s
	}
	return l
}

// cut returns the cells in [from, to). Half of a wide character becomes a space.
func (l line) cut(from, to int) (out line) {
	at := 0
	for _, s := range l {
		left, right := max(from-at, 0), min(to-at, s.width)
		at += s.width
		switch {
		case left >= right:
		case right-left == s.width:
			out = append(out, s)
		default:
			part := ansi.Truncate(ansi.Cut(s.text, left, right), right-left, "")
			part += strings.Repeat(" ", max(0, right-left-ansi.StringWidth(part)))
			out = append(out, span{part, right - left, s.style})
		}
	}
	return out
}

// clip shortens a line at its end.
func (l line) clip(width int) line {
	if l.width() <= width {
		return l
	}
	return cat(l.cut(0, width-1), repeat(dim, "…", min(1, width)))
}

// squeeze shortens a name in its middle, since generated names differ at the end.
func (l line) squeeze(width int) line {
	have := l.width()
	if have <= width || width < 5 {
		return l.clip(width)
	}
	tail := width / 2
	return cat(l.cut(0, width-tail-1), text(dim, "…"), l.cut(have-tail, have))
}

// fit makes a line exactly width cells wide.
func (l line) fit(width int) line { return cat(l.clip(width), gap(width-l.width())) }

// right is fit for numbers.
func (l line) right(width int) line { return cat(gap(width-l.width()), l.clip(width)) }

// spread puts two parts at the ends of a line. The left one gives way.
func spread(left, right line, width int) line {
	if len(right) == 0 {
		return left.fit(width)
	}
	return cat(left.fit(max(0, width-right.width()-1)), gap(1), right).fit(width)
}

// wrap breaks prose into lines that hang under the end of lead.
func wrap(lead line, s style, prose string, width int) (out []line) {
	indent := lead.width()
	room := max(8, width-indent)
	for part := range strings.SplitSeq(prose, "\n") {
		rest := text(s, part)
		for rest.width() > room {
			end, skip := room, 0
			head := ansi.Truncate(rest[0].text, room+1, "")
			if i := strings.LastIndexByte(head, ' '); i > 0 {
				end, skip = ansi.StringWidth(head[:i]), 1
			}
			out = append(out, cat(lead, rest.cut(0, end)))
			lead, rest = gap(indent), rest.cut(end+skip, rest.width())
		}
		out = append(out, cat(lead, rest))
		lead = gap(indent)
	}
	return out
}

// rule is a heading across the width, with an optional note at its right.
func rule(title, note line, width int) line {
	left := cat(text(faint, "─ "), title.with(bold).clip(width-4), gap(1))
	if len(note) > 0 && left.width()+8 < width {
		note = cat(gap(1), note.clip(width-left.width()-4), text(faint, " ─"))
	} else {
		note = nil
	}
	return cat(left, repeat(faint, "─", width-left.width()-note.width()), note)
}

func isRule(l line) bool { return len(l) > 0 && l[0].style == faint && l[0].text == "─ " }

func heading(title string, width int) line { return rule(text(plain, title), nil, width) }

// tall cuts or pads a block to a height.
func tall(block []line, height int) []line {
	out := make([]line, max(0, height))
	copy(out, block)
	return out
}

// beside sets right next to left, which is given width cells.
func beside(left []line, width int, right []line) []line {
	out := tall(left, max(len(left), len(right)))
	for i, r := range tall(right, len(out)) {
		out[i] = cat(out[i].fit(width), r)
	}
	return out
}

// grid aligns rows of cells, two spaces apart.
func grid(rows [][]line) []line {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], cell.width())
		}
	}
	out := make([]line, len(rows))
	for r, row := range rows {
		for i, cell := range row {
			out[r] = append(out[r], cell...)
			if i < len(row)-1 && widths[i] > 0 {
				out[r] = append(out[r], gap(widths[i]-cell.width()+2)...)
			}
		}
	}
	return out
}

// window shows height lines of a block from *offset, which it keeps in range, and says
// how to reach the rest.
func window(block []line, offset *int, height int, keys string) []line {
	if len(block) <= height || height < 2 {
		*offset = 0
		return block[:max(0, min(len(block), height))]
	}
	height--
	*offset = max(0, min(*offset, len(block)-height))
	more := textf(accent, "↓ %d more lines (%s)", len(block)-height-*offset, keys)
	if *offset == len(block)-height {
		more = textf(dim, "↑ %d lines above", *offset)
	}
	return append(slices.Clone(block[*offset:*offset+height]), more)
}
