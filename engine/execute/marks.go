package execute

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// addTaints adds, by node, the taint that p wants there. A node of a wave keeps the stronger one.
func addTaints(wanted map[string]corev1.Taint, p *apis.Proposal) {
	if p.Status.Phase == apis.Running && p.Status.Started != nil && inWaves(p) {
		for _, n := range p.Spec.Change.Remove {
			if _, taken := wanted[n.Node]; !taken && !slices.Contains(p.Status.Removed, n.Node) {
				wanted[n.Node] = corev1.Taint{Key: apis.OutdatedTaint, Value: p.Name, Effect: corev1.TaintEffectPreferNoSchedule}
			}
		}
	}
	if p.Status.Wave != nil {
		for _, name := range p.Status.Wave.Nodes {
			wanted[name] = corev1.Taint{Key: apis.LeavingTaint, Value: p.Name, Effect: corev1.TaintEffectNoSchedule}
		}
	}
}

// taint keeps new pods off the nodes of p's wave, and steers them away from those of later waves.
func (x *executor) taint(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal) error {
	wanted := wantedTaints(snap) // as tidy sees it, or the two would undo each other
	addTaints(wanted, p)
	for _, name := range names(p.Spec.Change.Remove) {
		n, taint := snap.Node(name), wanted[name]
		if n == nil || n.Object == nil || taint.Key == "" || cluster.HasTaint(n.Object.Spec.Taints, taint) || n.Leaving && taint.Key == apis.OutdatedTaint {
			continue
		}
		_, err := cluster.Edit(ctx, x.Watcher, n.Object, func(node *corev1.Node) {
			node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, ownTaint), taint)
		})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Marked reports whether a node that stays carries a taint or a shield of joiner's.
func Marked(n *cluster.Node) bool {
	return n.Object != nil && !n.Deleting && (slices.ContainsFunc(n.Object.Spec.Taints, ownTaint) || shielded(n))
}

// Unmark takes joiner's taints and shields off nodes, whatever they were for.
func Unmark(ctx context.Context, c client.Client, nodes []*cluster.Node) error {
	var errs []error
	for _, n := range nodes {
		freed, err := cluster.Edit(ctx, c, n.Object, func(node *corev1.Node) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == apis.ReservedTaint })
		})
		errs = append(errs, client.IgnoreNotFound(err), unmark(ctx, c, &cluster.Node{Object: freed, Claim: n.Claim}, corev1.Taint{}, shielded(n)))
	}
	return errors.Join(errs...)
}

func ownTaint(t corev1.Taint) bool { return t.Key == apis.LeavingTaint || t.Key == apis.OutdatedTaint }

func shielded(n *cluster.Node) bool {
	return n.Claim != nil && n.Object.Annotations[apis.ShieldAnnotation] != ""
}

// unmark removes each of joiner's taints but the wanted one, and the shield if it is spent.
func unmark(ctx context.Context, c client.Client, n *cluster.Node, wanted corev1.Taint, shield bool) error {
	stray := func(t corev1.Taint) bool { return ownTaint(t) && t.Key != wanted.Key }
	if shield {
		// The claim goes first, so that the Node's mark is still there if this is interrupted.
		if _, err := cluster.Edit(ctx, c, n.Claim, func(claim *karpv1.NodeClaim) { unshield(claim.Annotations) }); err != nil {
			return client.IgnoreNotFound(err)
		}
	} else if !slices.ContainsFunc(n.Object.Spec.Taints, stray) {
		return nil
	}
	_, err := cluster.Edit(ctx, c, n.Object, func(node *corev1.Node) {
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, stray); shield {
			unshield(node.Annotations)
		}
	})
	return client.IgnoreNotFound(err)
}

func unshield(annotations map[string]string) {
	delete(annotations, apis.ShieldAnnotation)
	delete(annotations, karpv1.DoNotDisruptAnnotationKey)
}
