// Package timing owns the waits that the time package lacks.
package timing

import (
	"context"
	"time"
)

// Sleep waits for d or for the end of ctx, and returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}

// At returns a channel that fires at t, or never if t is zero.
func At(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}

// Earlier is the earlier of two times, of which zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Fourfold is the wait after the nth setback: first, then four times as long after each, up to most.
func Fourfold(first, most time.Duration, nth int) time.Duration {
	for ; nth > 1 && first < most; nth-- {
		first *= 4
	}
	return min(first, most)
}
