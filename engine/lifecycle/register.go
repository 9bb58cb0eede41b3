package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/events"
)

const (
	// registrationTimeout is Karpenter's.
	registrationTimeout = 15 * time.Minute
	// initializationTimeout leaves room for a GPU driver to be built. Karpenter waits for ever.
	initializationTimeout = time.Hour

	reasonNoNode, messageNoNode = "NodeNotFound", "the node has not joined the cluster yet"
)

// since is when one of a claim's conditions last changed.
func since(n *cluster.Node, conditionType string) time.Time {
	if condition := n.Condition(conditionType); condition != nil {
		return condition.LastTransitionTime.Time
	}
	return n.Created
}

// register ties a Node to its claim and lets pods on to it.
func (c *controller) register(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node) (time.Duration, error) {
	if n.Object == nil || n.Object.Spec.ProviderID == "" {
		if left := time.Until(since(n, karpv1.ConditionTypeLaunched).Add(registrationTimeout)); left > 0 {
			return left, nil
		}
		const reason = "RegistrationFailed"
		cause := fmt.Sprintf("its node did not join the cluster within %.0f minutes", registrationTimeout.Minutes())
		c.failures.failedToStart(snap, n, reason, cause)
		return 0, c.fail(ctx, n.Claim, karpv1.ConditionTypeRegistered, reason, cause)
	}
	node, err := amend(ctx, c.Watcher, n.Object, func(node *corev1.Node) {
		if attached(node, n.Claim) {
			return
		}
		if !slices.ContainsFunc(node.Spec.Taints, isUnregistered) {
			c.Events.Warning(events.Claim(n.Claim), "UnregisteredTaintMissing", "Node "+node.Name+" joined without the taint "+karpv1.UnregisteredTaintKey)
		}
		attach(node, n.Claim)
		if contested(snap, n) {
			addTaints(node, reservationFor(n.Claim))
		}
	})
	if err != nil {
		return 0, err
	}
	_, err = c.report(ctx, n.Claim, func(claim *karpv1.NodeClaim) {
		claim.Status.NodeName = node.Name
		claim.StatusConditions().SetTrue(karpv1.ConditionTypeRegistered)
	})
	if err == nil {
		c.failures.registered(snap, n)
		c.Log.Info("registered", "claim", n.Claim.Name, "node", node.Name)
	}
	return 0, err
}

func attached(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	return slices.ContainsFunc(node.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == claim.UID })
}

// attach must happen only once, or it would bring back a startup taint that its agent has removed.
func attach(node *corev1.Node, claim *karpv1.NodeClaim) {
	controllerutil.AddFinalizer(node, karpv1.TerminationFinalizer)
	owner := events.Claim(claim)
	node.OwnerReferences = append(node.OwnerReferences, metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind,
		Name: owner.Name, UID: owner.UID, BlockOwnerDeletion: new(true)})
	for key, value := range claim.Labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	for key, value := range claim.Annotations {
		if !strings.HasPrefix(key, apis.GroupVersion.Group+"/") && key != corev1.LastAppliedConfigAnnotation {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
		}
	}
	if node.Labels[karpv1.NodeDoNotSyncTaintsLabelKey] != "true" {
		addTaints(node, slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints)...)
	}
	node.Spec.Taints = without(node.Spec.Taints, isUnregistered)
	metav1.SetMetaDataLabel(&node.ObjectMeta, karpv1.NodeRegisteredLabelKey, "true")
}

func addTaints(node *corev1.Node, taints ...corev1.Taint) {
	for _, t := range taints {
		if !cluster.HasTaint(node.Spec.Taints, t) {
			node.Spec.Taints = append(node.Spec.Taints, t)
		}
	}
}

func isUnregistered(t corev1.Taint) bool { return t.Key == karpv1.UnregisteredTaintKey }

// initialize marks a node as in service once nothing is left that would go by itself.
func (c *controller) initialize(ctx context.Context, snap *cluster.Snapshot, n *cluster.Node) (time.Duration, error) {
	registered := since(n, karpv1.ConditionTypeRegistered)
	reason, message := starting(n)
	if reason == "" && n.Reserved() {
		reason, message = "KnownEphemeralTaintsExist", "the node is reserved until the pods that it was bought for are bound"
	}
	wait := time.Until(later(registered, c.began).Add(initializationTimeout))
	if taints := n.Undeclared(); len(taints) > 0 {
		warning := fmt.Sprintf("the node has the taint %s, which its pool does not declare; list it under startupTaints if it goes by itself, or else under taints", taints[0].ToString())
		c.Events.Warning(events.Claim(n.Claim), "UndeclaredTaint", warning)
		c.Events.Warning(events.Node(n), "UndeclaredTaint", warning)
		if left := time.Until(registered.Add(cluster.StartupGrace)); reason == "" && left > 0 {
			reason, message, wait = "UndeclaredTaintsExist", warning, left
		}
	}
	switch {
	case reason == "" || n.Initialized:
		return 0, c.recordInitialized(ctx, n)
	case wait > 0 || n.Object.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true":
		return max(wait, 0), c.waiting(ctx, n.Claim, karpv1.ConditionTypeInitialized, reason, message)
	case slices.ContainsFunc(n.Movable(), func(p *cluster.Pod) bool { return p.Deleting.IsZero() }): // evicting is for an operator to decide
		return collectEvery, c.waiting(ctx, n.Claim, karpv1.ConditionTypeInitialized, reason, message)
	}
	cause := fmt.Sprintf("its node did not initialize within %.0f minutes: %s", initializationTimeout.Minutes(), message)
	c.failures.failedToStart(snap, n, reason, cause)
	return 0, c.fail(ctx, n.Claim, karpv1.ConditionTypeInitialized, reason, cause)
}

