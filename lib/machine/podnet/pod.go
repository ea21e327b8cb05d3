package podnet

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/containernetworking/cni/libcni"
	"github.com/vishvananda/netns"

	"leadline/lib/base/family"
	"leadline/lib/base/layout"
)

// PodDevice is a pod's end of its link.
const PodDevice = "eth0"

// Pod is a real pod's place on the network.
type Pod struct {
	// ID is its sandbox's, under which the CNI knows it.
	ID                   string
	Namespace, Name, UID string
	NetNS                NetNS
	Addr, Addr6          netip.Addr
	HostPorts            []HostPort
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// AddrOf returns its address in one family.
func (p Pod) AddrOf(f family.Family) netip.Addr { return family.Pick(f, p.Addr, p.Addr6) }

// Addrs returns those that it has.
func (p Pod) Addrs() []netip.Addr { return family.Valid(p.Addr, p.Addr6) }

// HostPort is a port of the machine that leads to a pod, in the form that CNI plugins take.
type HostPort struct {
	HostIP   string `json:"hostIP,omitempty"`
	HostPort uint16 `json:"hostPort"`
	PodPort  uint16 `json:"containerPort"`
	Protocol string `json:"protocol"`
}

// NetNS is the path of a network namespace.
type NetNS string

// Machine is the machine's own namespace.
const Machine NetNS = ""

// Within runs open in a namespace. The sockets that it opens stay there.
func Within[T any](path NetNS, open func() (T, error)) (socket T, err error) {
	if path == Machine {
		return open()
	}
	handle, err := netns.GetFromPath(string(path))
	if err != nil {
		return socket, fmt.Errorf("cannot enter the pod's network: %w", err)
	}
	defer handle.Close()
	return Inside(&Sandbox{handle: handle}, open)
}

// Reattach has a network's plugins wire a running pod anew, at the address that it has. Its containers go on running.
func Reattach(ctx context.Context, paths layout.Paths, network *libcni.NetworkConfigList, pod Pod) error {
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	attachment := Sandbox{cni: libcni.NewCNIConfig([]string{paths.Host(PluginFolder)}, nil), network: network, runtime: &libcni.RuntimeConf{
		ContainerID: pod.ID, NetNS: string(pod.NetNS), IfName: PodDevice,
		Args: [][2]string{
			{"IgnoreUnknown", "1"}, {"IP", pod.Addr.String()},
			{"K8S_POD_NAMESPACE", pod.Namespace}, {"K8S_POD_NAME", pod.Name}, {"K8S_POD_UID", pod.UID},
		},
		CapabilityArgs: map[string]any{"portMappings": pod.HostPorts, "ips": family.Texts(pod.Addr6)},
	}}
	attachment.release(ctx)
	_, err := attachment.cni.AddNetworkList(ctx, network, attachment.runtime)
	return err
}
