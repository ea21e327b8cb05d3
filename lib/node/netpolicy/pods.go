package netpolicy

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
)

// source returns the cluster's pods, and whether it knows them just now.
type source func() (pods []*corev1.Pod, known bool)

// followedPods selects all but the probes' pods. One of those is replaced on each node all the time, which would keep every node syncing.
func followedPods(only ...fields.Selector) string {
	return fields.AndSelectors(append(only, fields.OneTermNotEqualSelector("metadata.namespace", kube.ProbeNamespace))...).String()
}

// podList is the pods that have an address, with the arrivals among them.
type podList struct {
	pods     []*corev1.Pod
	arrivals []arrival
}

// podFeed is an informer that never runs. The controller only lists its pods, once in each sync.
type podFeed struct {
	cache.SharedIndexInformer
	// taken is what the last sync went by.
	offered, taken loop.Guarded[podList]
}

func (f *podFeed) GetIndexer() cache.Indexer { return podIndex{f.SharedIndexInformer.GetIndexer(), f} }

type podIndex struct {
	cache.Indexer
	feed *podFeed
}

func (i podIndex) List() (objects []any) {
	list := i.feed.offered.Get()
	i.feed.taken.Set(list)
	for _, pod := range list.pods {
		objects = append(objects, pod)
	}
	return objects
}

// place is the node on which the engine runs.
type place struct {
	gate Gate
	// node is its name, and host its address.
	node, host string
}

// followPods calls update whenever the pods change, until ctx ends.
// The node's own come from the API and from its gate, so that their protection never waits for a master's agent.
func (p place) followPods(ctx context.Context, client kubernetes.Interface, changed chan struct{}, update func(podList)) {
	var others loop.Guarded[source]
	go findSource(ctx, client, changed, func(found source) {
		others.Set(found)
		loop.Nudge(changed)
	})
	// It fails only when ctx ends, and then the loop does not begin.
	own, _ := kube.Follow(ctx, client.CoreV1().Pods(""), kube.Selection[*corev1.Pod]{
		Fields: followedPods(fields.OneTermEqualSelector("spec.nodeName", p.node)), Trim: trimPod, Changed: changed,
	})
	var elsewhere []*corev1.Pod
	var last podList
	var begun bool
	loop.RepeatOr(ctx, changed, func() time.Duration {
		if list := others.Get(); list != nil {
			if pods, known := list(); known {
				elsewhere, begun = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == p.node }), true
			}
		}
		if list := p.list(own.All(), elsewhere); begun && !reflect.DeepEqual(list, last) {
			update(list)
			last = list
			time.Sleep(leastPause)
		}
		return time.Hour
	})
}

// list gives the node's pods the addresses with which they have arrived. The API learns of those only
// once a pod's containers run, and after a reboot it names old ones, which other pods may have by now.
func (p place) list(own, elsewhere []*corev1.Pod) (list podList) {
	newest, taken := map[types.UID]arrival{}, map[string]bool{}
	for _, a := range p.gate.arrivals() {
		if slices.ContainsFunc(own, func(pod *corev1.Pod) bool { return pod.UID == a.UID }) {
			newest[a.UID], taken[a.IP], list.arrivals = a, true, append(list.arrivals, a)
		}
	}
	list.pods = append(list.pods, trialPod(p).pod())
	for _, pod := range own {
		if a, arrived := newest[pod.UID]; arrived {
			e := entryOf(pod)
			e.HostIP, e.IP, e.IP6 = p.host, a.IP, a.IP6
			list.pods = append(list.pods, e.pod())
		} else if !taken[pod.Status.PodIP] {
			list.pods = append(list.pods, entryOf(pod).pod())
		}
	}
	list.pods = slices.DeleteFunc(append(list.pods, elsewhere...), func(pod *corev1.Pod) bool { return pod.Status.PodIP == "" })
	slices.SortFunc(list.pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// findSource offers the directory once that is whole. Until then it offers the API's own list of
// pods, if the node may read that: so it is while the masters' charm is one that keeps no directory.
func findSource(ctx context.Context, client kubernetes.Interface, changed chan<- struct{}, offer func(source)) {
	var direct loop.Task
	defer direct.Stop()
	for {
		asking, cancel := context.WithTimeout(ctx, kube.Timeout)
		_, missing := client.CoreV1().ConfigMaps(kube.DirectoryNamespace).Get(asking, whole, metav1.GetOptions{})
		if missing != nil && !direct.Started() {
			if _, refused := client.CoreV1().Pods("").List(asking, metav1.ListOptions{Limit: 1}); refused == nil {
				direct.Replace(ctx, func(ctx context.Context) {
					if all, err := kube.Follow(ctx, client.CoreV1().Pods(""), kube.Selection[*corev1.Pod]{Fields: followedPods(), Trim: trimPod, Changed: changed}); err == nil {
						offer(func() ([]*corev1.Pod, bool) { return all.All(), true })
					}
				})
			}
		}
		cancel()
		if missing == nil {
			break
		}
		pause := loop.Busy / 4
		if direct.Started() {
			pause = loop.Calm
		}
		if !loop.Sleep(ctx, pause) {
			return
		}
	}
	if items, err := followDirectory(ctx, client, changed); err == nil {
		direct.Stop()
		offer(readDirectory(items))
	}
}

// readDirectory decodes each entry once.
func readDirectory(items kube.Mirror[*corev1.ConfigMap]) source {
	var decoded map[*corev1.ConfigMap]*corev1.Pod
	return func() (pods []*corev1.Pod, known bool) {
		before := decoded
		decoded = map[*corev1.ConfigMap]*corev1.Pod{}
		for _, item := range items.All() {
			pod := before[item]
			if pod == nil {
				e, err := stored.Decode[entry](item.Name, []byte(item.Data[entryField]))
				if known = known || item.Name == whole; err != nil {
					continue // The publisher writes a damaged entry anew.
				}
				pod = e.pod()
			}
			decoded[item], pods = pod, append(pods, pod)
		}
		return pods, known
	}
}
