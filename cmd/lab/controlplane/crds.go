package controlplane

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// InstallCRDs creates those of the CRDs, given as YAML, that are missing, and waits until all are served.
func (cp *ControlPlane) InstallCRDs(ctx context.Context, manifests ...[]byte) error {
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(manifests))
	for i, manifest := range manifests {
		if err := yaml.Unmarshal(manifest, &crds[i]); err != nil {
			return err
		}
		if err := cp.Client.Create(ctx, &crds[i]); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("create CRD %s: %w", crds[i].Name, err)
		}
	}
	for _, crd := range crds {
		if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			err := cp.Client.Get(ctx, client.ObjectKeyFromObject(&crd), &crd)
			return apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established), err
		}); err != nil {
			return fmt.Errorf("wait for CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}
