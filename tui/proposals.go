package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/view"
)

func undecided(p *view.Proposal) bool {
	return p.Status.Phase == view.Waiting || p.Status.Phase == view.Paused || p.Advice
}

func phase(p *view.Proposal) line {
	word := strings.ToLower(string(p.Status.Phase))
	switch {
	case p.Advice:
		return text(accent, "· advice")
	case p.Status.Phase == view.Waiting:
		return text(warn|bold, "◆ "+word)
	case p.Status.Phase == view.Paused:
		return text(warn, "= "+word)
	case p.Status.Phase == view.Running:
		return text(accent, "» "+word)
	case p.Status.Phase == view.Done:
		return text(good, "✓ "+word)
	case p.Status.Phase == view.Failed:
		return text(bad, "✗ "+word)
	}
	return text(dim, "· "+word)
}

func proposalWords(p *view.Proposal) string {
	return words(p.ID, string(p.Kind), string(p.Status.Phase), p.Summary, words(p.Pools...))
}

func proposalTable() *table[*view.Proposal] {
	type row = *view.Proposal
	id := nameColumn("ID", 12, func(p row) string { return p.ID })
	id.drop = 3
	return &table[row]{
		title: "Proposals", empty: "No proposal is open. History (0) has those that have ended.", previewRows: 14,
		rows: func(v *view.View) []row { return v.Proposals },
		id:   func(p row) string { return p.ID }, words: proposalWords, about: aboutProposal,
		fault: func(p row) bool { return len(p.Dark)+len(p.Risks) > 0 || p.Status.Changed != "" },
		columns: []column[row]{
			id,
			{title: "STATE", key: "S", cell: phase, compare: by(func(p row) view.Phase { return p.Status.Phase })},
			wordColumn("KIND", 2, func(p row) string { return string(p.Kind) }),
			proseColumn("WHAT", 0, 36, func(p row) line { return text(plain, p.Summary) }),
			wordColumn("POOLS", 5, func(p row) string { return strings.Join(p.Pools, ",") }),
			figureColumn("PODS", "", 4, func(p row) int { return p.Pods }, number),
			{title: "COST", key: "P", figure: true, cell: func(p row) line { return costChange(&p.Change) },
				compare: by(func(p row) view.Price { delta, _ := net(&p.Change); return delta })},
			ageColumn(1, func(p row) time.Time { return p.Created }),
			figureColumn("REVISION", "", wideOnly, func(p row) int { return p.Revision }, number),
		},
	}
}

func describeProposal(v *view.View, p *view.Proposal, width int) []line {
	w := half(width)
	left := slices.Concat(
		prose("Changed", warn|bold, p.Status.Changed, w),
		progress(v, p, w),
		bill(&p.Change, w),
		risks(&p.Change, w),
		prose("Why", plain, p.Why, w))
	if undecided(p) && p.Status.Message != "waits for approval" {
		left = append(left, prose("State", plain, p.Status.Message, w)...)
	}
	if p.Pin != nil {
		left = append(left, fact("Pinned", dotted(text(spot, p.Pin.InstanceType), text(spot, p.Pin.CapacityType), text(spot, p.Pin.Zone)))...)
	}
	if d := p.Decision; d != nil {
		left = append(left, fact("Decision", dotted(textf(plain, "%s, by %s at %s", d.Verdict, d.By, clock(d.At.Time)), text(plain, d.Reason)))...)
	} else {
		left = append(left, fact("Allowed", text(plain, p.Status.AllowedBy))...)
	}
	left = append(left, picture(v, &p.Change, w, 40)...)
	var right []line
	for i := range p.Launch[:min(len(p.Launch), 6)] {
		right = append(right, rivals(&p.Launch[i], w)...)
	}
	if width >= twoColumns {
		return sideBySide(append(left, moves(&p.Change, w)...), right, width)
	}
	return slices.Concat(left, right, moves(&p.Change, w))
}