// starting says what a registered node needs before it can take pods, with Karpenter's reason.
func starting(n *cluster.Node) (reason, message string) {
	if !n.Ready {
		return "NodeNotReady", "the node is not Ready"
	}
	for _, t := range n.Object.Spec.Taints {
		if cluster.HasTaint(n.Claim.Spec.StartupTaints, t) {
			return "StartupTaintsExist", "the startup taint " + t.ToString() + " is still there"
		}
	}
	if i := slices.IndexFunc(n.Object.Spec.Taints, func(t corev1.Taint) bool { return cluster.Transient(t) && !isReservation(t) }); i >= 0 {
		return "KnownEphemeralTaintsExist", "the taint " + n.Object.Spec.Taints[i].ToString() + " is still there"
	}
	for _, wanted := range cluster.ResourcesOf(n.Claim.Spec.Resources.Requests).Extended {
		if have := n.Object.Status.Allocatable[wanted.Name]; have.IsZero() {
			return "ResourceNotRegistered", fmt.Sprintf("the node does not offer %s yet; check that its device plugin runs", wanted.Name)
		}
	}
	return "", ""
}

func (c *controller) recordInitialized(ctx context.Context, n *cluster.Node) error {
	if _, err := amend(ctx, c.Watcher, n.Object, func(node *corev1.Node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, karpv1.NodeInitializedLabelKey, "true")
	}); err != nil {
		return err
	}
	shortfall := shortfall(n)
	if _, err := c.report(ctx, n.Claim, func(claim *karpv1.NodeClaim) {
		conditions := claim.StatusConditions()
		conditions.SetTrue(karpv1.ConditionTypeInitialized)
		if shortfall == "" {
			conditions.SetTrue(karpv1.ConditionTypeConsistentStateFound)
		} else {
			conditions.SetFalse(karpv1.ConditionTypeConsistentStateFound, "ConsistencyCheckFailed", shortfall)
		}
	}); err != nil {
		return err
	}
	if shortfall != "" {
		c.Events.Warning(events.Claim(n.Claim), "FailedConsistencyCheck", shortfall)
	}
	c.failures.started(n)
	c.Log.Info("initialized", "claim", n.Claim.Name, "node", n.Name)
	return nil
}

// shortfall names a requested resource of which the node has under 90% of the estimate.
func shortfall(n *cluster.Node) string {
	var short []string
	for name := range n.Claim.Spec.Resources.Requests {
		if have, expected := n.Object.Status.Capacity[name], n.Claim.Status.Capacity[name]; have.AsApproximateFloat64() < 0.9*expected.AsApproximateFloat64() {
			short = append(short, fmt.Sprintf("the node has %s of %s, where %s was expected", &have, name, &expected))
		}
	}
	slices.Sort(short)
	return strings.Join(short, "; ")
}

// confirmNodeGone removes a registered claim whose Node was deleted past its finalizer.
func (c *controller) confirmNodeGone(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	err := c.Watcher.Get(ctx, client.ObjectKey{Name: claim.Status.NodeName}, &corev1.Node{})
	if apierrors.IsNotFound(err) {
		return 0, c.remove(ctx, claim, causeNodeDeleted)
	}
	return collectEvery, err
}

// adopt tidies a node in service. A Karpenter that was stopped in mid-disruption leaves its
// taint behind, and would have lifted it when it started again. Nor does it lift a reservation.
func (c *controller) adopt(ctx context.Context, n *cluster.Node) error {
	chosen := func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == apis.LeavingTaint })
	}
	if n.Condition(karpv1.ConditionTypeDisruptionReason) != nil && !chosen(n.Object) {
		if _, err := c.report(ctx, n.Claim, func(claim *karpv1.NodeClaim) {
			_ = claim.StatusConditions().Clear(karpv1.ConditionTypeDisruptionReason) // fails only for those that feed Ready
		}); err != nil {
			return err
		}
	}
	_, err := amend(ctx, c.Watcher, n.Object, func(node *corev1.Node) {
		controllerutil.AddFinalizer(node, karpv1.TerminationFinalizer)
		node.Spec.Taints = without(node.Spec.Taints, isReservation)
		if !chosen(node) {
			node.Spec.Taints = without(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.DisruptedTaintKey })
		}
	})
	return err
}
