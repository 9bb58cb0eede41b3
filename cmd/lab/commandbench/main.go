// Command commandbench times each of joiner's commands and console actions on a tiny and a large cluster, and the time
// from a pod turning unschedulable to its NodeClaim beside Karpenter's, all on a real control plane.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

var (
	nodes = flag.Int("nodes", 1000, "nodes in the large cluster")
	pods  = flag.Int("pods", 20000, "pods in the large cluster")
	runs  = flag.Int("runs", 3, "runs of each measurement, of which the median is printed")
)

func main() { rig.Main("commandbench", run) }

func run(ctx context.Context) error {
	tiny, err := timeCluster(ctx, 3, 50)
	if err != nil {
		return err
	}
	large, err := timeCluster(ctx, *nodes, *pods)
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "command\t3 nodes, 50 pods\t%d nodes, %d pods\n", *nodes, *pods)
	for i, row := range tiny {
		fmt.Fprintf(w, "%s\t%.2f s\t%.2f s\n", row.what, row.took.Seconds(), large[i].took.Seconds())
	}
	fmt.Fprintln(w, "\nunschedulable to NodeClaim\tone pod\tten pods")
	for _, engine := range []string{"joiner", "karpenter"} {
		lone, burst, err := timeReaction(ctx, engine)
		if err != nil {
			return fmt.Errorf("%s: %w", engine, err)
		}
		fmt.Fprintf(w, "%s\t%.2f s\t%.2f s\n", engine, lone.Seconds(), burst.Seconds())
	}
	return w.Flush()
}

func median(measure func() (time.Duration, error)) (time.Duration, error) {
	var took []time.Duration
	for range max(*runs, 1) {
		d, err := measure()
		if err != nil {
			return 0, err
		}
		took = append(took, d)
	}
	slices.Sort(took)
	return took[len(took)/2], nil
}
