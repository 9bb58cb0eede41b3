// Command consolidationbench lets joiner and the real Karpenter consolidate the same fragmented
// clusters, each on a control plane of its own, with the same sizes, prices, budget and boot time.
// It reports the final cost, the time to get there, and the evictions for each dollar an hour saved.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

type options struct {
	engines, states, budget string
	nodes, parallel         int
	seed                    uint64
	boot, quiet, limit      time.Duration
	json                    string
}

func main() {
	var o options
	flag.StringVar(&o.engines, "engines", karpenter+","+joiner, "engines to run")
	flag.StringVar(&o.states, "states", "scaled-in,mixed,large-pods", "starting states")
	flag.StringVar(&o.budget, "budget", "10%", "the pool's disruption budget")
	flag.IntVar(&o.nodes, "nodes", 50, "nodes at the start")
	flag.IntVar(&o.parallel, "parallel", 3, "runs at a time")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the starting states")
	flag.DurationVar(&o.boot, "boot-time", 10*time.Second, "how long a node takes to join")
	flag.DurationVar(&o.quiet, "quiet", time.Minute, "how long nothing must change for a run to end")
	flag.DurationVar(&o.limit, "limit", 20*time.Minute, "longest run")
	flag.StringVar(&o.json, "json", "", "also write each run's course to this file")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "consolidationbench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var results []result
	for engine := range strings.SplitSeq(o.engines, ",") {
		for name := range strings.SplitSeq(o.states, ",") {
			if engine != joiner && engine != karpenter || stateNamed(name) < 0 {
				return fmt.Errorf("there is no engine %q with a state %q; -help lists both", engine, name)
			}
			results = append(results, result{State: name, Engine: engine})
		}
	}
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(max(1, o.parallel))
	for i, r := range results {
		runs.Go(func() (err error) {
			if results[i], err = race(ctx, states[stateNamed(r.State)], r.Engine, o); err != nil {
				return fmt.Errorf("%s from %s: %w", r.Engine, r.State, err)
			}
			fmt.Fprintf(os.Stderr, "%s from %s ended at %s\n", r.Engine, r.State, results[i].end().PricePerHour)
			return nil
		})
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	report(os.Stdout, results)
	if o.json == "" {
		return nil
	}
	data, err := json.Marshal(results)
	if err != nil {
		return err
	}
	return os.WriteFile(o.json, data, 0o644)
}

func stateNamed(name string) int {
	return slices.IndexFunc(states, func(s state) bool { return s.name == name })
}

func report(out io.Writer, results []result) {
	slices.SortStableFunc(results, func(a, b result) int { return stateNamed(a.State) - stateNamed(b.State) })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STATE\tENGINE\tPODS\tSTART\tAFRESH\tEND\tNODES\tTIME\tEVICTIONS\tPER $/H SAVED\tSTRANDED\tSETTLED")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\t%d\t%.0f s\t%d\t%.1f\t%d\t%t\n", r.State, r.Engine, r.Pods, r.Course[0].PricePerHour, r.Afresh,
			r.end().PricePerHour, r.end().Nodes, r.end().Seconds, r.Evictions, r.evictionsPerDollar(), r.Stranded, r.Settled)
	}
	table.Flush()
	for _, ours := range results {
		for _, theirs := range results {
			if ours.Engine != joiner || theirs.Engine != karpenter || ours.State != theirs.State {
				continue
			}
			fmt.Fprintf(out, "\n%s: against Karpenter, joiner's final cost is %.2f (target 0.90), its time %.2f (0.33), its evictions per dollar %.2f (1.00)",
				ours.State, ours.end().PricePerHour/theirs.end().PricePerHour, ours.end().Seconds/theirs.end().Seconds,
				ours.evictionsPerDollar()/theirs.evictionsPerDollar())
			if seconds, ok := ours.reaches(theirs.end().PricePerHour); ok {
				fmt.Fprintf(out, "; it reached Karpenter's final cost after %.0f s", seconds)
			}
		}
	}
	fmt.Fprintln(out)
}
