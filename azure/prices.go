package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/catalog"
)

// priceList is one region's prices by size, as the disk cache holds them.
type priceList struct {
	Source   string                `json:"source"`
	AsOf     time.Time             `json:"asOf"`
	OnDemand map[string]apis.Price `json:"onDemand"`
	Spot     map[string]apis.Price `json:"spot"`
	// Fetched decides when to ask again.
	Fetched   time.Time `json:"fetched"`
	estimated bool
}

func pricesOf(c *catalog.Catalog) *priceList {
	p := &priceList{Source: c.Source, AsOf: c.PricesAsOf, OnDemand: map[string]apis.Price{}, Spot: map[string]apis.Price{}, estimated: c.Estimated}
	for _, s := range c.Sizes {
		p.OnDemand[s.Name], p.Spot[s.Name] = s.OnDemand, s.Spot
	}
	return p
}

func (p *priceList) apply(s *catalog.Size) { s.OnDemand, s.Spot = p.OnDemand[s.Name], p.Spot[s.Name] }

// PublicPrices gives the store the built-in sizes at its region's retail prices. It needs no
// sign-in and no cluster. If Azure does not answer it returns
// the error, and the store gets the cached prices, or else stays as it is.
func PublicPrices(ctx context.Context, store *catalog.Store, o Options) error {
	if err := o.Validate(); err != nil {
		return err
	}
	region := store.Get().Region
	prices, err := o.prices(ctx, region)
	if prices != nil {
		sizes := catalog.Builtin(region).Sizes
		for _, s := range sizes {
			prices.apply(s)
		}
		store.Update(func(c *catalog.Catalog) {
			c.Sizes, c.Source, c.PricesAsOf, c.Estimated = sizes, prices.Source, prices.AsOf, true
		})
	}
	return err
}

// regionName keeps a node's label out of a file name and a query unless it is plain.
var regionName = regexp.MustCompile(`^[a-z0-9]+$`)

// prices returns the newest list to be had. After an error that is the cached one, or nil.
// It is also nil, without an error, in a cloud that has no price list.
func (o *Options) prices(ctx context.Context, region string) (*priceList, error) {
	if !regionName.MatchString(region) {
		return nil, fmt.Errorf("cannot get prices: %q is not the name of a region", region)
	}
	env := o.environment(region)
	if env.prices == "" {
		return nil, nil
	}
	path := filepath.Join(o.CacheDir, "prices-"+region+".json")
	if o.Emulator != "" {
		path += ".emulated"
	}
	var cached *priceList
	if o.CacheDir != "" {
		cached = readPrices(path)
	}
	// The next refresh, a whole interval after this one, must find the cache too old.
	if cached != nil && time.Since(cached.Fetched).Abs() < offerRefresh/2 {
		return cached, nil
	}
	fresh, err := o.fetchPrices(ctx, env, region)
	if err != nil {
		return cached, classify("get the retail prices of "+region, err)
	}
	if o.CacheDir != "" {
		if err := writePrices(path, fresh); err != nil {
			o.log().Debug("Prices were not cached", "err", err)
		}
	}
	return fresh, nil
}

func readPrices(path string) *priceList {
	var p priceList
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &p) != nil || len(p.OnDemand) == 0 {
		return nil
	}
	return &p
}

// writePrices renames the file into place, because several consoles share it.
func writePrices(path string, p *priceList) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "prices-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(p), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// meter is a row of the Retail Prices API.
type meter struct {
	ArmSkuName, ArmRegionName            string
	ServiceName, ProductName             string
	SkuName, MeterName                   string
	Type, UnitOfMeasure                  string
	RetailPrice                          apis.Price
	IsPrimaryMeterRegion                 bool
	EffectiveStartDate, EffectiveEndDate time.Time
}

type pricePage struct {
	Items        []meter
	NextPageLink string
}

// maxPricePages is many times what a region has. It stops a link that leads in a circle.
const maxPricePages = 1000

