package tui

import (
	"cmp"
	"slices"
	"time"
)

// A column is one field of a table's rows.
type column[T any] struct {
	title string
	cell  func(T) line
	// compare sorts by the column, and key is the letter that asks for that.
	compare func(a, b T) int
	key     string
	// drop ranks the columns that give way on a narrow screen, highest first; 0 never does.
	drop int
	// least is the width to which the column can shrink; 0 if it cannot.
	least int
	// A name shrinks in its middle, and a figure stands to the right.
	name, figure bool
}

// wideOnly is the drop of a column that shows only after ctrl+w, and then goes last.
const wideOnly = -1

func by[T any, K cmp.Ordered](key func(T) K) func(a, b T) int {
	return func(a, b T) int { return cmp.Compare(key(a), key(b)) }
}

// wordColumn is a column of sortable text.
func wordColumn[T any](title string, drop int, get func(T) string) column[T] {
	return column[T]{title: title, drop: drop, compare: by(get), cell: func(row T) line { return text(plain, get(row)) }}
}

func nameColumn[T any](title string, least int, get func(T) string) column[T] {
	c := wordColumn(title, 0, get)
	c.key, c.name, c.least = "N", true, least
	return c
}

// proseColumn takes the width that is left.
func proseColumn[T any](title string, drop, least int, cell func(T) line) column[T] {
	return column[T]{title: title, drop: drop, least: least, cell: cell}
}

func figureColumn[T any, K cmp.Ordered](title, key string, drop int, get func(T) K, cell func(K) line) column[T] {
	return column[T]{title: title, key: key, drop: drop, figure: true, compare: by(get), cell: func(row T) line { return cell(get(row)) }}
}

func ageColumn[T any](drop int, get func(T) time.Time) column[T] {
	return column[T]{title: "AGE", key: "A", drop: drop, figure: true,
		compare: func(a, b T) int { return get(b).Compare(get(a)) },
		cell:    func(row T) line { return text(dim, age(get(row))) }}
}

const (
	gutter    = 2 // the cursor and the mark
	columnGap = 2
)

// layout gives each column its width, or 0 if there is no room for it.
func (t *table[T]) layout(width int) []int {
	widths := make([]int, len(t.columns))
	spare := width - gutter + columnGap
	rank := func(i int) int {
		if t.order == i+1 {
			return 0
		}
		return max(t.columns[i].drop, 0)
	}
	order := make([]int, len(t.columns))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, by(rank))
	for _, i := range order {
		c := t.columns[i]
		need := min(t.widths[i], cmp.Or(c.least, t.widths[i]))
		if c.drop == wideOnly && !t.wide && t.order != i+1 || rank(i) > 0 && need+columnGap > spare {
			continue
		}
		widths[i] = need
		spare -= need + columnGap
	}
	for _, names := range []bool{true, false} {
		for i, c := range t.columns {
			if widths[i] > 0 && c.name == names {
				more := max(0, min(spare, t.widths[i]-widths[i]))
				widths[i] += more
				spare -= more
			}
		}
	}
	return widths
}

// body draws the header and the rows that fit under it. Only those are formatted.
func (t *table[T]) body(width, height int) []line {
	rows, room := t.shown.rows, max(1, height-1)
	t.top = max(0, min(t.top, t.cursor, len(rows)-room), t.cursor-room+1)
	rows = rows[t.top:min(len(rows), t.top+room)]

	// Columns only ever grow, so that they hold still as rows scroll and change.
	if t.widths == nil {
		t.widths = make([]int, len(t.columns))
	}
	cells := make([][]line, len(rows)+1)
	for i, c := range t.columns {
		title := text(dim, c.title)
		if t.order == i+1 {
			title = text(accent, c.title+map[bool]string{false: "↑", true: "↓"}[t.reverse])
		}
		cells[0] = append(cells[0], title)
		for r, row := range rows {
			cells[r+1] = append(cells[r+1], c.cell(row))
		}
		for _, row := range cells {
			t.widths[i] = max(t.widths[i], row[i].width())
		}
	}
	widths := t.layout(width)
	out := make([]line, len(cells))
	for r, row := range cells {
		for i, c := range t.columns {
			switch w := widths[i]; {
			case w == 0:
				row[i] = nil
			case c.figure:
				row[i] = row[i].right(w)
			case c.name:
				row[i] = row[i].squeeze(w).fit(w)
			default:
				row[i] = row[i].fit(w)
			}
		}
		out[r] = join(gap(columnGap), row...)
		if r == 0 {
			out[r] = cat(gap(gutter), out[r])
		} else {
			out[r] = t.decorate(t.top+r-1, out[r], width)
		}
	}
	return out
}

