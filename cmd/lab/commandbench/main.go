// Command commandbench times each of joiner's commands on a tiny and a large cluster, and the time
// from a pod turning unschedulable to its NodeClaim beside Karpenter's, all on a real control plane.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

var (
	nodes = flag.Int("nodes", 1000, "nodes in the large cluster")
	pods  = flag.Int("pods", 20000, "pods in the large cluster")
	runs  = flag.Int("runs", 3, "runs of each measurement, of which the median is printed")
)

// commands are timed in this order. POD and NODE stand for names from the cluster.
var commands = []string{"version", "skus", "install --dry-run", "status", "proposals", "history", "mode", "why pod/POD", "why node/NODE",
	"plan --live", "scale-up --count 2 --dry-run", "consolidate NODE --dry-run", "replace NODE --dry-run", "pause drift", "resume", "inflate 0"}

func main() { rig.Main("commandbench", run) }

func run(ctx context.Context) error {
	tiny, err := timeCommands(ctx, 3, 50)
	if err != nil {
		return err
	}
	large, err := timeCommands(ctx, *nodes, *pods)
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "command\t3 nodes, 50 pods\t%d nodes, %d pods\n", *nodes, *pods)
	for i, command := range commands {
		fmt.Fprintf(w, "%s\t%.2f s\t%.2f s\n", command, tiny[i].Seconds(), large[i].Seconds())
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

func timeCommands(ctx context.Context, nodes, pods int) (times []time.Duration, err error) {
	program, err := controlplane.Build("cmd/joiner")
	if err != nil {
		return nil, err
	}
	cp, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return nil, err
	}
	defer cp.Stop()
	fmt.Fprintf(os.Stderr, "loading %d nodes and %d pods\n", nodes, pods)
	if err := cp.Load(ctx, nodes, pods); err != nil {
		return nil, err
	}
	joiner := func(command string) (time.Duration, error) {
		cmd := cp.Command(ctx, program, strings.Fields(command)...)
		cmd.Env = append(cmd.Env, "KUBECONFIG="+cp.Kubeconfig(controlplane.Admin))
		began := time.Now()
		if out, err := cmd.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("joiner %s: %w: %s", command, err, out)
		}
		return time.Since(began), nil
	}
	var some corev1.PodList
	if err := cp.Client.List(ctx, &some, client.Limit(1)); err != nil {
		return nil, err
	}
	if _, err := joiner("install"); err != nil {
		return nil, err
	}
	pod := some.Items[0]
	names := strings.NewReplacer("POD", pod.Namespace+"/"+pod.Name, "NODE", pod.Spec.NodeName)
	for _, command := range commands {
		took, err := median(func() (time.Duration, error) { return joiner(names.Replace(command)) })
		if err != nil {
			return nil, err
		}
		times = append(times, took)
	}
	return times, nil
}
