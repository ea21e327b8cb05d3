package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"leadline/lib/base/loop"
)

// Collection is a clientset's interface for one kind, whose lists are of type L.
type Collection[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Mirror is a copy of a Collection of objects of type T, which a watch keeps current.
type Mirror[T runtime.Object] struct {
	store cache.Store
	// whole is closed once the store holds the first list.
	whole <-chan struct{}
}

// Selection is what a Mirror holds, and whom it tells.
type Selection[T runtime.Object] struct {
	Labels, Fields string
	// Trim, if set, returns what to keep of an object, under the same name.
	Trim    func(T) T
	Changed chan<- struct{}
	// Seen, if set, is given each object that is new or has changed, and Gone the name of each that has left.
	Seen func(T)
	Gone func(name string)
}

// Follow mirrors a collection until ctx ends. It returns once the mirror is whole, or with ctx's error.
func Follow[T, L runtime.Object](ctx context.Context, from Collection[L], want Selection[T]) (Mirror[T], error) {
	mirror := startMirror(ctx, from, want)
	select {
	case <-mirror.whole:
	case <-ctx.Done():
	}
	return mirror, ctx.Err()
}

func startMirror[T, L runtime.Object](ctx context.Context, from Collection[L], want Selection[T]) Mirror[T] {
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = want.Labels, want.Fields
		return options
	}
	seen := func(object any) {
		if typed, ok := object.(T); ok && want.Seen != nil {
			want.Seen(typed)
		}
		loop.Nudge(want.Changed)
	}
	gone := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil && want.Gone != nil {
			want.Gone(name.Name)
		}
		loop.Nudge(want.Changed)
	}
	var kind T
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: listFirst{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return from.List(ctx, selected(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return from.Watch(ctx, selected(options))
			},
		}},
		ObjectType: kind,
		Transform: func(object any) (any, error) {
			if typed, ok := object.(T); ok && want.Trim != nil {
				return want.Trim(typed), nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, now any) { seen(now) }, DeleteFunc: gone},
	})
	go informer.RunWithContext(ctx)
	return Mirror[T]{store, informer.HasSyncedChecker().Done()}
}

// WithoutManagers is the least Trim: it drops the record of who wrote each field, which is often most of an object.
func WithoutManagers[T metav1.Object](object T) T {
	object.SetManagedFields(nil)
	return object
}

// listFirst has an informer begin with a list. Not every API server can stream one, and to do so it needs etcd.
type listFirst struct{ *cache.ListWatch }

func (listFirst) IsWatchListSemanticsUnSupported() bool { return true }

// All returns the objects in no order. The caller must not change them.
func (m Mirror[T]) All() (objects []T) {
	for _, object := range m.store.List() {
		if typed, ok := object.(T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// Get returns one object, and whether it exists.
func (m Mirror[T]) Get(namespace, name string) (T, bool) {
	object, _, _ := m.store.GetByKey(cache.NewObjectName(namespace, name).String())
	typed, found := object.(T)
	return typed, found
}
