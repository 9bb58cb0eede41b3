package engine

import (
	"context"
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
		status := cat.Shared()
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
	e.cfg.Catalog.Recall(snap, e.cfg.Provider != nil)
}
