package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
)

// kubeFlags are kubectl's connection flags. They come from client-go rather than cli-runtime,
// which would link kustomize, need a C linker and double the binary.
type kubeFlags struct {
	*clientcmd.ConfigOverrides
	rules *clientcmd.ClientConfigLoadingRules
}

func addKubeFlags(cmd *cobra.Command) kubeFlags {
	k := kubeFlags{&clientcmd.ConfigOverrides{}, clientcmd.NewDefaultClientConfigLoadingRules()}
	k.rules.MigrationRules = nil // they would write to the user's home
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(k.ConfigOverrides, flags, names)
	// The rest would bury each command's own flags in its help.
	flags.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != "context" && f.Name != "namespace" })
	flags.StringVar(&k.rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file; kubectl's other connection flags, such as --as, work too")
	cmd.Flags().AddFlagSet(flags)
	completeFlag(cmd, "kubeconfig", completeFiles)
	completeFlag(cmd, "context", k.completeContexts)
	return k
}

func (k kubeFlags) loader() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, k.ConfigOverrides)
}

// config returns the connection and the name of its context.
func (k kubeFlags) config() (*rest.Config, string, error) {
	loader := k.loader()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the kubeconfig: %w\nCheck --kubeconfig and KUBECONFIG, or try `joiner demo`, which needs no cluster", err)
	}
	cfg, err := loader.ClientConfig()
	switch name := cmp.Or(k.CurrentContext, raw.CurrentContext); {
	case err != nil && k.CurrentContext != "" && raw.Contexts[name] == nil:
		return nil, "", usagef("the kubeconfig has no context %q\nList its contexts with `kubectl config get-contexts`", name)
	case !clientcmd.IsEmptyConfig(err):
	case len(raw.Contexts) == 0:
		return nil, "", errors.New("no kubeconfig found\nRun `az aks get-credentials`, pass --kubeconfig, or try `joiner demo`, which needs no cluster")
	case name == "":
		err = errors.New("it has no current context")
	default:
		err = fmt.Errorf("context %s names no cluster with a server", name)
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot use the kubeconfig: %w\nList its contexts with `kubectl config get-contexts`, and pick one with --context", err)
	}
	return cfg, cmp.Or(k.CurrentContext, raw.CurrentContext, cfg.Host), nil
}

// readCluster lists the whole cluster once. It fails unless every kind that plans rest on was read.
func readCluster(ctx context.Context, cfg *rest.Config) (*cluster.State, error) {
	c, err := cluster.NewClient(cfg)
	if err != nil {
		return nil, err
	}
	w := cluster.NewWatcher(c)
	ctx, cancel := context.WithCancel(ctx)
	var wg crash.WaitGroup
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
