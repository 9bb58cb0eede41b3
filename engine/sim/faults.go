package sim

import (
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Request describes an API request in the terms of RBAC. Resource is empty for
// discovery and /version.
type Request struct {
	User string
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb                         string
	Group, Resource, Subresource string
	// Name is empty in a create, whose name is in the body.
	Namespace, Name string
	DryRun          bool
}

// IsWrite reports whether the request asks to change stored objects.
func (r Request) IsWrite() bool {
	switch r.Verb {
	case "get", "list", "watch":
		return false
	}
	return !r.DryRun && !r.isReview()
}

func (r Request) isReview() bool {
	return r.Resource == "selfsubjectreviews" || r.Resource == "selfsubjectaccessreviews"
}

// A Hook fails a request by returning an error. The client sees one from
// k8s.io/apimachinery/pkg/api/errors as the server's answer, and any other as
// a broken connection. Hooks run concurrently and unlocked, so they may sleep
// or call the cluster.
type Hook func(Request) error

type stage int

const (
	authorizing stage = iota
	beforeServing
	afterServing
	stages
)

type faults struct {
	mu     sync.Mutex
	hooks  [stages][]*Hook
	writes map[string]int
	broken chan struct{}
}

func (f *faults) init() {
	f.writes = map[string]int{}
	f.broken = make(chan struct{})
}

// Intercept calls hook before each request is served, until remove is called.
func (c *Cluster) Intercept(hook Hook) (remove func()) { return c.faults.add(beforeServing, hook) }

// InterceptReply calls hook after each request that succeeded. An error leaves
// the write done and its author unaware, as a lost reply does.
func (c *Cluster) InterceptReply(hook Hook) (remove func()) { return c.faults.add(afterServing, hook) }

// Deny stands in for RBAC: the requests that denied picks get 403, and
// SelfSubjectAccessReviews say so. Anyone may use discovery and the reviews.
func (c *Cluster) Deny(denied func(Request) bool) (remove func()) {
	return c.faults.add(authorizing, func(r Request) error {
		if r.Resource == "" || r.isReview() || !denied(r) {
			return nil
		}
		return apierrors.NewForbidden(schema.GroupResource{Group: r.Group, Resource: r.Resource}, r.Name,
			errors.New(`User "`+r.User+`" cannot `+r.Verb+` resource "`+r.Resource+`"`))
	})
}

// BreakWatches cuts every open watch, as a restart of the API server would.
func (c *Cluster) BreakWatches() {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	close(c.faults.broken)
	c.faults.broken = make(chan struct{})
}

// Compact forgets past changes and unfinished paged lists, so that a client
// which is behind gets 410 Gone.
func (c *Cluster) Compact() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.kinds {
		k.history.forget(len(k.history.changes))
	}
	clear(c.listings)
}

// Writes returns how many writes user has sent, whether or not they succeeded.
func (c *Cluster) Writes(user string) int {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	return c.faults.writes[user]
}

func (f *faults) add(s stage, hook Hook) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hooks[s] = append(f.hooks[s], &hook)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.hooks[s] = slices.DeleteFunc(slices.Clone(f.hooks[s]), func(h *Hook) bool { return h == &hook })
	}
}

func (f *faults) check(s stage, r Request) error {
	f.mu.Lock()
	hooks := f.hooks[s]
	f.mu.Unlock()
	for _, hook := range hooks {
		if err := (*hook)(r); err != nil {
			return err
		}
	}
	return nil
}

func (f *faults) count(r Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.IsWrite() {
		f.writes[r.User]++
	}
}

func (f *faults) nextBreak() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.broken
}
