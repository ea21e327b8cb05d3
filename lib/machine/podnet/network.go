// Package podnet says what a node needs of a pod network, and tries whichever
// is configured from a throw-away network namespace.
package podnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
)

// The stock places, where all CNI software looks.
const (
	ConfigFolder = "/etc/cni/net.d"
	PluginFolder = "/opt/cni/bin"
)

// GatePlugin is the name under which the charm's program is the CNI plugin that holds a new pod back until policies protect it.
// It and the agent meet in GateFolder.
const (
	GatePlugin = "leadline-policy"
	GateFolder = "/run/leadline/policy"
)

// Network is the built-in pod network: a bridge on each node, and a tunnel between the nodes.
type Network struct {
	Bridge  Bridge
	Tunnels map[Kind]Tunnel
}

// Devices returns the bridge's, after those of the tunnels that run.
func (n Network) Devices(c Config) (devices []string) {
	for _, kind := range c.Tunnels.Running() {
		for _, f := range c.Families() {
			devices = append(devices, n.Tunnels[kind].Lane(c, f).Device)
		}
	}
	return append(slices.Compact(devices), n.Bridge.Device())
}

// AllDevices returns those that any settings may give a node.
func (n Network) AllDevices() []string {
	return n.Devices(Config{PodRange6: netip.PrefixFrom(netip.IPv6Unspecified(), 0), Tunnels: Tunnels{Goal: WireGuard}})
}

// PodMTU returns the largest packet of a pod.
func (n Network) PodMTU(c Config) (int, error) {
	_, mtu, err := c.Underlay()
	return mtu - n.Tunnels[c.Tunnels.InUse()].Lane(c, slices.Max(c.Families())).Overhead, err
}

// Remove takes the network from the machine.
func (n Network) Remove(paths layout.Paths) (err error) {
	if !n.Bridge.Configured(paths) {
		return n.Tunnels[WireGuard].Remove(paths) // Devices of the other names are then another installation's.
	}
	for _, tunnel := range n.Tunnels {
		err = errors.Join(err, tunnel.Remove(paths))
	}
	return errors.Join(err, n.Bridge.Remove(paths))
}

// Tunnel carries pods' packets between nodes.
type Tunnel interface {
	// Claim is for the tunnel in use, before anything is known of the cluster. It sees to it that no other way takes the packets.
	Claim(Config) error
	// Start brings up this node's end, and follows the other nodes until ctx ends.
	// The devices and routes stay after that, so pods notice no restart.
	Start(ctx context.Context, config Config, nodes Nodes) (Subnets, error)
	// Inspect returns the first thing that is not as Start left it, or nil.
	Inspect(config Config, own Leases, others []Leases) (*Damage, error)
	// Leases reads all of a node's but their subnets from the Annotations of its Node.
	Leases(annotations map[string]string) Leases
	Annotations() []string
	// Lane returns the way that one family's packets take.
	Lane(Config, family.Family) Lane
	// Remove takes from the machine what Start left.
	Remove(layout.Paths) error
}

// Nodes is what a Tunnel may ask about the cluster.
type Nodes struct {
	// AwaitSubnets returns once this node has its own, or ctx has ended.
	AwaitSubnets func(context.Context) Subnets
	Others       func() []Leases
	// Taken reports whether a node has an IPv4 subnet, with or without a lease.
	Taken func(netip.Prefix) bool
	// Changed signals that those two may have news. One tunnel at a time may listen.
	Changed <-chan struct{}
}

// Bridge joins the pods of one node.
type Bridge interface {
	Wiring
	// Configure writes the CNI configuration.
	Configure(config Config, own Subnets, mtu int) error
	// Inspect returns the first thing that is not as Configure and the plugins left it, or nil.
	Inspect(config Config, own Subnets, mtu int, devices []string) *Damage
	// Configured reports whether Configure has ever succeeded here.
	Configured(layout.Paths) bool
	Remove(layout.Paths) error
}

// Wiring is how a Network connects the pods of one node.
type Wiring interface {
	Device() string
	// ConfigFile returns its CNI configuration, and Plain what that holds without the plugins that others have added.
	ConfigFile(layout.Paths) string
	Plain(layout.Paths) (*libcni.NetworkConfigList, error)
	// InspectPod says how a pod with an address of this network is wired.
	InspectPod(Pod) (Link, error)
	// Rewire connects such a pod anew.
	Rewire(context.Context, layout.Paths, Pod) error
	// Addresses returns those that are taken, each with the ID of its pod. Reserve takes one for a pod, and Release frees one.
	Addresses(layout.Paths) (map[netip.Addr]string, error)
	Reserve(paths layout.Paths, addr netip.Addr, id string) error
	Release(layout.Paths, netip.Addr) error
}

// Link is the state of a pod's connection. A fault is a few words, such as "it had no address", or empty.
type Link struct {
	// Outside is a fault on the machine's side, and Inside one that the pod may have made itself.
	Outside, Inside string
	// Extended is set if the pod has further devices, which someone has built on the first.
	Extended bool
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

// Damaged returns the damage of a device, which takes a new Start unless it is given a Mend.
func Damaged(device, format string, args ...any) *Damage {
	return &Damage{Kind: repair.Device, Subject: device, Text: device + " " + fmt.Sprintf(format, args...)}
}
