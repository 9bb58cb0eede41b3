package view

import (
	"strings"
	"unicode"

	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/words"
)

// Clean makes one line of untrusted text safe for a terminal: line breaks and tabs become
// spaces, and control and direction-changing characters become the replacement character.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r >= ' ' && r < 0x7f:
			return r
		case r == '\n' || r == '\t' || r == '\r' || r == '\u2028' || r == '\u2029':
			return ' '
		case obeyed(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func obeyed(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// CleanLines is Clean for text of several lines.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

// Count gives "1 node" or "2 nodes", as the engine's own messages do.
func Count(n int, noun string) string { return words.Count(n, noun) }

// Some lists the first few items and counts the rest.
func Some(items []string, most int) string { return words.Some(items, most) }

// Percent is part's share of whole, rounded as in a proposal.
func Percent(part, whole int64) int { return cluster.Percent(part, whole) }
