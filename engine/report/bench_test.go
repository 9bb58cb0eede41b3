package report_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/report"
)

// BenchmarkAnHourOfChurn feeds the model 500 pod changes a second, from Deployments that keep rolling
// to new shapes, and builds a View for each second. It reports the heap before and after.
func BenchmarkAnHourOfChurn(b *testing.B) {
	const nodes, pods, replacedPerSecond = 5000, 150_000, 250
	pod := func(i int) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("pod-%07d", i), UID: types.UID(fmt.Sprintf("%036d", i)),
				Labels: map[string]string{"revision": fmt.Sprint(i / 50)}},
			Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", i%nodes)},
		}
	}
	heapMB := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1e6
	}
	for b.Loop() {
		state, cat, now := cluster.NewState(), catalog.Builtin("westus2"), time.Now()
		for i := range nodes {
			state.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}})
		}
		for i := range pods {
			state.Put(pod(i))
		}
		var builder report.Builder
		for second := range 3600 {
			for i := second * replacedPerSecond; i < (second+1)*replacedPerSecond; i++ {
				state.Remove(pod(i))
				state.Put(pod(i + pods))
			}
			snap := state.Snapshot()
			policy := gate.Policy{SupervisionSpec: snap.Settings(), Now: now.Add(time.Duration(second) * time.Second)}
			if v := builder.Build(report.Input{Snapshot: snap, Catalog: cat, Policy: policy}); v.Banner.Pods != pods {
				b.Fatalf("the View has %d pods", v.Banner.Pods)
			}
			if minute := (second + 1) / 60; (second+1)%60 == 0 && (minute == 1 || minute%30 == 0) {
				b.ReportMetric(heapMB(), fmt.Sprintf("MB-at-%dmin", minute))
			}
		}
		runtime.KeepAlive(state)
		runtime.KeepAlive(&builder)
	}
}
