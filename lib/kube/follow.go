package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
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
}

// Selection is what a Mirror holds, and whom it tells.
type Selection[T runtime.Object] struct {
	Labels, Fields string
	// Trim, if set, returns what to keep of an object, under the same name.
	Trim    func(T) T
	Changed chan<- struct{}
}

// Follow mirrors a collection until ctx ends. It returns once the mirror is whole, or with ctx's error.
func Follow[T, L runtime.Object](ctx context.Context, from Collection[L], want Selection[T]) (Mirror[T], error) {
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = want.Labels, want.Fields
		return options
	}
	notice := func(any) { loop.Nudge(want.Changed) }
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
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: notice, UpdateFunc: func(_, now any) { notice(now) }, DeleteFunc: notice},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return Mirror[T]{store}, ctx.Err()
}

// Everything is what an informer of all objects of one kind reads.
func Everything(client cache.Getter, resource string) cache.ListerWatcher {
	return listFirst{cache.NewListWatchFromClient(client, resource, "", fields.Everything())}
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
