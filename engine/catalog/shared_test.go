package catalog

import (
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func TestAConsoleFollowsTheLeadersQuotaUsedOrNot(t *testing.T) {
	leader, console := &Catalog{}, &Catalog{}
	for _, used := range []int{0, 16, 0} {
		leader.Quota = map[string]Quota{RegionalQuota: {Name: "cores", Limit: 100, Used: 8}, "t4": {Name: "T4"},
			SpotQuota: {Name: "lowPriorityCores", Limit: 16, Used: used}}
		snap := cluster.NewState(&apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}, Status: leader.Shared()}).Snapshot()
		if console = console.Recall(snap, time.Now(), false); !maps.Equal(console.Quota, leader.Quota) {
			t.Errorf("the console has %v, and the leader %v", console.Quota, leader.Quota)
		}
		if console.Recall(snap, time.Now(), false) != console {
			t.Error("the same quota is news twice")
		}
	}
}
