package azure

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	acs "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/timing"
)

// How often things are read again.
const (
	clusterRefresh = 5 * time.Minute
	quotaRefresh   = 5 * time.Minute
	offerRefresh   = 12 * time.Hour
	refreshRetry   = 5 * time.Minute
)

// unrealSubscription starts the emulator's subscription ID. No real credential is ever sought for it.
const unrealSubscription = "00000000-0000-0000-0000-"

// Clients reads Azure for one cluster: sizes, prices, quota and the managed cluster. It writes nothing.
type Clients struct {
	*session
	opts Options
	log  *slog.Logger

	id                *arm.ResourceID
	region, nodeGroup string
	managed           atomic.Pointer[acs.ManagedClusterProperties]
	hardware          atomic.Pointer[map[string]hardware]
	// pricesFresh is false until the Retail Prices API, or a recent cache of it, has answered.
	pricesFresh bool
	quotaStale  chan struct{}
}

// Open signs in, finds the cluster and fills the store. Unlike Connect, it accepts any AKS cluster.
func Open(ctx context.Context, o Options) (*Clients, error) {
	c, err := locate(ctx, o)
	if err != nil {
		return nil, err
	}
	return c, c.fill(ctx)
}

// Subscription is the ID of the cluster's subscription.
func (c *Clients) Subscription() string { return c.id.SubscriptionID }

// ClusterName is the name of the managed cluster.
func (c *Clients) ClusterName() string { return c.id.Name }

// NAP reports whether AKS's node auto provisioning is on.
func (c *Clients) NAP() bool {
	return val(val(c.managed.Load().NodeProvisioningProfile).Mode) == acs.NodeProvisioningModeAuto
}

// Run keeps the store fresh until ctx ends. After a failure the last good data stays.
func (c *Clients) Run(ctx context.Context) { c.run(ctx, c.readCluster) }

func (c *Clients) run(ctx context.Context, refreshCluster func(context.Context) error) {
	var wg crash.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.repeat(ctx, clusterRefresh, clusterRefresh, refreshCluster) })
	wg.Go(func() { c.followQuota(ctx) })
	first := refreshRetry
	if c.pricesFresh {
		first = offerRefresh
	}
	c.repeat(ctx, first, offerRefresh, func(ctx context.Context) error { return errors.Join(c.refreshOffer(ctx)) })
}

func (c *Clients) repeat(ctx context.Context, wait, every time.Duration, refresh func(context.Context) error) {
	for timing.Sleep(ctx, wait) == nil {
		wait = every
		if err := refresh(ctx); err != nil && ctx.Err() == nil {
			c.log.Warn("Keeping the last good data from Azure", "err", err)
			wait = refreshRetry
		}
	}
}

// fill needs the sizes. It can do without prices and quota.
func (c *Clients) fill(ctx context.Context) error {
	sizesErr, pricesErr := c.refreshOffer(ctx)
	if sizesErr != nil {
		return sizesErr
	}
	if c.pricesFresh = pricesErr == nil; !c.pricesFresh {
		c.log.Warn("Using older prices", "err", pricesErr)
	}
	c.refreshQuota(ctx)
	return nil
}

// locate signs in and finds the managed cluster. Its errors about Azure are Findings.
func locate(ctx context.Context, o Options) (*Clients, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	c := &Clients{opts: o, log: o.log(), quotaStale: make(chan struct{}, 1)}
	node, region, err := anyAzureNode(ctx, o.Client)
	if err != nil {
		return nil, err
	}
	if o.Cluster != "" {
		c.id, _ = arm.ParseResourceID(o.Cluster) // Validate has checked it
	} else if node == nil {
		return nil, fail(checkCluster, "no node has an Azure provider ID, so this does not look like an AKS cluster",
			"Check the context with `kubectl config current-context`, or pass --azure-cluster")
	}
	subscription := node
	if c.id != nil {
		subscription = c.id
	}
	if o.Emulator == "" && strings.HasPrefix(subscription.SubscriptionID, unrealSubscription) {
		return nil, fail(checkCluster, "this cluster's Azure is emulated", "Pass --emulator with the URL that `joiner emulate` printed")
	}
	if c.session, err = signIn(ctx, &o, subscription.SubscriptionID, region); err != nil {
		return nil, fail(checkSignIn, "cannot sign in to Azure: "+err.Error(), "az login")
	}
	if c.id == nil {
		if c.id, err = c.findCluster(ctx, node); err != nil {
			return nil, err
		}
	}
	if err := c.readCluster(ctx); err != nil {
		return nil, c.unreadable(checkCluster, err, "Reader", c.id.String())
	}
	if node != nil && (!strings.EqualFold(node.ResourceGroupName, c.nodeGroup) || !strings.EqualFold(node.SubscriptionID, c.Subscription())) {
		return nil, fail(checkCluster, fmt.Sprintf("the nodes of this context are in resource group %s, but those of %s are in %s", node.ResourceGroupName, c.id.Name, c.nodeGroup),
			"Leave out --azure-cluster, or pick the cluster's own context")
	}
	return c, nil
}

