// Command consolebench runs joiner and then k9s in tmux, each showing every pod of one real
// API server, and prints how long they take and what they use. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

var (
	nodes   = flag.Int("nodes", 1000, "nodes in the cluster")
	pods    = flag.Int("pods", 20000, "pods in the cluster, at least 200")
	rest    = flag.Duration("rest", 30*time.Second, "how long to measure CPU at rest")
	k9sPath = flag.String("k9s", "k9s", "the k9s to compare with")
)

func main() { rig.Main("consolebench", run) }

func run(ctx context.Context) error {
	if *pods < 200 {
		return errors.New("-pods must be at least 200, so that there is something to filter")
	}
	k9s, err := exec.LookPath(*k9sPath)
	if err != nil {
		return fmt.Errorf("%w\nInstall it with `micromamba install -c conda-forge k9s`, or pass -k9s PATH", err)
	}
	joiner, err := controlplane.Build("cmd/joiner")
	if err != nil {
		return err
	}
	cp, err := controlplane.Start(ctx, controlplane.Options{})
	if err != nil {
		return err
	}
	defer cp.Stop()
	fmt.Fprintf(os.Stderr, "loading %d nodes and %d pods\n", *nodes, *pods)
	if err := cp.Load(ctx, *nodes, *pods); err != nil {
		return err
	}
	// Left on, k9s would ask GitHub for its latest release.
	if err := os.WriteFile(filepath.Join(cp.Dir, "config.yaml"), []byte("k9s:\n  skipLatestRevCheck: true\n"), 0o600); err != nil {
		return err
	}
	env := []string{"KUBECONFIG=" + cp.Kubeconfig(controlplane.Admin), "K9S_CONFIG_DIR=" + cp.Dir, "K9S_LOGS_DIR=" + cp.Dir}

	// joiner goes first, so that any cache the first run warms favours k9s.
	ours, err := measure(ctx, env, console{
		command: []string{joiner, "--readonly"}, ready: `pending`, toPods: []string{"7"},
		all: fmt.Sprintf(`Pods ─+ %d ─`, *pods), filtered: `Pods ─+ 50 of \d+ · /%s`})
	if err != nil {
		return fmt.Errorf("joiner: %w", err)
	}
	status := cp.Command(ctx, joiner, "status")
	status.Env = append(status.Env, env...)
	start := time.Now()
	if out, err := status.CombinedOutput(); err != nil {
		return fmt.Errorf("joiner status: %w: %s", err, out)
	}
	answered := time.Since(start)
	theirs, err := measure(ctx, env, console{
		command: []string{k9s, "--readonly", "--splashless", "--all-namespaces", "--command", "pods"},
		all:     fmt.Sprintf(`(?i)pods\(all\)\[%s\]`, withOptionalCommas(*pods)), filtered: `(?is)pods\(all\)\[50\].*%s-`})
	if err != nil {
		return fmt.Errorf("k9s: %w", err)
	}

	fmt.Printf("%d nodes, %d pods, terminal %dx%d\n\n", *nodes, *pods, columns, rows)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\tjoiner\tk9s\tk9s/joiner\tgoal")
	row := func(what, format string, ours, theirs float64, goal int) {
		ratio := "-"
		if ours > 0 {
			ratio = fmt.Sprintf("%.1f", theirs/ours)
		}
		fmt.Fprintf(w, "%s\t"+format+"\t"+format+"\t%s\t%d\n", what, ours, theirs, ratio, goal)
	}
	row("every pod on screen", "%.2f s", ours.complete.Seconds(), theirs.complete.Seconds(), 4)
	row("resident memory", "%.0f MB", ours.residentMB, theirs.residentMB, 10)
	row("peak memory", "%.0f MB", ours.peakMB, theirs.peakMB, 10)
	row("CPU at rest", "%.4f core", ours.cores, theirs.cores, 20)
	row("filter, median of 3", "%.3f s", ours.filter.Seconds(), theirs.filter.Seconds(), 50)
	row("joiner status, against k9s's rows", "%.2f s", answered.Seconds(), theirs.complete.Seconds(), 4)
	return w.Flush()
}

// withOptionalCommas matches a number with or without its thousands separators.
func withOptionalCommas(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,?%03d", withOptionalCommas(n/1000), n%1000)
}
