package disrupt

import (
	"fmt"
	"slices"
	"time"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/words"
)

// stamp writes a time in full: a countdown would change the text, and so cause a write, on every pass.
func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// few lists the first three items and counts the rest.
func few(items []string) string { return words.Some(items, 3) }

// tally gives "2 × a, 1 × b" for a, b, a.
func tally(items []string) string {
	counts := map[string]int{}
	for _, item := range items {
		counts[item]++
	}
	kinds := distinct(items)
	for i, item := range kinds {
		kinds[i] = fmt.Sprintf("%d × %s", counts[item], item)
	}
	return few(kinds)
}

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func names(nodes []*cluster.Node) (out []string) {
	for _, n := range nodes {
		out = append(out, n.Name)
	}
	return out
}
