package main

import (
	"bufio"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/view"
)

// forcing holds the flags of the commands that skip the gate.
type forcing struct {
	*action
	view.Force
	dryRun bool
	// override is the context's name, typed out, to go past the guards.
	override string
}

func addForcing(cmd *cobra.Command, kind apis.Kind) *forcing {
	f := &forcing{action: addAction(cmd), Force: view.Force{Kind: kind}}
	flags := cmd.Flags()
	f.cloud.patience = 20 * time.Second // a price below the leader's would make it ask again
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the proposal and write nothing")
	flags.StringVar(&f.Pin.InstanceType, "size", "", "launch only this size, such as Standard_D8as_v5")
	flags.StringVar(&f.Pin.CapacityType, "capacity-type", "", "launch only on-demand or only spot")
	flags.StringVar(&f.Pin.Zone, "zone", "", "launch only in this zone, such as westus2-1")
	completeFlag(cmd, "size", completeSizes)
	completeFlag(cmd, "capacity-type", cobra.FixedCompletions([]string{"on-demand", "spot"}, cobra.ShellCompDirectiveNoFileComp))
	f.addReason(cmd)
	f.addWait(cmd)
	if kind != apis.ScaleUp {
		flags.BoolVar(&f.SurgeFirst, "surge-first", false, "start an extra replica before a Deployment would lose its last one")
		flags.StringVar(&f.override, "override-guards", "", "the name of the `context`, typed out, to go past PodDisruptionBudgets and do-not-disrupt")
	}
	return f
}

func (f *forcing) checkPin() error {
	if t := f.Pin.CapacityType; t != "" && t != "spot" && t != "on-demand" {
		return usagef("--capacity-type is on-demand or spot, not %q", t)
	}
	return nil
}

func (f *forcing) run(cmd *cobra.Command) error {
	if err := f.checkPin(); err != nil {
		return err
	}
	return f.withEngine(cmd, f.dryRun, func(ctx context.Context, s *session) error {
		if err := f.checkOverride(s.View().Banner.Context); err != nil {
			return err
		}
		preview, err := s.Preview(ctx, f.Force)
		if err != nil {
			return err
		}
		if f.dryRun {
			return f.out.print(cmd.OutOrStdout(), preview, func(t *table) {
				printChange(t, preview.Change, true)
				for _, guard := range preview.Guards {
					t.line("Blocked: %s", guard)
				}
				for _, warning := range preview.Warnings {
					t.line("Warning: %s", warning)
				}
				t.line("Dry run: nothing was written.")
			})
		}
		warn(cmd, preview.Warnings)
		if err := f.confirmOverride(cmd, s.View().Banner.Context, preview.Guards); err != nil {
			return err
		}
		f.Shown, f.Reason = preview.Change, f.reason
		return f.do(cmd, s, f.Force)
	})
}

func (f *forcing) checkOverride(context string) error {
	if f.override != "" && f.override != context {
		return usagef("--override-guards takes the name of the context, which is %s", context)
	}
	return nil
}

// confirmOverride takes the typed confirmation that going past a guard needs.
func (f *forcing) confirmOverride(cmd *cobra.Command, context string, guards []string) error {
	if len(guards) == 0 {
		return nil
	}
	if f.override == "" {
		warn(cmd, guards)
		if hasTerminal() {
			f.override = ask(cmd, "Type "+view.Clean(context)+" to evict those pods regardless: ")
		}
	}
	if f.Request.Override = f.override == context; !f.Request.Override {
		return fmt.Errorf("no pod was evicted\nTo go past those guards, add --override-guards=%s", context)
	}
	return nil
}

// ask returns the line that is typed, or nothing after ctrl+c.
func ask(cmd *cobra.Command, question string) string {
	fmt.Fprint(cmd.ErrOrStderr(), question)
	answer := make(chan string, 1)
	new(crash.WaitGroup).Go(func() { // a read cannot be cancelled, so this may last until the process ends
		typed := bufio.NewScanner(cmd.InOrStdin())
		typed.Scan()
		answer <- strings.TrimSpace(typed.Text())
	})
	select {
	case text := <-answer:
		return text
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
		return ""
	}
}

func newScaleUpCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "scale-up", Short: "Add capacity now", Args: takes(0, 0),
		Long:    "Add capacity now, within the pools' limits. Without --count or --size, buy what the pending pods need.",
		Example: "  joiner scale-up\n  joiner scale-up --pool default --size Standard_D8as_v5 --count 2 --keep 2h"}
	f := addForcing(cmd, apis.ScaleUp)
	f.addPoolFlag(cmd, &f.Request.Pool, "the NodePool (default: the only one, or the one named default)")
	cmd.Flags().IntVar(&f.Request.Count, "count", 0, "how many nodes (default with --size: 1)")
	cmd.Flags().Var(positive(&f.Request.KeepFor.Duration, 0), "keep", "how long the nodes are kept even if empty (default with --count or --size: 30m)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("count") && f.Request.Count < 1 {
			return usagef("--count must be at least 1")
		}
		if f.Request.Count == 0 && f.Pin.InstanceType != "" {
			f.Request.Count = 1
		}
		return f.run(cmd)
	}
	return cmd
}

func newRemoveCommand(use, short string, kind apis.Kind) *cobra.Command {
	cmd := &cobra.Command{Use: use + " NODE...", Short: short, Args: takes(1, -1),
		Long: short + ". New capacity is ready before the first pod moves.\nThis skips the gate, budgets and timers, but not PodDisruptionBudgets or do-not-disrupt."}
	f := addForcing(cmd, kind)
	cmd.ValidArgsFunction = f.complete(view.NodeRef, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			f.Request.Nodes = append(f.Request.Nodes, arg[strings.LastIndex(arg, "/")+1:]) // kubectl -o name gives node/NAME
		}
		return f.run(cmd)
	}
	return cmd
}

func newInflateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "inflate N", Short: "Create or scale the inflate Deployment", Args: takes(1, 1),
		Long: "Create or scale the Deployment inflate, whose idle pods ask for 1 CPU and 1.5Gi each.\nAt 0, one that joiner created is deleted."}
	a := addAction(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		replicas, err := strconv.Atoi(args[0])
		if err != nil {
			return usagef("%q is no number of replicas", args[0])
		}
		return a.run(cmd, view.Inflate{Replicas: replicas})
	}
	return cmd
}