func (o *Options) fetchPrices(ctx context.Context, env environment, region string) (*priceList, error) {
	options := o.clientOptions(env)
	options.Retry.TryTimeout = tryTimeout
	pipeline := runtime.NewPipeline("joiner", "v1", runtime.PipelineOptions{}, &options)
	query := url.Values{"api-version": {"2023-01-01-preview"}, "$filter": {
		"priceType eq 'Consumption' and currencyCode eq 'USD' and serviceFamily eq 'Compute' and serviceName eq 'Virtual Machines' and armRegionName eq '" + region + "'",
	}}
	link := env.prices + "/api/retail/prices?" + query.Encode()
	var meters []meter
	for pages := 0; link != ""; pages++ {
		// The API's own links add the port, and hold bare spaces.
		if pages == maxPricePages || !strings.HasPrefix(link, env.prices+"/") && !strings.HasPrefix(link, env.prices+":443/") {
			return nil, fmt.Errorf("page %d links to %s, which is not followed", pages, link)
		}
		var page pricePage
		if err := getJSON(ctx, pipeline, strings.NewReplacer(" ", "%20", "+", "%20").Replace(link), &page); err != nil {
			return nil, err
		}
		meters, link = append(meters, page.Items...), page.NextPageLink
	}
	p := pickPrices(meters, region, time.Now())
	if len(p.OnDemand) == 0 {
		return nil, errors.New("the reply has none")
	}
	if o.Emulator != "" {
		// The emulator's prices are as old as its catalogue, however lately they were asked for.
		p.Source, p.AsOf = "emulator", meters[0].EffectiveStartDate
	}
	return p, nil
}

// pickPrices chooses each size's Linux meters.
func pickPrices(meters []meter, region string, now time.Time) *priceList {
	type key struct {
		size string
		spot bool
	}
	best := map[key]meter{}
	for _, m := range meters {
		k := key{m.ArmSkuName, strings.HasSuffix(m.SkuName, " Spot")}
		if old, ok := best[k]; m.pricesLinuxVM(region) && (!ok || m.compare(old, now) > 0) {
			best[k] = m
		}
	}
	p := &priceList{Source: "Azure retail prices", AsOf: now, Fetched: now, OnDemand: map[string]apis.Price{}, Spot: map[string]apis.Price{}}
	for k, m := range best {
		if k.spot {
			p.Spot[k.size] = m.RetailPrice
		} else {
			p.OnDemand[k.size] = m.RetailPrice
		}
	}
	return p
}

// pricesLinuxVM drops the other products that share a size's name, and placeholders priced at 0.
func (m meter) pricesLinuxVM(region string) bool {
	return m.ArmSkuName != "" && m.RetailPrice > 0 && m.Type == "Consumption" && m.ServiceName == "Virtual Machines" &&
		m.UnitOfMeasure == "1 Hour" && strings.EqualFold(m.ArmRegionName, region) &&
		!strings.HasSuffix(m.ProductName, " Windows") && !strings.HasSuffix(m.MeterName, " Low Priority") &&
		!strings.Contains(strings.ReplaceAll(m.ProductName, " ", ""), "CloudServices")
}

// compare prefers the meter in effect, then the later, then the primary, then the cheaper.
func (m meter) compare(o meter, now time.Time) int {
	rank := func(yes bool) int {
		if yes {
			return 1
		}
		return 0
	}
	current := func(m meter) int {
		return rank(!m.EffectiveStartDate.After(now) && (m.EffectiveEndDate.IsZero() || m.EffectiveEndDate.After(now)))
	}
	return cmp.Or(current(m)-current(o), m.EffectiveStartDate.Compare(o.EffectiveStartDate),
		rank(m.IsPrimaryMeterRegion)-rank(o.IsPrimaryMeterRegion), cmp.Compare(o.RetailPrice, m.RetailPrice))
}
