package cluster

import (
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// table holds the objects of one kind, and sorts them again only after a change.
type table[T client.Object] struct {
	byKey  map[key]T
	sorted Objects[T]
	dirty  bool
}

func (t *table[T]) set(obj T, present bool) {
	if t.byKey == nil {
		t.byKey = map[key]T{}
	}
	if present {
		t.byKey[keyOf(obj)] = obj
	} else {
		delete(t.byKey, keyOf(obj))
	}
	t.dirty = true
}

func (t *table[T]) list() Objects[T] {
	if t.dirty {
		t.sorted = slices.SortedFunc(maps.Values(t.byKey), func(a, b T) int { return keyOf(a).compare(keyOf(b)) })
		t.dirty = false
	}
	return t.sorted
}
