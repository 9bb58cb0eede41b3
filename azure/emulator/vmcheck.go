package emulator

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

type vmResource struct {
	resource[vmProperties]
	Zones    []string `json:"zones,omitempty"`
	Identity struct {
		UserAssignedIdentities map[string]struct{} `json:"userAssignedIdentities"`
	} `json:"identity,omitzero"`
	Resources []resource[extensionProperties] `json:"resources,omitempty"`
}

type vmProperties struct {
	ProvisioningState string    `json:"provisioningState"`
	TimeCreated       time.Time `json:"timeCreated"`
	Priority          string    `json:"priority"`
	EvictionPolicy    string    `json:"evictionPolicy,omitempty"`
	HardwareProfile   struct {
		VMSize string `json:"vmSize"`
	} `json:"hardwareProfile"`
	StorageProfile struct {
		ImageReference struct {
			CommunityGalleryImageID string `json:"communityGalleryImageId"`
		} `json:"imageReference"`
		OSDisk osDisk `json:"osDisk,omitzero"`
	} `json:"storageProfile"`
	NetworkProfile struct {
		NetworkInterfaces []resource[struct{ DeleteOption string }]
	} `json:"networkProfile,omitzero"`
	OSProfile struct {
		ComputerName, AdminUsername, CustomData string
		LinuxConfiguration                      struct {
			SSH struct {
				PublicKeys []struct{ Path, KeyData string }
			}
		}
	} `json:"osProfile,omitzero"`
	SecurityProfile struct {
		EncryptionAtHost bool
		SecurityType     string
	} `json:"securityProfile,omitzero"`
	InstanceView struct {
		Statuses []instanceStatus `json:"statuses"`
	} `json:"instanceView,omitzero"`
}

type osDisk struct {
	DiskSizeGB            int
	CreateOption, Caching string
	DiffDiskSettings      struct{ Option, Placement string }
}

type instanceStatus struct {
	Code    string `json:"code"`
	Message string `json:"message,omitempty"`
}

// maxCustomData is 65,535 bytes in base64.
const maxCustomData = 87_380

func (body *vmResource) nicName() string {
	if nics := body.Properties.NetworkProfile.NetworkInterfaces; len(nics) == 1 {
		return strings.ToLower(path.Base(nics[0].ID))
	}
	return ""
}

func (e *Emulator) offeringAsked(r *request) apis.Offering {
	var body vmResource
	_ = json.Unmarshal(r.body, &body) // putVM refuses what does not decode
	o := apis.Offering{InstanceType: body.Properties.HardwareProfile.VMSize, Zone: aks.NoZone, CapacityType: capacityType(body.Properties.Priority)}
	if len(body.Zones) > 0 {
		o.Zone = e.catalog.ZoneLabel(body.Zones[0])
	}
	return o
}

// checkVM returns the VM that a request describes, or the reason that Azure would refuse it.
func (e *Emulator) checkVM(r *request, body *vmResource) (*vm, *Error) {
	p, size := &body.Properties, e.catalog.Size(r.Offering.InstanceType)
	if size == nil {
		return nil, invalid("The value %s provided for the VM size is not valid.", r.Offering.InstanceType)
	}
	image, disk := p.StorageProfile.ImageReference.CommunityGalleryImageID, p.StorageProfile.OSDisk
	trustedLaunch := p.SecurityProfile.SecurityType == "TrustedLaunch"
	if fault := cmp.Or(
		e.checkEnvelope(body.Location, body.Tags), checkSize(body, size, trustedLaunch), checkOS(r.Name, p), checkDisk(disk, size, trustedLaunch),
		e.checkImage(image, size, trustedLaunch), e.checkAttachment(r.Name, body.nicName(), size), e.checkQuota(size, r.Offering.CapacityType),
	); fault != nil {
		return nil, fault
	}
	identities := slices.Collect(maps.Keys(body.Identity.UserAssignedIdentities))
	if assign := "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"; len(identities) > 0 && e.denies(assign) {
		return nil, unlinked(assign, identities[0])
	}
	v := &vm{
		VM: VM{Name: r.Name, ProviderID: ProviderID(r.Name), Offering: r.Offering, ImageID: image, Tags: body.Tags, Created: time.Now(),
			State: creating, NIC: body.nicName(), Request: r.body, DiskGB: disk.DiskSizeGB, Placement: disk.DiffDiskSettings.Placement},
		customData: p.OSProfile.CustomData, identities: identities, deletesNIC: p.NetworkProfile.NetworkInterfaces[0].Properties.DeleteOption == "Delete",
	}
	// Azure does not look inside custom data, so a fault there shows only at boot.
	v.Config, _ = decodeCustomData(v.customData)
	return v, nil
}

