package catalog

import (
	"slices"
	"sync"
	"time"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// Store holds the newest Catalog. It is safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	current *Catalog
	changed chan struct{}
}

// NewStore starts from c.
func NewStore(c *Catalog) *Store { return &Store{current: c, changed: make(chan struct{})} }

// Get returns the newest Catalog: the same pointer until something changes.
func (s *Store) Get() *Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Changed returns a channel that closes at the next change.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Update publishes what edit makes of a shallow copy. It must replace slices and maps, not change them.
func (s *Store) Update(edit func(*Catalog)) {
	s.swap(func(c *Catalog) *Catalog {
		next := *c
		edit(&next)
		return &next
	})
}

// Block adds back-offs and drops those that have ended.
func (s *Store) Block(blocks ...Block) {
	s.Update(func(c *Catalog) { c.Blocks = lasting(time.Now(), c.Blocks, blocks) })
}

func lasting(now time.Time, old, added []Block) []Block {
	return slices.DeleteFunc(slices.Concat(old, added), func(b Block) bool { return !now.Before(b.Until) })
}

// Recall takes over what a leader has shared in snap. See Catalog.Recall.
func (s *Store) Recall(snap *cluster.Snapshot, ownQuota bool) {
	s.swap(func(c *Catalog) *Catalog { return c.Recall(snap, time.Now(), ownQuota) })
}

// Learn records what the nodes of snap report, and returns the newest Catalog.
func (s *Store) Learn(snap *cluster.Snapshot) *Catalog {
	return s.swap(func(c *Catalog) *Catalog { return c.Learn(snap) })
}

func (s *Store) swap(next func(*Catalog) *Catalog) *Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := next(s.current); c != s.current {
		s.current = c
		close(s.changed)
		s.changed = make(chan struct{})
	}
	return s.current
}
