package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestSKUsFiltersAndSorts(t *testing.T) {
	for args, want := range map[string]string{
		"Das_v6 --max-cpu 8":                                "D2as_v6 D4as_v6 D8as_v6",
		"--gpu --spot --min-memory 200 --sort price":        "NC24ads_A100_v4 NC64as_T4_v3",
		"--family e,l --arch arm64 --min-cpu 64":            "E64ps_v6 E96ps_v6",
		"d192s --zone westus2-2":                            "D192s_v6",
		"--family D --max-price 0.075 --sort price-per-cpu": "D2pls_v6 D2ps_v6",
	} {
		var got []string
		for _, s := range offlineJSON[skuList](t, "", strings.Fields("skus "+args)...).Sizes {
			got = append(got, strings.TrimPrefix(s.Name, "Standard_"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", args, got, want)
		}
	}
	for _, args := range []string{"--sort colour", "--arch x86", "--catalog absent.csv", "--region ?", "-o xml"} {
		if _, _, status := offline("", strings.Fields("skus "+args)...); status != 2 {
			t.Errorf("%s: status %d", args, status)
		}
	}
}

func TestSKUsReadsTheCSVThatItWrites(t *testing.T) {
	text, _, _ := offline("", "skus", "-o", "csv")
	path := filepath.Join(t.TempDir(), "catalog.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	builtin, read := offlineJSON[skuList](t, "", "skus"), offlineJSON[skuList](t, "", "skus", "--catalog", path)
	if !reflect.DeepEqual(builtin.Sizes, read.Sizes) || read.Prices.Source != path || builtin.Prices.AsOf == "" {
		t.Errorf("%d sizes from %v, %d from %v", len(builtin.Sizes), builtin.Prices, len(read.Sizes), read.Prices)
	}
}
