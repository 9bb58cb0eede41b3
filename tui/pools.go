package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/joiner-aks/joiner/engine/view"
)

func poolTable() *table[*view.Pool] {
	type row = *view.Pool
	name := func(p row) string { return p.Name }
	use := func(title, key, resource string, drop int) column[row] {
		return column[row]{title: title, key: key, drop: drop, cell: func(p row) line { return usage(p, resource) },
			compare: by(func(p row) int { return usageOf(p, resource).Percent })}
	}
	return &table[row]{
		title: "NodePools", empty: "No NodePools, so no node can be launched. `joiner doctor` says what to do.", resource: "nodepools", previewRows: 10,
		rows: func(v *view.View) []row { return pointers(v.Pools) },
		id:   name, about: aboutPool,
		words:  func(p row) string { return words(p.Name, p.Class, p.Problem) },
		labels: func(p row) map[string]string { return p.Labels },
		fault:  func(p row) bool { return p.Problem != "" },
		columns: []column[row]{
			nameColumn("NAME", 14, name),
			{title: "STATUS", key: "S", cell: poolStatus, compare: by(func(p row) string { return p.Problem })},
			figureColumn("NODES", "", 0, func(p row) int { return p.Nodes }, number),
			figureColumn("COST", "P", 0, func(p row) view.Price { return p.CostPerHour }, func(p view.Price) line { return text(plain, p.String()) }),
			use("CPU", "C", "cpu", 0),
			use("MEMORY", "M", "memory", 1),
			wordColumn("CLASS", 2, func(p row) string { return p.Class }),
			figureColumn("WEIGHT", "", 3, func(p row) int { return p.Weight }, number),
			wordColumn("POLICY", 4, func(p row) string { return p.Policy }),
		},
	}
}

func poolStatus(p *view.Pool) line {
	if p.Problem != "" {
		return text(bad, "✗ not ready")
	}
	for _, mode := range p.Modes {
		if mode == "paused" {
			return text(warn, "= paused")
		}
	}
	return text(good, "● ready")
}

func usageOf(p *view.Pool, resource string) view.Usage {
	if i := slices.IndexFunc(p.Usage, func(u view.Usage) bool { return u.Resource == resource }); i >= 0 {
		return p.Usage[i]
	}
	return view.Usage{}
}

func usage(p *view.Pool, resource string) line {
	u := usageOf(p, resource)
	if u.Limit == "" {
		return spaced(text(plain, cmp.Or(u.Used, "0")), text(dim, "(no limit)"))
	}
	return spaced(limitGauge(u.Percent, 5), textf(dim, "%s/%s", u.Used, u.Limit))
}

func describePool(p *view.Pool, width int) []line {
	class := text(good, "ready")
	if p.Problem != "" {
		class = nil
	}
	out := slices.Concat(prose("Problem", bad, p.Problem, width), fact("Class", dotted(text(plain, p.Class), class)), fact("Policy", text(plain, p.Policy)))
	for _, mode := range []string{"paused", "ask", "auto"} {
		var kinds []string
		for _, kind := range view.Kinds {
			if p.Modes[kind] == mode {
				kinds = append(kinds, string(kind))
			}
		}
		s := plain
		if mode == "paused" {
			s = warn | bold
		}
		out = append(out, prose(strings.ToUpper(mode[:1])+mode[1:], s, strings.Join(kinds, ", "), width)...)
	}
	var rows [][]line
	for _, u := range p.Usage {
		rows = append(rows, []line{text(dim, "Limit").fit(labelWidth - 2), text(plain, u.Resource), usage(p, u.Resource)})
	}
	allowance := func(n int) string {
		if n < 0 {
			return "any number"
		}
		return strconv.Itoa(n)
	}
	for _, b := range p.Budgets {
		now, next := text(plain, allowance(b.Now)+" may go now"), ""
		if b.Now == 0 && p.Nodes > 0 {
			now = text(warn, "none may go now")
		}
		if !b.Changes.IsZero() {
			next = fmt.Sprintf("%s from %s (in %s)", allowance(b.Next), clock(b.Changes), until(b.Changes))
		}
		rows = append(rows, []line{text(dim, "Budget").fit(labelWidth - 2), text(plain, b.Reason), dotted(now, text(dim, next))})
	}
	return append(out, grid(rows)...)
}
