package tui

import (
	"cmp"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/view"
)

func faulty(n *view.Node) bool { return n.Fault || n.Status == view.NotReady }

// look gives a node's state a sign, which needs no colour, and a colour.
func look(n *view.Node) (string, style) {
	switch {
	case faulty(n):
		return "✗", bad
	case n.Status == view.Ready:
		return "●", good
	case n.Status == view.Launching || n.Status == view.Booting || n.Status == view.Initializing:
		return "↑", accent
	}
	return "↓", warn
}

func status(n *view.Node) line {
	sign, s := look(n)
	return text(s, sign+" "+string(n.Status))
}

func cpuPercent(n *view.Node) int    { return view.Percent(n.Requested.MilliCPU, n.Allocatable.MilliCPU) }
func memoryPercent(n *view.Node) int { return view.Percent(n.Requested.Memory, n.Allocatable.Memory) }

func poolOf(n *view.Node) string {
	if n.Pool != "" {
		return n.Pool
	}
	return "(" + cmp.Or(n.Owner, "unmanaged") + ")"
}

func nodeNote(n *view.Node) line {
	var drift line
	if n.Drift != "" {
		drift = text(warn, "drifted")
	}
	return dotted(drift, text(whyStyle(n), n.Why))
}

func whyStyle(n *view.Node) style {
	if n.Fault {
		return bad
	}
	return plain
}

func expiry(n *view.Node) string {
	switch {
	case n.Expires.IsZero():
		return ""
	case n.Expires.Before(time.Now()):
		return "expired"
	}
	return "in " + until(n.Expires)
}

// nodeRows is what the tables of nodes and claims, and the map, share.
func nodeRows(title string) *table[*view.Node] {
	return &table[*view.Node]{
		title: title, empty: "The cluster has no nodes.", resource: "nodes", previewRows: 5,
		rows: func(v *view.View) []*view.Node { return v.Nodes },
		size: func(v *view.View) int { return len(v.Nodes) },
		// A row keeps its claim's name when its Node appears.
		id:     func(n *view.Node) string { return cmp.Or(n.Claim, n.Name) },
		about:  aboutNode,
		labels: func(n *view.Node) map[string]string { return n.Labels },
		fault:  faulty,
		words: func(n *view.Node) string {
			return words(n.Name, n.Claim, poolOf(n), n.InstanceType, n.Zone, n.CapacityType, string(n.Status), unless(n.Drift == "", "drifted"))
		},
	}
}

func statusColumn() column[*view.Node] {
	return column[*view.Node]{title: "STATUS", key: "S", cell: status, compare: by(func(n *view.Node) view.Status { return n.Status })}
}

func capacityColumn(drop int) column[*view.Node] {
	c := wordColumn("TYPE", drop, func(n *view.Node) string { return n.CapacityType })
	c.cell = func(n *view.Node) line { return capacity(n.CapacityType) }
	return c
}

func nodeTable() *table[*view.Node] {
	type row = *view.Node
	small := func(pct int) line { return gauge(pct, 5) }
	size := wordColumn("SIZE", 1, func(n row) string { return n.InstanceType })
	size.cell = func(n row) line {
		if n.CapacityType == "spot" {
			return spaced(text(plain, shortSize(n.InstanceType)), capacity(n.CapacityType))
		}
		return text(plain, shortSize(n.InstanceType))
	}
	t := nodeRows("Nodes")
	t.columns = []column[row]{
		nameColumn("NAME", 18, func(n row) string { return n.Name }),
		statusColumn(),
		wordColumn("POOL", 5, poolOf),
		size,
		wordColumn("ZONE", 6, func(n row) string { return zone(n.Zone) }),
		figureColumn("CPU", "C", 0, cpuPercent, small),
		figureColumn("MEM", "M", 0, memoryPercent, small),
		figureColumn("PODS", "", 3, func(n row) int { return len(n.Pods) }, number),
		figureColumn("PRICE", "P", 2, func(n row) view.Price { return n.PricePerHour }, price),
		ageColumn(4, func(n row) time.Time { return n.Created }),
		{title: "EXPIRES", drop: 8, cell: func(n row) line { return text(dim, expiry(n)) }, compare: func(a, b row) int { return a.Expires.Compare(b.Expires) }},
		wordColumn("CLAIM", wideOnly, func(n row) string { return n.Claim }),
		proseColumn("NOTE", 7, 20, nodeNote),
	}
	return t
}

