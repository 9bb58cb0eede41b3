package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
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

// run carries out one intent that needs no look at the cluster first.
func (a *action) run(cmd *cobra.Command, intents ...view.Intent) error {
	return a.withEngine(cmd, false, func(ctx context.Context, s *session) error {
		for _, intent := range intents {
			if err := a.do(cmd, s, intent); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *action) do(cmd *cobra.Command, s *session, intent view.Intent) error {
	ctx := cmd.Context()
	var r result
	if _, previewed := intent.(view.Force); !previewed {
		preview, err := s.Preview(ctx, intent)
		if err != nil {
			return err
		}
		r.Warnings = preview.Warnings
		warn(cmd, r.Warnings)
	}
	var err error
	if r.Message, r.ID, err = s.Submit(ctx, intent); err != nil {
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

func say(cmd *cobra.Command, line string) { fmt.Fprintln(cmd.ErrOrStderr(), view.Clean(line)) }

func warn(cmd *cobra.Command, warnings []string) {
	for _, w := range warnings {
		say(cmd, "Warning: "+w)
	}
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

var scopeKinds = []string{"scale-up", "empty", "consolidation", "drift", "expiry", "repair", "disruption"}

const kindsHelp = "KIND is scale-up, empty, consolidation, drift, expiry or repair, or disruption for all but scale-up."

// scopeOf reads an optional KIND.
func scopeOf(args []string, pool string) (apis.Scope, error) {
	scope := apis.Scope{Pool: pool}
	if len(args) > 0 && args[0] != "all" {
		scope.Kind = apis.Kind(strings.ToLower(args[0]))
	}
	return scope, gate.CheckKind(scope.Kind)
}

func newPauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause [KIND]", Short: "Stop everything, or one kind or pool", Args: takes(0, 1), ValidArgs: scopeKinds,
		Long:    "Stop everything, or one kind or pool. Work that has not begun evicting is undone.\n" + kindsHelp,
		Example: "  joiner pause --for 30m --reason \"incident 4711\"\n  joiner pause drift --pool gpu"}
	a := addAction(cmd)
	var pause view.Suspend
	a.addPoolFlag(cmd, &pause.Scope.Pool, "only this NodePool")
	cmd.Flags().Var(positive(&pause.For, 0), "for", "resume by itself after this long")
	a.addReason(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if pause.Scope, err = scopeOf(args, pause.Scope.Pool); err != nil {
			return err
		}
		pause.Reason = a.reason
		return a.run(cmd, pause)
	}
	return cmd
}

func newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume [KIND]", Short: "Lift pauses, and holds that a crash left behind", Args: takes(0, 1), ValidArgs: scopeKinds,
		Long: "Lift every pause, or those of one kind or pool, and any hold on Karpenter that no joiner attends to.\n" + kindsHelp}
	a := addAction(cmd)
	var pool string
	a.addPoolFlag(cmd, &pool, "only this NodePool")
	a.addReason(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope, err := scopeOf(args, pool)
		if err != nil {
			return err
		}
		return a.run(cmd, view.Resume{Scope: scope, Reason: a.reason})
	}
	return cmd
}

func newModeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mode [PRESET | KIND auto|ask]", Short: "Show or set what needs approval", Args: takes(0, 2),
		ValidArgs: slices.Concat([]string{"guarded", "supervised", "auto", "ask"}, scopeKinds),
		Long:      "Show or set what needs approval. PRESET is guarded, supervised or auto.\n" + kindsHelp,
		Example: `  joiner mode supervised
  joiner mode drift auto --pool batch
  joiner mode scale-up ask --under 2      # ask, but not for less than $2 an hour
  joiner mode consolidation ask --after 5m
  joiner mode --ceiling 150`}
	a := addAction(cmd)
	var pool string
	var after time.Duration
	var under, ceiling apis.Price
	flags := cmd.Flags()
	a.addPoolFlag(cmd, &pool, "only this NodePool")
	flags.Var(priceFlag{&under}, "under", "with ask: proceed unanswered below this price an hour")
	flags.Var(positive(&after, 0), "after", "with ask: proceed unanswered after this long")
	flags.Var(priceFlag{&ceiling}, "ceiling", "the most that the managed nodes may cost an hour; 0 removes it")
	minSaving := flags.Int("min-saving", 0, "the least that a consolidation must save, in percent")
	surge := flags.Bool("surge-first", false, "start an extra replica before a Deployment would lose its last one")
	ignore := flags.Bool("ignore-preferences", false, "buy no node for preferred affinities or ScheduleAnyway spreads")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		intents, err := modeIntents(args, pool, apis.Rule{UnderPerHour: under, After: metav1.Duration{Duration: after}})
		if err != nil {
			return err
		}
		settings := view.Configure{CeilingPerHour: ifChanged(cmd, "ceiling", &ceiling), MinSavingPercent: ifChanged(cmd, "min-saving", minSaving),
			SurgeFirst: ifChanged(cmd, "surge-first", surge), IgnorePreferences: ifChanged(cmd, "ignore-preferences", ignore)}
		if settings != (view.Configure{}) && pool != "" {
			return usagef("the ceiling and the other settings are for the whole cluster, so they cannot go with --pool")
		} else if settings != (view.Configure{}) {
			intents = append(intents, settings)
		}
		if len(intents) == 0 {
			return printModes(cmd, a)
		}
		return a.run(cmd, intents...)
	}
	return cmd
}

