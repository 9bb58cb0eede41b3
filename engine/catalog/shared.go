package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Shared is what a leader keeps in the Supervision for those who cannot ask Azure: its back-offs, and its quota.
func (c *Catalog) Shared() (status apis.SupervisionStatus) {
	for _, b := range c.Blocks {
		status.Blocks = append(status.Blocks, apis.Block{InstanceType: b.InstanceType, QuotaFamily: b.QuotaFamily, MinVCPUs: b.MinVCPUs,
			Zone: b.Zone, CapacityType: b.CapacityType, Reason: b.Reason, Until: metav1.NewTime(b.Until).Rfc3339Copy()})
	}
	status.Quotas = slices.SortedFunc(maps.Values(c.Quota), func(a, b apis.Quota) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// Recall adds what a leader has shared in snap, or returns c if none of it is news.
// With ownQuota, as in a process that asks Azure itself, it takes only the back-offs.
func (c *Catalog) Recall(snap *cluster.Snapshot, now time.Time, ownQuota bool) *Catalog {
	s := snap.Supervisions.Get(apis.SupervisionName)
	if s == nil {
		return c
	}
	next, news := *c, false
	for _, b := range s.Status.Blocks {
		block := Block{InstanceType: b.InstanceType, QuotaFamily: b.QuotaFamily, MinVCPUs: b.MinVCPUs,
			Zone: b.Zone, CapacityType: b.CapacityType, Reason: b.Reason, Until: b.Until.Time}
		if now.Before(block.Until) && !slices.Contains(c.Blocks, block) {
			next.Blocks, news = lasting(now, next.Blocks, []Block{block}), true
		}
	}
	quota := map[string]Quota{}
	for _, q := range s.Status.Quotas {
		quota[QuotaKey(q.Name)] = q
	}
	if !ownQuota && len(quota) > 0 && !maps.Equal(quota, c.Quota) {
		next.Quota, next.QuotaAsOf, news = quota, now, true
	}
	if !news {
		return c
	}
	return &next
}
