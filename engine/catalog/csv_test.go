package catalog

import (
	"encoding/csv"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func toCSV(t *testing.T, sizes []*Size) string {
	t.Helper()
	var out strings.Builder
	if err := WriteCSV(&out, sizes); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func fromCSV(t *testing.T, text, region string) *Catalog {
	t.Helper()
	c, err := ReadCSV(strings.NewReader(text), region)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCSVSurvivesSpreadsheets(t *testing.T) {
	want := Builtin("westus2").Sizes
	text := toCSV(t, want)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, variant := range map[string]string{
		"as written":      text,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"semicolons":      strings.ReplaceAll(text, ",", ";"),
		"decimal commas":  strings.NewReplacer(",", ";", ".", ",").Replace(text),
		"tabs":            strings.ReplaceAll(text, ",", "\t"),
		"UTF-16":          utf16,
		"TRUE":            strings.ReplaceAll(text, "true", "TRUE"),
		"spaces":          strings.ReplaceAll(text, ",", " , "),
		"empty rows":      strings.ReplaceAll(text, "\n", "\n,,,\n"),
		"extra column":    strings.ReplaceAll(text, "\n", ",remark\n"),
		"titled columns":  strings.Replace(text, "memory_gib", "Memory GiB", 1),
		"full zone names": strings.ReplaceAll(text, "1 2 3", "westus2-1 westus2-2 westus2-3"),
	} {
		if got := fromCSV(t, variant, "westus2").Sizes; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the sizes differ", name)
		}
	}
}

func TestCSVTakesAnotherCloud(t *testing.T) {
	c := fromCSV(t, "on_demand_usd,name,vcpus,memory_gib,zones\n$0.096,m5.large,2,8,us-west-2b us-west-2a\n", "us-west-2")
	s := c.Size("m5.large")
	if s == nil || s.OnDemand != 0.096 || s.Spot != 0 || s.Arch != "amd64" || s.MaxDataDisks != 4 || c.ZoneLabel(s.Zones[0]) != "us-west-2a" {
		t.Errorf("got %+v", s)
	}
}

func TestCSVWritesNoFormula(t *testing.T) {
	for _, family := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "'quoted"} {
		text := toCSV(t, []*Size{{Name: "a", QuotaFamily: family, VCPUs: 2, MemoryGiB: 4, Arch: "amd64"}})
		rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil || !slices.Contains(rows[1], "'"+family) {
			t.Errorf("%q was written as %q (%v)", family, text, err)
		}
		if got := fromCSV(t, text, "r").Sizes[0].QuotaFamily; got != family {
			t.Errorf("%q came back as %q", family, got)
		}
	}
}

func TestCSVErrorsNameTheLineAndTheCause(t *testing.T) {
	const header = "name,vcpus,memory_gib,on_demand_usd\n"
	for text, want := range map[string]string{
		"":                                      "holds no size",
		"name|vcpus|memory_gib|on_demand_usd\n": "separated by commas",
		"name;vcpus;memory_gib;on_demand_usd\na;2;1.024;0,5\n": "decimals with a comma",
		"name,vcpus,memory_gib\n":                              "lacks on_demand_usd",
		header + "a,2,4,\"0,096\"\n":                           `line 2: on_demand_usd is "0,096"`,
		header + "a,2,4,0,096\n":                               "line 2: has 5 cells",
		header + "a,2.5,4,1\n":                                 "whole number",
		header + "a,2,4,NaN\n":                                 `on_demand_usd is "NaN"`,
		header + "a,2,4,-1\n":                                  `on_demand_usd is "-1"`,
		header + "Total,64,256,3\n":                            "row of totals",
		"name,vcpus\ra,2\r":                                    "CR alone",
		header + "a,0,4,1\n":                                   "above 0",
		header + "a,2\n":                                       "line 2: has 2 cells",
		header + "a,2,4,1\na,2,4,2\n":                          "line 3: a is also on line 2",
		header + strings.Repeat("#", 17<<20):                   "limit of 16 MiB",
	} {
		if _, err := ReadCSV(strings.NewReader(text), "r"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}
