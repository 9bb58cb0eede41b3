package azure

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// memo remembers slow answers by key. Callers that ask together share one load.
type memo[V any] struct {
	// log hears when a kept answer begins to stand in for a failed load.
	log *slog.Logger

	mu      sync.Mutex
	entries map[string]*memoEntry[V]
}

type memoEntry[V any] struct {
	// turn guards the rest. Unlike a mutex, a caller can give up waiting for it.
	turn  chan struct{}
	value V
	until time.Time
	stale bool
}

// memoRetry is how long the last good answer stands in after a failed load.
const memoRetry = 30 * time.Second

// get returns an answer younger than life. It fails only if there has never been one, or ctx ends.
func (m *memo[V]) get(ctx context.Context, key string, life time.Duration, load func() (V, error)) (value V, err error) {
	m.mu.Lock()
	if m.entries == nil {
		m.entries = map[string]*memoEntry[V]{}
	}
	e := m.entries[key]
	if e == nil {
		e = &memoEntry[V]{turn: make(chan struct{}, 1)}
		m.entries[key] = e
	}
	m.mu.Unlock()

	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if time.Now().Before(e.until) {
		return e.value, nil
	}
	switch value, err = load(); {
	case err == nil:
		e.value, e.until, e.stale = value, time.Now().Add(life), false
	case e.until.IsZero() || ctx.Err() != nil:
		return value, err
	default:
		if !e.stale {
			m.log.Warn("going on with the last good answer", "error", err)
		}
		e.until, e.stale = time.Now().Add(min(life, memoRetry)), true
	}
	return e.value, nil
}

func (m *memo[V]) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
