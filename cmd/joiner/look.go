package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/view"
)

// look runs a read-only command on the first complete View.
func look(cmd *cobra.Command, conn *connection, show func(*view.View) error) error {
	return conn.withEngine(cmd, true, func(ctx context.Context, s *session) error {
		v, err := s.settled(ctx)
		if err != nil {
			return err
		}
		return show(v)
	})
}

func age(t time.Time) string { return duration.HumanDuration(time.Since(t)) }

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Say who is in charge, what waits and what needs you", Args: takes(0, 0)}
	conn, out := addConnection(cmd), addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return printStatus(cmd, conn, out) }
	return cmd
}

func printStatus(cmd *cobra.Command, conn *connection, out *output) error {
	return look(cmd, conn, func(v *view.View) error {
		return out.print(cmd.OutOrStdout(), v, func(t *table) {
			b := v.Banner
			t.line("%s: %s, mode %s", b.Context, cmp.Or(b.InCharge, "no autoscaler is known"), b.Mode)
			cost := b.CostPerHour.String()
			if b.Unpriced > 0 {
				cost += fmt.Sprintf(" and %d of unknown price", b.Unpriced)
			}
			t.line("%d pending, %d nodes, %d pods, %s", b.Pending, b.Nodes, b.Pods, cost)
			t.line("%s", pricesLine(b))
			for _, hold := range b.Holds {
				t.line("HOLD: %s", hold)
			}
			if len(v.Alerts) > 0 {
				t.line("")
			}
			for _, a := range v.Alerts {
				t.row(strings.ToUpper(string(a.Severity)), a.Text)
			}
			if len(v.Pending) > 0 {
				t.line("")
				t.row("WORKLOAD", "PENDING", "AGE", "REASON")
			}
			const most = 20
			for _, g := range v.Pending[:min(most, len(v.Pending))] {
				t.row(g.Workload, g.Count, age(g.Since), g.Reason)
			}
			if len(v.Pending) > most {
				t.line("and %d more workloads; -o json lists all", len(v.Pending)-most)
			}
			if len(v.Proposals) > 0 {
				t.line("")
				printProposals(t, v.Proposals)
			}
			if len(v.Pools) > 0 {
				t.line("")
				t.row("POOL", "NODES", "COST", "CPU", "ASKS FOR", "PAUSED")
			}
			for _, p := range v.Pools {
				t.row(p.Name, p.Nodes, p.CostPerHour, p.Usage[0].Used+" of "+cmp.Or(p.Usage[0].Limit, "any"), kindsIn(p, "ask"), kindsIn(p, "paused"))
			}
		})
	})
}

func pricesLine(b view.Banner) string {
	source := priceSource{Region: b.Region, Source: b.PriceSource, Estimated: b.Estimated}
	if !b.PricesAsOf.IsZero() {
		source.AsOf = b.PricesAsOf.Format(time.DateOnly)
	}
	return source.String()
}

func kindsIn(p view.Pool, mode string) string {
	var kinds []string
	for _, kind := range view.Kinds {
		if p.Modes[kind] == mode {
			kinds = append(kinds, string(kind))
		}
	}
	if len(kinds) == len(view.Kinds) {
		return "everything"
	}
	return cmp.Or(strings.Join(kinds, ","), "-")
}

func newProposalsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "proposals [ID]", Aliases: []string{"proposal"}, Short: "List the open proposals, or show one in full", Args: takes(0, 1)}
	conn, out := addConnection(cmd), addOutput(cmd)
	cmd.ValidArgsFunction = conn.complete(view.ProposalRef, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return look(cmd, conn, func(v *view.View) error {
			if len(args) == 0 {
				return out.print(cmd.OutOrStdout(), v.Proposals, func(t *table) {
					if printProposals(t, v.Proposals); len(v.Proposals) > 0 {
						t.line("%s", pricesLine(v.Banner))
					}
				})
			}
			p, err := findProposal(v, args[0])
			if err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), p, func(t *table) {
				t.line("%s, revision %d: %s, %s", p.ID, p.Revision, p.Kind, strings.ToLower(string(p.Status.Phase)))
				for _, line := range []string{p.Status.Message, p.Status.Changed} {
					if line != "" {
						t.line("%s", line)
					}
				}
				t.line("")
				printChange(t, &p.Change, true)
				t.line("%s", pricesLine(v.Banner))
			})
		})
	}
	return cmd
}

