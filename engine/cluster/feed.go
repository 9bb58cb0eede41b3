package cluster

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/crash"
)

const (
	// pageSize bounds memory: each page is converted and dropped while the next one loads.
	pageSize = 500
	// watchFor makes every watch prove its credentials again now and then.
	watchFor = 5 * time.Minute
	// longestRetry follows an error; absentRetry a kind that is missing or forbidden.
	longestRetry = 5 * time.Second
	absentRetry  = 15 * time.Second
)

// feed is the list and watch of one kind. client-go's reflector would do, but it holds whole
// listings in memory and does not say when its data has gone stale.
type feed struct {
	kind      reflect.Type
	newObject func() client.Object
	newList   func() client.ObjectList
	options   []client.ListOption
	retry     chan struct{}
	// known is the generation of listing in which each object was last seen.
	known   map[key]int
	listing int

	// The Watcher's lock guards these.
	health        KindHealth
	seen, written uint64
}

func newFeed[O, L any](resource string, options ...client.ListOption) *feed {
	return &feed{
		kind:      reflect.TypeFor[*O](),
		newObject: func() client.Object { return any(new(O)).(client.Object) },
		newList:   func() client.ObjectList { return any(new(L)).(client.ObjectList) },
		options:   options, retry: make(chan struct{}, 1), known: map[key]int{},
		health: KindHealth{Resource: resource, Since: time.Now()},
	}
}

func (w *Watcher) follow(ctx context.Context, f *feed) {
	const shortestRetry = 100 * time.Millisecond
	delay := shortestRetry
	for {
		version, err := w.list(ctx, f)
		listed := time.Now()
		for err == nil && ctx.Err() == nil {
			began := time.Now()
			version, err = w.watch(ctx, f, version)
			if time.Since(began) >= time.Second {
				delay = shortestRetry
			} else if err == nil {
				err = errWatchClosed // which is how client-go reports a refused connection
			}
		}
		if ctx.Err() != nil {
			return
		}
		delay = min(2*delay, longestRetry)
		switch {
		case apierrors.IsResourceExpired(err) && time.Since(listed)+delay < time.Second:
			// A watch cache that has only just started is ahead of the listing, which is still fresh.
		case apierrors.IsNotFound(err):
			w.sweep(f, 0)
			w.stand(f, Missing, err)
			delay = absentRetry
		case apierrors.IsForbidden(err):
			w.stand(f, Forbidden, err)
			delay = absentRetry
		default:
			w.stand(f, Stale, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.retry:
		case <-time.After(delay):
		}
	}
}

var errWatchClosed = apierrors.NewServiceUnavailable("the watch was closed")

func (w *Watcher) stand(f *feed, s Standing, err error) {
	w.update(func() bool {
		changed := f.health.Standing != s
		if changed {
			f.health.Standing, f.health.Since = s, time.Now()
		}
		f.health.Err = err
		return changed
	})
}

func (w *Watcher) list(ctx context.Context, f *feed) (version string, err error) {
	f.listing++
	var converting crash.ErrGroup
	defer func() { _ = converting.Wait() }()
	for next := ""; ; {
		page := f.newList()
		pageCtx, cancel := context.WithTimeout(ctx, time.Minute)
		err := w.List(pageCtx, page, append(slices.Clip(f.options), client.Limit(pageSize), client.Continue(next))...)
		cancel()
		if err != nil {
			return "", err
		}
		if err := converting.Wait(); err != nil {
			return "", err
		}
		converting.Go(func() error {
			defer w.update(func() bool { return true })
			// Each item is copied out, or one kept object would pin its whole page.
			return meta.EachListItemWithAlloc(page, func(o runtime.Object) error {
				f.known[keyOf(o.(client.Object))] = f.listing
				w.State.Put(o.(client.Object))
				return nil
			})
		})
		if next, version = page.GetContinue(), page.GetResourceVersion(); next == "" {
			break
		}
	}
	if err := converting.Wait(); err != nil {
		return "", err
	}
	w.sweep(f, f.listing)
	if f.kind == reflect.TypeFor[*corev1.Pod]() {
		w.State.goLive()
	}
	w.advance(f, version, true)
	return version, nil
}

// sweep forgets the objects that the given listing did not hold.
func (w *Watcher) sweep(f *feed, listing int) {
	for k, seen := range f.known {
		if seen != listing {
			gone := f.newObject()
			gone.SetNamespace(k.namespace)
			gone.SetName(k.name)
			w.State.Remove(gone)
			delete(f.known, k)
		}
	}
}

func (w *Watcher) advance(f *feed, version string, changed bool) {
	n, _ := strconv.ParseUint(version, 10, 64)
	w.update(func() bool {
		awaited := f.seen < f.written
		f.seen = n
		return changed || awaited
	})
}

// watch applies events until the server ends the watch, and returns the version reached.
func (w *Watcher) watch(ctx context.Context, f *feed, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchFor+30*time.Second)
	defer cancel()
	raw := &metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchFor.Seconds()))}
	stream, err := w.Watch(ctx, f.newList(), append(slices.Clip(f.options), &client.ListOptions{Raw: raw})...)
	if err != nil {
		return version, err
	}
	defer stream.Stop()
	w.stand(f, Live, nil)
	for event := range stream.ResultChan() {
		obj, ok := event.Object.(client.Object)
		if !ok || event.Type == watch.Error {
			return version, apierrors.FromObject(event.Object)
		}
		version = obj.GetResourceVersion()
		changed := false
		switch event.Type {
		case watch.Added, watch.Modified:
			f.known[keyOf(obj)] = f.listing
			changed = w.State.set(obj, true)
		case watch.Deleted:
			delete(f.known, keyOf(obj))
			changed = w.State.set(obj, false)
		}
		w.advance(f, version, changed)
	}
	return version, nil
}
