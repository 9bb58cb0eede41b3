package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/client-go/discovery"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// Provider leads a cluster: it implements cloud.Provider with a NIC and a VM for each claim.
type Provider struct {
	*Clients
	discovery discovery.DiscoveryInterface
	settings  atomic.Pointer[settings]
	// refusal is set while the cluster has changed in a way that rules out launching.
	refusal atomic.Pointer[cloud.Error]

	version       memo[string]
	images        memo[[]*armcompute.CommunityGalleryImageVersion]
	subnetFaults  memo[string]
	unknownFields memo[string]
	pools         memo[[]*armnetwork.BackendAddressPool]
}

var _ cloud.Provider = (*Provider)(nil)

// Connect signs in, discovers the cluster and fills the store. It writes nothing to Azure or to
// the cluster. If joiner cannot lead the cluster, the error names each cause and its fix.
func Connect(ctx context.Context, o Options) (*Provider, error) {
	p, err := newProvider(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("cannot lead: %w", err)
	}
	var causes []error
	for _, f := range p.examine(ctx) {
		if f.Status == Failed {
			causes = append(causes, f)
		}
	}
	if len(causes) == 0 {
		causes = append(causes, p.fill(ctx))
	}
	if err := errors.Join(causes...); err != nil {
		return nil, fmt.Errorf("cannot lead %s: %w", p.ClusterName(), err)
	}
	return p, nil
}

func newProvider(ctx context.Context, o Options) (*Provider, error) {
	c, err := locate(ctx, o)
	if err != nil {
		return nil, err
	}
	p, log := &Provider{Clients: c}, o.log()
	p.version.log, p.images.log, p.subnetFaults.log, p.unknownFields.log, p.pools.log = log, log, log, log, log
	p.discovery, err = discovery.NewDiscoveryClientForConfig(o.Config)
	return p, err
}

// examine discovers the settings, and makes the checks that leading depends on.
func (p *Provider) examine(ctx context.Context) []Finding {
	found, err := p.discover(ctx)
	if f, ok := errors.AsType[Finding](err); ok {
		found = append(found, f)
	} else if err != nil {
		found = append(found, fail(checkCluster, err.Error(), "Try again"))
	}
	return slices.Concat(found, rivals(ctx, p.opts.Client), []Finding{p.checkVersion(ctx), p.checkToken(ctx)})
}

// discover publishes the settings of the managed cluster as it was last read, or says why it cannot be led.
func (p *Provider) discover(ctx context.Context) (refusals []Finding, err error) {
	m := p.managed.Load()
	s := p.settingsOf(m)
	if refusals = p.unsupported(m, s); len(refusals) > 0 {
		p.refusal.Store(refused("CannotLead", "%s. Fix: %s", refusals[0].Detail, refusals[0].Fix))
		return refusals, nil
	}
	if err := p.complete(ctx, s, p.settings.Load()); err != nil {
		return nil, err
	}
	p.settings.Store(s)
	p.refusal.Store(nil)
	if labels, old := s.labels(p.nodeGroup), p.opts.Store.Get(); !maps.Equal(labels, old.ClusterLabels) || s.maxPods() != old.MaxPods {
		p.opts.Store.Update(func(c *catalog.Catalog) { c.ClusterLabels, c.MaxPods = labels, s.maxPods() })
	}
	return nil, nil
}

// Run keeps the store and the settings fresh until ctx ends. After a failure the last good data stays.
func (p *Provider) Run(ctx context.Context) {
	p.run(ctx, func(ctx context.Context) error {
		if err := p.readCluster(ctx); err != nil {
			return err
		}
		refusals, err := p.discover(ctx)
		for _, f := range refusals {
			p.log.Error("Launching has stopped", "cause", f.Detail, "fix", f.Fix)
		}
		return err
	})
}

// Settings returns what was discovered, under the names that Options.Set takes.
func (p *Provider) Settings() map[string]string {
	values := map[string]string{}
	if s := p.settings.Load(); s != nil {
		for name, value := range s.byName() {
			values[name] = *value
		}
	}
	return values
}
