package azure

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
)

func fixture[T any](t *testing.T, name string) (value T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestSizesAreReadWithTheirRestrictions(t *testing.T) {
	got := map[string]string{}
	images := []aks.Image{}
	for _, v := range variantsOf(&aks.Spec{}) {
		images = append(images, v.image(family{prefix: "os"}, "1"))
	}
	for _, sku := range fixture[armcompute.ResourceSKUsResult](t, "skus.json").Value {
		if h, ok := sizeOf(sku, "eastus"); ok {
			s := h.size
			got[s.Name] = fmt.Sprint(s.VCPUs, s.MemoryGiB, s.Zones, h.spot, s.Retiring, s.NoTrustedLaunch, h.disks, s.EphemeralOSBytes>>30, " ", strings.Split(imageFor(images, h), "/")[4])
		}
	}
	want := map[string]string{
		"Standard_D2s_v3":   "2 8 [1 3] true false false [{CacheDisk 53687091200} {ResourceDisk 17179869184}] 50 osgen2",
		"Standard_D2_v2":    "2 7 [] false true true [] 0 os",
		"Standard_D4pds_v6": "4 16 [2] true false true [{NvmeDisk 230686720000}] 214 osgen2arm64",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestOnlyALinuxVMsCurrentMetersCount(t *testing.T) {
	p := pickPrices(fixture[pricePage](t, "prices.json").Items, "eastus", time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))
	if !maps.Equal(p.OnDemand, map[string]apis.Price{"Standard_D2s_v3": 0.096, "Standard_D2as_v5": 0.086}) || !maps.Equal(p.Spot, map[string]apis.Price{"Standard_D2s_v3": 0.019}) {
		t.Errorf("on-demand %v, spot %v", p.OnDemand, p.Spot)
	}
}

func TestPricesAreCachedAndOutliveAFailure(t *testing.T) {
	unconnected(t, func(w *world) {
		o, store := w.options(), catalog.NewStore(catalog.Builtin("westus2"))
		o.CacheDir = filepath.Join(w.TempDir(), "joiner")
		remove := w.azure.Inject(emulator.Fault{Op: emulator.ListPrices, Error: emulator.InternalError})
		if before := store.Get(); PublicPrices(w.ctx, store, o) == nil || store.Get() != before {
			w.Error("a failure without a cache changed the store, or went unreported")
		}
		remove()
		w.must(PublicPrices(w.ctx, store, o))
		fetched, calls := store.Get(), len(w.azure.Calls())
		if fetched.Size(d4).OnDemand != 0.2 || fetched.Size(d4).Spot != 0.05 || !fetched.Estimated {
			w.Errorf("got %+v", fetched.Size(d4))
		}
		if w.must(PublicPrices(w.ctx, store, o)); len(w.azure.Calls()) != calls {
			w.Error("a fresh cache was not used")
		}

		w.wait(offerRefresh)
		w.azure.Inject(emulator.Fault{Op: emulator.ListPrices, Error: emulator.InternalError})
		store = catalog.NewStore(catalog.Builtin("westus2"))
		if err := PublicPrices(w.ctx, store, o); err == nil || !reflect.DeepEqual(store.Get(), fetched) {
			w.Errorf("error %v; prices from %s", err, store.Get().Source)
		}
	})
}

func TestACorruptCacheIsReplaced(t *testing.T) {
	unconnected(t, func(w *world) {
		o := w.options()
		o.CacheDir = w.TempDir()
		path := filepath.Join(o.CacheDir, "prices-westus2.json.emulated")
		w.must(os.WriteFile(path, []byte(`{"onDemand":`), 0o600))
		if w.must(PublicPrices(w.ctx, catalog.NewStore(testCatalog()), o)); readPrices(path) == nil {
			w.Error("the cache is still corrupt")
		}
	})
}

func TestALeaderStartsOnEstimatesAndThenKeepsTheLastGoodOffer(t *testing.T) {
	unconnected(t, func(w *world) {
		remove := w.azure.Inject(emulator.Fault{Op: emulator.ListPrices, Error: emulator.InternalError})
		w.connect()
		w.refresh()
		if c := w.store.Get(); !c.Estimated || c.Size(d4).OnDemand != catalog.Builtin("westus2").Size(d4).OnDemand {
			w.Errorf("prices are from %s", c.Source)
		}
		remove()
		w.wait(refreshRetry)
		for _, op := range []emulator.Op{emulator.ListPrices, emulator.ListSKUs} {
			w.azure.Inject(emulator.Fault{Op: op, Error: emulator.InternalError})
			w.wait(offerRefresh + time.Minute)
			if c := w.store.Get(); c.Estimated || !reflect.DeepEqual(c.Sizes, testCatalog().Sizes) {
				w.Errorf("after %s failed, prices are from %s", op, c.Source)
			}
		}
		wantText(w, w.logs.String(), "Keeping the last good data")
	})
}

type answers func(*http.Request) string

func (a answers) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	_, _ = recorder.WriteString(a(r))
	return recorder.Result(), nil
}

func TestPricesAreNotSoughtElsewhere(t *testing.T) {
	o := Options{Emulator: emulator.URL, Transport: answers(func(r *http.Request) string {
		if r.URL.Hostname() != "localhost" {
			t.Errorf("asked %s", r.URL)
		}
		return `{"Items": [], "NextPageLink": "http://elsewhere.invalid/more"}`
	})}
	for region, want := range map[string]string{"eastus": "not followed", "../x' or '": "not the name of a region"} {
		if _, err := o.prices(t.Context(), region); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", region, err, want)
		}
	}
}
