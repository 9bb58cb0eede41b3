package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// share keeps the leader's back-offs and quota in the Supervision's status.
func (e *Engine) share(ctx context.Context) {
	e.follow(ctx, time.Second, func(snap *cluster.Snapshot, cat *catalog.Catalog) time.Time {
		var status apis.SupervisionStatus
		for _, b := range cat.Blocks {
			status.Blocks = append(status.Blocks, apis.Block{InstanceType: b.InstanceType, QuotaFamily: b.QuotaFamily, MinVCPUs: b.MinVCPUs,
				Zone: b.Zone, CapacityType: b.CapacityType, Reason: b.Reason, Until: metav1.NewTime(b.Until).Rfc3339Copy()})
		}
		for _, q := range cat.Quota {
			if q.Used > 0 {
				status.Quotas = append(status.Quotas, q)
			}
		}
		slices.SortFunc(status.Quotas, func(a, b apis.Quota) int { return cmp.Compare(a.Name, b.Name) })
		var err error
		if s := snap.Supervisions.Get(apis.SupervisionName); s == nil {
			err = e.watcher.Create(ctx, &apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}, Status: status})
		} else if !equality.Semantic.DeepEqual(s.Status, status) {
			_, err = cluster.Edit(ctx, e.watcher, s, func(s *apis.Supervision) { s.Status = status })
		}
		if err != nil {
			return time.Now().Add(10 * time.Second)
		}
		return time.Time{}
	})
}

// recall takes over the back-offs of the last leader, and for a process that does not lead, the quota too.
func (e *Engine) recall(snap *cluster.Snapshot) {
	s := snap.Supervisions.Get(apis.SupervisionName)
	if s == nil {
		return
	}
	known := e.cfg.Catalog.Get()
	var blocks []catalog.Block
	for _, b := range s.Status.Blocks {
		block := catalog.Block{InstanceType: b.InstanceType, QuotaFamily: b.QuotaFamily, MinVCPUs: b.MinVCPUs,
			Zone: b.Zone, CapacityType: b.CapacityType, Reason: b.Reason, Until: b.Until.Time}
		if time.Now().Before(block.Until) && !slices.Contains(known.Blocks, block) {
			blocks = append(blocks, block)
		}
	}
	if len(blocks) > 0 {
		e.cfg.Catalog.Block(blocks...)
	}
	if e.cfg.Provider != nil || !slices.ContainsFunc(s.Status.Quotas, func(q apis.Quota) bool { return known.Quota[catalog.QuotaKey(q.Name)] != q }) {
		return
	}
	e.cfg.Catalog.Update(func(c *catalog.Catalog) {
		c.Quota, c.QuotaAsOf = map[string]catalog.Quota{}, time.Now()
		for _, q := range s.Status.Quotas {
			c.Quota[catalog.QuotaKey(q.Name)] = q
		}
	})
}