// anyAzureNode returns the resource ID and the region of a node, or nil if none is Azure's.
func anyAzureNode(ctx context.Context, kube client.Reader) (*arm.ResourceID, string, error) {
	for next := ""; ; {
		var nodes corev1.NodeList
		if err := kube.List(ctx, &nodes, client.Limit(20), client.Continue(next)); err != nil {
			return nil, "", fmt.Errorf("cannot list nodes: %w", err)
		}
		for _, n := range nodes.Items {
			if path, ok := strings.CutPrefix(n.Spec.ProviderID, "azure://"); ok {
				if id, err := arm.ParseResourceID(path); err == nil {
					return id, n.Labels[corev1.LabelTopologyRegion], nil
				}
			}
		}
		if next = nodes.Continue; next == "" {
			return nil, "", nil
		}
	}
}

func (c *Clients) findCluster(ctx context.Context, node *arm.ResourceID) (*arm.ResourceID, error) {
	all, err := collect(ctx, c.clusters.NewListPager(nil), func(p acs.ManagedClustersClientListResponse) []*acs.ManagedCluster { return p.Value })
	if err != nil {
		return nil, fail(checkCluster, classify("list the AKS clusters of subscription "+node.SubscriptionID, err).Error(),
			"Check that `az account list` shows the subscription, or pass --azure-cluster")
	}
	for _, m := range all {
		if strings.EqualFold(val(val(m.Properties).NodeResourceGroup), node.ResourceGroupName) {
			return arm.ParseResourceID(val(m.ID))
		}
	}
	return nil, fail(checkCluster, fmt.Sprintf("this identity sees no AKS cluster with the node resource group %s in subscription %s", node.ResourceGroupName, node.SubscriptionID),
		c.grant("Reader", "CLUSTER_ID"))
}

func (c *Clients) readCluster(ctx context.Context) error {
	m, err := c.clusters.Get(ctx, c.id.ResourceGroupName, c.id.Name, nil)
	if err != nil {
		return classify("read the AKS cluster "+c.id.Name, err)
	}
	properties := val(m.Properties)
	if c.managed.Swap(&properties) == nil {
		c.region, c.nodeGroup = strings.ToLower(val(m.Location)), val(properties.NodeResourceGroup)
	}
	return nil
}

// refreshOffer publishes the subscription's sizes with the best prices to be had.
func (c *Clients) refreshOffer(ctx context.Context) (sizesErr, pricesErr error) {
	var prices *priceList
	var wg crash.WaitGroup
	wg.Go(func() { prices, pricesErr = c.opts.prices(ctx, c.region) })
	sizes, hardware, sizesErr := c.listSizes(ctx)
	wg.Wait()
	if sizesErr != nil {
		return sizesErr, pricesErr
	}
	if old := c.opts.Store.Get(); prices == nil && c.hardware.Load() != nil {
		prices = pricesOf(old)
	} else if prices == nil {
		prices = pricesOf(catalog.Builtin(c.region))
	}
	for _, s := range sizes {
		if prices.apply(s); !hardware[s.Name].spot {
			s.Spot = 0
		}
	}
	// A size that one listing omits may still have a launch in flight.
	for name, h := range val(c.hardware.Load()) {
		if _, ok := hardware[name]; !ok {
			hardware[name] = h
		}
	}
	c.hardware.Store(&hardware)
	c.opts.Store.Update(func(next *catalog.Catalog) {
		next.Region, next.Sizes = c.region, catalog.New(c.region, sizes).Sizes
		next.Source, next.PricesAsOf, next.Estimated = prices.Source, prices.AsOf, prices.estimated
	})
	return nil, pricesErr
}
