// Package drain moves the pods off a node, in Karpenter's order and by its rules. It keeps no
// state, so a drain resumes wherever it stopped. The caller taints the node first.
package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/events"
)

const (
	// movingRetry follows a step that removed a pod, and waitingRetry any other.
	movingRetry, waitingRetry = time.Second, 10 * time.Second
	// stuckAfter is how long past its deletion timestamp a pod is awaited. Its kubelet may be gone.
	stuckAfter = time.Minute
	// callTimeout cuts short client-go's own retries of a 429.
	callTimeout = 5 * time.Second
	parallel    = 8
)

// Progress is where a drain stands.
type Progress struct {
	Done bool
	// RetryAfter is when to call Step again at the latest. Calling it as soon as the node's
	// pods or a PodDisruptionBudget change makes the drain quicker.
	RetryAfter time.Duration
	// Blocked names a pod that cannot go yet and what holds it, or is empty.
	Blocked string
}

// Awaited reports whether a drain of node waits for p. Pods that would come straight back are
// left alone: those that tolerate Karpenter's taint, and daemons on a node without that taint.
func Awaited(node *cluster.Node, p *cluster.Pod, now time.Time) bool {
	if p.Daemon() && !cluster.HasTaint(node.Object.Spec.Taints, karpv1.DisruptedNoScheduleTaint) {
		return false
	}
	return !p.Static() && !p.Tolerates(&karpv1.DisruptedNoScheduleTaint) && (p.Deleting.IsZero() || now.Before(p.Deleting.Add(stuckAfter)))
}

// tier orders pods so that what others depend on goes last.
func tier(p *cluster.Pod) (t int) {
	if p.PriorityClass == "system-cluster-critical" || p.PriorityClass == "system-node-critical" {
		t = 2
	}
	if p.Daemon() {
		t++
	}
	return t
}

// Step evicts the pods of node that may go now, and waits for none. With a deadline that is not
// zero, each pod is deleted, whatever protects it, in time to have its grace period before then.
// Progress is valid even with an error.
func Step(ctx context.Context, c client.Client, snap *cluster.Snapshot, node *cluster.Node, deadline time.Time, rec *events.Recorder) (Progress, error) {
	now := time.Now()
	pods := slices.DeleteFunc(slices.Clone(node.Pods), func(p *cluster.Pod) bool { return !Awaited(node, p, now) })
	if len(pods) == 0 {
		return Progress{Done: true}, nil
	}
	// The scheduler spreads, so a large pod that comes last may find no gap left.
	slices.SortStableFunc(pods, cluster.LargestFirst)
	first := tier(slices.MinFunc(pods, func(a, b *cluster.Pod) int { return cmp.Compare(tier(a), tier(b)) }))
	progress := Progress{RetryAfter: waitingRetry}
	wakeAt := func(t time.Time) { progress.RetryAfter = min(progress.RetryAfter, t.Sub(now)) }
	// Each pod has its own element, so the calls need no lock.
	held, errs := make([]string, len(pods)), make([]error, len(pods))
	spent := map[*cluster.PDB]int32{}
	var asked []int
	var calls crash.ErrGroup
	calls.SetLimit(parallel)
	for i, p := range pods {
		if overdue(p, deadline, now) {
			wakeAt(now.Add(movingRetry))
			calls.Go(func() error { errs[i] = remove(ctx, c, p, deadline.Sub(now), rec); return nil })
			continue
		}
		if !p.Deleting.IsZero() {
			wakeAt(now.Add(movingRetry))
			continue
		}
		if !deadline.IsZero() {
			wakeAt(deadline.Add(-p.GracePeriod))
		}
		if tier(p) > first {
			continue
		}
		if deadline.IsZero() && i > 0 && cluster.LargestFirst(pods[i-1], p) != 0 {
			_ = calls.Wait() // parallel calls would undo the order
		}
		budgets := snap.PDBsOf(p.Shape)
		if held[i] = holds(p, budgets, spent, now); held[i] == "" {
			asked = append(asked, i)
			calls.Go(func() error { held[i], errs[i] = evict(ctx, c, p, budgets, rec); return nil })
		}
	}
	_ = calls.Wait() // the errors are in errs
	if slices.ContainsFunc(asked, func(i int) bool { return held[i] == "" }) {
		wakeAt(now.Add(movingRetry))
	}
	if held = slices.DeleteFunc(held, func(why string) bool { return why == "" }); len(held) > 0 {
		progress.Blocked = held[0]
		if len(held) > 1 {
			progress.Blocked += fmt.Sprintf(" (and %d more)", len(held)-1)
		}
		rec.Warning(events.Node(node), "FailedDraining", held[0])
	}
	return progress, errors.Join(errs...)
}

