// Package quiet stops Bubble Tea from querying the terminal as it is imported, which costs
// every command five seconds on a terminal that never answers.
//
// Go initialises the first package, by import path, whose imports are ready. This one
// imports only os and sorts before termenv, which Bubble Tea waits for, so it runs first.
package quiet

import "os"

var term, termSet = os.LookupEnv("TERM")

func init() { os.Setenv("TERM", "dumb") }

// Restore puts TERM back. Call it from the init of a package that imports Bubble Tea.
func Restore() {
	if termSet {
		os.Setenv("TERM", term)
	} else {
		os.Unsetenv("TERM")
	}
}
