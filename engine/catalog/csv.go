package catalog

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/joiner-aks/joiner/engine/apis"
)

// maxCSVBytes is some 200 times the largest region's catalogue.
const maxCSVBytes = 16 << 20

// column ties a CSV column to a field of Size.
type column struct {
	name     string
	required bool
	read     func(*Size, string) error
	write    func(*Size) string
}

var columns = []column{
	text("name", true, func(s *Size) *string { return &s.Name }),
	text("quota_family", false, func(s *Size) *string { return &s.QuotaFamily }),
	number("vcpus", true, func(s *Size) *int { return &s.VCPUs }),
	number("memory_gib", true, func(s *Size) *float64 { return &s.MemoryGiB }),
	number("gpus", false, func(s *Size) *int { return &s.GPUs }),
	{"arch", false, readArch, func(s *Size) string { return s.Arch }},
	flag("premium_io", func(s *Size) *bool { return &s.PremiumIO }),
	flag("accelerated_networking", func(s *Size) *bool { return &s.AcceleratedNetworking }),
	flag("encryption_at_host", func(s *Size) *bool { return &s.EncryptionAtHost }),
	number("max_data_disks", false, func(s *Size) *int { return &s.MaxDataDisks }),
	{"zones", false, readZones, func(s *Size) string { return escape(strings.Join(s.Zones, " ")) }},
	price("on_demand_usd", true, func(s *Size) *apis.Price { return &s.OnDemand }),
	price("spot_usd", false, func(s *Size) *apis.Price { return &s.Spot }),
}

func text(name string, required bool, field func(*Size) *string) column {
	return column{name, required,
		func(s *Size, cell string) error { *field(s) = cell; return nil },
		func(s *Size) string { return escape(*field(s)) }}
}

// escape keeps a spreadsheet from running a cell as a formula. ReadCSV takes the mark off again.
func escape(cell string) string {
	if cell != "" && strings.ContainsRune("=+-@\t\r\n '", rune(cell[0])) {
		return "'" + cell
	}
	return cell
}

// maxNumber is above any size's cores, GiB or price, and keeps their products within an int64.
const maxNumber = 1e6

func number[T int | float64 | apis.Price](name string, required bool, field func(*Size) *T) column {
	return column{name, required,
		func(s *Size, cell string) error {
			v, err := strconv.ParseFloat(cell, 64)
			if err != nil || !(v >= 0 && v <= maxNumber) {
				return errors.New("write a number from 0 to 1000000, with a decimal point and no separator of thousands")
			}
			if *field(s) = T(v); float64(*field(s)) != v {
				return errors.New("write a whole number")
			}
			return nil
		},
		func(s *Size) string { return strconv.FormatFloat(float64(*field(s)), 'f', -1, 64) }}
}

// price is a number that may have a dollar sign, and is empty where there is no offer.
func price(name string, required bool, field func(*Size) *apis.Price) column {
	c := number(name, required, field)
	return column{name, required,
		func(s *Size, cell string) error { return c.read(s, strings.TrimPrefix(cell, "$")) },
		func(s *Size) string {
			if *field(s) == 0 {
				return ""
			}
			return c.write(s)
		}}
}

func flag(name string, field func(*Size) *bool) column {
	return column{name, false,
		func(s *Size, cell string) (err error) {
			if *field(s), err = strconv.ParseBool(cell); err != nil {
				return errors.New("write true or false")
			}
			return nil
		},
		func(s *Size) string { return strconv.FormatBool(*field(s)) }}
}

func readArch(s *Size, cell string) error {
	if s.Arch = strings.ToLower(cell); s.Arch != "amd64" && s.Arch != "arm64" {
		return errors.New("write amd64 or arm64")
	}
	return nil
}

func isLabelValue(s string) bool { return s != "" && len(validation.IsValidLabelValue(s)) == 0 }

func readZones(s *Size, cell string) error {
	s.Zones = slices.Compact(slices.Sorted(strings.FieldsFuncSeq(cell, func(r rune) bool { return strings.ContainsRune(" ,;\u00a0", r) })))
	if slices.ContainsFunc(s.Zones, func(zone string) bool { return !isLabelValue(zone) }) {
		return errors.New("write zones such as 1 2 3, or their full names")
	}
	return nil
}

