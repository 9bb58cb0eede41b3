package tui

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/joiner-aks/joiner/engine/view"
)

// age is the time since t, as kubectl writes it.
func age(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return lapse(time.Since(t))
}

func lapse(d time.Duration) string { return duration.HumanDuration(max(0, d)) }

func until(t time.Time) string { return lapse(time.Until(t)) }

// clock gives the local time of day, and the date too once that could mislead.
func clock(t time.Time) string {
	if time.Since(t).Abs() > 20*time.Hour {
		return t.Local().Format("Jan 2 15:04")
	}
	return t.Local().Format(time.TimeOnly)
}

func number(n int) line { return text(plain, strconv.Itoa(n)) }

func cores(milli int64) string {
	if milli%1000 != 0 && milli < 1000 {
		return fmt.Sprintf("%dm", milli)
	}
	return decimal(float64(milli) / 1000)
}

func memory(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%dMi", bytes>>20)
	}
	return decimal(float64(bytes)/(1<<30)) + "Gi"
}

func decimal(x float64) string { return strconv.FormatFloat(math.Round(x*100)/100, 'f', -1, 64) }

func requests(r view.Resources) string {
	words := cores(r.MilliCPU) + " CPU, " + memory(r.Memory)
	for _, a := range r.Extended {
		words += fmt.Sprintf(", %d %s", a.Value, a.Name)
	}
	return words
}

// price never shows an unknown price as zero.
func price(p view.Price) line {
	if p == 0 {
		return text(dim, "unknown")
	}
	return text(plain, p.String())
}

func monthly(p view.Price) string {
	return fmt.Sprintf("$%.0f/month", math.Abs(float64(p))*view.HoursPerMonth)
}

// net is what a change adds to the hourly bill, and whether every price in it is known.
func net(c *view.Change) (delta view.Price, known bool) {
	known = true
	for _, l := range c.Launch {
		known = known && l.PricePerHour != 0
	}
	for _, n := range c.Remove {
		known = known && n.PricePerHour != 0
	}
	if len(c.Remove) > 0 {
		return -c.SavingPerHour.Round(), known
	}
	return c.PricePerHour.Round(), known
}

func costChange(c *view.Change) line {
	switch delta, known := net(c); {
	case !known:
		return text(dim, "unknown")
	case delta < 0:
		return text(good, delta.String())
	case delta > 0:
		return text(warn, "+"+delta.String())
	}
	return text(plain, "no change")
}

// priceNote says where the prices come from and how old they are.
func priceNote(b *view.Banner) line {
	if b.PriceSource == "" {
		return nil
	}
	note := "prices: " + b.PriceSource
	if date := b.PricesAsOf.Format(time.DateOnly); !b.PricesAsOf.IsZero() && !strings.Contains(note, date) {
		note += ", " + date
	}
	if b.Estimated {
		note += " (estimated)"
	}
	return text(dim, note)
}

func capacity(capacityType string) line {
	if capacityType == "spot" {
		return text(spot, capacityType)
	}
	return text(dim, capacityType)
}

// zone names the zone of a VM; Azure labels one without a zone 0.
func zone(label string) string {
	if label == "0" {
		return "no zone"
	}
	return label
}

// shortZone leaves out the region, which the banner gives.
func shortZone(label string) string {
	if i := strings.LastIndexByte(label, '-'); i >= 0 {
		return "zone " + label[i+1:]
	}
	return zone(label)
}

func offering(o view.Offering) line {
	return dotted(text(bold, cmp.Or(o.InstanceType, "size unknown")), capacity(o.CapacityType), text(dim, zone(o.Zone)))
}

func scope(s view.Scope) string {
	kind := cmp.Or(string(s.Kind), "everything")
	if s.Pool != "" {
		return kind + " in pool " + s.Pool
	}
	return kind
}

// bar fills width cells to a percentage, and shows anything above nothing.
func bar(s style, pct, width int) line {
	full := max(0, min(width, (pct*width+50)/100))
	if pct > 0 {
		full = max(full, 1)
	}
	return cat(repeat(s, "■", full), repeat(faint, "·", width-full))
}

// gauge is a bar of how full a node is, with its figure. Full is good: it is paid for.
func gauge(pct, width int) line {
	return cat(bar(accent, pct, width), textf(plain, " %3d%%", pct))
}

// limitGauge is a gauge of something that must not run out.
func limitGauge(pct, width int) line {
	s := accent
	if pct >= 100 {
		s = bad
	} else if pct >= 80 {
		s = warn
	}
	return cat(bar(s, pct, width), textf(plain, " %3d%%", pct))
}

// labelWidth fits the longest label of a fact.
const labelWidth = 10

func label(name string) line { return text(dim, name).fit(labelWidth) }

// fact is a labelled line of a description; there is none for an empty value.
func fact(name string, value line) []line {
	if len(value) == 0 {
		return nil
	}
	return []line{cat(label(name), value)}
}

// prose is a fact that may need several lines.
func prose(name string, s style, words string, width int) []line {
	if words == "" {
		return nil
	}
	return wrap(label(name), s, words, width)
}
