package main

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/view"
)

// catalogFlags choose a catalogue that needs no subscription.
type catalogFlags struct{ path, region string }

func addCatalogFlags(cmd *cobra.Command, regionDefault string) *catalogFlags {
	f := &catalogFlags{}
	cmd.Flags().StringVar(&f.path, "catalog", "", "a CSV file of sizes and prices, as joiner skus -o csv writes it (default: built in)")
	completeFlag(cmd, "catalog", completeFiles)
	cmd.Flags().StringVar(&f.region, "region", "", "the region that zones are named after (default: "+regionDefault+")")
	return f
}

var regionName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// load returns the catalogue of --region, or else of fallback.
func (f *catalogFlags) load(fallback string) (*catalog.Catalog, error) {
	// The portal writes westus2 as "West US 2".
	region := strings.ToLower(strings.ReplaceAll(cmp.Or(f.region, fallback), " ", ""))
	if !regionName.MatchString(region) {
		return nil, usagef("%q is no region; give --region a name such as westus2", region)
	}
	if f.path == "" {
		return catalog.Builtin(region), nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, usagef("cannot read the catalogue %s: %w", f.path, errors.Unwrap(err))
	}
	defer file.Close()
	cat, err := catalog.ReadCSV(file, region)
	if err != nil {
		return nil, usagef("%s: %w", f.path, err)
	}
	cat.Source = f.path
	return cat, nil
}

// priceSource says where the prices of a catalogue come from.
type priceSource struct {
	Region    string `json:"region"`
	Source    string `json:"source"`
	AsOf      string `json:"asOf,omitempty"`
	Estimated bool   `json:"estimated"`
}

func newPriceSource(region, source string, asOf time.Time, estimated bool) priceSource {
	s := priceSource{Region: region, Source: source, Estimated: estimated}
	if !asOf.IsZero() {
		s.AsOf = asOf.Format(time.DateOnly)
	}
	return s
}

func priceSourceOf(cat *catalog.Catalog) priceSource {
	return newPriceSource(cat.Region, cat.Source, cat.PricesAsOf, cat.Estimated)
}

func pricesLine(b view.Banner) string {
	return newPriceSource(b.Region, b.PriceSource, b.PricesAsOf, b.Estimated).String()
}

func (s priceSource) String() string {
	text := "Region " + s.Region + ". Prices: " + s.Source
	if s.AsOf != "" {
		text += ", as of " + s.AsOf
	}
	if s.Estimated {
		text += "; estimates, not your subscription's"
	}
	return text + "."
}