func ifChanged[T any](cmd *cobra.Command, flag string, value *T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

func modeIntents(args []string, pool string, rule apis.Rule) ([]view.Intent, error) {
	ruled := rule != apis.Rule{}
	if len(args) == 1 {
		args = strings.SplitN(args[0], "=", 2)
	}
	switch {
	case len(args) == 0 && !ruled:
		return nil, nil
	case len(args) == 1 && !ruled && pool == "" && args[0] != "ask":
		return []view.Intent{view.SetPreset{Preset: args[0]}}, gate.CheckPreset(args[0])
	case len(args) == 0 || ruled && args[len(args)-1] != "ask":
		return nil, usagef("--under and --after go with ask, as in `joiner mode scale-up ask --under 2`")
	}
	mode := args[len(args)-1]
	if mode != "auto" && mode != "ask" {
		return nil, usagef("the mode of a kind or a pool is auto or ask, not %q; to stop one, use `joiner pause`", mode)
	}
	scope, err := scopeOf(args[:len(args)-1], pool)
	return []view.Intent{view.SetMode{Scope: scope, Mode: mode, UnderPerHour: rule.UnderPerHour, After: rule.After.Duration}}, err
}

func printModes(cmd *cobra.Command, a *action) error {
	return a.withEngine(cmd, true, func(ctx context.Context, s *session) error {
		v, err := s.Stored(ctx)
		if err != nil {
			return err
		}
		settings := *s.Settings()
		settings.Log, settings.Pauses, settings.Preset = nil, v.Banner.Pauses, apis.Preset(strings.TrimSuffix(v.Banner.Mode, "+"))
		return a.out.print(cmd.OutOrStdout(), settings, func(t *table) {
			t.line("Preset: %s", settings.Preset)
			header := []any{"POOL"}
			for _, kind := range view.Kinds {
				header = append(header, strings.ToUpper(string(kind)))
			}
			t.row(header...)
			for _, p := range v.Pools {
				row := []any{p.Name}
				for _, kind := range view.Kinds {
					row = append(row, p.Modes[kind])
				}
				t.row(row...)
			}
			for _, rule := range settings.Rules {
				t.line("Proceeds unanswered: %s", gate.DescribeRule(rule))
			}
			for _, pause := range settings.Pauses {
				t.line("%s", gate.DescribePause(pause))
			}
			if settings.CeilingPerHour > 0 {
				t.line("Ceiling: %s", settings.CeilingPerHour)
			}
			if settings.MinSavingPercent != nil {
				t.line("Minimum saving: %d%%", *settings.MinSavingPercent)
			}
			t.line("Surge first: %t. Ignore preferences: %t.", settings.SurgeFirst, settings.IgnorePreferences)
		})
	})
}
