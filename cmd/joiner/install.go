package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/execute"
	"github.com/joiner-aks/joiner/engine/install"
)

// setUp runs install or uninstall, and prints what became of each object, even after an error.
func setUp(cmd *cobra.Command, change func(context.Context, engine.Config, client.Client, bool) ([]install.Outcome, error)) {
	conn, out := addConnection(cmd), addOutput(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would change and write nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var cfg engine.Config
		if err := conn.prepare(cmd.Context(), &cfg); err != nil {
			return err
		}
		c, err := cluster.NewClient(cfg.REST)
		if err != nil {
			return err
		}
		outcomes, err := change(cmd.Context(), cfg, c, *dryRun)
		return errors.Join(err, out.print(cmd.OutOrStdout(), append([]install.Outcome{}, outcomes...), func(t *table) {
			for _, o := range outcomes {
				t.row(o.Kind, o.Name, o.Result)
			}
			if err == nil && len(outcomes) == 0 {
				t.line("There is nothing to change.")
			} else if err == nil && *dryRun {
				t.line("Dry run: nothing was written.")
			}
		}))
	}
}

func newInstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "install", Short: "Add the CRDs that the cluster lacks", Args: takes(0, 0),
		Long: "Add the CRDs that the cluster lacks, and the admission policies that keep decisions honest.\nA CRD, pool or node class that is already there and is not joiner's is never changed."}
	pools := cmd.Flags().Bool("default-pools", false, "also add the NodePools default and system-surge, as NAP has them")
	setUp(cmd, func(ctx context.Context, cfg engine.Config, c client.Client, dryRun bool) ([]install.Outcome, error) {
		snap, _, err := readControl(ctx, c)
		if err != nil {
			return nil, err
		}
		// Another Karpenter brings its own CRDs, and may be of a cloud that has no AKSNodeClass.
		own := !companion.Detect(snap, time.Now()).Alive
		return install.Apply(ctx, c, install.Objects(install.Options{Karpenter: own || *pools, DefaultPools: *pools}), dryRun)
	})
	return cmd
}

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall", Short: "Lift joiner's holds and remove its CRDs; no node is deleted", Args: takes(0, 0),
		Long: "Lift joiner's holds and taints, and remove its two CRDs with the history that they hold.\nNodePools, NodeClaims, their CRDs and every node stay."}
	setUp(cmd, func(ctx context.Context, cfg engine.Config, c client.Client, dryRun bool) (outcomes []install.Outcome, err error) {
		state, err := readCluster(ctx, cfg.REST)
		if err != nil {
			return nil, err
		}
		snap := state.Snapshot()
		if lease := snap.Leases.In(apis.LeaseNamespace, apis.LeaseName); companion.Held(lease, time.Now()) {
			return nil, fmt.Errorf("joiner is still running on %s; stop it first", *lease.Spec.HolderIdentity)
		}
		for _, pool := range snap.Pools {
			if _, held := pool.Annotations[apis.HoldAnnotation]; held {
				outcomes = append(outcomes, install.Outcome{Kind: "NodePool", Name: pool.Name, Result: "released"})
			}
		}
		marked := slices.DeleteFunc(slices.Clone(snap.Nodes), func(n *cluster.Node) bool { return !execute.Marked(n) && !n.Reserved() })
		for _, n := range marked {
			outcomes = append(outcomes, install.Outcome{Kind: "Node", Name: n.Name, Result: "released"})
		}
		if !dryRun {
			if err := errors.Join(companion.Release(ctx, c), execute.Unmark(ctx, c, marked)); err != nil {
				return nil, err
			}
		}
		removed, err := install.Remove(ctx, c, dryRun)
		return append(outcomes, removed...), err
	})
	return cmd
}
