package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/plan"
	"github.com/joiner-aks/joiner/engine/words"
)

// How much of each list people are shown. JSON has all of it.
const (
	shownRows      = 20
	shownExplained = 3
	shownRunnersUp = 3
	shownNames     = 3
)

func (r *planReport) print(t *table) {
	if len(r.Launch)+len(r.Existing)+len(r.Unschedulable) == 0 {
		t.line("No pod is waiting, so there is nothing to launch.")
		t.line("")
	}
	for _, section := range []struct {
		size  int
		print func(*table)
	}{
		{len(r.Launch), r.printLaunch}, {len(r.Existing), r.printExisting}, {len(r.Unschedulable), r.printWaiting},
		{len(r.Drifted), func(t *table) { printReasons(t, "Drifted, so to be replaced", r.Drifted) }},
		{len(r.Disrupt), r.printDisrupt},
		{len(r.Kept), func(t *table) { printReasons(t, "Kept", r.Kept) }},
		{len(r.Notes), r.printNotes},
	} {
		if section.size > 0 {
			section.print(t)
			t.line("")
		}
	}
	t.line("%s", r.Prices)
}

// launchGroup sums the nodes of one kind.
type launchGroup struct {
	first                   *plannedNode
	nodes, pods, cpu, bytes int
	price                   apis.Price
	zones                   map[string]int
}

// groupLaunches puts the dearest group first.
func groupLaunches(nodes []plannedNode) (groups []*launchGroup) {
	byKind := map[launchKind]*launchGroup{}
	for i := range nodes {
		n := &nodes[i]
		g := byKind[n.kind()]
		if g == nil {
			g = &launchGroup{first: n, zones: map[string]int{}}
			byKind[n.kind()], groups = g, append(groups, g)
		}
		g.nodes, g.pods, g.price = g.nodes+1, g.pods+len(n.Pods), g.price+n.PricePerHour
		g.cpu, g.bytes = g.cpu+n.CPUPercent, g.bytes+n.MemoryPercent
		g.zones[n.Zone]++
	}
	slices.SortStableFunc(groups, func(a, b *launchGroup) int { return cmp.Compare(b.price, a.price) })
	return groups
}

func (r *planReport) printLaunch(t *table) {
	groups, pods := groupLaunches(r.Launch), 0
	for _, g := range groups {
		pods += g.pods
	}
	t.line("Launch %s for %s: %s, about $%.0f a month", words.Count(len(r.Launch), "node"), words.Count(pods, "pod"), r.PricePerHour, float64(r.PricePerHour)*apis.HoursPerMonth)
	t.row("  POOL", "SIZE", "CAPACITY", "NODES", "ZONES", "PODS", "CPU", "MEM", "PRICE")
	printSome(t, groups, func(g *launchGroup) {
		var zones []string
		for _, zone := range slices.Sorted(maps.Keys(g.zones)) {
			if zone == aks.NoZone {
				zone = "none"
			}
			zones = append(zones, strings.TrimPrefix(zone, r.Prices.Region+"-"))
		}
		t.row("  "+g.first.NodePool, g.first.InstanceType, g.first.CapacityType, g.nodes, strings.Join(zones, ","), g.pods,
			fmt.Sprint(g.cpu/g.nodes, "%"), fmt.Sprint(g.bytes/g.nodes, "%"), g.price)
	})
	if price := r.solved.PricePerHour; r.LowerBound > 0 && !r.LowerBound.Exceeds(price) { // static nodes are not for the pods
		t.line("  Lower bound %s, if nodes came in fractions; this plan is %.1f%% above it.", r.LowerBound, max(0, float64(price/r.LowerBound-1)*100))
	}
	if r.Preferences > 0 {
		t.line("  %s of the price goes to honouring preferences.", r.Preferences)
	}
	for _, g := range groups[:min(len(groups), shownExplained)] {
		printWhy(t, g.first)
	}
}

func printWhy(t *table, n *plannedNode) {
	if len(n.Funnel) == 0 {
		return
	}
	t.line("")
	t.line("Why %s at %s in pool %s", n.InstanceType, n.PricePerHour, n.NodePool)
	for _, step := range n.Funnel {
		t.line("  %4d  %s", step.Left, step.Detail)
	}
	losers := slices.DeleteFunc(slices.Clone(n.Ranked), func(c apis.Candidate) bool { return c.Lost == "" })
	for _, c := range losers[:min(len(losers), shownRunnersUp)] {
		t.row("  not "+c.InstanceType, c.CapacityType, c.PricePerHour, c.Lost)
	}
}

func (r *planReport) printExisting(t *table) {
	t.line("Place on nodes that exist")
	printSome(t, r.Existing, func(e plannedPlace) { t.row("  "+e.Node, someOf(e.Pods)) })
}

func (r *planReport) printWaiting(t *table) {
	t.line("No node for %s", words.Count(len(r.Unschedulable), "pod"))
	printSome(t, r.solved.Unschedulable, func(w plan.Waiting) {
		t.line("  %s: %s", someOf(podIDs(w.Pods)), w.Reason)
		var fixes []string
		pools := map[string][]string{}
		for _, o := range w.Pools {
			if !strings.Contains(w.Reason, o.Detail) {
				t.line("    pool %s: %s", o.Pool, o.Detail)
			}
			if pools[o.Fix] = append(pools[o.Fix], o.Pool); o.Fix != "" && len(pools[o.Fix]) == 1 {
				fixes = append(fixes, o.Fix)
			}
		}
		for _, fix := range fixes {
			t.line("    fix for %s: %s", someOf(pools[fix]), fix)
		}
	})
}

func (r *planReport) printDisrupt(t *table) {
	t.line("Remove, as far as budgets allow now")
	printSome(t, r.Disrupt, func(a plannedAction) {
		var launches []string
		for _, g := range groupLaunches(a.Launch) {
			launches = append(launches, fmt.Sprintf("%d %s %s", g.nodes, g.first.CapacityType, g.first.InstanceType))
		}
		change := "saves " + a.SavingPerHour.String()
		if a.SavingPerHour < 0 {
			change = "adds " + (-a.SavingPerHour).String()
		}
		t.line("  %s: %s; launches %s; %s", a.Reason, someOf(a.Remove), cmp.Or(someOf(launches), "nothing"), change)
		for _, text := range append([]string{a.Why}, a.Risks...) {
			if text != "" {
				t.line("    %s", text)
			}
		}
	})
}

// printReasons lists nodes, with those of one reason on one line.
func printReasons(t *table, title string, list []nodeReason) {
	var reasons []string
	nodes := map[string][]string{}
	for _, n := range list {
		if nodes[n.Reason] == nil {
			reasons = append(reasons, n.Reason)
		}
		nodes[n.Reason] = append(nodes[n.Reason], n.Node)
	}
	t.line("%s: %s", title, words.Count(len(list), "node"))
	printSome(t, reasons, func(reason string) { t.line("  %s: %s", someOf(nodes[reason]), reason) })
}

func (r *planReport) printNotes(t *table) {
	t.line("Notes")
	for _, note := range r.Notes {
		t.line("  %s", note)
	}
}

func printSome[T any](t *table, list []T, print func(T)) {
	for _, item := range list[:min(len(list), shownRows)] {
		print(item)
	}
	if len(list) > shownRows {
		t.line("  and %d more; -o json has them all", len(list)-shownRows)
	}
}

// someOf never ends in "and 1 more", which is no shorter than the name.
func someOf(names []string) string {
	if len(names) <= shownNames {
		return strings.Join(names, ", ")
	}
	return words.Some(names, shownNames-1)
}
