package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// Resolve implements cloud.Provider. While a class has a fault it keeps its last images, so that no node drifts.
func (p *Provider) Resolve(ctx context.Context, class *aks.AKSNodeClass) (aks.Status, error) {
	version, err := p.kubernetesVersion(ctx)
	if err != nil {
		return aks.Status{}, err
	}
	status := *class.Status.DeepCopy()
	status.KubernetesVersion, status.LocalDNSState = version, "Enabled"
	if class.Spec.LocalDNSMode() == aks.LocalDNSDisabled {
		status.LocalDNSState = "Disabled"
	}
	unknown, err := p.unknownField(ctx, class)
	if err != nil {
		return aks.Status{}, err
	}
	invalid, imageFault, subnetFault := cmp.Or(invalidClass(class), unknown), "", ""
	if invalid == "" {
		var images []aks.Image
		if images, imageFault, err = p.imagesOf(ctx, class); err != nil {
			return aks.Status{}, err
		} else if imageFault == "" {
			status.Images = images
		}
		if subnetFault, err = p.subnetFault(ctx, class.Spec.VNETSubnetID); err != nil {
			return aks.Status{}, err
		}
	}

	var firstReason, firstFault string
	set := func(conditionType, reason, fault string) {
		c := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType, ObservedGeneration: class.Generation}
		if fault != "" {
			c.Status, c.Reason, c.Message = metav1.ConditionFalse, reason, fault
			firstReason, firstFault = cmp.Or(firstReason, reason), cmp.Or(firstFault, fault)
		}
		meta.SetStatusCondition(&status.Conditions, c)
	}
	set(aks.ConditionValidation, "Invalid", invalid)
	set(aks.ConditionKubernetesVersion, "UnsupportedVersion", tooOld(version))
	// The rest cannot be judged of an invalid class.
	if invalid == "" {
		set(aks.ConditionImages, "NoImage", imageFault)
		set(aks.ConditionSubnets, "UnusableSubnet", subnetFault)
		set(aks.ConditionLocalDNS, "", "")
	}
	set(aks.ConditionReady, firstReason, firstFault)
	return status, nil
}

// invalidClass says what in a class cannot take effect, or is empty.
func invalidClass(class *aks.AKSNodeClass) string {
	if err := class.Validate(); err != nil {
		return err.Error()
	}
	if class.Spec.FIPSMode == aks.FIPS {
		return "spec.fipsMode: FIPS images are only in AKS's private galleries, which joiner cannot read"
	}
	if _, err := tagsOf(class, nil); err != nil {
		return err.Error()
	}
	return ""
}

// unknownField reads a stored class again without its type, because a cluster's own CRD may be
// newer than joiner, and decoding has dropped whatever joiner does not know.
func (p *Provider) unknownField(ctx context.Context, class *aks.AKSNodeClass) (string, error) {
	if class.UID == "" {
		return "", nil
	}
	return p.unknownFields.get(ctx, fmt.Sprint(class.UID, "/", class.Generation), time.Hour, func() (fault string, err error) {
		stored := &unstructured.Unstructured{}
		stored.SetGroupVersionKind(aks.GroupVersion.WithKind(aks.Kind))
		if err := p.opts.Client.Get(ctx, client.ObjectKeyFromObject(class), stored); err != nil {
			return "", client.IgnoreNotFound(err)
		}
		spec, _, _ := unstructured.NestedMap(stored.Object, "spec")
		if strict := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(spec, &aks.Spec{}, true); strict != nil {
			fault = "spec has a setting that this version of joiner cannot apply: " + strict.Error()
		}
		return fault, nil
	})
}

// subnetOf returns the subnet of a valid class.
func (s *settings) subnetOf(spec *aks.Spec) *arm.ResourceID {
	if id, err := parseID(spec.VNETSubnetID, subnetType); err == nil {
		return id
	}
	return s.subnet
}

func (p *Provider) subnetFault(ctx context.Context, subnetID string) (string, error) {
	if subnetID == "" {
		return "", nil
	}
	vnet := p.settings.Load().subnet.Parent
	id, err := parseID(subnetID, subnetType)
	if err != nil || !strings.EqualFold(id.Parent.String(), vnet.String()) {
		return "spec.vnetSubnetID must be a subnet of the cluster's virtual network, " + vnet.String(), nil //nolint:nilerr // a fault in the class is no error
	}
	return p.subnetFaults.get(ctx, subnetID, time.Minute, func() (string, error) {
		_, err := p.subnets.Get(ctx, id.ResourceGroupName, vnet.Name, id.Name, nil)
		if isNotFound(err) {
			return fmt.Sprintf("spec.vnetSubnetID: %s has no subnet %s", vnet.Name, id.Name), nil
		}
		err = classify("read the subnet "+id.Name, err)
		if e, ok := errors.AsType[*cloud.Error](err); ok && e.Class == cloud.Refused {
			return e.Message, nil
		}
		return "", err
	})
}
