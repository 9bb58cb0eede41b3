package tui

import (
	"cmp"
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

const (
	// inlineRows is as many rows as can be filtered and sorted within a key press.
	inlineRows = 2000
	// bigRefresh is how often a longer list follows the cluster.
	bigRefresh = time.Second
	// reactionTime is how long a key may still be meant for a row that has gone.
	reactionTime = time.Second
)

// A screen fills the body of the console.
type screen interface {
	// refresh catches up with the model's View. Slow work goes in the command.
	refresh(m *model) tea.Cmd
	draw(m *model, width, height int) []line
	move(down, right int)
	// subject is what the keys act on.
	subject() subject
}

// A lister is a screen of rows.
type lister interface {
	screen
	state() *list
	// sortBy takes a column's key, or < or > for the next column.
	sortBy(key string) bool
	toggleMark()
	marked() []subject
}

// list is the part of a table that does not depend on the type of its rows.
type list struct {
	query
	wide        bool
	cursor, top int
	// current is the ID of the row under the cursor.
	current string
	slips
	touched bool
	marks   map[string]bool
}

// slips says when the cursor last left a row by itself, since a key may be on its way to that row.
type slips struct {
	// lost is when the row vanished, or stopped holding the cursor; firm is when it last held it.
	lost, firm time.Time
	// passed is when the cursor left a running proposal, which can be stopped but not approved.
	passed time.Time
}

// A query says which rows to show, in which order.
type query struct {
	filter filter
	faults bool
	// order is 1 + the index of the sorted column, or 0 for the order that the rows come in.
	order   int
	reverse bool
}

func (l *list) state() *list { return l }

// A table is a live list of rows, with a cursor that stays with its row.
type table[T any] struct {
	list
	title string
	// empty explains a table without rows; resource is what it must be allowed to list.
	empty, resource string
	columns         []column[T]
	// rows must be safe off the UI's goroutine. size estimates their number at no cost.
	rows   func(*view.View) []T
	size   func(*view.View) int
	id     func(T) string
	words  func(T) string
	labels func(T) map[string]string
	fault  func(T) bool
	about  func(T) subject
	// fleeting rows do not hold a cursor that the operator has never moved: it stays on top.
	fleeting func(T) bool
	// previewRows is the height that the selected row's description deserves; 0 for none.
	previewRows int

	shown arrangement[T]
	// picked indexes the marked rows.
	picked []int
	busy   bool
	widths []int
}

// An arrangement is the answer to a query on one View.
type arrangement[T any] struct {
	query query
	view  *view.View
	at    time.Time
	rows  []T
	total int
	// places has the index, or -1, of the rows that were under the cursor or marked when work began.
	places map[string]int
}

// find spares the key path a search of a long list, unless the row was reached in the meantime.
func (t *table[T]) find(id string) int {
	if i, ok := t.shown.places[id]; ok {
		return i
	}
	// Such a row is seldom far from where it was.
	rows := t.shown.rows
	for step := range 2 * max(len(rows), t.cursor+1) {
		if i := t.cursor + step/2 - step%2*step; i >= 0 && i < len(rows) && t.id(rows[i]) == id {
			return i
		}
	}
	return -1
}

func (t *table[T]) refresh(m *model) tea.Cmd {
	v, q := m.view, t.query
	if t.busy || t.shown.query == q && t.shown.view == v {
		return nil
	}
	if t.size == nil || t.size(v) <= inlineRows {
		t.show(t.arrange(v, q))
		return nil
	}
	// The first complete list never waits behind a partial one.
	if t.shown.query == q && t.shown.total > inlineRows && t.shown.view.Banner.Loading == v.Banner.Loading && time.Since(t.shown.at) < bigRefresh {
		return nil
	}
	t.busy = true
	places := map[string]int{t.current: -1}
	for id := range t.marks {
		places[id] = -1
	}
	return m.background(func() func() tea.Cmd {
		a := t.arrange(v, q)
		a.places = places
		for i, row := range a.rows {
			if _, ok := places[t.id(row)]; ok {
				places[t.id(row)] = i
			}
		}
		return func() tea.Cmd {
			t.busy = false
			t.show(a)
			return nil
		}
	})
}

func (t *table[T]) arrange(v *view.View, q query) arrangement[T] {
	all := t.rows(v)
	var rows []T
	if q.filter.empty() && !q.faults {
		rows = slices.Clone(all)
	} else {
		for _, row := range all {
			if t.passes(row, &q) {
				rows = append(rows, row)
			}
		}
	}
	if q.order > 0 {
		compare := t.columns[q.order-1].compare
		slices.SortFunc(rows, func(a, b T) int {
			if c := compare(a, b); c != 0 {
				return c
			}
			return cmp.Compare(t.id(a), t.id(b))
		})
	}
	if q.reverse {
		slices.Reverse(rows)
	}
	return arrangement[T]{query: q, view: v, at: time.Now(), rows: rows, total: len(all)}
}

func (t *table[T]) passes(row T, q *query) bool {
	switch {
	case q.faults && (t.fault == nil || !t.fault(row)):
		return false
	case q.filter.selector == nil:
		return q.filter.passes(t.words(row), nil)
	}
	return t.labels != nil && q.filter.passes("", t.labels(row))
}

// show takes new rows, and finds the cursor's row among them.
func (t *table[T]) show(a arrangement[T]) {
	old, had := t.row()
	requeried := a.query != t.shown.query
	t.shown = a
	t.pick()
	fleeting := had && !t.touched && t.fleeting != nil && t.fleeting(old)
	if had && !fleeting {
		t.firm = time.Now()
	}
	switch {
	case !had, requeried && !t.touched:
		t.place(0)
	case fleeting:
		if t.place(0); t.current != t.id(old) && t.about(old).proposal != nil {
			t.lost, t.passed = t.firm, time.Now()
		}
	default:
		i := t.find(t.current)
		if i < 0 && !requeried {
			i, t.lost = t.cursor, time.Now()
		}
		t.place(i)
	}
}

func (t *table[T]) place(i int) {
	t.cursor, t.current = max(0, min(i, len(t.shown.rows)-1)), ""
	if row, ok := t.row(); ok {
		t.current = t.id(row)
	}
}

func (t *table[T]) row() (row T, ok bool) {
	if t.cursor >= len(t.shown.rows) {
		return row, false
	}
	return t.shown.rows[t.cursor], true
}

func (t *table[T]) move(down, _ int) {
	if down != 0 {
		t.touched, t.slips = true, slips{}
		t.place(t.cursor + down)
	}
}

func (t *table[T]) subject() subject {
	if row, ok := t.row(); ok {
		return t.about(row)
	}
	return subject{}
}

func (t *table[T]) toggleMark() {
	if t.current == "" {
		return
	}
	if t.marks == nil {
		t.marks = map[string]bool{}
	}
	if t.marks[t.current] {
		delete(t.marks, t.current)
	} else {
		t.marks[t.current] = true
	}
	if t.shown.places != nil {
		t.shown.places[t.current] = t.cursor
	}
	t.pick()
	t.move(1, 0)
}

// pick finds the marked rows that still exist and pass the filter.
func (t *table[T]) pick() {
	t.picked = nil
	for id := range t.marks {
		if i := t.find(id); i >= 0 {
			t.picked = append(t.picked, i)
		}
	}
	slices.Sort(t.picked)
}

func (t *table[T]) marked() (out []subject) {
	for _, i := range t.picked {
		out = append(out, t.about(t.shown.rows[i]))
	}
	return out
}

func (t *table[T]) sortBy(key string) bool {
	n := len(t.columns)
	for step := 1; step <= n; step++ {
		i := (t.order - 1 + step) % n
		if key == "<" {
			i = (max(t.order, 1) - 1 - step + n) % n
		}
		if c := t.columns[i]; c.compare != nil && (c.key == key || key == "<" || key == ">") {
			t.order, t.reverse = i+1, t.order == i+1 && !t.reverse
			t.touched = false
			return true
		}
	}
	return false
}
