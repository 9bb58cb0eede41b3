package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/tui"
)

// demoUser signs the decisions made in the sandbox.
const demoUser = "you"

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Open the console on a simulated cluster", Args: takes(0, 0),
		Long:    "Open the console on a simulated cluster and an emulated Azure. It needs no account and no network.\nThe engine and the Azure SDK are the real ones.",
		Example: "  joiner demo --inflate 6\n  joiner demo --tour\n  joiner demo --nodes 5000 --pods 150000"}
	var options sandbox.Options
	cfg, console, flags := engine.Config{Host: engine.Console}, addConsoleFlags(cmd), cmd.Flags()
	flags.IntVar(&options.Inflate, "inflate", 0, "start with this many inflate pods pending")
	flags.IntVar(&options.Nodes, "nodes", 0, "start with this many managed nodes")
	flags.IntVar(&options.Pods, "pods", 0, "and this many pods on them")
	preset := flags.String("mode", string(apis.Supervised), "the `preset`: guarded, supervised or auto")
	tour := flags.Bool("tour", false, "play a scale-up, a consolidation and a drift replacement as text, and exit")
	addBatchFlags(cmd, &cfg)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := gate.CheckPreset(*preset); err != nil {
			return err
		}
		if *tour || !hasTerminal() {
			if options != (sandbox.Options{}) {
				say(cmd, "The tour plays its own walk from an empty cluster; --inflate, --nodes and --pods are for the console.")
			}
			return playTour(cmd.Context(), cmd.OutOrStdout(), cfg, *preset)
		}
		s, err := openSandbox(cmd.Context(), cfg, options, *preset)
		if err != nil {
			return err
		}
		defer s.stop()
		// A small sandbox is planned in a blink, so the first screen can be the whole story.
		brief, cancel := context.WithTimeout(cmd.Context(), 400*time.Millisecond)
		defer cancel()
		_, _ = s.Await(brief, func(v *view.View) bool {
			return v.Banner.Planned && v.Banner.Role == view.Lead && v.Banner.Pending >= options.Inflate && (options.Inflate == 0 || len(v.Proposals) > 0)
		})
		return tui.Run(cmd.Context(), s, *console)
	}
	return cmd
}

// openSandbox starts a sandbox and an engine that leads it.
func openSandbox(ctx context.Context, cfg engine.Config, options sandbox.Options, preset string) (*session, error) {
	box, err := sandbox.New(options)
	if err != nil {
		return nil, usageError{err}
	}
	box.Supervise(apis.SupervisionSpec{Preset: apis.Preset(preset)})
	g := newGroup(ctx)
	g.run(box.Run)
	cfg.REST = box.Config(demoUser)
	e, run, err := box.Lead(ctx, cfg)
	if err != nil {
		g.stop()
		return nil, err
	}
	g.run(run)
	return &session{e, g.stop}, nil
}
