package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/view"
)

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
