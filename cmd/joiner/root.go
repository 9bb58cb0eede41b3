package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/apis"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "joiner",
		Short: "A console for AKS with a supervised node provisioning engine inside",
		Long: `A console for AKS with a supervised node provisioning engine inside.

With no command, it opens the console on the current context, and changes nothing until you act.
With no cluster at hand, try: joiner demo`,
		Version:                    version(),
		SilenceUsage:               true,
		SilenceErrors:              true,
		SuggestionsMinimumDistance: 2,
		Args:                       onlyCommands,
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl joiner"}
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	makeConsole(root)
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
		}
		root.AddCommand(commands...)
	}
	add("Run", newDemoCommand(), newRunCommand())
	add("Look", newStatusCommand(), newProposalsCommand(), newHistoryCommand(), newWhyCommand(), newPlanCommand(), newSKUsCommand())
	add("Supervise", newApproveCommand(), newRejectCommand(), newPauseCommand(), newResumeCommand(), newModeCommand())
	add("Force", newScaleUpCommand(), newInflateCommand(),
		newRemoveCommand("consolidate", "Remove nodes, moving their pods to the cheapest place", apis.Consolidation),
		newRemoveCommand("replace", "Replace nodes with new ones", apis.Replacement))
	add("Set up", newDoctorCommand(), newInstallCommand(), newUninstallCommand(), newConvertCommand(), newMigrateCommand(), newEmulateCommand())
	root.AddCommand(newVersionCommand())
	tightenBuiltins(root)
	return root
}

func onlyCommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], like[0])
	}
	return usagef("unknown command %q; `%s --help` lists them", args[0], cmd.CommandPath())
}

// tightenBuiltins makes cobra's own commands refuse a wrong word, for which they would print help and succeed.
func tightenBuiltins(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, c := range root.Commands() {
		switch c.Name() {
		case "help":
			c.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				return cmp.Or(err, onlyCommands(topic, rest))
			}
		case "completion":
			c.Args, c.RunE = onlyCommands, func(*cobra.Command, []string) error { return usagef("name a shell: bash, fish, powershell or zsh") }
			for _, shell := range c.Commands() {
				shell.Args = takes(0, 0)
			}
		}
	}
}

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return release
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: takes(0, 0)}
	out := addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version(), runtime.Version(), fmt.Sprintf("%s/%s", runtime.GOOS, runtime.GOARCH)}
		return out.print(cmd.OutOrStdout(), info, func(t *table) { t.line("joiner %s (%s, %s)", info.Version, info.Go, info.Platform) })
	}
	return cmd
}