// overdue reports whether p must be deleted now to be gone by the deadline.
func overdue(p *cluster.Pod, deadline, now time.Time) bool {
	if deadline.IsZero() {
		return false
	}
	if p.Deleting.IsZero() {
		return !now.Before(deadline.Add(-p.GracePeriod))
	}
	// Timestamps keep whole seconds and the least grace is one, so closer than this cannot be had.
	const slack = 2 * time.Second
	return p.Deleting.Sub(deadline) > slack && p.Deleting.Sub(now) > slack
}

// holds says what keeps p from being evicted, or charges its budget. Asking the API server only
// when it might agree makes a stuck drain free. A pod that is not ready is always worth asking for.
func holds(p *cluster.Pod, budgets []*cluster.PDB, spent map[*cluster.PDB]int32, now time.Time) string {
	switch {
	case p.Protected(now):
		return fmt.Sprintf("pod %s has %s=%s", p.ID(), karpv1.DoNotDisruptAnnotationKey, p.DoNotDisrupt)
	case len(budgets) == 0 || !p.Ready:
		return ""
	case len(budgets) > 1 || spent[budgets[0]] >= budgets[0].Status.DisruptionsAllowed:
		return refusal(p, budgets)
	}
	spent[budgets[0]]++
	return ""
}

func refusal(p *cluster.Pod, budgets []*cluster.PDB) string {
	var names []string
	for _, b := range budgets {
		names = append(names, b.Namespace+"/"+b.Name)
	}
	if len(names) > 1 {
		return fmt.Sprintf("pod %s is under PodDisruptionBudgets %s, and Kubernetes evicts no pod that has more than one", p.ID(), strings.Join(names, " and "))
	}
	return fmt.Sprintf("pod %s waits for PodDisruptionBudget %s, which allows no more disruption", p.ID(), names[0])
}

// gone reports whether err means that the pod has gone, or that another has taken its name.
func gone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

func stub(p *cluster.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}
}

func evict(ctx context.Context, c client.Client, p *cluster.Pod, budgets []*cluster.PDB, rec *events.Recorder) (held string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = c.SubResource("eviction").Create(ctx, stub(p), &policyv1.Eviction{ObjectMeta: stub(p).ObjectMeta,
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &p.UID}}})
	switch {
	case err == nil:
		rec.Normal(events.Pod(p), "Evicted", "Evicted pod: node "+p.Node+" is being removed")
		return "", nil
	case gone(err):
		return "", nil
	case len(budgets) > 0 && apierrors.IsTooManyRequests(err), len(budgets) > 1 && apierrors.IsInternalError(err):
		return refusal(p, budgets), nil
	}
	err = fmt.Errorf("pod %s could not be evicted: %w", p.ID(), err)
	return err.Error(), err
}

func remove(ctx context.Context, c client.Client, p *cluster.Pod, left time.Duration, rec *events.Recorder) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A grace of 0 would drop the object while its containers still run.
	grace := max(int64(left.Seconds()), 1)
	err := c.Delete(ctx, stub(p), client.GracePeriodSeconds(grace), client.Preconditions{UID: &p.UID})
	if err == nil {
		rec.Normal(events.Pod(p), "Disrupted", fmt.Sprintf("Deleted with %ds of grace, past any PodDisruptionBudget or do-not-disrupt, to meet the deadline of node %s", grace, p.Node))
	} else if !gone(err) {
		return fmt.Errorf("pod %s could not be deleted: %w", p.ID(), err)
	}
	return nil
}
