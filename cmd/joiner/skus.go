package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// skuFilter keeps the sizes that meet all of its fields that are set.
type skuFilter struct {
	words, families  []string
	arch, zone       string
	minCPU, maxCPU   int
	minGiB, maxPrice float64
	gpu, spot        bool
}

func (f *skuFilter) keeps(cat *catalog.Catalog, s *catalog.Size) bool {
	named := func(word string) bool {
		word = strings.ToLower(word)
		return strings.Contains(strings.ToLower(s.Name), word) || strings.EqualFold(s.Labels()[aks.LabelSKUSeries], word)
	}
	ofFamily := func(family string) bool { return strings.EqualFold(family, s.Labels()[aks.LabelSKUFamily]) }
	inZone := func(zone string) bool { return zone == f.zone || cat.ZoneLabel(zone) == f.zone }
	price := float64(f.price(s))
	return (len(f.words) == 0 || slices.ContainsFunc(f.words, named)) &&
		(len(f.families) == 0 || slices.ContainsFunc(f.families, ofFamily)) &&
		(f.arch == "" || f.arch == s.Arch) && (f.zone == "" || slices.ContainsFunc(s.Zones, inZone)) &&
		s.VCPUs >= f.minCPU && (f.maxCPU == 0 || s.VCPUs <= f.maxCPU) && s.MemoryGiB >= f.minGiB &&
		(f.maxPrice == 0 || price > 0 && price <= f.maxPrice) && (!f.gpu || s.GPUs > 0) && (!f.spot || s.Spot > 0)
}

func (f *skuFilter) price(s *catalog.Size) apis.Price {
	if f.spot {
		return s.Spot
	}
	return s.OnDemand
}

// order returns the comparison that --sort names, or nil. Unknown prices sort last.
func (f *skuFilter) order(by string) func(a, b *catalog.Size) int {
	price := func(s *catalog.Size) float64 { return cmp.Or(float64(f.price(s)), math.Inf(1)) }
	key, ok := map[string]func(*catalog.Size) float64{
		"cpu":           func(s *catalog.Size) float64 { return float64(s.VCPUs) },
		"memory":        func(s *catalog.Size) float64 { return s.MemoryGiB },
		"price":         price,
		"price-per-cpu": func(s *catalog.Size) float64 { return price(s) / float64(s.VCPUs) },
	}[by]
	switch {
	case ok:
		return func(a, b *catalog.Size) int { return cmp.Compare(key(a), key(b)) }
	case by == "series":
		return func(a, b *catalog.Size) int {
			return cmp.Or(cmp.Compare(a.Labels()[aks.LabelSKUSeries], b.Labels()[aks.LabelSKUSeries]), cmp.Compare(a.VCPUs, b.VCPUs))
		}
	}
	return nil
}

func newSKUsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skus [NAME|SERIES...]",
		Short: "List VM sizes with their prices and what a node of each gives to pods",
		Example: `  joiner skus --family D,E --min-cpu 8 --sort price-per-cpu
  joiner skus Das_v6 T4
  joiner skus -o csv > catalog.csv`,
	}
	source, out := addCatalogFlags(cmd, catalog.BuiltinRegion), addOutput(cmd, "csv")
	var f skuFilter
	const orders = "series, cpu, memory, price or price-per-cpu"
	flags := cmd.Flags()
	flags.StringSliceVar(&f.families, "family", nil, "only these families, such as D,E")
	flags.StringVar(&f.arch, "arch", "", "only amd64 or arm64")
	flags.StringVar(&f.zone, "zone", "", "only sizes offered in this zone")
	flags.IntVar(&f.minCPU, "min-cpu", 0, "at least this many vCPUs")
	flags.IntVar(&f.maxCPU, "max-cpu", 0, "at most this many vCPUs")
	flags.Float64Var(&f.minGiB, "min-memory", 0, "at least this many GiB")
	flags.Float64Var(&f.maxPrice, "max-price", 0, "at most this many dollars an hour")
	flags.BoolVar(&f.gpu, "gpu", false, "only sizes with a GPU")
	flags.BoolVar(&f.spot, "spot", false, "only sizes offered as spot; --max-price and --sort then use that price")
	by := flags.String("sort", "series", "order by "+orders)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.words = args
		order := f.order(*by)
		if order == nil {
			return usagef("--sort takes %s", orders)
		}
		if !slices.Contains([]string{"", "amd64", "arm64"}, f.arch) {
			return usagef("--arch takes amd64 or arm64")
		}
		cat, err := source.load(catalog.BuiltinRegion)
		if err != nil {
			return err
		}
		sizes := slices.DeleteFunc(slices.Clone(cat.Sizes), func(s *catalog.Size) bool { return !f.keeps(cat, s) })
		slices.SortStableFunc(sizes, order)
		if out.format == "csv" {
			return catalog.WriteCSV(cmd.OutOrStdout(), sizes)
		}
		list := listSKUs(cat, sizes)
		return out.print(cmd.OutOrStdout(), list, func(t *table) { list.print(t, len(cat.Sizes)) })
	}
	return cmd
}

type skuList struct {
	Prices priceSource `json:"prices"`
	Sizes  []skuRow    `json:"sizes"`
}

type skuRow struct {
	Name        string   `json:"name"`
	QuotaFamily string   `json:"quotaFamily"`
	VCPUs       int      `json:"vcpus"`
	MemoryGiB   float64  `json:"memoryGiB"`
	GPUs        int      `json:"gpus"`
	Arch        string   `json:"arch"`
	Zones       []string `json:"zones"`
	// A price is left out where the size is not offered so.
	OnDemand    apis.Price        `json:"onDemandPerHour,omitempty"`
	Spot        apis.Price        `json:"spotPerHour,omitempty"`
	Allocatable cluster.Resources `json:"allocatable"`
	Burstable   bool              `json:"burstable"`
	Retiring    bool              `json:"retiring"`
	Labels      map[string]string `json:"labels"`
}

func listSKUs(cat *catalog.Catalog, sizes []*catalog.Size) skuList {
	list := skuList{priceSourceOf(cat), []skuRow{}}
	for _, s := range sizes {
		_, allocatable := cat.Resources(s, nil)
		list.Sizes = append(list.Sizes, skuRow{s.Name, s.QuotaFamily, s.VCPUs, s.MemoryGiB, s.GPUs, s.Arch, append([]string{}, s.Zones...),
			s.OnDemand, s.Spot, allocatable, s.Burstable(), s.Retiring, s.Labels()})
	}
	return list
}

func (l skuList) print(t *table, total int) {
	price := func(p apis.Price) string {
		if p == 0 {
			return "-"
		}
		return p.String()
	}
	if len(l.Sizes) > 0 {
		t.row("SIZE", "VCPU", "GIB", "FOR PODS", "ARCH", "ZONES", "ON-DEMAND", "SPOT", "NOTE")
	}
	for _, s := range l.Sizes {
		var notes []string
		if s.GPUs > 0 {
			notes = append(notes, fmt.Sprintf("%d %s", s.GPUs, cmp.Or(s.Labels[aks.LabelGPUName], "GPU")))
		}
		if s.Burstable {
			notes = append(notes, "burstable")
		}
		if s.Retiring {
			notes = append(notes, "retiring")
		}
		forPods := fmt.Sprintf("%.1f CPU, %.1f GiB", float64(s.Allocatable.MilliCPU)/1000, float64(s.Allocatable.Memory)/(1<<30))
		t.row(s.Name, s.VCPUs, s.MemoryGiB, forPods, s.Arch, cmp.Or(strings.Join(s.Zones, ","), "-"), price(s.OnDemand), price(s.Spot), strings.Join(notes, ", "))
	}
	t.line("%d of %d sizes. %s", len(l.Sizes), total, l.Prices)
}
