package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/view"
)

func newProposalsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "proposals [ID]", Aliases: []string{"proposal"}, Short: "List the open proposals, or show one in full", Args: takes(0, 1)}
	conn, out := addConnection(cmd), addOutput(cmd)
	cmd.ValidArgsFunction = conn.complete(view.ProposalRef, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.withEngine(cmd, true, func(ctx context.Context, s *session) error {
			// Where a joiner leads, every proposal is stored. Elsewhere the advice takes the whole cluster.
			v, err := s.Stored(ctx)
			if err != nil || v.Banner.Role != view.Attached {
				if v, err = s.settled(ctx); err != nil {
					return err
				}
			}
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
	return nil, usagef("there is no proposal %q; `joiner proposals` lists them", id)
}