func findProposal(v *view.View, id string) (*view.Proposal, error) {
	id = strings.TrimPrefix(id, "proposal/")
	if i := slices.IndexFunc(v.Proposals, func(p *view.Proposal) bool { return p.ID == id }); i >= 0 {
		return v.Proposals[i], nil
	}
	if i := slices.IndexFunc(v.History, func(e view.Event) bool { return e.ID == id && id != "" }); i >= 0 {
		return v.History[i].Proposal, nil
	}
	return nil, fmt.Errorf("there is no proposal %q; `joiner proposals` lists them", id)
}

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
		t.line("  If sizes are sold out, the new nodes may cost up to %s.", c.CeilingPerHour)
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
		t.row("  "+execute.Count(step.Left, "size"), step.Detail)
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

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history [TEXT]", Short: "Show who decided what, and why each node came and went", Args: takes(0, 1),
		Long: "Show who decided what, and why each node came and went, oldest first.\nWith TEXT, only the entries that mention it, such as a node, a user or a kind."}
	conn, out := addConnection(cmd), addOutput(cmd)
	var since time.Duration
	cmd.Flags().Var(positive(&since, 0), "since", "only this far back, such as 2h")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.withEngine(cmd, true, func(ctx context.Context, s *session) error {
			v, err := s.Stored(ctx)
			if err != nil {
				return err
			}
			events := []view.Event{}
			for _, e := range slices.Backward(v.History) {
				text := strings.ToLower(fmt.Sprintln(e.Action, e.Kind, e.By, e.What, e.Why, e.Nodes, e.ID))
				if (since == 0 || time.Since(e.At) <= since) && (len(args) == 0 || strings.Contains(text, strings.ToLower(args[0]))) {
					events = append(events, e)
				}
			}
			return out.print(cmd.OutOrStdout(), events, func(t *table) {
				t.row("TIME (UTC)", "ACTION", "BY", "PROPOSAL", "WHAT", "WHY")
				for _, e := range events {
					why := e.Why
					if len(e.Nodes) > 0 && len(e.Nodes) <= 6 && e.Nodes[0] != e.What {
						why += " (" + strings.Join(e.Nodes, ", ") + ")"
					}
					t.row(e.At.UTC().Format(time.DateTime), e.Action, cmp.Or(e.By, "-"), cmp.Or(e.ID, "-"), e.What, why)
				}
			})
		})
	}
	return cmd
}

var whyTypes = map[string]view.Type{"pod": view.PodRef, "pods": view.PodRef, "po": view.PodRef, "node": view.NodeRef, "nodes": view.NodeRef, "no": view.NodeRef,
	"nodeclaim": view.ClaimRef, "nodeclaim.karpenter.sh": view.ClaimRef, "nodepool": view.PoolRef, "nodepool.karpenter.sh": view.PoolRef, "pool": view.PoolRef}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "why pod/NAME | node/NAME | nodeclaim/NAME | nodepool/NAME", Args: takes(1, 2),
		Short: "Say why a pod waits, why a node has its size, and why it stays or went"}
	conn, out := addConnection(cmd), addOutput(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if word, _, ok := strings.Cut(typed, "/"); ok {
			return conn.complete(whyTypes[word], word+"/")(cmd, args, typed)
		}
		return []string{"pod/", "node/", "nodeclaim/", "nodepool/"}, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		word, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		ref := view.Ref{Type: whyTypes[strings.ToLower(word)], Name: name}
		if ref.Type == "" || name == "" {
			return usagef("ask about pod/NAME, node/NAME, nodeclaim/NAME or nodepool/NAME")
		}
		return conn.withEngine(cmd, true, func(ctx context.Context, s *session) error {
			v, err := s.settled(ctx)
			if err != nil {
				return err
			}
			if ref.Type == view.PodRef && !strings.Contains(name, "/") {
				ref.Name = s.Namespace() + "/" + name
			}
			e, err := s.Why(ctx, ref)
			if err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), e, func(t *table) {
				t.line("%s %s: %s", ref.Type, ref.Name, e.Answer)
				for _, detail := range e.Details {
					t.line("  %s", detail)
				}
				if e.Launch != nil {
					printRanking(t, e.Launch)
					t.line("%s", pricesLine(v.Banner))
				}
			})
		})
	}
	return cmd
}
