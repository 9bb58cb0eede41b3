package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/view"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Say who is in charge, what waits and what needs you", Args: takes(0, 0)}
	conn, out := addConnection(cmd), addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return printStatus(cmd, conn, out) }
	return cmd
}

func printStatus(cmd *cobra.Command, conn *connection, out *output) error {
	return conn.withEngine(cmd, true, func(ctx context.Context, s *session) error {
		v, err := s.settled(ctx)
		if err != nil {
			return err
		}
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
