package events

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/sim"
)

func pod(name string) corev1.ObjectReference {
	return Pod(&cluster.Pod{Shape: &cluster.Shape{Namespace: "kube-system"}, Name: name})
}

// recording gives test a running Recorder, and a way to read the Events after some time.
func recording(t *testing.T, test func(t *testing.T, r *Recorder, after func(time.Duration) []corev1.Event)) {
	synctest.Test(t, func(t *testing.T) {
		api := sim.New().Client("joiner")
		r := New(api)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go r.Run(ctx)
		test(t, r, func(d time.Duration) []corev1.Event {
			time.Sleep(d)
			var list corev1.EventList
			if err := api.List(ctx, &list, client.InNamespace("kube-system")); err != nil {
				t.Fatal(err)
			}
			return list.Items
		})
	})
}

func TestRepeatsAreSuppressedAndThenCounted(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, after func(time.Duration) []corev1.Event) {
		var got []corev1.Event
		for range 5 {
			r.Warning(pod("a"), "FailedScheduling", strings.Repeat("世", longest))
			got = after(time.Minute)
		}
		if len(got) != 1 || got[0].Count != 3 || got[0].Type != corev1.EventTypeWarning || got[0].InvolvedObject != pod("a") {
			t.Fatalf("got %+v, want one warning seen 3 times", got)
		}
		if m := got[0].Message; len(m) > longest || !utf8.ValidString(m) {
			t.Errorf("the message has %d bytes, or was cut inside a character", len(m))
		}
	})
}

func TestAFloodIsPacedAndBoundedAndLetsWarningsThrough(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, after func(time.Duration) []corev1.Event) {
		for i := range 20 * backlog {
			r.Normal(pod(fmt.Sprint("p", i)), "Nominated", "somewhere")
		}
		r.Warning(pod("a"), "FailedScheduling", "nowhere")
		if got := after(time.Second); len(got) > burst+perSecond || got[0].Reason != "FailedScheduling" {
			t.Errorf("after a second there are %d Events, the first by name being %s", len(got), got[0].Reason)
		}
		if got := after(time.Hour); len(got) < backlog || len(got) > backlog+2*burst {
			t.Errorf("%d Events were kept, want about %d", len(got), backlog)
		}
	})
}
