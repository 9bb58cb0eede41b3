package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/events"
)

// explain tells each pod that gets no node, and each drifted node that cannot go, why, in an Event
// when the reason is new. Other nodes that stay get none, or writes would grow with the cluster.
func (e *Engine) explain(ctx context.Context, recorder *events.Recorder) {
	var told map[corev1.ObjectReference]string
	for {
		updated, now := e.outlook.Updated(), map[corev1.ObjectReference]string{}
		news := func(ref corev1.ObjectReference, why string) bool {
			now[ref] = why
			return told[ref] != why
		}
		forecast, survey := e.outlook.Get()
		if forecast != nil {
			for _, w := range forecast.Plan.Unschedulable {
				for _, pod := range w.Pods {
					if ref := events.Pod(pod); news(ref, w.Reason) {
						recorder.Warning(ref, "FailedScheduling", "Failed to schedule pod: "+w.Reason)
					}
				}
			}
		}
		if survey != nil {
			for name := range survey.Drifted {
				if why, n := survey.Kept[name], survey.Snapshot.Node(name); why != "" && !n.Leaving && news(events.Node(n), why) {
					recorder.Normal(events.Node(n), "DisruptionBlocked", why)
				}
			}
		}
		told = now
		select {
		case <-ctx.Done():
			return
		case <-updated:
		}
	}
}