// progress follows a proposal that has started.
func progress(v *view.View, p *view.Proposal, width int) (out []line) {
	if undecided(p) {
		return nil
	}
	wave := p.Status.Wave
	if wave == nil || p.Status.Phase != view.Running {
		return prose(string(p.Status.Phase), plain, cmp.Or(p.Status.Message, p.Summary), width)
	}
	var steps []line
	now := slices.Index(view.WaveStages, wave.Stage)
	for i, stage := range view.WaveStages {
		relevant := []bool{len(wave.Claims) > 0, len(wave.Claims) > 0, len(wave.Surged) > 0, len(wave.Nodes) > 0}[i]
		switch {
		case i == now:
			steps = append(steps, textf(accent|bold, "» %s %s", stage, age(wave.Since.Time)))
		case relevant && i < now:
			steps = append(steps, textf(good, "✓ %s", stage))
		case relevant:
			steps = append(steps, text(dim, string(stage)))
		}
	}
	if total := len(p.Remove); total > 1 {
		steps = append(steps, cat(bar(good, view.Percent(int64(len(p.Status.Removed)), int64(total)), 10), textf(plain, " %d of %d gone", len(p.Status.Removed), total)))
	}
	out = slices.Concat(fact("Progress", join(gap(2), steps...)), prose("", plain, p.Status.Message, width))
	var rows [][]line
	for _, name := range slices.Concat(wave.Claims[:min(len(wave.Claims), 4)], wave.Nodes[:min(len(wave.Nodes), 4)]) {
		if n := nodeNamed(v, name); n != nil {
			rows = append(rows, []line{gap(labelWidth - 2), text(plain, n.Name), status(n), gauge(cpuPercent(n), 8), text(dim, view.Count(len(n.Pods), "pod"))})
		}
	}
	return append(out, grid(rows)...)
}

// picture draws what there is before a change beside what there is after it, most entries of each.
func picture(v *view.View, c *view.Change, width, most int) []line {
	const arrow = 5
	leftWidth := min(38, max(width-arrow-41, width/3))
	var before, after [][]line
	for _, n := range c.Remove[:min(len(c.Remove), most+1)] {
		fill := line(nil)
		if live := nodeNamed(v, n.Node); live != nil {
			fill = bar(warn, cpuPercent(live), 5)
		}
		before = append(before, []line{
			spaced(text(bad|bold, "-"), text(plain, n.Node).squeeze(leftWidth-8), fill),
			cat(gap(2), spaced(text(dim, shortSize(n.InstanceType)), text(dim, view.Count(n.Pods, "pod")), price(n.PricePerHour).in(dim)))})
	}
	waiting, arriving := tally{}, tally{}
	for _, move := range c.Moves {
		if move.From == "" {
			waiting.add(move.Workload, move.Count)
		}
		if move.To != "" {
			arriving.add(move.To, move.Count)
		}
	}
	for _, name := range waiting.names {
		before = append(before, []line{spaced(text(warn, "○"), text(plain, name).squeeze(leftWidth-11), text(dim, view.Count(waiting.counts[name], "pod")))})
	}
	for _, l := range c.Launch[:min(len(c.Launch), most+1)] {
		after = append(after, []line{
			spaced(text(good|bold, "+"), textf(bold, "%d × %s", l.Count, l.InstanceType), capacity(l.CapacityType), text(dim, shortZone(l.Zone))),
			cat(gap(2), text(dim, "cpu "), bar(good, l.CPUPercent, 5), textf(plain, " %d%%", l.CPUPercent),
				text(dim, " mem "), bar(good, l.MemoryPercent, 5), textf(plain, " %d%% ", l.MemoryPercent), price(l.PricePerHour).in(dim))})
	}
	for _, name := range arriving.names {
		after = append(after, []line{spaced(text(accent, "●"), text(plain, name).squeeze(width-leftWidth-arrow-18), text(dim, "takes "+view.Count(arriving.counts[name], "pod")))})
	}
	side := func(title string, entries [][]line, total int, none string) []line {
		out := slices.Concat([]line{text(dim, title)}, slices.Concat(entries[:min(len(entries), most)]...))
		if total > most {
			out = append(out, textf(dim, "  and %d more", total-most))
		} else if total == 0 {
			out = append(out, text(dim, none))
		}
		return out
	}
	left := side("BEFORE", before, len(c.Remove)+len(waiting.names), "no node goes")
	right := side("AFTER", after, len(c.Launch)+len(arriving.names), "no new node")
	for i := range left {
		left[i] = left[i].clip(leftWidth)
	}
	return beside(beside(left, leftWidth, []line{nil, text(accent|bold, " ──▶")}), leftWidth+arrow, right)
}

