package tui

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/joiner-aks/joiner/engine/view"
)

var levels = strings.Split("▁▂▃▄▅▆▇█", "")

// plot stretches values, oldest first, over the width, and their range over the height: as a
// line, or as a sparkline in a single row. Values that share a column show their peak.
func plot(s style, values []float64, width, height int) []line {
	out := make([]line, height)
	if len(values) == 0 {
		return out
	}
	steps := height - 1
	if height == 1 {
		steps = len(levels) - 1
	}
	low, high := slices.Min(values), slices.Max(values)
	columns := make([]int, width)
	for i, value := range values {
		level := 0
		if high > low {
			level = int(math.Round((value - low) / (high - low) * float64(steps)))
		} else if high > 0 {
			level = steps / 2 // steady, which must not look like nothing
		}
		from := i * width / len(values)
		for c := from; c < max(from+1, (i+1)*width/len(values)); c++ {
			columns[c] = max(columns[c], level)
		}
	}
	for c, level := range columns {
		for row := range out {
			cell := levels[min(level, len(levels)-1)]
			if height > 1 {
				cell = stroke(columns[max(0, c-1)], level, height-1-row)
			}
			out[row] = append(out[row], span{cell, 1, s})
		}
	}
	return out
}

// stroke is the part at level y of a line that steps from one level to another.
func stroke(from, to, y int) string {
	switch {
	case y < min(from, to) || y > max(from, to):
		return " "
	case from == to:
		return "─"
	case y == from && from < to:
		return "╯"
	case y == from:
		return "╮"
	case y == to && from < to:
		return "╭"
	case y == to:
		return "╰"
	}
	return "│"
}

// trends plots pending pods, nodes and cost side by side, each headed by its range.
func trends(v *view.View, width, height int) []line {
	each := (width - 4) / 3
	draw := func(title string, s style, width int, value func(view.Sample) float64, format func(low, high float64) string) []line {
		values := make([]float64, len(v.Samples))
		for i, sample := range v.Samples {
			values[i] = value(sample)
		}
		var note line
		if len(values) > 0 {
			note = text(dim, format(slices.Min(values), slices.Max(values)))
			if width > 36 {
				note = cat(note, text(dim, " · last "+age(v.Samples[0].At)))
			}
		}
		return append([]line{rule(text(plain, title), note, width)}, plot(s, values, width, height)...)
	}
	between := func(low, high float64) string { return decimal(low) + unless(low == high, "–"+decimal(high)) }
	dollars := func(low, high float64) string {
		digits := 2
		if high >= 10 {
			digits = 0
		}
		from, to := strconv.FormatFloat(low, 'f', digits, 64), strconv.FormatFloat(high, 'f', digits, 64)
		return "$" + from + unless(from == to, "–"+to) + "/h"
	}
	pending := draw("Pending", warn, each, func(s view.Sample) float64 { return float64(s.Pending) }, between)
	nodes := draw("Nodes", accent, each, func(s view.Sample) float64 { return float64(s.Nodes) }, between)
	cost := draw("Cost", good, width-2*each-4, func(s view.Sample) float64 { return float64(s.CostPerHour.Round()) }, dollars)
	return beside(beside(pending, each+2, nodes), 2*each+4, cost)
}
