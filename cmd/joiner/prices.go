package main

import (
	"time"

	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/view"
)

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
