package main

import (
	"context"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// cloudFlags say how to reach Azure.
type cloudFlags struct {
	options azure.Options
	all     *pflag.FlagSet
	// patience is how long a command waits for today's prices before it takes the cached ones.
	patience time.Duration
}

func addCloudFlags(cmd *cobra.Command) *cloudFlags {
	f := &cloudFlags{all: pflag.NewFlagSet("azure", pflag.ContinueOnError)}
	f.options.AddFlags(f.all)
	cmd.Flags().AddFlag(f.all.Lookup("emulator"))
	return f
}

// addOverrides adds the flags that only a command that can lead has use for.
func (f *cloudFlags) addOverrides(cmd *cobra.Command) { cmd.Flags().AddFlagSet(f.all) }

// attach gives cfg a provider if it is to lead, and otherwise the best prices to be had.
func (f *cloudFlags) attach(g *group, cfg *engine.Config, leads leadership, fixedCatalog bool) error {
	if err := f.options.Validate(); err != nil {
		return usageError{err}
	}
	options := f.options
	c, err := cluster.NewClient(cfg.REST)
	if err != nil {
		return err
	}
	options.Client, options.Config, options.Store, options.Log = c, cfg.REST, cfg.Catalog, cfg.Log
	lead, err := checkLead(g.ctx, cfg.REST, leads)
	switch {
	case err != nil:
		return err
	case lead && fixedCatalog:
		return usagef("a leader takes its sizes and prices from Azure, so --catalog cannot be used")
	case lead:
		provider, err := azure.Connect(g.ctx, options)
		if err != nil {
			return err
		}
		cfg.Provider, cfg.Subscription = provider, provider.Subscription()
		g.run(provider.Run)
	case fixedCatalog:
	case options.Emulator != "":
		clients, err := azure.Open(g.ctx, options)
		if err != nil {
			return err
		}
		cfg.Subscription = clients.Subscription()
		g.run(clients.Run)
	case onLoopback(cfg.REST.Host):
		// A lab: nothing leaves this machine.
	case cfg.Host == engine.Command:
		ctx, cancel := context.WithTimeout(g.ctx, f.patience)
		defer cancel()
		_ = azure.PublicPrices(ctx, cfg.Catalog, options) // what is printed names the prices' source and date
	default:
		g.run(func(ctx context.Context) { improvePrices(ctx, options) })
	}
	return nil
}

// improvePrices moves from the built-in prices to the public ones, and with a login to the
// subscription's own sizes and quota. The banner says how far it got.
func improvePrices(ctx context.Context, options azure.Options) {
	_ = azure.PublicPrices(ctx, options.Store, options)
	if clients, err := azure.Open(ctx, options); err == nil {
		clients.Run(ctx)
	}
}

func onLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && azure.IsLoopback(u.Hostname())
}
