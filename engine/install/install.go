// Package install puts joiner's CRDs and admission policies in a cluster, and takes them out.
// It never changes a CRD, pool or class of Karpenter's that joiner did not make.
package install

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
)

var (
	//go:embed policy.yaml
	policies []byte
	//go:embed pools.yaml
	defaultPools []byte
)

const managedBy = "app.kubernetes.io/managed-by"

// Labels returns the labels of an object that joiner makes for the user.
func Labels() map[string]string { return map[string]string{managedBy: "joiner"} }

// Owns reports whether joiner made an object.
func Owns(obj metav1.Object) bool { return obj.GetLabels()[managedBy] == "joiner" }

// Options says what to install beside joiner's own two CRDs and their admission policies.
type Options struct {
	// Karpenter adds the CRDs of NodePool, NodeClaim, NodeOverlay and AKSNodeClass.
	Karpenter bool
	// DefaultPools adds the pools default and system-surge, as NAP has them.
	DefaultPools bool
}

// Objects returns what to install, in order.
func Objects(o Options) (objects []*unstructured.Unstructured) {
	documents := apis.OwnCRDs()
	if o.Karpenter {
		documents = append(documents, apis.KarpenterCRDs()...)
	}
	documents = append(documents, bytes.Split(policies, []byte("\n---"))...)
	if o.DefaultPools {
		documents = append(documents, bytes.Split(defaultPools, []byte("\n---"))...)
	}
	for _, document := range documents {
		obj := &unstructured.Unstructured{}
		utilruntime.Must(yaml.Unmarshal(document, &obj.Object)) // compiled in, and read by the tests
		obj.SetLabels(Labels())
		objects = append(objects, obj)
	}
	return objects
}

// DefaultPool returns one of the NodePools of Options.DefaultPools.
func DefaultPool(name string) *karpv1.NodePool {
	for document := range bytes.SplitSeq(defaultPools, []byte("\n---")) {
		pool := &karpv1.NodePool{}
		utilruntime.Must(yaml.Unmarshal(document, pool))
		if pool.Kind == "NodePool" && pool.Name == name {
			pool.TypeMeta = metav1.TypeMeta{} // as a client returns it
			return pool
		}
	}
	return nil
}

// Outcome is what became of one object.
type Outcome struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Result string `json:"result"`
}

// Apply creates what is missing and upgrades the definitions that joiner made. Pools and node
// classes are the user's to edit once they exist. With dryRun it writes nothing.
func Apply(ctx context.Context, c client.Client, objects []*unstructured.Unstructured, dryRun bool) (outcomes []Outcome, err error) {
	for _, obj := range objects {
		existing, result := obj.DeepCopy(), "kept"
		switch err = c.Get(ctx, client.ObjectKeyFromObject(obj), existing); {
		case apierrors.IsNotFound(err):
			if result, err = "created", nil; !dryRun {
				err = c.Create(ctx, obj)
			}
		case err == nil && Owns(existing) && obj.GetKind() != "NodePool" && obj.GetKind() != "AKSNodeClass":
			if result, existing.Object["spec"] = "refreshed", obj.Object["spec"]; !dryRun {
				err = c.Update(ctx, existing)
			}
		}
		if err == nil && !dryRun && obj.GetKind() == "CustomResourceDefinition" {
			err = established(ctx, c, obj.GetName())
		}
		if err != nil {
			return outcomes, fmt.Errorf("cannot install %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		outcomes = append(outcomes, Outcome{obj.GetKind(), obj.GetName(), result})
	}
	return outcomes, nil
}

func established(ctx context.Context, c client.Client, name string) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		err := c.Get(ctx, client.ObjectKey{Name: name}, crd)
		return slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
			return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
		}), err
	})
}

// Remove deletes joiner's own two CRDs, with the history that they hold, and their policies.
// Karpenter's CRDs stay, whoever installed them: deleting those would delete every node.
func Remove(ctx context.Context, c client.Client, dryRun bool) (outcomes []Outcome, err error) {
	for _, obj := range slices.Backward(Objects(Options{})) {
		if err = c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err == nil && !dryRun {
			err = c.Delete(ctx, obj)
		}
		if err == nil {
			outcomes = append(outcomes, Outcome{obj.GetKind(), obj.GetName(), "deleted"})
		} else if !apierrors.IsNotFound(err) {
			return outcomes, fmt.Errorf("cannot delete %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	return outcomes, nil
}
