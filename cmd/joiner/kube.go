package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// kubeFlags are kubectl's connection flags.
type kubeFlags struct{ *genericclioptions.ConfigFlags }

func addKubeFlags(cmd *cobra.Command) kubeFlags {
	flags := genericclioptions.NewConfigFlags(false)
	flags.CacheDir = nil
	flags.AddFlags(cmd.Flags())
	return kubeFlags{flags}
}

// config returns the connection and the name of its context.
func (k kubeFlags) config() (*rest.Config, string, error) {
	loader := k.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the kubeconfig: %w\nCheck --kubeconfig and KUBECONFIG, or try `joiner demo`, which needs no cluster", err)
	}
	cfg, err := loader.ClientConfig()
	// With no configuration at all, kubectl's loader falls back on a local insecure port.
	if clientcmd.IsEmptyConfig(err) || err == nil && len(raw.Clusters) == 0 && *k.APIServer == "" && cfg.BearerTokenFile == "" {
		return nil, "", errors.New("no kubeconfig found\nRun `az aks get-credentials`, pass --kubeconfig, or try `joiner demo`, which needs no cluster")
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot use the kubeconfig: %w\nList its contexts with `kubectl config get-contexts`, and pick one with --context", err)
	}
	return cfg, cmp.Or(*k.Context, raw.CurrentContext, cfg.Host), nil
}

// readCluster lists the whole cluster once. It fails unless every kind that plans rest on was read.
func readCluster(ctx context.Context, cfg *rest.Config) (*cluster.State, error) {
	c, err := cluster.NewClient(cfg)
	if err != nil {
		return nil, err
	}
	w := cluster.NewWatcher(c)
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() { w.Run(ctx) })
	for changed := w.Changed(); !w.Health().Settled(); changed = w.Changed() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-changed:
		}
	}
	if h := w.Health(); !h.Fresh() {
		failed := append(h.With(cluster.Stale), h.With(cluster.Forbidden)...)[0]
		return nil, fmt.Errorf("cannot list %s at %s: %w", failed.Resource, cfg.Host, failed.Err)
	}
	return w.State, nil
}
