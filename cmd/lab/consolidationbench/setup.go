package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/cmd/internal/sample"
	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
	"github.com/joiner-aks/joiner/engine/apis"
)

const joiner, karpenter = "joiner", "karpenter"

// startEngine runs an engine with one pool, whose budget allows nothing yet.
func startEngine(ctx context.Context, r *rig.Rig, engine string, boot time.Duration) (*karpv1.NodePool, error) {
	pool := sample.DefaultPool()
	if engine == karpenter {
		pool = controlplane.KarpenterPool(pool.Name)
		if _, err := r.StartKarpenter(ctx, controlplane.KarpenterOptions{BootTime: boot}); err != nil {
			return nil, err
		}
	} else {
		auto := &apis.Supervision{ObjectMeta: metav1.ObjectMeta{Name: apis.SupervisionName}, Spec: apis.SupervisionSpec{Preset: apis.Automatic}}
		if err := r.Ensure(ctx, sample.NodeClass("default"), auto); err != nil {
			return nil, err
		}
		cmd := r.Command(context.Background(), r.Joiner, "run", "--emulator", r.EmulatorURL, "--kubeconfig", r.Kubeconfig(joiner))
		if _, err := r.Spawn(joiner, cmd); err != nil {
			return nil, err
		}
	}
	pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
	pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0"}}
	return pool, r.Ensure(ctx, pool)
}

// build has the engine launch the layout's nodes, and then puts the pods on them.
func build(ctx context.Context, c client.Client, pool *karpv1.NodePool, l layout) error {
	var claims []*karpv1.NodeClaim
	for i, n := range l.nodes {
		claim := pool.Spec.Template.DeepCopy().ToNodeClaim()
		claim.Name, claim.Labels[karpv1.NodePoolLabelKey] = fmt.Sprintf("%s-%02d", pool.Name, i), pool.Name
		claim.Labels[karpv1.NodeClassLabelKey(claim.Spec.NodeClassRef.GroupKind())] = claim.Spec.NodeClassRef.Name
		for key, value := range map[string]string{corev1.LabelInstanceTypeStable: n.size, corev1.LabelTopologyZone: n.zone} {
			claim.Spec.Requirements = append(claim.Spec.Requirements,
				karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		}
		if err := c.Create(ctx, claim); err != nil {
			return err
		}
		claims = append(claims, claim)
	}
	for i, claim := range claims {
		err := wait.PollUntilContextTimeout(ctx, time.Second, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
			err := c.Get(ctx, client.ObjectKeyFromObject(claim), claim)
			return claim.StatusConditions().IsTrue(karpv1.ConditionTypeInitialized), err
		})
		if err != nil {
			return fmt.Errorf("wait for NodeClaim %s to be initialized: %w", claim.Name, err)
		}
		for _, set := range l.nodes[i].pods {
			if err := c.Create(ctx, l.pod(set, claim.Status.NodeName)); err != nil {
				return err
			}
		}
	}
	for _, set := range l.sets {
		if err := c.Create(ctx, set.DeepCopy()); err != nil {
			return err
		}
	}
	for _, pdb := range l.pdbs {
		if err := c.Create(ctx, pdb.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

// release gives the pool its budget, which starts the race.
func release(ctx context.Context, c client.Client, pool *karpv1.NodePool, budget string) error {
	patch := fmt.Appendf(nil, `{"spec":{"disruption":{"budgets":[{"nodes":%q}]}}}`, budget)
	return c.Patch(ctx, pool, client.RawPatch(types.MergePatchType, patch))
}
