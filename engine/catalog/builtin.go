package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
)

// BuiltinRegion is the region whose prices and zones the built-in table holds.
const BuiltinRegion = "westus2"

// series is a run of sizes that share a price and an amount of memory for each vCPU.
type series struct {
	// name has %d for the vCPUs, and quota is the middle of standard…Family.
	name, quota string
	vcpus       string
	gib         float64
	rate        apis.Price
	// spot is the spot price as a share of the on-demand one.
	spot  float64
	disks map[int]int
}

// Data disk slots by vCPUs; key 0 covers the larger sizes.
var (
	disksV5 = map[int]int{2: 4, 4: 8, 8: 16, 0: 32}
	disksV6 = map[int]int{2: 8, 4: 12, 8: 24, 16: 48, 20: 48, 0: 64}
	disksV7 = map[int]int{2: 10, 4: 12, 8: 26, 16: 48, 0: 64}
)

const (
	upTo32  = "2 4 8 16 32"
	upTo64  = upTo32 + " 48 64"
	upTo96  = upTo64 + " 96"
	eSeries = upTo96 + " 20"
)

var builtinSeries = []series{
	{"B%das_v2", "Basv2", upTo32, 4, .0376, .9, disksV5},
	{"B%ds_v2", "Bsv2", upTo32, 4, .0416, .9, disksV5},
	{"B%dps_v2", "Bpsv2", "2 4 8 16", 4, .0336, .9, disksV5},
	{"D%ds_v3", "DSv3", upTo64, 4, .048, .185, disksV5},
	{"D%das_v5", "DASv5", upTo96, 4, .043, .185, disksV5},
	{"D%dads_v5", "DADSv5", upTo96, 4, .0515, .185, disksV5},
	{"D%ds_v5", "DSv5", upTo96, 4, .048, .274, disksV5},
	{"D%dds_v5", "DDSv5", upTo96, 4, .0565, .263, disksV5},
	{"D%dls_v5", "DLSv5", upTo96, 2, .0425, .274, disksV5},
	{"D%dps_v5", "DPSv5", upTo64, 4, .0385, .185, disksV5},
	{"D%dals_v6", "Dalv6", upTo96, 2, .0402, .185, disksV5},
	{"D%das_v6", "Dav6", upTo96, 4, .0454, .185, disksV5},
	{"D%dads_v6", "Dadv6", upTo96, 4, .057, .185, disksV5},
	{"D%dls_v6", "Dlsv6", upTo96 + " 128", 2, .0446, .185, disksV6},
	{"D%ds_v6", "Dsv6", upTo96 + " 128 192", 4, .0504, .185, disksV6},
	{"D%dpls_v6", "Dplsv6", upTo96, 2, .031, .185, disksV6},
	{"D%dps_v6", "Dpsv6", upTo96, 4, .0351, .185, disksV6},
	{"D%dals_v7", "Dalsv7", upTo96 + " 128 160", 2, .0402, .185, disksV7},
	{"D%das_v7", "Dasv7", upTo96 + " 128 160", 4, .0454, .185, disksV7},
	{"D%ds_v7", "Dsv7", upTo96 + " 128 192", 4, .0661, .185, disksV7},
	{"E%das_v5", "EASv5", eSeries, 8, .0565, .185, disksV5},
	{"E%ds_v5", "ESv5", eSeries, 8, .063, .253, disksV5},
	{"E%dds_v5", "EDSv5", eSeries, 8, .072, .257, disksV5},
	{"E%das_v6", "Eav6", eSeries, 8, .0596, .185, disksV5},
	{"E%ds_v6", "Esv6", eSeries + " 128", 8, .0661, .185, disksV6},
	{"E%dps_v6", "Epsv6", upTo96, 8, .0461, .185, disksV6},
	{"F%ds_v2", "FSv2", upTo64 + " 72", 2, .0423, .243, disksV5},
	{"F%das_v6", "Fasv6", upTo64, 4, .0683, .185, disksV5},
	{"L%ds_v3", "LSv3", "8 16 32 48 64 80", 8, .0872, .257, disksV5},
}

