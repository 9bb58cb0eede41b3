package cluster

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// feedOf returns the feed that sees every write to obj's kind, or nil. A filtered watch may miss one.
func (w *Watcher) feedOf(obj client.Object) *feed {
	if i := slices.IndexFunc(w.feeds, func(f *feed) bool { return len(f.options) == 0 && f.kind == reflect.TypeOf(obj) }); i >= 0 {
		return w.feeds[i]
	}
	return nil
}

// wrote notes the version that a write returned, for Current to wait for.
func (w *Watcher) wrote(obj client.Object, err error) error {
	if f := w.feedOf(obj); f != nil && err == nil {
		version, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
		missing := false
		w.update(func() bool {
			f.written, missing = max(f.written, version), f.health.Standing == Missing
			return false
		})
		if missing {
			w.Recheck() // the write shows that its CRD has come
		}
	}
	return err
}

// Create creates obj.
func (w *Watcher) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return w.wrote(obj, w.WithWatch.Create(ctx, obj, opts...))
}

// Update replaces obj.
func (w *Watcher) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return w.wrote(obj, w.WithWatch.Update(ctx, obj, opts...))
}

// Patch patches obj.
func (w *Watcher) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return w.wrote(obj, w.WithWatch.Patch(ctx, obj, patch, opts...))
}

// Delete deletes obj. The reply has no version, and may get lost, so an object that a finalizer or
// a grace period keeps is read back. One that went at once may still be in the next Snapshot.
func (w *Watcher) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	err := w.WithWatch.Delete(ctx, obj, opts...)
	if f := w.feedOf(obj); f != nil {
		kept := f.newObject()
		_ = w.wrote(kept, w.Get(ctx, client.ObjectKeyFromObject(obj), kept)) // this changes nothing about the deletion
	}
	return err
}

// Status writes the status subresource.
func (w *Watcher) Status() client.SubResourceWriter { return statusWriter{w.WithWatch.Status(), w} }

type statusWriter struct {
	client.SubResourceWriter
	watcher *Watcher
}

func (s statusWriter) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	return s.watcher.wrote(obj, s.SubResourceWriter.Update(ctx, obj, opts...))
}

func (s statusWriter) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.watcher.wrote(obj, s.SubResourceWriter.Patch(ctx, obj, patch, opts...))
}

// Edit patches what change does to a copy of obj, and returns the result. Fields that joiner
// does not know survive. It fails with a Conflict if the object has changed since obj was read.
func Edit[T client.Object](ctx context.Context, c client.Client, obj T, change func(T)) (T, error) {
	return edit(obj, change, func(next T, patch client.Patch) error { return c.Patch(ctx, next, patch) })
}

// EditStatus is Edit for the status subresource.
func EditStatus[T client.Object](ctx context.Context, c client.Client, obj T, change func(T)) (T, error) {
	return edit(obj, change, func(next T, patch client.Patch) error { return c.Status().Patch(ctx, next, patch) })
}

func edit[T client.Object](obj T, change func(T), send func(T, client.Patch) error) (T, error) {
	next := obj.DeepCopyObject().(T)
	change(next)
	if reflect.DeepEqual(obj, next) {
		return obj, nil
	}
	base := obj
	if had := obj.GetAnnotations(); len(next.GetAnnotations()) == 0 && len(had) > 0 && had[corev1.LastAppliedConfigAnnotation] == "" {
		// The patch would drop the whole map, and with it kubectl's annotation, which the State has trimmed.
		kept := map[string]string{corev1.LastAppliedConfigAnnotation: ""}
		base = obj.DeepCopyObject().(T)
		maps.Copy(base.GetAnnotations(), kept)
		next.SetAnnotations(kept)
	}
	if err := send(next, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})); err != nil {
		return obj, err
	}
	return next, nil
}
