package tui

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/joiner-aks/joiner/engine/view"
)

func gib(x float64) line { return text(plain, decimal(x)+"Gi") }

// priceColumn sorts what has no price last.
func priceColumn[T any](title, key string, drop int, get func(T) view.Price) column[T] {
	return column[T]{title: title, key: key, drop: drop, figure: true,
		cell: func(row T) line {
			if get(row) == 0 {
				return text(dim, "-")
			}
			return price(get(row))
		},
		compare: by(func(row T) float64 {
			if get(row) == 0 {
				return math.Inf(1)
			}
			return float64(get(row))
		})}
}

func sizeTable() *table[*view.Size] {
	type row = *view.Size
	name := func(s row) string { return s.Name }
	t := &table[row]{
		title: "SKUs", empty: "The catalogue has no sizes.", previewRows: 3,
		rows: func(v *view.View) []row { return pointers(v.Sizes) },
		id:   name, about: aboutSize,
		words: func(s row) string { return words(s.Name, s.Arch, unless(s.GPUs == 0, "gpu")) },
		fault: func(s row) bool { return len(s.Blocks) > 0 || s.Quota != nil && quotaLeft(s) < s.VCPUs },
		columns: []column[row]{
			nameColumn("NAME", 22, name),
			figureColumn("CPU", "C", 0, func(s row) int { return s.VCPUs }, number),
			figureColumn("MEM", "M", 0, func(s row) float64 { return s.MemoryGiB }, gib),
			figureColumn("GPU", "", 5, func(s row) int { return s.GPUs }, number),
			wordColumn("ARCH", 4, func(s row) string { return s.Arch }),
			priceColumn("ON-DEMAND", "P", 0, func(s row) view.Price { return s.OnDemand }),
			priceColumn("SPOT", "", 0, func(s row) view.Price { return s.Spot }),
			priceColumn("PER CPU", "", 6, func(s row) view.Price { return s.OnDemand / view.Price(max(1, s.VCPUs)) }),
			wordColumn("ZONES", 2, zones),
			{title: "QUOTA", key: "S", drop: 1, cell: availability, compare: by(quotaLeft)},
		},
	}
	t.sortBy("P")
	return t
}

func zones(s *view.Size) string {
	short := make([]string, len(s.Zones))
	for i, z := range s.Zones {
		short[i] = strings.TrimPrefix(shortZone(z), "zone ")
	}
	return strings.Join(short, ",")
}

func quotaLeft(s *view.Size) int {
	if s.Quota == nil {
		return math.MaxInt
	}
	return s.Quota.Limit - s.Quota.Used
}

func availability(s *view.Size) line {
	switch left := quotaLeft(s); {
	case len(s.Blocks) > 0:
		return text(bad, "✗ back-off")
	case s.Quota == nil:
		return text(dim, "unknown")
	case left < s.VCPUs:
		return textf(bad, "✗ %d left", left)
	default:
		return textf(plain, "%d left", left)
	}
}

func describeSize(s *view.Size, width int) (out []line) {
	for _, b := range s.Blocks {
		where := strings.TrimSpace(b.CapacityType + " " + b.Zone)
		out = append(out, prose("Back-off", bad, strings.TrimSpace(fmt.Sprintf("%s for %s more: %s", where, until(b.Until), b.Reason)), width)...)
	}
	cost := func(name string, p view.Price) line {
		if p == 0 {
			return nil
		}
		return spaced(capacity(name), price(p), text(dim, "("+monthly(p)+")"))
	}
	out = append(out, fact("Price", dotted(cost("on-demand", s.OnDemand), cost("spot", s.Spot)))...)
	if q := s.Quota; q != nil {
		out = append(out, fact("Quota", cat(limitGauge(view.Percent(int64(q.Used), int64(q.Limit)), 10), textf(dim, "  %d of %d vCPUs in %s", q.Used, q.Limit, q.Name)))...)
	}
	return slices.Concat(out,
		fact("Has", dotted(text(plain, view.Count(s.VCPUs, "vCPU")), gib(s.MemoryGiB), text(plain, unless(s.GPUs == 0, view.Count(s.GPUs, "GPU"))), text(plain, s.Arch))),
		prose("Zones", plain, strings.Join(s.Zones, ", "), width))
}

// candidateTable lists the sizes that a pod or a pool could and could not get.
func candidateTable(title string, candidates *[]view.Candidate) *table[*view.Candidate] {
	type row = *view.Candidate
	share := func(pct int) line { return text(plain, unless(pct == 0, fmt.Sprintf("%d%%", pct))) }
	return &table[row]{
		title: title,
		rows:  func(*view.View) []row { return pointers(*candidates) },
		id:    func(c row) string { return words(c.InstanceType, c.CapacityType, c.Zone) },
		words: func(c row) string { return words(c.InstanceType, c.CapacityType, c.Lost) },
		fault: func(c row) bool { return c.Lost != "" },
		about: func(c row) subject { return subject{ref: view.Ref{Type: view.SizeRef, Name: c.InstanceType}} },
		columns: []column[row]{
			nameColumn("SIZE", 20, func(c row) string { return c.InstanceType }),
			figureColumn("CPU", "C", 1, func(c row) int { return c.VCPUs }, number),
			figureColumn("MEM", "M", 2, func(c row) float64 { return c.MemoryGiB }, gib),
			wordColumn("TYPE", 3, func(c row) string { return c.CapacityType }),
			priceColumn("PRICE", "P", 0, func(c row) view.Price { return c.PricePerHour }),
			figureColumn("CPU USED", "", 4, func(c row) int { return c.CPUPercent }, share),
			figureColumn("MEM USED", "", 4, func(c row) int { return c.MemoryPercent }, share),
			proseColumn("VERDICT", 0, 40, func(c row) line {
				if c.Lost != "" {
					return text(dim, "✗ "+c.Lost)
				}
				if len(*candidates) > 0 && c == &(*candidates)[0] {
					return text(good, "✓ the first choice")
				}
				return text(plain, "✓ possible")
			}),
		},
	}
}
