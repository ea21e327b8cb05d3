package nodeagent

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/mesh"
)

// nodeList follows the cluster's Nodes.
type nodeList struct {
	network podnet.Network
	// changed is called when anything that a mesh.Peer holds has changed.
	changed func()

	mu     sync.Mutex
	byName map[string]mesh.Peer
	sorted []mesh.Peer
}

func (l *nodeList) watch(ctx context.Context, client *kube.Client) {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "nodes", "", fields.Everything()),
		ObjectType:    &corev1.Node{},
		Transform: func(object any) (any, error) {
			if node, ok := object.(*corev1.Node); ok {
				node.ManagedFields, node.Status.Images = nil, nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    l.put,
			UpdateFunc: func(_, object any) { l.put(object) },
			DeleteFunc: func(object any) {
				name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
				l.drop(func(n string) bool { return n == name })
			},
		},
	})
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			l.drop(func(name string) bool { _, exists, _ := store.GetByKey(name); return !exists })
		}
	}()
	informer.RunWithContext(ctx)
}

func (l *nodeList) put(object any) {
	if node, ok := object.(*corev1.Node); ok {
		n := mesh.NodeOf(node, l.network)
		l.edit(func() bool {
			same := reflect.DeepEqual(l.byName[n.Name], n)
			l.byName[n.Name] = n
			return !same
		})
	}
}

func (l *nodeList) drop(gone func(name string) bool) {
	l.edit(func() bool {
		before := len(l.byName)
		maps.DeleteFunc(l.byName, func(name string, _ mesh.Peer) bool { return gone(name) })
		return len(l.byName) < before
	})
}

func (l *nodeList) edit(change func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change() {
		l.sorted = nil
		l.changed()
	}
}

// all returns the nodes sorted by name. The caller must not change them.
func (l *nodeList) all() []mesh.Peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sorted == nil {
		l.sorted = slices.SortedFunc(maps.Values(l.byName), func(a, b mesh.Peer) int { return cmp.Compare(a.Name, b.Name) })
	}
	return l.sorted
}

func (l *nodeList) get(name string) mesh.Peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byName[name]
}