// irregularGiB holds the sizes whose host has less memory than their series' ratio asks for.
var irregularGiB = map[string]float64{"D64ps_v5": 208, "E96as_v5": 672, "E96s_v5": 672, "E96ds_v5": 672, "E96as_v6": 672, "E96ps_v6": 672}

// GPU sizes follow no rate, so each has a row.
var builtinGPUs = []struct {
	name, quota        string
	vcpus, gpus, disks int
	gib, spot          float64
	price              apis.Price
}{
	{"NC4as_T4_v3", "NCASv3_T4", 4, 1, 8, 28, .29, .526},
	{"NC8as_T4_v3", "NCASv3_T4", 8, 1, 16, 56, .29, .752},
	{"NC16as_T4_v3", "NCASv3_T4", 16, 1, 32, 110, .29, 1.204},
	{"NC64as_T4_v3", "NCASv3_T4", 64, 4, 32, 440, .29, 4.352},
	{"NC24ads_A100_v4", "NCADSA100v4", 24, 1, 8, 220, .185, 3.673},
	{"NC48ads_A100_v4", "NCADSA100v4", 48, 2, 16, 440, 0, 7.346},
	{"NC96ads_A100_v4", "NCADSA100v4", 96, 4, 32, 880, 0, 14.692},
}

// Builtin returns the common series, for use without a subscription. Prices and zones are
// those of BuiltinRegion, whatever the region.
func Builtin(region string) *Catalog {
	var sizes []*Size
	add := func(name, quota string, vcpus, disks int, gib float64, price apis.Price, spot float64) *Size {
		s := &Size{Name: "Standard_" + name, QuotaFamily: "standard" + quota + "Family", VCPUs: vcpus, MemoryGiB: gib, Arch: "amd64",
			PremiumIO: true, AcceleratedNetworking: true, EncryptionAtHost: true, MaxDataDisks: disks, Zones: []string{"1", "2", "3"},
			OnDemand: price.Round(), Spot: (price * apis.Price(spot)).Round(), Retiring: Retiring("Standard_" + name)}
		sizes = append(sizes, s)
		return s
	}
	for _, r := range builtinSeries {
		for field := range strings.FieldsSeq(r.vcpus) {
			n, _ := strconv.Atoi(field)
			name := fmt.Sprintf(r.name, n)
			s := add(name, r.quota, n, cmp.Or(r.disks[n], r.disks[0]), cmp.Or(irregularGiB[name], r.gib*float64(n)), r.rate*apis.Price(n), r.spot)
			if strings.Contains(r.name, "%dp") {
				s.Arch = "arm64"
			}
			if r.quota == "Dsv7" {
				s.Zones = []string{"1", "3"}
			}
		}
	}
	for _, g := range builtinGPUs {
		add(g.name, g.quota, g.vcpus, g.disks, g.gib, g.price, g.spot).GPUs = g.gpus
	}
	c := New(region, sizes)
	c.Source, c.PricesAsOf, c.Estimated = "built-in", time.Date(2026, time.June, 18, 0, 0, 0, 0, time.UTC), true
	if region != BuiltinRegion {
		c.Source = "built-in (" + BuiltinRegion + " prices)"
	}
	return c
}

// retiringSeries holds the series whose end Azure has announced: the GPU ones for 2025 and
// 2026, the others for 2028.
var retiringSeries = []string{
	"A_v2", "Am_v2", "Bs", "Bms", "Bls", "D", "DS", "D_v2", "DS_v2", "F", "Fs", "Fs_v2", "G", "GS", "Ls", "Ls_v2",
	"NCs_v3", "NCrs_v3", "NVs_v3", "NVas_v4",
}

// Retiring reports whether Azure has announced the end of a size's series.
func Retiring(sizeName string) bool {
	n, ok := ParseName(sizeName)
	return ok && slices.Contains(retiringSeries, n.Series)
}