// WriteCSV writes sizes in the form that ReadCSV reads.
func WriteCSV(w io.Writer, sizes []*Size) error {
	rows := make([][]string, 1+len(sizes))
	for _, c := range columns {
		rows[0] = append(rows[0], c.name)
		for i, s := range sizes {
			rows[i+1] = append(rows[i+1], c.write(s))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

var (
	firstSeparator = regexp.MustCompile(`(?m)^[^#\n][^,;\t\n]*([,;\t])`)
	commaNumber    = regexp.MustCompile(`;[ "$]*0,\d`)
	numeral        = regexp.MustCompile(`^\$?[\d.,]+$`)
)

// ReadCSV reads a catalogue, of Azure's sizes or another cloud's. Columns are found by name.
// Zones are numbers within region, or full names. The caller sets Source.
func ReadCSV(r io.Reader, region string) (*Catalog, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxCSVBytes+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxCSVBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxCSVBytes>>20)
	}
	rows := csv.NewReader(bytes.NewReader(data))
	if m := firstSeparator.FindSubmatch(data); m != nil {
		rows.Comma = rune(m[1][0])
	}
	rows.FieldsPerRecord, rows.TrimLeadingSpace, rows.Comment = -1, rows.Comma != '\t', '#'
	// Spreadsheets separate by semicolons where the comma is the decimal mark.
	decimalComma := rows.Comma == ';' && commaNumber.Match(data)
	var header []string
	var sizes []*Size
	lines := map[string]int{}
	for {
		row, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF) && len(sizes) == 0:
			return nil, errors.New("holds no size; `joiner skus -o csv` shows the form")
		case errors.Is(err, io.EOF):
			return New(region, sizes), nil
		case err != nil:
			return nil, fmt.Errorf("not a CSV file: %w", err)
		case strings.TrimSpace(strings.Join(row, "")) == "":
			continue
		}
		line, _ := rows.FieldPos(0)
		if header == nil {
			header, err = readHeader(row)
		} else {
			s := &Size{Arch: "amd64", MaxDataDisks: -1}
			if err = s.readRow(header, row, region, decimalComma); err == nil && lines[s.Name] > 0 {
				err = fmt.Errorf("%s is also on line %d; keep one", s.Name, lines[s.Name])
			}
			sizes, lines[s.Name] = append(sizes, s), line
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func readHeader(row []string) ([]string, error) {
	for i, cell := range row {
		if strings.Contains(cell, "\r") {
			return nil, errors.New("the lines end in CR alone; save the file as CSV UTF-8, not as Macintosh CSV")
		}
		row[i] = strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(cell, "-", " "))), "_")
	}
	if strings.ContainsAny(row[0], ";|") || len(row) == 1 {
		return nil, errors.New("the first row must name the columns, separated by commas; save the file as comma-separated CSV")
	}
	for _, c := range columns {
		i := slices.Index(row, c.name)
		if i < 0 && c.required {
			return nil, fmt.Errorf("the first row must name the columns, and lacks %s; `joiner skus -o csv` shows the form", c.name)
		}
		if i >= 0 && slices.Contains(row[i+1:], c.name) {
			return nil, fmt.Errorf("column %s stands twice", c.name)
		}
	}
	return row, nil
}

func (s *Size) readRow(header, row []string, region string, decimalComma bool) error {
	if len(row) > len(header) && strings.TrimSpace(strings.Join(row[len(header):], "")) != "" {
		return fmt.Errorf("has %d cells for %d columns; a number takes a decimal point, not a comma", len(row), len(header))
	}
	for _, c := range columns {
		i := slices.Index(header, c.name)
		if i >= len(row) && i < len(header)-1 {
			return fmt.Errorf("has %d cells for %d columns", len(row), len(header))
		}
		if i < 0 || i >= len(row) {
			continue
		}
		if cell := strings.TrimPrefix(strings.TrimSpace(row[i]), "'"); cell != "" {
			if decimalComma && c.name != "zones" && numeral.MatchString(cell) {
				if strings.Contains(cell, ".") {
					return fmt.Errorf("%s is %q in a file that writes decimals with a comma; use one mark, and no separator of thousands", c.name, cell)
				}
				cell = strings.Replace(cell, ",", ".", 1)
			}
			if err := c.read(s, cell); err != nil {
				return fmt.Errorf("%s is %q: %w", c.name, cell, err)
			}
		}
	}
	if !isLabelValue(s.Name) {
		return fmt.Errorf("name is %q: write a size such as Standard_D4s_v5", s.Name)
	}
	if strings.EqualFold(s.Name, "total") {
		return errors.New("a row of totals would be read as one huge size; remove it")
	}
	if s.VCPUs == 0 || s.MemoryGiB == 0 {
		return fmt.Errorf("%s needs vcpus and memory_gib above 0", s.Name)
	}
	for i, zone := range s.Zones {
		if number, ok := strings.CutPrefix(zone, region+"-"); ok && isARMZone(number) {
			s.Zones[i] = number
		}
	}
	if s.MaxDataDisks < 0 {
		s.MaxDataDisks = min(2*s.VCPUs, 32) // as in most series
	}
	s.Retiring = Retiring(s.Name)
	return nil
}
