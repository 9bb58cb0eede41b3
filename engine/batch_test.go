package engine

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-aks/joiner/engine/cluster"
)

func TestTheFirstPodOfABurstWaitsTheWholeWindow(t *testing.T) {
	now := time.Now()
	pod := func(name string, unschedulable bool) *cluster.Pod {
		return &cluster.Pod{Shape: &cluster.Shape{}, UID: types.UID(name), Unschedulable: unschedulable}
	}
	for name, c := range map[string]struct {
		complete bool
		pods     []*cluster.Pod
		want     time.Duration
	}{
		"alone":                    {true, []*cluster.Pod{pod("a", true)}, time.Second / 4},
		"its siblings are to come": {false, []*cluster.Pod{pod("a", true)}, time.Second},
		"another pod is queued":    {true, []*cluster.Pod{pod("a", true), pod("b", false)}, time.Second},
		"two arrive":               {true, []*cluster.Pod{pod("a", true), pod("b", true)}, time.Second},
	} {
		b := batch{idle: time.Second, longest: 10 * time.Second, complete: func(*cluster.Snapshot, *cluster.Pod) bool { return c.complete }}
		b.due(&cluster.Snapshot{}, now)
		if got := b.due(&cluster.Snapshot{Unbound: c.pods}, now).Sub(now); got != c.want {
			t.Errorf("%s: the batch closes after %s, want %s", name, got, c.want)
		}
	}
}
