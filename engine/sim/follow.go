package sim

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// source is the part of a client-go resource client that lists and watches.
type source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow calls see for each selected object, and again whenever it changes,
// until ctx ends. Unlike an informer it never holds more than a page of them.
func follow[T, List runtime.Object](ctx context.Context, from source[List], fieldSelector string, example T, see func(obj T, gone bool)) {
	store := relay[T](see)
	cache.NewReflector(pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = fieldSelector
			page, err := from.List(ctx, options)
			if err != nil {
				return nil, err
			}
			if err := meta.EachListItemWithAlloc(page, func(obj runtime.Object) error { return store.Add(obj) }); err != nil {
				return nil, err
			}
			return page, meta.SetList(page, nil)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fieldSelector
			return from.Watch(ctx, options)
		},
	}}, example, store, 0).RunWithContext(ctx)
}

// pagedOnly keeps a reflector from streaming its first list, all of which it would gather in memory.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

// relay is a reflector's store that passes everything on.
type relay[T runtime.Object] func(obj T, gone bool)

func (see relay[T]) Add(obj any) error {
	see(obj.(T), false)
	return nil
}

func (see relay[T]) Update(obj any) error { return see.Add(obj) }

func (see relay[T]) Delete(obj any) error {
	see(obj.(T), true)
	return nil
}

// Replace gets an empty list: follow has passed on each page already.
func (relay[T]) Replace([]any, string) error { return nil }

func (relay[T]) Resync() error { return nil }
