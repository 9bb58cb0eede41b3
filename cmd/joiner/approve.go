package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/view"
)

func newApproveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approve ID", Short: "Let a proposal run", Args: takes(1, 1),
		Long: "Let a proposal run as it stands. With --revision, only if it is still the revision that you read."}
	a := addAction(cmd)
	var approve view.Approve
	var revision int
	cmd.Flags().IntVar(&revision, "revision", 0, "fail unless the proposal is at this revision")
	cmd.Flags().BoolVar(&approve.Now, "force", false, "also go past pauses, budgets, timers and the cost ceiling")
	cmd.Flags().BoolVar(&approve.SurgeFirst, "surge-first", false, "start an extra replica before a Deployment would lose its last one")
	a.addReason(cmd)
	a.addWait(cmd)
	cmd.ValidArgsFunction = a.complete(view.ProposalRef, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.answer(cmd, args[0], func(p *view.Proposal) (view.Intent, error) {
			if revision != 0 && revision != p.Revision {
				return nil, fmt.Errorf("%s has changed: revision %d is %s (%s)", p.ID, p.Revision, p.Summary, costChange(&p.Change))
			}
			approve.Shown, approve.Reason = p, a.reason
			return approve, nil
		})
	}
	return cmd
}

func newRejectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reject ID", Short: "Turn a proposal down, or stop it before its next eviction", Args: takes(1, 1)}
	a := addAction(cmd)
	a.addReason(cmd)
	cmd.ValidArgsFunction = a.complete(view.ProposalRef, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.answer(cmd, args[0], func(p *view.Proposal) (view.Intent, error) { return view.Reject{Shown: p, Reason: a.reason}, nil })
	}
	return cmd
}

// answer looks a proposal up and answers it.
func (a *action) answer(cmd *cobra.Command, id string, intent func(*view.Proposal) (view.Intent, error)) error {
	return a.withEngine(cmd, false, func(ctx context.Context, s *session) error {
		read := s.Stored
		if strings.HasPrefix(id, "advice-") {
			read = s.settled
		}
		v, err := read(ctx)
		if err != nil {
			return err
		}
		p, err := findProposal(v, id)
		if err != nil {
			return err
		}
		answer, err := intent(p)
		if err != nil {
			return err
		}
		return a.do(cmd, s, answer)
	})
}
