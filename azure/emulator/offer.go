package emulator

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
)

type capability struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type skuLocation struct {
	Location string   `json:"location"`
	Zones    []string `json:"zones"`
}

type sku struct {
	ResourceType string        `json:"resourceType"`
	Name         string        `json:"name"`
	Family       string        `json:"family"`
	LocationInfo []skuLocation `json:"locationInfo"`
	Capabilities []capability  `json:"capabilities"`
}

// localDisk gives a size its one place for an ephemeral OS disk, as its generation would have it.
func localDisk(s *catalog.Size) (placement string, bytes int64) {
	name, _ := catalog.ParseName(s.Name)
	mebibytes := (s.EphemeralOSBytes + 1<<20 - 1) >> 20
	switch {
	case s.EphemeralOSBytes == 0:
		return "", 0
	case name.Version >= "6":
		return "NvmeDisk", mebibytes << 20
	case name.Version >= "4":
		return "ResourceDisk", mebibytes << 20
	}
	return "CacheDisk", s.EphemeralOSBytes
}

// bootsGen1 is true of the amd64 sizes before v6, which take either kind of image.
func bootsGen1(s *catalog.Size) bool {
	name, _ := catalog.ParseName(s.Name)
	return s.Arch != "arm64" && name.Version < "6"
}

func (e *Emulator) listSKUs(r *request) (reply, *Error) {
	sizes := e.catalog.Sizes
	if filter := r.URL.Query().Get("$filter"); filter != "" && filter != "location eq '"+e.catalog.Region+"'" {
		sizes = nil
	}
	return ok(pageOf(r, e.pageSize, sizes, e.skuOf))
}

func (e *Emulator) skuOf(s *catalog.Size) sku {
	caps := []capability{{"vCPUs", strconv.Itoa(s.VCPUs)}, {"MemoryGB", strconv.FormatFloat(s.MemoryGiB, 'f', -1, 64)}, {"MaxDataDiskCount", strconv.Itoa(s.MaxDataDisks)}}
	add := func(has bool, name, value string) {
		if has {
			caps = append(caps, capability{name, value})
		}
	}
	placement, bytes := localDisk(s)
	add(s.Arch == "arm64", "CpuArchitectureType", "Arm64")
	add(s.Arch != "arm64", "CpuArchitectureType", "x64")
	add(bootsGen1(s), "HyperVGenerations", "V1,V2")
	add(!bootsGen1(s), "HyperVGenerations", "V2")
	add(s.PremiumIO, "PremiumIO", "True")
	add(s.AcceleratedNetworking, "AcceleratedNetworkingEnabled", "True")
	add(s.EncryptionAtHost, "EncryptionAtHostSupported", "True")
	add(s.Spot > 0, "LowPriorityCapable", "True")
	add(s.NoTrustedLaunch, "TrustedLaunchDisabled", "True")
	add(s.GPUs > 0, "GPUs", strconv.Itoa(s.GPUs))
	add(s.Retiring, "RetirementDateUtc", "11/15/2028")
	add(bytes > 0, "EphemeralOSDiskSupported", "True")
	add(bytes > 0, "SupportedEphemeralOSDiskPlacements", placement)
	add(placement == "CacheDisk", "CachedDiskBytes", strconv.FormatInt(bytes, 10))
	add(placement == "ResourceDisk", "MaxResourceVolumeMB", strconv.FormatInt(bytes>>20, 10))
	add(placement == "NvmeDisk", "NvmeDiskSizeInMiB", strconv.FormatInt(bytes>>20, 10))
	return sku{"virtualMachines", s.Name, s.QuotaFamily, []skuLocation{{e.catalog.Region, s.Zones}}, caps}
}

type meter struct {
	ArmSkuName         string     `json:"armSkuName"`
	ArmRegionName      string     `json:"armRegionName"`
	RetailPrice        apis.Price `json:"retailPrice"`
	CurrencyCode       string     `json:"currencyCode"`
	UnitOfMeasure      string     `json:"unitOfMeasure"`
	ServiceName        string     `json:"serviceName"`
	ProductName        string     `json:"productName"`
	SkuName            string     `json:"skuName"`
	MeterName          string     `json:"meterName"`
	Type               string     `json:"type"`
	EffectiveStartDate time.Time  `json:"effectiveStartDate"`
}

