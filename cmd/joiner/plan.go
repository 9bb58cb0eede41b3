package main

import (
	"regexp"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/manifest"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan -f PATH...",
		Short: "Show which nodes would be launched and removed, why, and at what price",
		Long: `Show which nodes would be launched and removed, why, and at what price. Nothing is written.

The input is NodePools and workloads, or a dump of a cluster, as YAML or JSON. With --live it is
laid over the current cluster: pools and node classes are merged as kubectl apply would, and other
objects replace their namesakes. Pods that get no node are a result, not a failure: the exit status
is 2 only for bad input.`,
		Example: `  joiner plan -f examples/basic.yaml
  helm template shop ./chart | joiner plan -f pools.yaml -f -
  joiner plan --live -f edited-pool.yaml`,
	}
	files, out := addFileFlags(cmd), addOutput(cmd)
	source := addCatalogFlags(cmd, "that of the nodes or pools, or "+catalog.BuiltinRegion)
	live := cmd.Flags().Bool("live", false, "lay the files over the current cluster")
	at := cmd.Flags().String("at", "", "plan as at this time, such as 2026-06-18T09:00:00Z, for budgets and expiry (default: now)")
	kube := addKubeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		now, err := parseAt(*at)
		if err != nil {
			return err
		}
		if len(files.paths)+len(args) == 0 && !*live {
			return usagef("name what to plan with -f PATH, -f - for standard input, or --live for the current cluster")
		}
		for _, flag := range []string{"context", "kubeconfig", "cluster", "server"} {
			if cmd.Flags().Changed(flag) && !*live {
				return usagef("--%s goes with --live; without it no cluster is read", flag)
			}
		}
		state := cluster.NewState()
		if *live {
			cfg, _, err := kube.config()
			if err != nil {
				return err
			}
			if _, err := probe(cmd.Context(), cfg); err != nil {
				return err
			}
			if state, err = readCluster(cmd.Context(), cfg); err != nil {
				return err
			}
		}
		var notes []string
		if in := files.input(cmd, args); len(in.Paths) > 0 {
			in.Namespace = kube.Context.Namespace
			if notes, err = manifest.Load(in, state); err != nil {
				return usageError{err}
			}
		}
		began := time.Now()
		snap := companion.Unheld(state.Snapshot())
		spent := time.Since(began)
		cat, err := source.load(regionOf(snap))
		if err != nil {
			return err
		}
		began = time.Now()
		report := newPlanReport(snap, cat.Learn(snap).Recall(snap, now, false), now, notes)
		report.SolveSeconds = (spent + time.Since(began)).Seconds()
		return out.print(cmd.OutOrStdout(), report, report.print)
	}
	return cmd
}

func parseAt(text string) (time.Time, error) {
	if text == "" {
		return time.Now(), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, usagef("--at %q is not a time with its zone, such as 2026-06-18T09:00:00Z", text)
}

var azureZone = regexp.MustCompile(`^([a-z]+\d*)-\d$`)

// regionOf reads the region off the nodes, or else off the zones that pools name.
func regionOf(snap *cluster.Snapshot) string {
	var zones []string
	for _, n := range snap.Nodes {
		if region := n.Labels[corev1.LabelTopologyRegion]; region != "" {
			return region
		}
		zones = append(zones, n.Zone())
	}
	for _, pool := range snap.Pools {
		for _, req := range pool.Spec.Template.Spec.Requirements {
			if req.Key == corev1.LabelTopologyZone {
				zones = append(zones, req.Values...)
			}
		}
	}
	for _, zone := range zones {
		if m := azureZone.FindStringSubmatch(zone); m != nil {
			return m[1]
		}
	}
	return catalog.BuiltinRegion
}
