package catalog

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Shared is what a leader keeps in the Supervision for those who cannot ask Azure: its back-offs, and the quota in use.
func (c *Catalog) Shared() (status apis.SupervisionStatus) {
	for _, b := range c.Blocks {
		status.Blocks = append(status.Blocks, apis.Block{InstanceType: b.InstanceType, QuotaFamily: b.QuotaFamily, MinVCPUs: b.MinVCPUs,
			Zone: b.Zone, CapacityType: b.CapacityType, Reason: b.Reason, Until: metav1.NewTime(b.Until).Rfc3339Copy()})
	}
	for _, q := range c.Quota {
		if q.Used > 0 {
			status.Quotas = append(status.Quotas, q)
		}
	}
	slices.SortFunc(status.Quotas, func(a, b apis.Quota) int { return cmp.Compare(a.Name, b.Name) })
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
	if !ownQuota && slices.ContainsFunc(s.Status.Quotas, func(q apis.Quota) bool { return c.Quota[QuotaKey(q.Name)] != q }) {
		next.Quota, next.QuotaAsOf, news = map[string]Quota{}, now, true
		for _, q := range s.Status.Quotas {
			next.Quota[QuotaKey(q.Name)] = q
		}
	}
	if !news {
		return c
	}
	return &next
}