func checkSize(body *vmResource, size *catalog.Size, trustedLaunch bool) *Error {
	p := &body.Properties
	spot := capacityType(p.Priority) == karpv1.CapacityTypeSpot
	switch {
	case len(body.Zones) > 1:
		return invalid("A VM can be in only one zone.")
	case len(body.Zones) == 1 && !slices.Contains(size.Zones, body.Zones[0]), spot && size.Spot == 0:
		return &SkuNotAvailable
	case !spot && p.EvictionPolicy != "":
		return invalid("An eviction policy can be set only on a Spot VM.")
	case spot && p.EvictionPolicy != "Delete" && p.StorageProfile.OSDisk.DiffDiskSettings.Option != "":
		return invalid("A Spot VM with an ephemeral OS disk needs the eviction policy Delete.")
	case p.SecurityProfile.EncryptionAtHost && !size.EncryptionAtHost:
		return invalid("Encryption at host is not supported for VM size %s.", size.Name)
	case trustedLaunch && size.NoTrustedLaunch:
		return invalid("Trusted Launch is not supported for VM size %s.", size.Name)
	}
	return nil
}

func checkOS(name string, p *vmProperties) *Error {
	os := &p.OSProfile
	keys := os.LinuxConfiguration.SSH.PublicKeys
	switch {
	case len(name) > 64 || os.ComputerName == "" || len(os.ComputerName) > 64:
		return invalid("A Linux VM's name and host name have 1 to 64 characters.")
	case len(os.CustomData) > maxCustomData:
		return invalid("Custom data in OSProfile must be at most %d characters of base64.", maxCustomData)
	case os.AdminUsername == "" || len(keys) == 0 || !strings.HasPrefix(keys[0].KeyData, "ssh-"):
		return invalid("A Linux VM without a password needs a user name and an SSH public key.")
	case keys[0].Path != "/home/"+os.AdminUsername+"/.ssh/authorized_keys":
		return invalid("The destination of an SSH public key must be the user's authorized_keys.")
	}
	return nil
}

func checkDisk(disk osDisk, size *catalog.Size, trustedLaunch bool) *Error {
	placement, room := localDisk(size)
	if trustedLaunch {
		room -= 1 << 30
	}
	switch {
	case disk.CreateOption != "FromImage" || disk.DiskSizeGB < 30:
		return invalid("The OS disk must be made from the image, and hold its 30 GB.")
	case disk.DiffDiskSettings.Option == "":
		return nil
	case disk.Caching != "ReadOnly":
		return invalid("An ephemeral OS disk needs ReadOnly caching.")
	case disk.DiffDiskSettings.Placement != placement || int64(disk.DiskSizeGB)<<30 > min(room, 2040<<30):
		return errorf(http.StatusBadRequest, "NotSupported", "An ephemeral OS disk of %d GB does not fit the %s of VM size %s.", disk.DiskSizeGB, disk.DiffDiskSettings.Placement, size.Name)
	}
	return nil
}

func (e *Emulator) checkAttachment(vm, name string, size *catalog.Size) *Error {
	switch n := e.nics[name]; {
	case n == nil:
		return errorf(http.StatusNotFound, "NotFound", "Resource %s not found.", nicID(name))
	case n.state != succeeded:
		return &AnotherOperation
	case n.VM != "":
		return errorf(http.StatusBadRequest, "NicInUse", "Network interface %s is used by %s.", name, vmID(n.VM))
	case n.reservedFor != vm && time.Now().Before(n.reservedUntil):
		return &NICReserved
	case n.Accelerated && !size.AcceleratedNetworking:
		return errorf(http.StatusBadRequest, "VMSizeIsNotPermittedToEnableAcceleratedNetworking", "VM size %s is not compatible with accelerated networking.", size.Name)
	}
	return nil
}
