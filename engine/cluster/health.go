package cluster

import (
	"slices"
	"time"
)

// Standing says how far the data of one kind can be trusted.
type Standing int

// The standings.
const (
	Loading Standing = iota
	Live
	// Stale means that the watch is broken, so what is held may be out of date.
	Stale
	// Forbidden means that the user may not list the kind.
	Forbidden
	// Missing means that the API server does not serve the kind.
	Missing
)

// KindHealth is the standing of one kind, since when, and the error behind it.
type KindHealth struct {
	Resource string
	Standing Standing
	Since    time.Time
	Err      error
}

// Health holds every watched kind.
type Health []KindHealth

// Of returns the health of a resource such as "pods".
func (h Health) Of(resource string) KindHealth {
	return h[slices.IndexFunc(h, func(k KindHealth) bool { return k.Resource == resource })]
}

// With lists the kinds of one standing.
func (h Health) With(s Standing) Health {
	return slices.DeleteFunc(slices.Clone(h), func(k KindHealth) bool { return k.Standing != s })
}

// Settled reports whether every kind has been listed, or refused, or has failed.
func (h Health) Settled() bool { return len(h.With(Loading)) == 0 }

// Fresh reports whether it is safe to act. A kind that decisions rest on must be readable:
// without the PodDisruptionBudgets, say, a plan would look fine and be wrong.
func (h Health) Fresh() bool {
	return !slices.ContainsFunc(h, func(k KindHealth) bool {
		return k.Standing == Loading || k.Standing == Stale ||
			k.Standing == Forbidden && k.Resource != "leases" && k.Resource != "deployments" && k.Resource != "configmaps"
	})
}
