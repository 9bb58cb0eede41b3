// Package crash lets a console give the terminal back before a panic ends the process.
// Its groups pass a goroutine's panic through the handlers that client-go's goroutines run.
package crash

import (
	"sync"

	"golang.org/x/sync/errgroup"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// WaitGroup stands in for sync's.
type WaitGroup struct{ sync.WaitGroup }

// Go runs f in a new goroutine.
func (g *WaitGroup) Go(f func()) {
	g.WaitGroup.Go(func() {
		defer utilruntime.HandleCrash()
		f()
	})
}

// ErrGroup stands in for errgroup's Group.
type ErrGroup struct{ errgroup.Group }

// Go runs f in a new goroutine.
func (g *ErrGroup) Go(f func() error) {
	g.Group.Go(func() error {
		defer utilruntime.HandleCrash()
		return f()
	})
}
