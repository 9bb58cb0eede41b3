package tui

import (
	"slices"

	"github.com/joiner-aks/joiner/engine/view"
)

func action(e *view.Event) line {
	switch e.Action {
	case "approved", "done", "resumed":
		return text(good, e.Action)
	case "rejected", "paused", "forced":
		return text(warn, e.Action)
	case "failed":
		return text(bad, e.Action)
	}
	return text(accent, e.Action)
}

func historyTable() *table[*view.Event] {
	type row = *view.Event
	who := wordColumn("BY", 1, func(e row) string { return e.By })
	who.least, who.name, who.key = 10, true, "N"
	return &table[row]{
		title: "History", empty: "Nothing has happened yet.", previewRows: 4,
		rows: func(v *view.View) []row { return pointers(v.History) },
		size: func(v *view.View) int { return len(v.History) },
		id:   func(e row) string { return words(e.At.String(), e.Action, e.ID, e.What) },
		words: func(e row) string {
			return words(e.Action, string(e.Kind), e.By, e.What, e.Why, e.ID, words(e.Nodes...))
		},
		fault:    func(e row) bool { return e.Action == "failed" },
		fleeting: func(row) bool { return true },
		about: func(e row) subject {
			if e.ID == "" {
				return subject{event: e}
			}
			return subject{ref: view.Ref{Type: view.ProposalRef, Name: e.ID}, event: e}
		},
		columns: []column[row]{
			{title: "TIME", key: "A", cell: func(e row) line { return text(dim, clock(e.At)) }, compare: func(a, b row) int { return b.At.Compare(a.At) }},
			{title: "ACTION", key: "S", cell: action, compare: by(func(e row) string { return e.Action })},
			wordColumn("KIND", 2, func(e row) string { return string(e.Kind) }),
			who,
			proseColumn("WHAT", 0, 40, func(e row) line { return text(plain, e.What) }),
			wordColumn("PROPOSAL", wideOnly, func(e row) string { return e.ID }),
			proseColumn("WHY", 3, 30, func(e row) line { return text(dim, e.Why) }),
		},
	}
}

func describeEvent(e *view.Event, width int) []line {
	return slices.Concat(
		prose("What", plain, e.What, width),
		prose("Why", plain, e.Why, width),
		fact("By", text(plain, e.By)),
		fact("Proposal", dotted(text(accent, e.ID), text(dim, string(e.Kind)))),
		prose("Nodes", plain, view.Some(e.Nodes, 50), width))
}
