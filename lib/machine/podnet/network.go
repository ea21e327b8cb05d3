// Package podnet says what a node needs of a pod network, and tries whichever
// is configured from a throw-away network namespace.
package podnet

import (
	"context"
	"net/netip"

	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
	"leadline/lib/machine/probe"
)

// The stock places, where all CNI software looks.
const (
	ConfigFolder = "/etc/cni/net.d"
	PluginFolder = "/opt/cni/bin"
)

// GatePlugin is the name under which the charm's program is the CNI plugin that holds a new pod back until policies protect it.
const GatePlugin = "leadline-policy"

// Network is a kind of pod network.
type Network interface {
	Wiring
	// Start brings up this node's end and its CNI configuration, once awaitSubnet has returned, and follows
	// the other nodes until ctx ends. The devices and routes stay after that, so pods notice no restart.
	Start(ctx context.Context, config Config, awaitSubnet func(context.Context) netip.Prefix) (subnet netip.Prefix, err error)
	// Inspect returns the first thing that is not as Start left it, or nil.
	Inspect(config Config, own Lease, others []Lease) (*Damage, error)
	// Lease reads all of one but its Subnet from the annotations of its Node.
	Lease(annotations map[string]string) Lease
	// Traffic returns what must pass between nodes, given the cluster's port.
	Traffic(port uint16) Traffic
	// CheckPort names whatever else holds that port on this machine.
	CheckPort(paths layout.Paths, port uint16) error
	// Devices returns the one by which other nodes' pods arrive, and the one that joins this node's.
	Devices() (tunnel, bridge string)
	// Configured reports whether a Start has ever succeeded here.
	Configured(layout.Paths) bool
	// Remove takes from the machine what Start left.
	Remove(layout.Paths) error
}

// Wiring is how a Network connects the pods of one node.
type Wiring interface {
	// ConfigFile returns the CNI configuration that Start writes.
	ConfigFile(layout.Paths) string
	// InspectPod says how a pod with an address of this network is wired.
	InspectPod(Pod) (Link, error)
	// Rewire connects such a pod anew.
	Rewire(context.Context, layout.Paths, Pod) error
	// Addresses returns those that are taken, each with the ID of its pod. Reserve takes a pod's, and Release frees one.
	Addresses(layout.Paths) (map[netip.Addr]string, error)
	Reserve(layout.Paths, Pod) error
	Release(layout.Paths, netip.Addr) error
}

// Link is the state of a pod's connection. A fault is a few words, such as "it had no address", or empty.
type Link struct {
	// Outside is a fault on the machine's side, and Inside one that the pod may have made itself.
	Outside, Inside string
	// Extended is set if the pod has further devices, which someone has built on the first.
	Extended bool
}

// Config is one node's settings.
type Config struct {
	Paths            layout.Paths
	Node, Kubeconfig string
	// Addr is where its tunnels end.
	Addr     netip.Addr
	Port     uint16
	PodRange netip.Prefix
	// MTU, if set, is the largest packet to send between nodes.
	MTU int
}

// Lease is a node's end of the pod network. Addr is where its tunnels end, once they are up.
type Lease struct {
	Subnet netip.Prefix
	Addr   netip.Addr
	// MAC is that of its end of the tunnels, and is empty unless its annotations are whole.
	MAC string
	// Overridden is whether an operator has given Addr, in place of the node's own.
	Overridden bool
}

// Damage is something of the network's own that is missing or wrong.
type Damage struct {
	Kind repair.Kind
	// Subject names it as a repair's does, and Text says what was wrong: "cni0 was down".
	Subject, Text string
	// Lease is set if it is the way to that node.
	Lease Lease
	// Mend puts it right. Without one, it takes a new Start.
	Mend func() error
}

// Traffic is the packets that carry pods' own, each larger by Overhead bytes.
type Traffic struct {
	Port     probe.Port
	Overhead int
}
