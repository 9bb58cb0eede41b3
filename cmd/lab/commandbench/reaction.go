package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

// timeReaction measures how long an engine, with its default settings, leaves new pods without a NodeClaim.
func timeReaction(ctx context.Context, engine string) (lone, burst time.Duration, err error) {
	peer := engine == "karpenter"
	lab, err := rig.Start(ctx, rig.Options{NoEmulator: peer, NoPools: peer})
	if err != nil {
		return 0, 0, err
	}
	defer lab.Stop()
	if peer {
		_, err = lab.StartKarpenter(ctx, controlplane.KarpenterOptions{})
		err = errors.Join(err, lab.Ensure(ctx, controlplane.KarpenterPool("default")))
	} else {
		_, err = lab.Spawn("joiner", lab.Command(ctx, lab.Joiner, "run", "--emulator", lab.EmulatorURL, "--kubeconfig", lab.Kubeconfig("joiner")))
	}
	if err != nil {
		return 0, 0, err
	}
	round := 0
	deploy := func(replicas int32) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			round++
			return react(ctx, lab.Client, fmt.Sprint("app-", round), replicas)
		}
	}
	// The first round waits for the engine to start.
	if _, err := deploy(1)(); err != nil {
		return 0, 0, err
	}
	if lone, err = median(deploy(1)); err != nil {
		return 0, 0, err
	}
	burst, err = median(deploy(10))
	return lone, burst, err
}

// react deploys pods too large for any spare room, and returns once they all run.
func react(ctx context.Context, c client.WithWatch, app string, replicas int32) (took time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	pods, err := c.Watch(ctx, &corev1.PodList{}, client.MatchingLabels{"app": app})
	if err != nil {
		return 0, err
	}
	defer pods.Stop()
	claims, err := c.Watch(ctx, &karpv1.NodeClaimList{})
	if err != nil {
		return 0, err
	}
	defer claims.Stop()
	d := sample.Workload(corev1.NamespaceDefault, app, "15", "1Gi")
	d.Spec.Replicas = &replicas
	if err := c.Create(ctx, d); err != nil {
		return 0, err
	}
	var unschedulable time.Time
	for running := map[string]bool{}; len(running) < int(replicas); {
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("%s did not run: %w", app, ctx.Err())
		case event := <-pods.ResultChan():
			pod, ok := event.Object.(*corev1.Pod)
			if ok && pod.Status.Phase == corev1.PodRunning {
				running[pod.Name] = true
			} else if ok && unschedulable.IsZero() &&
				slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }) {
				unschedulable = time.Now()
			}
		case event := <-claims.ResultChan():
			if event.Type == watch.Added && took == 0 && !unschedulable.IsZero() {
				took = time.Since(unschedulable)
			}
		}
	}
	if took == 0 {
		return 0, fmt.Errorf("%s ran without a new NodeClaim", app)
	}
	time.Sleep(3 * time.Second) // lets the engine's last batch close, so that the next round starts its own
	return took, nil
}
