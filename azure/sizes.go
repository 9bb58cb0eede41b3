package azure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/joiner-aks/joiner/engine/catalog"
)

// hardware is what a launch needs to know of a size, beyond what the planner does.
type hardware struct {
	size *catalog.Size
	spot bool
	// generations holds the Hyper-V generations, 1 and 2, whose images it boots.
	generations []string
	// disks are the places for an ephemeral OS disk, in order of preference.
	disks []localDisk
}

type localDisk struct {
	placement armcompute.DiffDiskPlacement
	bytes     int64
}

const maxEphemeralBytes = 2040 << 30

// AKS refuses these sizes. It also refuses the small ones, which sizeOf knows by their figures.
var refusedSizes = []string{"Standard_E64i_v3", "Standard_E64is_v3"}

// knownGPUs are the models that the images have drivers for, or that a GPU operator serves.
// Those that a name does not give are known by their series.
var knownGPUs = []string{"T4", "A10", "A100", "H100", "H200", "GB200", "GB300", "RTXPRO6000BSE", "MI300X", "V710",
	"NCs_v3", "NCrs_v3", "NDs_v2", "NDrs_v2", "NDasr_v4", "NVs_v3"}

func (c *Clients) listSizes(ctx context.Context) (sizes []*catalog.Size, byName map[string]hardware, err error) {
	pager := c.skus.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + c.region + "'")})
	skus, err := collect(ctx, pager, func(p armcompute.ResourceSKUsClientListResponse) []*armcompute.ResourceSKU { return p.Value })
	if err != nil {
		return nil, nil, classify("list the VM sizes of "+c.region, err)
	}
	byName = map[string]hardware{}
	for _, sku := range skus {
		if h, ok := sizeOf(sku, c.region); ok && byName[h.size.Name].size == nil {
			sizes, byName[h.size.Name] = append(sizes, h.size), h
		}
	}
	if len(sizes) == 0 {
		return nil, nil, fmt.Errorf("subscription %s has no VM size for AKS in %s; see `az vm list-skus -l %[2]s --all -o table`", c.Subscription(), c.region)
	}
	return sizes, byName, nil
}

// capabilities are a SKU's, all of which Azure gives as text.
type capabilities map[string]string

func (c capabilities) is(name string) bool { return strings.EqualFold(c[name], "true") }

func (c capabilities) number(name string) float64 {
	n, _ := strconv.ParseFloat(c[name], 64) // absent is none
	return n
}

// sizeOf reads a SKU, unless it cannot be a node in region.
func sizeOf(sku *armcompute.ResourceSKU, region string) (h hardware, ok bool) {
	zones, offered := zonesOf(sku, region)
	if !offered || val(sku.ResourceType) != "virtualMachines" {
		return h, false
	}
	caps := capabilities{}
	for _, c := range sku.Capabilities {
		caps[val(c.Name)] = val(c.Value)
	}
	s := &catalog.Size{
		Name: val(sku.Name), QuotaFamily: val(sku.Family), Arch: "amd64", Zones: zones,
		VCPUs: int(caps.number("vCPUs")), MemoryGiB: caps.number("MemoryGB"), GPUs: int(caps.number("GPUs")), MaxDataDisks: int(caps.number("MaxDataDiskCount")),
		PremiumIO: caps.is("PremiumIO"), AcceleratedNetworking: caps.is("AcceleratedNetworkingEnabled"), EncryptionAtHost: caps.is("EncryptionAtHostSupported"),
		Retiring: caps["RetirementDateUtc"] != "" || catalog.Retiring(val(sku.Name)),
	}
	if strings.EqualFold(caps["CpuArchitectureType"], "Arm64") {
		s.Arch = "arm64"
	}
	name, _ := catalog.ParseName(s.Name)
	confidential := strings.HasPrefix(name.Series, "DC") || strings.HasPrefix(name.Series, "EC") || caps["ConfidentialComputingType"] != ""
	if s.VCPUs < 2 || s.MemoryGiB < 3.5 || name.Constrained || confidential || strings.HasPrefix(s.Name, "Basic_") ||
		slices.Contains(refusedSizes, s.Name) || s.GPUs > 0 && !slices.Contains(knownGPUs, cmp.Or(name.Accelerator, name.Series)) {
		return h, false
	}
	h = hardware{size: s, spot: caps.is("LowPriorityCapable"), disks: caps.localDisks()}
	h.generations = strings.Split(strings.ReplaceAll(cmp.Or(caps["HyperVGenerations"], "V1"), "V", ""), ",")
	s.NoTrustedLaunch = !slices.Contains(h.generations, "2") || caps.is("TrustedLaunchDisabled")
	for _, d := range h.disks {
		s.EphemeralOSBytes = max(s.EphemeralOSBytes, d.bytes)
	}
	return h, true
}

func (c capabilities) localDisks() (disks []localDisk) {
	// Older replies name no placements, and then the two older kinds apply.
	placements := cmp.Or(c["SupportedEphemeralOSDiskPlacements"], "CacheDisk,ResourceDisk")
	for _, d := range []localDisk{
		{armcompute.DiffDiskPlacementCacheDisk, int64(c.number("CachedDiskBytes"))},
		{armcompute.DiffDiskPlacementResourceDisk, int64(c.number("MaxResourceVolumeMB")) << 20},
		{armcompute.DiffDiskPlacementNvmeDisk, int64(c.number("NvmeDiskSizeInMiB")) << 20},
	} {
		if c.is("EphemeralOSDiskSupported") && d.bytes > 0 && strings.Contains(placements, string(d.placement)) {
			disks = append(disks, localDisk{d.placement, min(d.bytes, maxEphemeralBytes)})
		}
	}
	return disks
}

// zonesOf applies a SKU's restrictions to its zones in region.
func zonesOf(sku *armcompute.ResourceSKU, region string) (zones []string, offered bool) {
	here := func(location *string) bool { return strings.EqualFold(val(location), region) }
	for _, info := range sku.LocationInfo {
		if here(info.Location) {
			zones, offered = append(zones, vals(info.Zones)...), true
		}
	}
	for _, r := range sku.Restrictions {
		info := val(r.RestrictionInfo)
		if !slices.ContainsFunc(slices.Concat(r.Values, info.Locations), here) {
			continue
		}
		if val(r.Type) == armcompute.ResourceSKURestrictionsTypeLocation {
			return nil, false
		}
		zones = slices.DeleteFunc(zones, func(zone string) bool { return slices.Contains(vals(info.Zones), zone) })
	}
	slices.Sort(zones)
	return slices.Compact(zones), offered
}
