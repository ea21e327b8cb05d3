package nodeagent

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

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
	// whole are the Nodes themselves, which the informer holds anyway.
	whole       map[string]*corev1.Node
	wholeSorted []*corev1.Node
}

// watch returns once the list is whole, which it then keeps until ctx ends.
func (l *nodeList) watch(ctx context.Context, client kubernetes.Interface) {
	nodes, err := kube.Follow(ctx, client.CoreV1().Nodes(), kube.Selection[*corev1.Node]{
		Trim: trimNode, Seen: l.put, Gone: func(name string) { l.drop(func(n string) bool { return n == name }) },
	})
	if err == nil {
		l.drop(func(name string) bool { _, exists := nodes.Get("", name); return !exists }) // They went during an outage.
	}
}

// trimNode drops most of the status, in which the lists of images and volumes grow with the node's pods. The rest can be written back.
func trimNode(node *corev1.Node) *corev1.Node {
	status := corev1.NodeStatus{Conditions: node.Status.Conditions, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: node.Status.NodeInfo.KubeletVersion}}
	return kube.WithoutManagers(&corev1.Node{ObjectMeta: node.ObjectMeta, Spec: node.Spec, Status: status})
}

func (l *nodeList) put(node *corev1.Node) {
	n := mesh.NodeOf(node, l.network)
	l.edit(func() bool {
		same := reflect.DeepEqual(l.byName[n.Name], n)
		l.byName[n.Name], l.whole[n.Name], l.wholeSorted = n, node, nil
		return !same
	})
}

func (l *nodeList) drop(gone func(name string) bool) {
	l.edit(func() bool {
		before := len(l.byName)
		maps.DeleteFunc(l.byName, func(name string, _ mesh.Peer) bool { return gone(name) })
		maps.DeleteFunc(l.whole, func(name string, _ *corev1.Node) bool { return gone(name) })
		l.wholeSorted = nil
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

// objects is all, as the API has them.
func (l *nodeList) objects() []*corev1.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wholeSorted == nil {
		l.wholeSorted = slices.SortedFunc(maps.Values(l.whole), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	}
	return l.wholeSorted
}

// object returns one of those, or nil.
func (l *nodeList) object(name string) *corev1.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.whole[name]
}

// on is all, as one lane sees them.
func (l *nodeList) on(lane mesh.Lane) []mesh.Peer {
	nodes := slices.Clone(l.all())
	for i := range nodes {
		nodes[i] = nodes[i].On(lane)
	}
	return nodes
}