func claimTable() *table[*view.Node] {
	type row = *view.Node
	t := nodeRows("NodeClaims")
	t.empty, t.resource, t.about = "No NodeClaims. One appears when a scale-up is approved.", "nodeclaims", aboutClaim
	t.rows = func(v *view.View) []row {
		return slices.DeleteFunc(slices.Clone(v.Nodes), func(n row) bool { return n.Claim == "" })
	}
	t.columns = []column[row]{
		nameColumn("NAME", 16, func(n row) string { return n.Claim }),
		statusColumn(),
		wordColumn("SIZE", 0, func(n row) string { return n.InstanceType }),
		capacityColumn(3),
		wordColumn("ZONE", 4, func(n row) string { return zone(n.Zone) }),
		figureColumn("PRICE", "P", 1, func(n row) view.Price { return n.PricePerHour }, price),
		ageColumn(2, func(n row) time.Time { return n.Created }),
		wordColumn("NODE", 6, func(n row) string { return unless(n.Name == n.Claim, n.Name) }),
		wordColumn("PROPOSAL", wideOnly, func(n row) string { return n.Proposal }),
		proseColumn("STAGES", 5, 30, stages),
	}
	return t
}

// stages gives each step of a claim's life with the time that it took.
func stages(n *view.Node) line {
	var steps []line
	last := n.Created
	for i, s := range n.Stages {
		steps = append(steps, spaced(text(plain, s.Name), text(dim, lapse(s.At.Sub(last)))))
		last = s.At
		if s.Name == "Initialized" && i < len(n.Stages)-1 {
			// The rest is the claim's end, which is all that matters now. What lay between was its life.
			steps = nil
			for _, s := range n.Stages[i+1:] {
				steps = append(steps, spaced(text(plain, s.Name), text(dim, age(s.At)+" ago")))
			}
			break
		}
	}
	if sign, s := look(n); sign == "↑" {
		steps = append(steps, textf(s, "%s %s…", n.Status, age(last)))
	}
	return join(text(dim, " → "), steps...)
}

func describeNode(n *view.Node, width int) []line {
	w := half(width)
	use := func(pct int, used, of string) line {
		return cat(gauge(pct, 20), textf(dim, "  %s of %s requested", used, of))
	}
	facts := slices.Concat(
		fact("Status", dotted(status(n), offering(n.Offering), price(n.PricePerHour))),
		prose("Why", whyStyle(n), n.Why, w),
		prose("Drifted", warn, n.Drift, w),
		fact("Stages", stages(n)),
		fact("CPU", use(cpuPercent(n), cores(n.Requested.MilliCPU), cores(n.Allocatable.MilliCPU))),
		fact("Memory", use(memoryPercent(n), memory(n.Requested.Memory), memory(n.Allocatable.Memory))),
		fact("Pool", dotted(text(plain, poolOf(n)), text(dim, age(n.Created)+" old"))),
		fact("Expires", text(plain, expiry(n))),
		fact("Proposal", text(accent, n.Proposal)))

	pods := slices.Clone(n.Pods)
	slices.SortFunc(pods, func(a, b *view.Pod) int {
		return cmp.Or(cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU), cmp.Compare(a.Name, b.Name))
	})
	var rows [][]line
	for _, p := range pods {
		rows = append(rows, []line{text(plain, p.ID()).squeeze(w - 40), podStatus(p), text(plain, requests(p.Requests)),
			dotted(text(dim, unless(!p.Daemon(), "DaemonSet")), protection(p))})
	}
	return sideBySide(facts, append([]line{heading(view.Count(len(pods), "pod"), w)}, grid(rows)...), width)
}
