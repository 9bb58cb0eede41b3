package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

// action holds the flags of every command that changes something.
type action struct {
	*connection
	out    *output
	reason string
	wait   bool
}

func addAction(cmd *cobra.Command) *action {
	return &action{connection: addConnection(cmd), out: addOutput(cmd)}
}

func (a *action) addReason(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.reason, "reason", "", "why, for the history")
}

func (a *action) addWait(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.wait, "wait", false, "stay until the proposal has ended, and fail if it did")
}

// result is what an action prints as JSON or YAML.
type result struct {
	Message  string         `json:"message"`
	ID       string         `json:"id,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Proposal *view.Proposal `json:"proposal,omitempty"`
}

// run carries out intents that need no look at the cluster first.
func (a *action) run(cmd *cobra.Command, intents ...view.Intent) error {
	return a.withEngine(cmd, false, func(_ context.Context, s *session) error { return a.do(cmd, s, intents...) })
}

func submit(cmd *cobra.Command, s *session, intents []view.Intent) (r result, _ error) {
	var messages []string
	for _, intent := range intents {
		if _, previewed := intent.(view.Force); !previewed {
			preview, err := s.Preview(cmd.Context(), intent)
			if err != nil {
				return r, err
			}
			r.Warnings = append(r.Warnings, preview.Warnings...)
			warn(cmd, preview.Warnings)
		}
		message, id, err := s.Submit(cmd.Context(), intent)
		if err != nil {
			for _, done := range messages {
				say(cmd, done)
			}
			return r, err
		}
		messages = append(messages, message)
		r.Message, r.ID = strings.Join(messages, "; "), id
	}
	return r, nil
}

// do submits intents, follows the last if it is about a proposal, and prints one result.
func (a *action) do(cmd *cobra.Command, s *session, intents ...view.Intent) error {
	ctx, intent := cmd.Context(), intents[len(intents)-1]
	r, err := submit(cmd, s, intents)
	if err != nil {
		return err
	}
	// Beside a Karpenter, with no console or `joiner run` about, this process does the work itself.
	if r.ID != "" && (a.wait || s.Unattended(ctx)) {
		say(cmd, r.Message)
		r.Proposal, err = follow(ctx, s, r.ID, func(p *view.Proposal) { say(cmd, progressLine(p)) })
		if r.Proposal != nil {
			r.Message = progressLine(r.Proposal)
		}
		if _, rejecting := intent.(view.Reject); rejecting && r.Proposal != nil && r.Proposal.Status.Phase == apis.Rejected {
			err = nil
		}
	}
	if _, resumed := intent.(view.Resume); (resumed || r.Proposal != nil) && ctx.Err() == nil {
		err = errors.Join(err, seeThrough(ctx, cmd, s))
	}
	return errors.Join(a.out.print(cmd.OutOrStdout(), r, func(t *table) { t.line("%s", r.Message) }), err)
}

func seeThrough(ctx context.Context, cmd *cobra.Command, s *session) error {
	return s.SeeThrough(ctx, func(id string) { say(cmd, "seeing "+id+" through, as no other joiner is acting") })
}

func progressLine(p *view.Proposal) string {
	return fmt.Sprintf("%s %s: %s", p.ID, strings.ToLower(string(p.Status.Phase)), p.Status.Message)
}

// follow reports each step of a proposal until it ends or needs an operator. Anything but Done is an error.
func follow(ctx context.Context, s *session, id string, step func(*view.Proposal)) (p *view.Proposal, err error) {
	var last string
	_, err = s.Await(ctx, func(v *view.View) bool {
		if p, _ = findProposal(v, id); p == nil {
			return false
		}
		stopped := p.Status.Phase.Finished() || p.Status.Phase != apis.Running && p.Decision == nil && p.Status.Changed != ""
		if line := progressLine(p); line != last && !stopped && p.Status.Phase != apis.Waiting {
			last = line
			step(p)
		}
		return stopped
	})
	switch {
	case err != nil:
		return p, fmt.Errorf("stopped waiting; %s carries on under the next joiner that acts, and `joiner reject %[1]s` stops it", id)
	case p.Status.Phase == apis.Waiting:
		return p, fmt.Errorf("%s asks again, as %s", id, p.Status.Changed)
	case p.Status.Phase != apis.Done:
		return p, fmt.Errorf("%s did not complete", id)
	}
	return p, nil
}
