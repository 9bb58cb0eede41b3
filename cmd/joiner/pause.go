package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
)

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
		Long: "Lift the pauses of one kind or pool; or every pause, and any hold on Karpenter that no joiner attends to.\n" + kindsHelp}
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
