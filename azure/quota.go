package azure

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/timing"
)

const (
	// quotaLife ends a reading that cannot be renewed. It never learns of removed nodes, so it would block for ever.
	quotaLife = 15 * time.Minute
	// quotaGap spaces the readings that launches and deletions ask for.
	quotaGap = 5 * time.Second
)

func (c *Clients) readQuota(ctx context.Context) (map[string]catalog.Quota, error) {
	rows, err := collect(ctx, c.usages.NewListPager(c.region, nil), func(p armcompute.UsageClientListResponse) []*armcompute.Usage { return p.Value })
	if err != nil {
		return nil, classify("read the quota of "+c.region, err)
	}
	quota, families := map[string]catalog.Quota{}, map[string]bool{}
	for _, s := range c.opts.Store.Get().Sizes {
		families[catalog.QuotaKey(s.QuotaFamily)] = true
	}
	for _, row := range rows {
		name := val(val(row.Name).Value)
		// Other rows count disks, galleries and the like, under names that no size has as its family.
		if key := catalog.QuotaKey(name); key == catalog.RegionalQuota || key == catalog.SpotQuota || families[key] {
			quota[key] = catalog.Quota{Name: name, Limit: int(val(row.Limit)), Used: int(val(row.CurrentValue))}
		}
	}
	return quota, nil
}

func (c *Clients) refreshQuota(ctx context.Context) {
	asked := time.Now()
	quota, err := c.readQuota(ctx)
	if old := c.opts.Store.Get(); err != nil {
		if ctx.Err() != nil {
			return
		}
		c.log.Debug("Quota was not read", "err", err)
		if len(old.Quota) == 0 || time.Since(old.QuotaAsOf) < quotaLife {
			return
		}
		c.log.Warn("Quota is unknown, so only Azure's refusals limit launches", "err", err)
	}
	c.opts.Store.Update(func(next *catalog.Catalog) { next.Quota, next.QuotaAsOf = quota, asked })
}

func (c *Clients) followQuota(ctx context.Context) {
	for wait := quotaRefresh; ; {
		select {
		case <-ctx.Done():
			return
		case <-c.quotaStale:
			// A launch is recorded on its claim just after this reading, and counts twice until the next.
			wait = quotaGap
		case <-time.After(wait):
			wait = quotaRefresh
		}
		c.refreshQuota(ctx)
		_ = timing.Sleep(ctx, quotaGap) // the select notices the end
	}
}

// usageChanged asks for a new reading.
func (c *Clients) usageChanged() {
	select {
	case c.quotaStale <- struct{}{}:
	default:
	}
}
