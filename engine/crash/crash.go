// Package crash lets a console give the terminal back before a panic ends the process.
package crash

import (
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Go is wg.Go whose panic first runs the handlers that client-go's goroutines run.
func Go(wg *sync.WaitGroup, f func()) {
	wg.Go(func() {
		defer utilruntime.HandleCrash()
		f()
	})
}
