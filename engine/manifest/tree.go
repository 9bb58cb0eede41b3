package manifest

import (
	"strings"

	"github.com/go-json-experiment/json"
	kjson "sigs.k8s.io/json"
)

// tree is an object as untyped JSON. Upgrades work on it because they must keep what the user
// wrote, and what the user left out, which typed objects cannot tell from their zero values.
type tree = map[string]any

func (d *document) tree() (fields tree) {
	// Unlike the other decoders, this one keeps whole numbers as int64, so none loses digits.
	_ = kjson.UnmarshalCaseSensitivePreserveInts(d.data, &fields) // it is an object; a number out of range fails again when decoded
	return fields
}

func (d *document) setTree(fields tree) {
	d.data, _ = json.Marshal(fields, json.Deterministic(true), lenient) // a tree holds only what JSON can
	d.APIVersion, _ = fields["apiVersion"].(string)
	d.Kind, _ = fields["kind"].(string)
}

// at returns the mapping at a dotted path, making it where there is none. Where something else
// is in the way it returns a detached mapping, and leaves the complaint to the decoder.
func at(t tree, path string) tree {
	for key := range strings.SplitSeq(path, ".") {
		if t[key] == nil {
			t[key] = tree{}
		}
		next, ok := t[key].(tree)
		if !ok {
			return tree{}
		}
		t = next
	}
	return t
}

// move takes a value out of from, and puts it under key in the mapping at path.
func move(from tree, name string, root tree, path, key string) {
	value := from[name]
	delete(from, name)
	if value != nil {
		at(root, path)[key] = value
	}
}

// fallback sets a key that is unset, and reports whether it was.
func fallback(t tree, key string, value any) bool {
	unset := t[key] == nil
	if unset {
		t[key] = value
	}
	return unset
}
