package tui

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// A filter is what was typed after /. The zero filter passes every row.
// Filters are compared with ==, so no field may be an interface.
type filter struct {
	source string
	invert bool
	// At most one of these is set. A literal is in lower case, and is many times quicker than a pattern.
	literal  string
	pattern  *regexp.Regexp
	selector *labels.Selector
}

func parseFilter(source string) (filter, error) {
	f := filter{source: source}
	rest, invert := strings.CutPrefix(strings.TrimSpace(source), "!")
	rest = strings.TrimSpace(rest)
	f.invert = invert && rest != ""
	var err error
	// Without the space, -l is a likely part of a name.
	if selector, ok := strings.CutPrefix(rest, "-l "); ok {
		f.selector = new(labels.Selector)
		if *f.selector, err = labels.Parse(selector); err != nil {
			return filter{}, fmt.Errorf("not a label selector: %w", err)
		}
	} else if regexp.QuoteMeta(rest) == rest {
		f.literal = strings.ToLower(rest)
	} else if f.pattern, err = regexp.Compile("(?im)" + rest); err != nil {
		return filter{}, fmt.Errorf("not a regular expression: %s", rest)
	}
	return f, nil
}

func (f *filter) empty() bool { return f.literal == "" && f.pattern == nil && f.selector == nil }

// passes judges a row by its labels, or by its words, which hold one field a line.
func (f *filter) passes(words string, set map[string]string) bool {
	switch {
	case f.selector != nil:
		return (*f.selector).Matches(labels.Set(set)) != f.invert
	case f.pattern != nil:
		return f.pattern.MatchString(words) != f.invert
	}
	return strings.Contains(strings.ToLower(words), f.literal) != f.invert
}

func words(fields ...string) string { return strings.Join(fields, "\n") }
