package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// The provisioning states that need telling apart.
const (
	stateCreating  = "Creating"
	stateSucceeded = "Succeeded"
	stateFailed    = "Failed"
	stateDeleting  = "Deleting"
)

// machine is a VM as Azure reports it.
type machine struct {
	cloud.Instance
	state string
	tags  tags
	// installed holds the types of the extensions that succeeded.
	installed []string
}

func (m *machine) has(x extension) bool { return slices.Contains(m.installed, x.kind) }

// providerID has the group in lower case, as AKS's cloud node manager writes it.
func (p *Provider) providerID(claim string) string {
	return fmt.Sprintf("azure:///subscriptions/%s/resourceGroups/%s/providers/Microsoft.Compute/virtualMachines/%s",
		p.Subscription(), strings.ToLower(p.nodeGroup), cloud.NodeName(claim))
}

// machineOf reads a VM. Its Claim is empty if it is a stranger's.
func (p *Provider) machineOf(vm *armcompute.VirtualMachine) *machine {
	props := val(vm.Properties)
	image := val(val(props.StorageProfile).ImageReference)
	m := &machine{state: val(props.ProvisioningState), tags: vm.Tags}
	m.Claim, m.Own = p.settings.Load().claimOf(val(vm.Name), vm.Tags)
	m.ProviderID, m.ImageID, m.Created = p.providerID(m.Claim), cmp.Or(val(image.CommunityGalleryImageID), val(image.ID)), val(props.TimeCreated)
	m.Offering = apis.Offering{InstanceType: string(val(val(props.HardwareProfile).VMSize)), Zone: aks.NoZone, CapacityType: karpv1.CapacityTypeOnDemand}
	if len(vm.Zones) > 0 {
		m.Offering.Zone = p.opts.Store.Get().ZoneLabel(val(vm.Zones[0]))
	}
	if val(props.Priority) == armcompute.VirtualMachinePriorityTypesSpot {
		m.Offering.CapacityType = karpv1.CapacityTypeSpot
	}
	for _, x := range vm.Resources {
		if xp := val(x.Properties); val(xp.ProvisioningState) == stateSucceeded {
			m.installed = append(m.installed, val(xp.Type))
		}
	}
	return m
}

// getVM fails with cloud.ErrNotFound if there is no VM, and refuses a stranger's.
func (p *Provider) getVM(ctx context.Context, claim string) (*machine, error) {
	name := cloud.NodeName(claim)
	got, err := p.vms.Get(ctx, p.nodeGroup, name, nil)
	// A missing subscription or group is a 404 too, and says nothing about the VM.
	if isNotFound(err) && slices.Contains([]string{"ResourceNotFound", "NotFound"}, failureOf(err).code) {
		return nil, cloud.ErrNotFound
	} else if err != nil {
		return nil, classify("read the VM "+name, err)
	}
	m := p.machineOf(&got.VirtualMachine)
	if m.Claim == "" {
		return nil, foreign("VM", name, p.settings.Load())
	}
	return m, nil
}

// hasNIC refuses a stranger's.
func (p *Provider) hasNIC(ctx context.Context, name string) (bool, error) {
	nic, err := p.nics.Get(ctx, p.nodeGroup, name, nil)
	if isNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, classify("read the network interface "+name, err)
	}
	if claim, _ := p.settings.Load().claimOf(name, nic.Tags); claim == "" {
		return false, foreign("network interface", name, p.settings.Load())
	}
	return true, nil
}

// Get implements cloud.Provider.
func (p *Provider) Get(ctx context.Context, claim string) (cloud.Instance, error) {
	m, err := p.getVM(ctx, claim)
	return val(m).Instance, err
}

// List implements cloud.Provider. Azure keeps no creation time for a NIC, so a remnant has none.
func (p *Provider) List(ctx context.Context) (all []cloud.Instance, err error) {
	// NICs come first: one that is made between the two listings is then missed, and not taken for a remnant.
	nics, err := collect(ctx, p.nics.NewListPager(p.nodeGroup, nil), func(page armnetwork.InterfacesClientListResponse) []*armnetwork.Interface { return page.Value })
	if err != nil {
		return nil, classify("list the network interfaces of "+p.nodeGroup, err)
	}
	vms, err := collect(ctx, p.vms.NewListPager(p.nodeGroup, nil), func(page armcompute.VirtualMachinesClientListResponse) []*armcompute.VirtualMachine {
		return page.Value
	})
	if err != nil {
		return nil, classify("list the VMs of "+p.nodeGroup, err)
	}
	hasVM := make(map[string]bool, len(vms))
	for _, vm := range vms {
		hasVM[strings.ToLower(val(vm.Name))] = true
		if m := p.machineOf(vm); m.Claim != "" {
			all = append(all, m.Instance)
		}
	}
	for _, nic := range nics {
		claim, own := p.settings.Load().claimOf(val(nic.Name), nic.Tags)
		if claim != "" && !hasVM[cloud.NodeName(claim)] && val(nic.Properties).VirtualMachine == nil {
			all = append(all, cloud.Instance{Claim: claim, Own: own, Remnant: true})
		}
	}
	return all, nil
}

// Delete implements cloud.Provider.
func (p *Provider) Delete(ctx context.Context, claim string) error {
	_, err := p.getVM(ctx, claim)
	if err == nil {
		err = p.deleteVM(ctx, claim)
	}
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		return err
	}
	name := cloud.NodeName(claim)
	if left, err := p.hasNIC(ctx, name); !left {
		return err
	}
	poller, err := p.nics.BeginDelete(ctx, p.nodeGroup, name, nil)
	return classify("delete the network interface "+name, await(ctx, p.throttle, poller, err))
}

// deleteVM takes the disk and the NIC with it. The node is drained by now, so nothing needs a clean shutdown.
func (p *Provider) deleteVM(ctx context.Context, claim string) error {
	defer p.usageChanged()
	name := cloud.NodeName(claim)
	poller, err := p.vms.BeginDelete(ctx, p.nodeGroup, name, &armcompute.VirtualMachinesClientBeginDeleteOptions{ForceDeletion: new(true)})
	return classify("delete the VM "+name, await(ctx, p.throttle, poller, err))
}
