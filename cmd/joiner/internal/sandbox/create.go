package sandbox

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// create stores objects through a real API server, and undoes what that changes on the way in.
func (c *Cloud) create(ctx context.Context, objs ...client.Object) error {
	assigned := map[types.UID]types.UID{}
	for _, obj := range objs {
		owners := obj.GetOwnerReferences()
		for i, owner := range owners {
			if uid, ok := assigned[owner.UID]; ok {
				owners[i].UID = uid
			}
		}
		given := obj.DeepCopyObject().(client.Object)
		err := c.api.Create(ctx, obj)
		if err == nil {
			err = c.restore(ctx, obj, given)
		}
		if err != nil {
			return fmt.Errorf("cannot create %s: %w", given.GetName(), err)
		}
		assigned[given.GetUID()] = obj.GetUID()
	}
	return nil
}

func (c *Cloud) restore(ctx context.Context, created, given client.Object) error {
	switch given := given.(type) {
	case *karpv1.NodeClaim: // its status was dropped
		patch, err := json.Marshal(map[string]karpv1.NodeClaimStatus{"status": given.Status})
		if err != nil {
			return err
		}
		return c.api.Status().Patch(ctx, created, client.RawPatch(types.MergePatchType, patch))
	case *corev1.Node: // it was tainted not-ready
		untainted := created.(*corev1.Node).DeepCopy()
		untainted.Spec.Taints = given.Spec.Taints
		return c.api.Patch(ctx, untainted, client.MergeFrom(created))
	}
	return nil
}
