package manifest

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

var index = regexp.MustCompile(`\[\d+\]`)

// suggest says what an unknown field of type t was likely meant to be: a misspelt sibling, or
// the nearest field of that name elsewhere. It is empty, or continues a sentence.
func suggest(t reflect.Type, path string) string {
	parent, name := splitPath(index.ReplaceAllString(path, "[]"))
	var siblings, homes []string
	walkFields(t, "", func(at, field string) {
		if at == parent {
			siblings = append(siblings, field)
		} else if field == name && !strings.HasPrefix(at, "status") {
			homes = append(homes, at)
		}
	})
	// The nearest home is the fewest levels up and down.
	steps := func(home string) int {
		a, b := strings.FieldsFunc(parent, isDot), strings.FieldsFunc(home, isDot)
		for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		return 2*len(a) + len(b)
	}
	spelt := closest(name, siblings)
	switch {
	case spelt != "" && (len(homes) == 0 || len(name) > 5):
		return "; did you mean " + spelt + "?"
	case len(homes) == 0:
		return ""
	}
	home := slices.MinFunc(homes, func(a, b string) int { return cmp.Compare(steps(a), steps(b)) })
	if list, ok := strings.CutSuffix(home, "[]"); ok {
		return "; it belongs inside an item of " + list
	}
	return "; it belongs in " + cmp.Or(home, "the top level")
}

func isDot(r rune) bool { return r == '.' }

func splitPath(path string) (parent, name string) {
	i := strings.LastIndex(path, ".")
	return path[:max(i, 0)], path[i+1:]
}

// walkFields visits each JSON field under t with the path of its parent.
func walkFields(t reflect.Type, at string, visit func(parent, field string)) {
	switch t.Kind() {
	case reflect.Pointer:
		walkFields(t.Elem(), at, visit)
	case reflect.Slice:
		walkFields(t.Elem(), at+"[]", visit)
	case reflect.Struct:
		for f := range t.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if name == "" && f.Anonymous {
				walkFields(f.Type, at, visit)
			} else if name != "" && name != "-" {
				visit(at, name)
				walkFields(f.Type, strings.TrimPrefix(at+"."+name, "."), visit)
			}
		}
	}
}

// closest returns the candidate that word is a slip of the fingers for, or nothing.
func closest(word string, candidates []string) (best string) {
	limit := min(2, len(word)/3) + 1
	for _, c := range candidates {
		if len(word) < len(c)+limit {
			if d := editDistance(strings.ToLower(word), strings.ToLower(c)); d < limit {
				best, limit = c, d
			}
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
