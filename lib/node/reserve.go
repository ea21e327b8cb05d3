package node

import (
	"context"
	"encoding/json"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/machine/host"
)

// CodeUnreserved is a node whose pods leave no room yet for the system's share.
const CodeUnreserved reason.Code = "system-unreserved"

const mebibyte = 1 << 20

// reservation is what pods cannot have of a machine. It is also a measure of what they take.
type reservation struct{ milliCPU, memory int64 }

// reservationFor returns the system's share of a machine. A master's includes the API server and etcd.
func reservationFor(size host.Size, role layout.Role) reservation {
	// Whole steps keep the result the same when a new kernel sees a little less memory.
	const step, mostMemory = 64 * mebibyte, 16 << 30
	share, most := reservation{milliCPU: 50 + 10*size.CPUs, memory: 256*mebibyte + size.Memory/20}, size.Memory/4
	if role == layout.Master {
		share, most = reservation{milliCPU: 200 + 25*size.CPUs, memory: 1024*mebibyte + size.Memory/10}, size.Memory/2
	}
	share.memory = min(share.memory, most, mostMemory) / step * step
	return share
}

// podProcesses returns how many processes and threads one pod may have: a power of
// two, from an eighth to a quarter of what the kernel allows.
func podProcesses(size host.Size) int64 {
	const least = 4096
	return 1 << (bits.Len64(uint64(max(size.Processes/4, least))) - 1)
}

func (r reservation) config() map[string]string {
	const processes = "1000"
	config := map[string]string{"pid": processes}
	if r.milliCPU > 0 {
		config["cpu"] = fmt.Sprintf("%dm", r.milliCPU)
	}
	if r.memory > 0 {
		config["memory"] = fmt.Sprintf("%dMi", r.memory/mebibyte)
	}
	return config
}

func measure(list corev1.ResourceList) reservation {
	return reservation{milliCPU: list.Cpu().MilliValue(), memory: list.Memory().Value()}
}

// reserve returns what kubelet is to reserve, with a note if that is less than it should be. A restarted
// kubelet ends the pods that no longer fit, so a reservation grows only when there is room for it.
func (n Node) reserve(ctx context.Context, e enrolled) (reservation, error) {
	size, inForce := n.machine().Size(), n.reserved()
	if size.CPUs == 0 || size.Memory == 0 {
		return e.self.Settings.leftToCharm(inForce), nil
	}
	want := e.self.Settings.leftToCharm(reservationFor(size, n.Paths.Role))
	inForce = e.self.Settings.leftToCharm(inForce)
	fresh := !n.Services.Started(Kubelet) && !disk.Exists(n.kubeletFile())
	if fresh || want.milliCPU <= inForce.milliCPU && want.memory <= inForce.memory {
		return want, nil
	}
	room, err := n.room(ctx, e)
	if err != nil {
		n.Retry()
		return inForce, reason.Note(CodeUnreserved, "the system's share is not reserved yet").WithDetail("%v", err)
	}
	if got := inForce.grow(want, room); got != want {
		return got, reason.Note(CodeUnreserved, "pods leave no room to reserve %dm and %dMi", want.milliCPU, want.memory/mebibyte).WithFix("move some off")
	}
	return want, nil
}

// grow takes each wanted amount whole or not at all, since each change restarts kubelet.
func (r reservation) grow(want, room reservation) reservation {
	if want.milliCPU <= r.milliCPU+max(room.milliCPU, 0) {
		r.milliCPU = want.milliCPU
	}
	if want.memory <= r.memory+max(room.memory, 0) {
		r.memory = want.memory
	}
	return r
}

// reserved returns what kubelet's file says now. One that cannot be read reserves nothing.
func (n Node) reserved() reservation {
	var config struct {
		SystemReserved map[corev1.ResourceName]resource.Quantity `json:"systemReserved"`
	}
	if data, err := os.ReadFile(n.kubeletFile()); err != nil || json.Unmarshal(data, &config) != nil {
		return reservation{}
	}
	return measure(config.SystemReserved)
}

// room returns what the node's pods neither request nor use of what they may have.
func (n Node) room(ctx context.Context, e enrolled) (reservation, error) {
	if !e.apiReachable {
		return reservation{}, fmt.Errorf("cannot ask the API for the pods of node %s", e.self.Name)
	}
	client, err := Client(n.Unit)
	if err != nil {
		return reservation{}, err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, e.self.Name, metav1.GetOptions{})
	if err != nil {
		return reservation{}, err
	}
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String()})
	if err != nil {
		return reservation{}, err
	}
	return roomBeside(pods.Items, measure(node.Status.Allocatable), n.machine().PodMemory()), nil
}

// roomBeside errs on the small side: it counts init containers as if they all ran, and a tenth more memory than is used.
func roomBeside(pods []corev1.Pod, allocatable reservation, used int64) reservation {
	var taken reservation
	take := func(list corev1.ResourceList) {
		amount := measure(list)
		taken.milliCPU, taken.memory = taken.milliCPU+amount.milliCPU, taken.memory+amount.memory
	}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		take(pod.Spec.Overhead)
		if pod.Spec.Resources != nil {
			take(pod.Spec.Resources.Requests)
		}
		for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
			take(container.Resources.Requests)
		}
	}
	return reservation{milliCPU: allocatable.milliCPU - taken.milliCPU, memory: allocatable.memory - max(taken.memory, used+used/10)}
}

// leftToCharm takes from a reservation each resource of which the operator's options say what to reserve.
func (s Settings) leftToCharm(r reservation) reservation {
	if s.reserves("cpu", "reserved-cpus", "reservedSystemCPUs") {
		r.milliCPU = 0
	}
	if s.reserves("memory", "reserved-memory", "reservedMemory") {
		r.memory = 0
	}
	return r
}

func (s Settings) reserves(resource, ownFlag, ownField string) bool {
	system, _ := s.kubeletArgs.Get("system-reserved")
	kubernetes, _ := s.kubeletArgs.Get("kube-reserved")
	_, flagged := s.kubeletArgs.Get(ownFlag)
	return flagged || strings.Contains(system+","+kubernetes, resource+"=") ||
		slices.ContainsFunc([]string{ownField, "systemReserved." + resource, "kubeReserved." + resource}, s.kubeletConfig.Sets)
}
