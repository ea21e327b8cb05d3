package netpolicy

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/stored"
	"leadline/lib/kube"
)

// The directory tells nodes what a policy can select of other nodes' pods, and nothing more of them.
// It is a ConfigMap for each pod that is in a group, with a label for each of its groups.
//
// Its other ConfigMaps are empty marks. Each group has one, under its own name and label, once all its pods are listed.
// Marks sort, and so are deleted, before the pods.
const (
	// entryLabel is on all that the masters put there.
	entryLabel  = kube.Prefix + "directory"
	entryField  = "pod"
	entryPrefix = "pod-"
	// whole marks a directory in which every pod has been listed. Nodes with an older charm go by that alone.
	whole = "complete"
	// grouped marks a directory that has groups. A master with an older charm lists all pods in none, and deletes this.
	grouped = "grouped"
)

// entry is one pod in the directory.
type entry struct {
	Namespace string                 `json:"namespace"`
	Name      string                 `json:"name"`
	Labels    map[string]string      `json:"labels,omitempty"`
	Node      string                 `json:"node"`
	HostIP    string                 `json:"node-address"`
	IP        string                 `json:"address"`
	IP6       string                 `json:"address6,omitempty"`
	Ports     []corev1.ContainerPort `json:"ports,omitempty"`
}

// entryOf leaves IP empty for a pod that has no address of its own, which no policy touches.
func entryOf(pod *corev1.Pod) entry {
	e := entry{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Node: pod.Spec.NodeName, HostIP: pod.Status.HostIP}
	if !pod.Spec.HostNetwork && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		if e.IP = pod.Status.PodIP; len(pod.Status.PodIPs) > 1 {
			e.IP6 = pod.Status.PodIPs[1].IP
		}
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name != "" {
				e.Ports = append(e.Ports, corev1.ContainerPort{Name: port.Name, ContainerPort: port.ContainerPort, Protocol: port.Protocol})
			}
		}
	}
	return e
}

// pod returns the entry as the controller takes it.
func (e entry) pod() *corev1.Pod {
	addrs := []corev1.PodIP{{IP: e.IP}}
	if e.IP6 != "" {
		addrs = append(addrs, corev1.PodIP{IP: e.IP6})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: e.Name, Labels: e.Labels},
		Spec:       corev1.PodSpec{NodeName: e.Node, Containers: []corev1.Container{{Ports: e.Ports}}},
		Status:     corev1.PodStatus{HostIP: e.HostIP, PodIP: e.IP, PodIPs: addrs},
	}
}

// trimPod keeps of a pod what an entry holds, and what tells whether an arrival is its own.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := entryOf(pod).pod()
	trimmed.UID = pod.UID
	return trimmed
}

func (e entry) configMap(groups []string) (*corev1.ConfigMap, error) {
	data, err := stored.Encode(e)
	// A namespace and a name together may be too long for a name.
	item := directoryItem(entryPrefix+digest(e.Namespace+"/"+e.Name), groups...)
	item.Data = map[string]string{entryField: string(data)}
	return item, err
}

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

func directoryItem(name string, groups ...string) *corev1.ConfigMap {
	labels := map[string]string{entryLabel: ""}
	for _, group := range groups {
		labels[groupLabel(group)] = ""
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: kube.DirectoryNamespace, Name: name, Labels: labels}}
}

// trimItem drops what the API server adds.
func trimItem(item *corev1.ConfigMap) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: item.Namespace, Name: item.Name, Labels: item.Labels}, Data: item.Data}
}
