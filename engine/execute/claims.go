package execute

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/events"
	"github.com/joiner-aks/joiner/engine/plan"
)

// claimNames derives the names from the proposal, so that a repeated create makes no second claim.
func claimNames(p *apis.Proposal, launch []*plan.Node, first int) (out []string) {
	const letters = "bcdfghjklmnpqrstvwxz2456789"
	for i, n := range launch {
		suffix := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d", p.Name, p.UID, p.Status.Waves, first+i))
		for j := range suffix {
			suffix[j] = letters[int(suffix[j])%len(letters)]
		}
		// aks-<claim> is a host name: at most 63 characters, and no dots.
		pool := strings.ReplaceAll(n.Pool[:min(len(n.Pool), 52)], ".", "-")
		out = append(out, pool+"-"+string(suffix[:6]))
	}
	return out
}

// made lists the claims of p's present wave that exist and are not being deleted.
func made(snap *cluster.Snapshot, p *apis.Proposal) (nodes []*cluster.Node) {
	if p.Status.Wave == nil || len(p.Status.Wave.Claims) == 0 {
		return nil
	}
	wave := strconv.Itoa(p.Status.Waves)
	for _, n := range snap.Nodes {
		if n.Claim != nil && !n.Deleting && n.Claim.Labels[apis.ProposalLabel] == p.Name && n.Claim.Labels[apis.WaveLabel] == wave {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// missesClaims reports whether an interrupted launch has made claims that snap does not show yet.
// A reply that was lost, or went to another process, tells the Watcher of no write to wait for.
func (x *executor) missesClaims(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal) (bool, error) {
	if wave := p.Status.Wave; wave == nil || wave.Stage != apis.Launching || len(wave.Claims) == 0 {
		return false, nil
	}
	var claims karpv1.NodeClaimList
	err := x.Watcher.List(ctx, &claims, client.MatchingLabels{apis.ProposalLabel: p.Name})
	return slices.ContainsFunc(claims.Items, func(c karpv1.NodeClaim) bool { return snap.Claim(c.Name) == nil }), err
}

// launch creates claims of the given names, then moves the wave on to Joining.
func (x *executor) launch(ctx context.Context, snap *cluster.Snapshot, p *apis.Proposal, names []string, nodes []*plan.Node) error {
	var creating crash.ErrGroup
	creating.SetLimit(16)
	for i, n := range nodes {
		creating.Go(func() error {
			claim, err := x.newClaim(snap, p, names[i], n)
			if err == nil {
				err = retry.OnError(retry.DefaultBackoff, apierrors.IsInternalError, func() error { return x.Watcher.Create(ctx, claim) })
			}
			if err != nil {
				return client.IgnoreAlreadyExists(err)
			}
			x.Observer.Created(p, n.Pool)
			x.announceClaim(p, claim, n)
			return nil
		})
	}
	err := creating.Wait()
	// An admission webhook that denies answers 400 or 403, and one that is down 500.
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
		return x.refused(ctx, p, err)
	} else if err != nil {
		return err
	}
	_, err = x.edit(ctx, p, func(p *apis.Proposal) { reach(p, apis.Joining, "waiting for the new nodes") })
	return err
}

func reach(p *apis.Proposal, stage apis.Stage, message string) {
	p.Status.Wave.Stage, p.Status.Wave.Since, p.Status.Message = stage, metav1.Now(), message
}

func (x *executor) announceClaim(p *apis.Proposal, claim *karpv1.NodeClaim, n *plan.Node) {
	if p.Spec.Kind != apis.ScaleUp {
		x.Events.Normal(events.Claim(claim), "DisruptionLaunching", "Launching NodeClaim: "+Reason(p.Spec.Kind))
		return
	}
	for _, pod := range n.Pods {
		x.Events.Normal(events.Pod(pod), "Nominated", fmt.Sprintf("Pod should schedule on: nodeclaim/%s (%s in %s, %s)",
			claim.Name, n.InstanceType, n.Zone, n.PricePerHour))
	}
}

// newClaim builds a claim as Karpenter would, so that neither it nor joiner sees it as drifted.
func (x *executor) newClaim(snap *cluster.Snapshot, p *apis.Proposal, name string, n *plan.Node) (*karpv1.NodeClaim, error) {
	pool := snap.Pools.Get(n.Pool)
	claim := pool.Spec.Template.DeepCopy().ToNodeClaim()
	claim.Name = name
	claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodePool", Name: pool.Name, UID: pool.UID, BlockOwnerDeletion: new(true)}}
	ref := claim.Spec.NodeClassRef
	claim.Labels = merged(n.Labels, claim.Labels, map[string]string{karpv1.NodePoolLabelKey: pool.Name,
		karpv1.NodeClassLabelKey(ref.GroupKind()): ref.Name, apis.ProposalLabel: p.Name, apis.WaveLabel: strconv.Itoa(p.Status.Waves)})
	claim.Annotations = merged(claim.Annotations, map[string]string{
		karpv1.NodePoolHashAnnotationKey: pool.Hash(), karpv1.NodePoolHashVersionAnnotationKey: karpv1.NodePoolHashVersion})
	offerings := append([]apis.Offering{n.Offering}, n.Fallbacks...)
	if x.Companion {
		x.fitForKarpenter(claim, pool, p)
		offerings = interchangeable(offerings)
	} else {
		claim.Finalizers = []string{karpv1.TerminationFinalizer}
	}
	if req := p.Spec.Request; req != nil && req.KeepFor.Duration > 0 {
		claim.Annotations[apis.KeepUntilAnnotation] = time.Now().Add(req.KeepFor.Duration).UTC().Format(time.RFC3339)
	}
	claim.Spec.Resources.Requests = n.Requested.List()
	claim.Spec.Requirements = narrowed(claim.Spec.Requirements, offerings)
	demand := map[string]int{}
	for _, pod := range n.Pods {
		demand[pod.Key]++
	}
	recorded := map[string]any{apis.OfferingsAnnotation: offerings, apis.DemandAnnotation: demand}
	if class := snap.ClassOf(ref); class != nil {
		recorded[apis.ClassSpecAnnotation] = class.Spec
	}
	for key, value := range recorded {
		data, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		claim.Annotations[key] = string(data)
	}
	return claim, nil
}

// fitForKarpenter takes the pool's hash from Karpenter, whose version may differ from joiner's,
// and keeps Karpenter from removing the node as empty before its pods arrive.
func (x *executor) fitForKarpenter(claim *karpv1.NodeClaim, pool *karpv1.NodePool, p *apis.Proposal) {
	for _, key := range []string{karpv1.NodePoolHashAnnotationKey, karpv1.NodePoolHashVersionAnnotationKey} {
		if value, ok := pool.Annotations[key]; ok {
			claim.Annotations[key] = value
		}
	}
	if _, set := claim.Annotations[karpv1.DoNotDisruptAnnotationKey]; !set &&
		(p.Spec.Kind != apis.ScaleUp || p.Spec.Request != nil && p.Spec.Request.KeepFor.Duration > 0) {
		claim.Annotations[karpv1.DoNotDisruptAnnotationKey], claim.Annotations[apis.ShieldAnnotation] = "true", "true"
	}
}

// interchangeable keeps the offerings that differ from the first in zone alone. Karpenter may
// take any combination of a claim's values, which must not be one that nobody approved.
func interchangeable(offerings []apis.Offering) []apis.Offering {
	first := offerings[0]
	return slices.DeleteFunc(offerings, func(o apis.Offering) bool {
		return o.InstanceType != first.InstanceType || o.CapacityType != first.CapacityType
	})
}

// narrowed replaces the requirements on size, zone and capacity type by the offerings' values.
func narrowed(requirements []karpv1.NodeSelectorRequirementWithMinValues, offerings []apis.Offering) (out []karpv1.NodeSelectorRequirementWithMinValues) {
	values := map[string][]string{}
	for _, o := range offerings {
		for key, value := range map[string]string{corev1.LabelInstanceTypeStable: o.InstanceType, corev1.LabelTopologyZone: o.Zone, karpv1.CapacityTypeLabelKey: o.CapacityType} {
			if !slices.Contains(values[key], value) {
				values[key] = append(values[key], value)
			}
		}
	}
	for _, r := range requirements {
		if _, replaced := values[r.Key]; !replaced {
			r.MinValues = nil // the planner has honoured it
			out = append(out, r)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		out = append(out, karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values[key]})
	}
	return out
}

func merged(parts ...map[string]string) map[string]string {
	out := map[string]string{}
	for _, part := range parts {
		maps.Copy(out, part)
	}
	return out
}

// deleteClaim says on the claim why it goes, then deletes it. With a deadline, its drain
// goes past PodDisruptionBudgets and do-not-disrupt.
func (x *executor) deleteClaim(ctx context.Context, n *cluster.Node, cause string, deadline time.Time) error {
	claim, err := cluster.Edit(ctx, x.Watcher, n.Claim, func(c *karpv1.NodeClaim) {
		if c.DeletionTimestamp == nil {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, apis.CauseAnnotation, cause)
		}
		if old, err := time.Parse(time.RFC3339, c.Annotations[karpv1.NodeClaimTerminationTimestampAnnotationKey]); !deadline.IsZero() && (err != nil || deadline.Before(old)) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, karpv1.NodeClaimTerminationTimestampAnnotationKey, deadline.UTC().Format(time.RFC3339))
		}
	})
	if err == nil && claim.DeletionTimestamp == nil {
		err = x.Watcher.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID})
	}
	return client.IgnoreNotFound(err)
}

// Reason is Karpenter's word for a kind of disruption.
func Reason(kind apis.Kind) string {
	switch kind {
	case apis.Empty:
		return "Empty"
	case apis.Consolidation:
		return "Underutilized"
	case apis.Drift:
		return "Drifted"
	case apis.Expiry:
		return "Expired"
	case apis.Repair, apis.Eviction:
		return "Unhealthy"
	case apis.ScaleUp:
		return "Provisioned"
	}
	return "Requested"
}
