package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/view"
)

// complete offers live names, each behind prefix. A cluster that does not answer quickly offers none.
func (c *connection) complete(of view.Type, prefix string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (offers []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		names, err := c.names(ctx, of)
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		for _, name := range names {
			offers = append(offers, prefix+name)
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *connection) names(ctx context.Context, of view.Type) (names []string, err error) {
	cfg, _, err := c.kube.config()
	if err != nil {
		return nil, err
	}
	kube, err := cluster.NewClient(cfg)
	if err != nil {
		return nil, err
	}
	if of == view.ProposalRef {
		var proposals apis.ProposalList
		err := kube.List(ctx, &proposals)
		for _, p := range proposals.Items {
			if !p.Status.Phase.Finished() {
				names = append(names, cobra.CompletionWithDesc(p.Name, view.Clean(p.Spec.Change.Summary)))
			}
		}
		return names, err
	}
	var options []client.ListOption
	if of == view.PodRef {
		namespace, _, _ := c.kube.loader().Namespace() // config has read the same file
		options = append(options, client.InNamespace(namespace), client.MatchingFields{"status.phase": "Pending"})
	}
	var list metav1.PartialObjectMetadataList
	kind := engine.KindOf(of)
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err = kube.List(ctx, &list, options...)
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, err
}

func (c *connection) addPoolFlag(cmd *cobra.Command, pool *string, usage string) {
	cmd.Flags().StringVar(pool, "pool", "", usage)
	completeFlag(cmd, "pool", c.complete(view.PoolRef, ""))
}

func completeFlag(cmd *cobra.Command, flag string, offer cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, offer))
}

// completeFiles is for the few flags that take a path. By default nothing completes to one.
var completeFiles = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

func completeSizes(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	for _, s := range catalog.Builtin(catalog.BuiltinRegion).Sizes {
		names = append(names, s.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (k kubeFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	raw, _ := k.loader().RawConfig() // an unreadable file offers none
	return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