// listPrices mixes in the meters that a client must drop.
func (e *Emulator) listPrices(r *request) (reply, *Error) {
	sizes := e.catalog.Sizes
	if !strings.Contains(r.URL.Query().Get("$filter"), "armRegionName eq '"+e.catalog.Region+"'") {
		sizes = nil
	}
	p := pageOf(r, e.pageSize, sizes, func(s *catalog.Size) (meters []meter) {
		add := func(price apis.Price, product, kind string) {
			if name := strings.TrimPrefix(s.Name, "Standard_") + kind; price > 0 {
				meters = append(meters, meter{s.Name, e.catalog.Region, price, "USD", "1 Hour", "Virtual Machines", product, name, name, "Consumption", e.catalog.PricesAsOf})
			}
		}
		add(s.OnDemand*2, "Virtual Machines Series Windows", "")
		add(s.OnDemand/5, "Virtual Machines Series", " Low Priority")
		add(s.OnDemand, "Virtual Machines Series", "")
		add(s.Spot, "Virtual Machines Series", " Spot")
		add(s.OnDemand*1.9, "Series Cloud Services", "")
		return meters
	})
	return ok(struct {
		Items        []meter
		NextPageLink string
	}{slices.Concat(p.Value...), p.NextLink})
}

// ampleQuota is the limit of a quota that nobody set: enough for 5,000 nodes of 16 vCPUs.
const ampleQuota = 100_000

func quotasOf(c *catalog.Catalog) map[string]*catalog.Quota {
	quotas := map[string]*catalog.Quota{
		catalog.RegionalQuota: {Name: "cores", Limit: ampleQuota}, catalog.SpotQuota: {Name: "lowPriorityCores", Limit: ampleQuota},
	}
	for _, s := range c.Sizes {
		quotas[catalog.QuotaKey(s.QuotaFamily)] = &catalog.Quota{Name: s.QuotaFamily, Limit: ampleQuota}
	}
	for key, q := range c.Quota {
		q.Name = cmp.Or(q.Name, key)
		quotas[key] = &q
	}
	return quotas
}

// SetQuota sets the limit and the present use of a size's QuotaFamily, catalog.RegionalQuota or catalog.SpotQuota.
func (e *Emulator) SetQuota(name string, limit, used int) {
	defer e.lock()()
	e.quotas[catalog.QuotaKey(name)] = &catalog.Quota{Name: name, Limit: limit, Used: used}
}

func (e *Emulator) checkQuota(s *catalog.Size, capacityType string) *Error {
	for _, key := range s.QuotaKeys(capacityType) {
		if q := e.quotas[key]; q.Used+s.VCPUs > q.Limit {
			title := map[string]string{catalog.RegionalQuota: "Total Regional Cores", catalog.SpotQuota: "LowPriorityCores"}[key]
			return new(QuotaExceeded(cmp.Or(title, q.Name+" Cores"), q.Limit, q.Used, s.VCPUs))
		}
	}
	return nil
}

// useQuota counts vms more, or fewer, of an offering.
func (e *Emulator) useQuota(o apis.Offering, vms int) {
	if s := e.catalog.Size(o.InstanceType); s != nil {
		for _, key := range s.QuotaKeys(o.CapacityType) {
			e.quotas[key].Used = max(0, e.quotas[key].Used+vms*s.VCPUs)
		}
	}
}

type usage struct {
	Name struct {
		Value string `json:"value"`
	} `json:"name"`
	CurrentValue int `json:"currentValue"`
	Limit        int `json:"limit"`
}

func (e *Emulator) listUsages(r *request) (reply, *Error) {
	return ok(pageOf(r, e.pageSize, slices.Sorted(maps.Keys(e.quotas)), func(key string) (u usage) {
		q := e.quotas[key]
		u.Name.Value, u.CurrentValue, u.Limit = q.Name, q.Used, q.Limit
		return u
	}))
}