// A tally sums by name, and keeps the order in which names came.
type tally struct {
	names  []string
	counts map[string]int
}

func (t *tally) add(name string, n int) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if _, ok := t.counts[name]; !ok {
		t.names = append(t.names, name)
	}
	t.counts[name] += n
}

// bill says what a change does to pods and to cost, at best and at worst.
func bill(c *view.Change, width int) []line {
	pods := view.Count(c.Pods, "pod") + " placed, none moved"
	if c.Pods == 0 {
		pods = "no pod moved"
	} else if len(c.Remove) > 0 {
		pods = view.Count(c.Pods, "pod") + " moved"
	}
	cost := costChange(c).with(bold)
	if delta, known := net(c); known && delta != 0 {
		cost = dotted(cost, text(plain, map[bool]string{true: "saves ", false: "adds "}[delta < 0]+monthly(delta)))
	}
	out := fact("Cost", dotted(cost, text(plain, pods)))
	if c.CeilingPerHour.Exceeds(c.PricePerHour) {
		out = append(out, prose("Ceiling", plain, fmt.Sprintf("%s for the new nodes, if Azure has only the fallbacks", c.CeilingPerHour), width)...)
	}
	return out
}

func risks(c *view.Change, width int) (out []line) {
	if len(c.Dark) > 0 {
		out = prose("Outage", bad|bold, "every replica goes down at once: "+view.Some(c.Dark, 4), width)
	}
	for _, risk := range c.Risks {
		out = append(out, prose("Risk", warn, risk, width)...)
	}
	return out
}

// rivals ranks the sizes that were considered for a launch, and shows how the rest fell out.
func rivals(l *view.Launch, width int) (out []line) {
	if len(l.Ranked) > 0 {
		rows := [][]line{{text(dim, "  SIZE"), text(dim, "PRICE"), text(dim, "CPU/MEM"), text(dim, "VERDICT")}}
		for i := range l.Ranked {
			c := &l.Ranked[i]
			name := text(plain, "  "+c.InstanceType)
			if c.Lost == "" {
				name = text(good|bold, "✓ "+c.InstanceType)
			}
			if c.CapacityType != l.CapacityType {
				name = spaced(name, capacity(c.CapacityType))
			}
			fill := text(plain, unless(c.CPUPercent+c.MemoryPercent == 0, fmt.Sprintf("%d%%/%d%%", c.CPUPercent, c.MemoryPercent)))
			rows = append(rows, []line{name, price(c.PricePerHour), fill, nil})
		}
		aligned := grid(rows)
		out = []line{heading("Why "+l.InstanceType+", in pool "+l.Pool, width), aligned[0]}
		for i := range l.Ranked {
			if lost := l.Ranked[i].Lost; lost == "" {
				out = append(out, cat(aligned[i+1], text(good, "chosen")))
			} else {
				out = append(out, wrap(aligned[i+1], dim, lost, width)...)
			}
		}
	}
	if len(l.Funnel) > 0 {
		out = append(out, heading("Sizes left after each test", width))
		most := slices.MaxFunc(l.Funnel, by(func(s view.FunnelStep) int { return s.Left })).Left
		for _, step := range l.Funnel {
			lead := cat(number(step.Left).right(5), gap(1), bar(accent, view.Percent(int64(step.Left), int64(most)), 10), gap(1))
			out = append(out, wrap(lead, plain, cmp.Or(step.Detail, step.Reason), width)...)
		}
	}
	return out
}

func moves(c *view.Change, width int) []line {
	if len(c.Moves) == 0 {
		return nil
	}
	var rows [][]line
	each := (width - 14) / 3
	for _, move := range c.Moves[:min(len(c.Moves), 200)] {
		to := text(plain, move.To)
		if move.To == "" && move.Launch >= 0 && move.Launch < len(c.Launch) {
			to = text(good, "new "+shortSize(c.Launch[move.Launch].InstanceType))
		}
		rows = append(rows, []line{textf(plain, "%d × %s", move.Count, move.Workload).squeeze(each + 5),
			text(dim, cmp.Or(move.From, "no node")).squeeze(each), text(accent, "→"), to.squeeze(each)})
	}
	return append([]line{heading("Where the pods go", width)}, grid(rows)...)
}
