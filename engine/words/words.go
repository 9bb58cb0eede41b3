// Package words writes counts and lists the way all of joiner's messages do.
// It knows nothing of clusters or terminals.
package words

import (
	"strconv"
	"strings"
)

// Count gives "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Some lists the first few items and counts the rest: "a, b and 3 more".
func Some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return strings.Join(items[:most], ", ") + " and " + strconv.Itoa(len(items)-most) + " more"
}
