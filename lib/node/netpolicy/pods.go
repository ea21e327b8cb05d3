package netpolicy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

// followedPods selects all but the probes' pods. One of those is replaced on each node all the time, which would keep every node syncing.
func followedPods(only ...fields.Selector) string {
	return fields.AndSelectors(append(only, kube.NoProbes())...).String()
}

func allPods() kube.Scope { return kube.Scope{Fields: followedPods()} }

func podMirrors(client kubernetes.Interface, changed chan<- struct{}) *kube.Mirrors[*corev1.Pod, *corev1.PodList] {
	return &kube.Mirrors[*corev1.Pod, *corev1.PodList]{
		In: func(namespace string) kube.Collection[*corev1.PodList] { return client.CoreV1().Pods(namespace) }, Trim: trimPod, Changed: changed,
	}
}

// place is the node on which the engine runs.
type place struct {
	gate Gate
	// node is its name, and host its address.
	node, host string
}

// list gives the node's pods the addresses with which they have arrived. The API learns of those only
// once a pod's containers run, and after a reboot it names old ones, which other pods may have by now.
func (p place) list(own, elsewhere []*corev1.Pod) (list snapshot) {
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
	// A pod in two groups comes twice.
	list.pods = slices.CompactFunc(sorted(list.pods), func(a, b *corev1.Pod) bool { return byName(a, b) == 0 })
	return list
}
