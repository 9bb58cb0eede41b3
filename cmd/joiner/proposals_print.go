package main

import (
	"cmp"
	"fmt"

	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

func printProposals(t *table, proposals []*view.Proposal) {
	if len(proposals) == 0 {
		t.line("No proposal is open.")
		return
	}
	t.row("ID", "KIND", "PHASE", "REV", "AGE", "COST", "SUMMARY", "STATE")
	for _, p := range proposals {
		t.row(p.ID, p.Kind, p.Status.Phase, p.Revision, age(p.Created), costChange(&p.Change), p.Summary, p.Status.Message)
	}
}

func costChange(c *view.Change) string {
	change := c.PricePerHour
	if len(c.Remove) > 0 {
		change = -c.SavingPerHour
	}
	if change.Round() >= 0 {
		return "+" + change.String()
	}
	return change.String()
}

// printChange shows what a proposal would do; in full, also why each size was chosen.
func printChange(t *table, c *view.Change, full bool) {
	t.line("%s (%s)", c.Summary, costChange(c))
	if c.Why != "" {
		t.line("Why: %s", c.Why)
	}
	for _, n := range c.Remove {
		t.row("  remove", n.Node, n.InstanceType, n.PricePerHour, n.Why)
	}
	for _, l := range c.Launch {
		t.row("  launch", fmt.Sprintf("%d in pool %s", l.Count, l.Pool), l.InstanceType, l.PricePerHour, l.CapacityType+" in "+l.Zone)
	}
	if c.CeilingPerHour.Exceeds(c.PricePerHour) {
		t.line("  It may spend up to %s on new nodes, if sizes are sold out or later waves need more.", c.CeilingPerHour)
	}
	for _, m := range c.Moves {
		to := m.To
		if to == "" && m.Launch < len(c.Launch) {
			to = "new " + c.Launch[m.Launch].InstanceType
		}
		t.row("  pods", fmt.Sprintf("%d of %s", m.Count, m.Workload), cmp.Or(m.From, "pending")+" -> "+to)
	}
	for _, workload := range c.Dark {
		t.line("Risk: %s would lose every replica", workload)
	}
	for _, risk := range c.Risks {
		t.line("Risk: %s", risk)
	}
	for i := range c.Launch {
		if full {
			printRanking(t, &c.Launch[i])
		}
	}
}

func printRanking(t *table, l *view.Launch) {
	if len(l.Ranked) == 0 {
		return
	}
	t.line("")
	t.line("Why %s:", l.InstanceType)
	for _, step := range l.Funnel {
		t.row("  "+words.Count(step.Left, "size"), step.Detail)
	}
	t.line("")
	t.row("  SIZE", "PRICE", "CPU", "MEMORY", "")
	for _, c := range l.Ranked {
		t.row("  "+c.InstanceType, c.PricePerHour, percent(c.CPUPercent), percent(c.MemoryPercent), cmp.Or(c.Lost, "chosen"))
	}
	t.line("")
}

// percent writes a size's fill, which is not worked out for one that is ruled out.
func percent(n int) string {
	if n == 0 {
		return "-"
	}
	return fmt.Sprintf("%d%%", n)
}