// decorate gives row i its cursor and its mark, which are characters so that they need no colour.
func (t *table[T]) decorate(i int, row line, width int) line {
	mark := gap(1)
	if t.marks[t.id(t.shown.rows[i])] {
		mark = text(spot|bold, "*")
	}
	if i != t.cursor {
		return cat(gap(1), mark, row)
	}
	return cat(text(accent, "›"), mark, row).fit(width).with(bold | selected)
}

// caption is the table's heading: what it lists, how many, and what narrows it.
func (t *table[T]) caption(m *model, width int) line {
	var notes []line
	switch {
	case m.view.Banner.Loading:
		notes = append(notes, textf(warn, "loading, %d so far", t.shown.total))
	case t.shown.view == nil:
	case len(t.shown.rows) != t.shown.total || !t.shown.query.filter.empty():
		notes = append(notes, textf(dim, "%d of %d", len(t.shown.rows), t.shown.total))
	default:
		notes = append(notes, textf(dim, "%d", t.shown.total))
	}
	if t.filter.source != "" {
		notes = append(notes, text(accent, "/"+t.filter.source))
	}
	if t.faults {
		notes = append(notes, text(warn, "faults only"))
	}
	if len(t.marks) > 0 {
		notes = append(notes, textf(spot, "%d marked", len(t.marks)))
	}
	if t.busy && t.shown.query != t.query {
		notes = append(notes, text(dim, "working…"))
	}
	return rule(text(plain, t.title), dotted(notes...), width)
}

// absence says why there are no rows. Each cause looks different.
func (t *table[T]) absence(m *model, width int) []line {
	b := &m.view.Banner
	sign, s, why := "○ ", dim, t.empty
	switch {
	case slices.Contains(b.Forbidden, t.resource):
		sign, s, why = "✗ ", bad, "Forbidden: "+cmp.Or(b.User, "this user")+" may not list "+t.resource+". Ask for list and watch on them; the other views still work."
	case slices.Contains(b.Missing, t.resource):
		sign, s, why = "✗ ", warn, "This cluster does not serve "+t.resource+". `joiner doctor` says what is missing."
	case !b.StaleSince.IsZero() && t.shown.total == 0:
		sign, s, why = "✗ ", bad, "Disconnected, so there may be more than this. joiner keeps trying."
	case b.Loading || t.shown.view == nil:
		sign, s, why = "… ", warn, "Loading from "+b.Context+"."
	case t.shown.total > 0:
		why = "No row passes the filter. Press esc to clear it."
	}
	return append([]line{nil}, wrap(cat(gap(gutter), text(s, sign)), s, why, width)...)
}

func (t *table[T]) draw(m *model, width, height int) []line {
	out := []line{t.caption(m, width)}
	if len(t.shown.rows) == 0 {
		return append(out, t.absence(m, width)...)
	}
	if t.previewRows == 0 {
		return append(out, t.body(width, height-1)...)
	}
	// The description takes what the rows leave, and its share even when they leave nothing.
	share := min(t.previewRows+height/8, height*2/3)
	rows := min(len(t.shown.rows)+2, height-1-share)
	out = append(out, tall(t.body(width, rows), rows)...)
	return append(out, m.preview(t.subject(), width, height-len(out))...)
}
