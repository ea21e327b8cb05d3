package netpolicy

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"leadline/lib/base/loop"
)

// snapshot is all that one sync goes by, so that a policy and its peers come into force together.
type snapshot struct {
	// pods are those that have an address, with the arrivals among them.
	pods       []*corev1.Pod
	arrivals   []arrival
	policies   []*networkingv1.NetworkPolicy
	namespaces []*corev1.Namespace
}

// feed implements netpol.Informers, with informers that never run. The controller only lists them, and in each sync the pods first.
type feed struct {
	// taken is what the last sync went by.
	offered, taken loop.Guarded[snapshot]
}

func (f *feed) Pods() cache.SharedIndexInformer {
	return informerOf(func() []*corev1.Pod {
		now := f.offered.Get()
		f.taken.Set(now)
		return now.pods
	})
}

func (f *feed) Namespaces() cache.SharedIndexInformer {
	return informerOf(func() []*corev1.Namespace { return f.taken.Get().namespaces })
}

func (f *feed) NetworkPolicies() cache.SharedIndexInformer {
	return informerOf(func() []*networkingv1.NetworkPolicy { return dnsAliased(f.taken.Get().policies, f.taken.Get().pods) })
}

func informerOf[T runtime.Object](list func() []T) cache.SharedIndexInformer {
	var kind T
	idle := cache.NewSharedIndexInformer(new(cache.ListWatch), kind, 0, nil)
	return fedInformer{idle, fedIndex[T]{idle.GetIndexer(), list}}
}

type fedInformer struct {
	cache.SharedIndexInformer
	index cache.Indexer
}

func (i fedInformer) GetIndexer() cache.Indexer { return i.index }

type fedIndex[T any] struct {
	cache.Indexer
	list func() []T
}

func (i fedIndex[T]) List() (objects []any) {
	for _, object := range i.list() {
		objects = append(objects, object)
	}
	return objects
}
