// Package soak holds only tests. Each seed runs the whole engine in the sandbox through days of
// simulated time, with workloads, operators and faults chosen at random, while an auditor that
// shares no logic with the engine judges every write.
//
// SEEDS=n runs the first n seeds. SEED=n runs one, and prints its whole timeline.
// A seed fixes the cluster and the script, but not the order in which Go runs goroutines, so a
// rare failure may need -count to show again.
package soak
