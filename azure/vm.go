package azure

import (
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// vm is the request that creates the VM. It holds the bootstrap token, and must never be logged.
func (l *launch) vm() (armcompute.VirtualMachine, error) {
	customData, err := l.customData()
	props := &armcompute.VirtualMachineProperties{
		HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(l.size.Name))},
		StorageProfile:  &armcompute.StorageProfile{ImageReference: &armcompute.ImageReference{CommunityGalleryImageID: &l.imageID}, OSDisk: l.osDisk()},
		NetworkProfile: &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{
			ID:         new(fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/networkInterfaces/%s", l.subscription, l.nodeGroup, l.name)),
			Properties: &armcompute.NetworkInterfaceReferenceProperties{Primary: new(true), DeleteOption: new(armcompute.DeleteOptionsDelete)},
		}}},
		OSProfile: &armcompute.OSProfile{
			ComputerName: &l.name, AdminUsername: &l.adminUser, CustomData: &customData,
			LinuxConfiguration: &armcompute.LinuxConfiguration{DisablePasswordAuthentication: new(true), SSH: &armcompute.SSHConfiguration{
				PublicKeys: []*armcompute.SSHPublicKey{{Path: new("/home/" + l.adminUser + "/.ssh/authorized_keys"), KeyData: &l.sshKey}},
			}},
		},
		Priority:        new(armcompute.VirtualMachinePriorityTypesRegular),
		SecurityProfile: l.security(),
	}
	if l.Offering.CapacityType == karpv1.CapacityTypeSpot {
		props.Priority, props.EvictionPolicy = new(armcompute.VirtualMachinePriorityTypesSpot), new(armcompute.VirtualMachineEvictionPolicyTypesDelete)
		// Up to the on-demand price, so that only a lack of capacity evicts it.
		props.BillingProfile = &armcompute.BillingProfile{MaxPrice: new(-1.0)}
	}
	if l.Labels[aks.LabelUltraSSD] == "true" {
		props.AdditionalCapabilities = &armcompute.AdditionalCapabilities{UltraSSDEnabled: new(true)}
	}
	vm := armcompute.VirtualMachine{Location: &l.region, Tags: l.tags, Properties: props, Identity: &armcompute.VirtualMachineIdentity{
		Type:                   new(armcompute.ResourceIdentityTypeUserAssigned),
		UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{l.kubeletIdentityID: {}},
	}}
	if zone := catalog.ARMZone(l.Offering.Zone); zone != "" {
		vm.Zones = []*string{&zone}
	}
	return vm, err
}

// osDisk is ephemeral in the first place where it fits, and else a managed disk.
func (l *launch) osDisk() *armcompute.OSDisk {
	disk := &armcompute.OSDisk{Name: &l.name, DiskSizeGB: &l.spec.OSDiskSizeGB,
		CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete)}
	need := int64(l.spec.OSDiskSizeGB) << 30
	if l.spec.TrustsLaunch() {
		need += 1 << 30 // the guest's state lies beside the disk
	}
	if l.diskEncryptionSetID != "" {
		disk.ManagedDisk = &armcompute.ManagedDiskParameters{DiskEncryptionSet: &armcompute.DiskEncryptionSetParameters{ID: &l.diskEncryptionSetID}}
	}
	for _, local := range l.disks {
		if need <= local.bytes {
			disk.Caching = new(armcompute.CachingTypesReadOnly)
			disk.DiffDiskSettings = &armcompute.DiffDiskSettings{Option: new(armcompute.DiffDiskOptionsLocal), Placement: &local.placement}
			break
		}
	}
	return disk
}

func (l *launch) security() *armcompute.SecurityProfile {
	if !l.spec.EncryptsAtHost() && !l.spec.TrustsLaunch() {
		return nil
	}
	profile := &armcompute.SecurityProfile{}
	if l.spec.EncryptsAtHost() {
		profile.EncryptionAtHost = new(true)
	}
	if t := l.spec.Security.TrustedLaunch; l.spec.TrustsLaunch() {
		profile.SecurityType = new(armcompute.SecurityTypesTrustedLaunch)
		profile.UefiSettings = &armcompute.UefiSettings{VTpmEnabled: &t.VTPM, SecureBootEnabled: &t.SecureBoot}
	}
	return profile
}
