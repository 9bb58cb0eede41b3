package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/tui"
)

func addConsoleFlags(cmd *cobra.Command) *tui.Options {
	options := &tui.Options{Theme: tui.Auto}
	cmd.Flags().Var(&options.Theme, "theme", "the terminal's background: auto, light or dark")
	cmd.Flags().BoolVar(&options.Bell, "bell", false, "ring when a proposal starts to wait")
	return options
}

func addBatchFlags(cmd *cobra.Command, cfg *engine.Config) {
	cmd.Flags().Var(positive(&cfg.BatchIdle, engine.DefaultBatchIdle), "batch-idle", "plan once no new pod has gone pending for this long")
	cmd.Flags().Var(positive(&cfg.BatchMax, engine.DefaultBatchMax), "batch-max", "plan at the latest this long after the first pod went pending")
}

func hasTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// makeConsole makes cmd open the console on a real cluster.
func makeConsole(cmd *cobra.Command) {
	cfg := engine.Config{Host: engine.Console}
	var lead bool
	conn, options := addConnection(cmd), addConsoleFlags(cmd)
	cmd.Flags().BoolVar(&cfg.ReadOnly, "readonly", false, "refuse every write")
	cmd.Flags().BoolVar(&lead, "lead", false, "be the cluster's autoscaler: create and delete VMs")
	addBatchFlags(cmd, &cfg)
	conn.cloud.addOverrides(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		leads := neverLead
		if lead && cfg.ReadOnly {
			return usagef("--lead creates VMs, so it cannot go with --readonly")
		} else if lead {
			leads = mustLead
		}
		if !hasTerminal() {
			return statusInstead(cmd, conn, cfg, leads)
		}
		s, err := conn.open(cmd.Context(), cfg, leads)
		if err != nil {
			return err
		}
		var left error
		leave := func() {
			if s.stop(); s.HoldProblem() != "" {
				left = fmt.Errorf("Karpenter may still be held in %s: %s\nRun `joiner resume` there", s.View().Banner.Context, s.HoldProblem()) //nolint:staticcheck // a proper noun
			}
		}
		if raw, err := conn.kube.loader().RawConfig(); err == nil {
			options.Contexts = slices.Sorted(maps.Keys(raw.Contexts))
		}
		// Leading is asked for one cluster; it does not follow the operator to the next.
		options.Switch = func(ctx context.Context, name string) (view.Source, error) {
			previous := conn.kube.CurrentContext
			conn.kube.CurrentContext = name
			next, err := conn.open(ctx, cfg, neverLead)
			if err != nil {
				conn.kube.CurrentContext = previous
				return nil, err
			}
			leave()
			s = next
			return s, nil
		}
		err = tui.Run(cmd.Context(), s, *options)
		leave()
		return errors.Join(err, left)
	}
}

// statusInstead is what the console does without a terminal.
func statusInstead(cmd *cobra.Command, conn *connection, cfg engine.Config, leads leadership) error {
	if leads == mustLead {
		if err := conn.prepare(cmd.Context(), &cfg); err != nil {
			return err
		}
		if _, err := checkLead(cmd.Context(), cfg.REST, leads); err != nil {
			return err
		}
		return usagef("the console needs a terminal; `joiner run` leads without one")
	}
	return printStatus(cmd, conn, &output{})
}
