package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
)

// leadership is how much a command wants to lead.
type leadership int

const (
	neverLead leadership = iota
	// mayLead leads unless the cluster shows any trace of another engine.
	mayLead
	mustLead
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

// checkLead decides whether to lead, before any Azure credential is asked for.
func checkLead(ctx context.Context, cfg *rest.Config, leads leadership) (bool, error) {
	if leads == neverLead {
		return false, nil
	}
	c, err := cluster.NewClient(cfg)
	if err != nil {
		return false, err
	}
	snap, missing, err := readControl(ctx, c)
	if err != nil {
		return false, err
	}
	other := companion.Detect(snap, time.Now())
	switch {
	case other.Alive && leads == mustLead:
		return false, fmt.Errorf("cannot lead while %s runs (%s): both would launch nodes for the same pods\nLeave out --lead to supervise it, or stop it first", other.Who, other.How)
	case missing.own:
		return false, engine.ErrNotInstalled
	case other.Who != "" && leads == mayLead:
		return false, nil
	case missing.karpenter:
		return false, errors.New("the NodePool, NodeClaim and AKSNodeClass CRDs are not all installed; run `joiner install --default-pools`")
	}
	return true, nil
}

type missingCRDs struct{ own, karpenter bool }

// readControl reads just enough to tell who is in charge of a cluster.
func readControl(ctx context.Context, c client.Client) (_ *cluster.Snapshot, missing missingCRDs, _ error) {
	state := cluster.NewState()
	named := func(name string) []client.ListOption {
		return []client.ListOption{client.MatchingFields{"metadata.name": name}}
	}
	one := []client.ListOption{client.Limit(1)}
	for _, read := range []struct {
		list    client.ObjectList
		options []client.ListOption
		missing *bool
	}{
		{&karpv1.NodePoolList{}, nil, &missing.karpenter},
		{&karpv1.NodeClaimList{}, one, &missing.karpenter},
		{&aks.AKSNodeClassList{}, one, &missing.karpenter},
		{&apis.ProposalList{}, one, &missing.own},
		{&apis.SupervisionList{}, one, &missing.own},
		{&coordinationv1.LeaseList{}, named(cluster.KarpenterLease), nil},
		{&coordinationv1.LeaseList{}, append(named(apis.LeaseName), client.InNamespace(apis.LeaseNamespace)), nil},
	} {
		err := c.List(ctx, read.list, read.options...)
		if apierrors.IsNotFound(err) && read.missing != nil {
			*read.missing = true
			continue
		}
		if err == nil {
			err = meta.EachListItem(read.list, func(o runtime.Object) error {
				state.Put(o.(client.Object))
				return nil
			})
		}
		if err != nil {
			return nil, missing, err
		}
	}
	return state.Snapshot(), missing, nil
}
