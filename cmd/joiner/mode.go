package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/view"
)

func newModeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mode [PRESET | KIND auto|ask]", Short: "Show or set what needs approval", Args: takes(0, 2),
		ValidArgsFunction: completeMode,
		Long:              "Show or set what needs approval. PRESET is guarded, supervised or auto.\n" + kindsHelp,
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
		if len(intents) == 0 && pool != "" {
			return usagef("--pool goes with a mode, as in `joiner mode auto --pool %s`", pool)
		} else if len(intents) == 0 {
			return printModes(cmd, a)
		}
		for _, intent := range intents { // so that none is stored if a later one is wrong
			if err := gate.Check(intent); err != nil {
				return err
			}
		}
		return a.run(cmd, intents...)
	}
	return cmd
}

func completeMode(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	offers := []string{"auto", "ask"}
	if len(args) == 0 {
		offers = slices.Concat(offers, []string{"guarded", "supervised"}, scopeKinds)
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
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
	case len(args) == 1 && slices.Contains(scopeKinds, args[0]):
		return nil, usagef("give the mode too, as in `joiner mode %s ask` or `auto`", args[0])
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
