package podnet

import (
	"net"
	"net/netip"

	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/machine/host"
	"leadline/lib/machine/probe"
)

// Config is one node's settings. Those whose name ends in 6 are set in a dual-stack cluster.
type Config struct {
	Paths            layout.Paths
	Node, Kubeconfig string
	// Addr is where its tunnels end.
	Addr, Addr6         netip.Addr
	PodRange, PodRange6 netip.Prefix
	VXLANPort           uint16
	Tunnels             Tunnels
	// MTU, if set, is the largest packet to send between nodes.
	MTU int
}

// Families returns those that pods have.
func (c Config) Families() []family.Family {
	if c.PodRange6.IsValid() {
		return []family.Family{family.IPv4, family.IPv6}
	}
	return []family.Family{family.IPv4}
}

// Range returns that of all pods, in one family.
func (c Config) Range(f family.Family) netip.Prefix { return family.Pick(f, c.PodRange, c.PodRange6) }

// Underlay returns the interface that carries the tunnels, and the largest packet to send on it.
func (c Config) Underlay() (*net.Interface, int, error) {
	device, err := host.InterfaceOf(c.Addr)
	if err != nil {
		return nil, 0, err
	}
	if c.MTU > 0 {
		return device, min(device.MTU, c.MTU), nil
	}
	return device, device.MTU, nil
}

// Subnets are those of one node's pods, by family.
type Subnets [2]netip.Prefix

// ParseSubnets reads a Node's. What is missing or malformed stays zero.
func ParseSubnets(texts ...string) (subnets Subnets) {
	for _, text := range texts {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			subnets[family.Of(subnet.Addr())] = subnet
		}
	}
	return subnets
}

// Lease is a node's end of a tunnel, for one family of pods' packets. Addr is where the tunnel ends, once it is up.
type Lease struct {
	Subnet netip.Prefix
	Addr   netip.Addr
	// ID is the MAC address or the public key of that end, and is empty unless its annotations are whole.
	ID string
	// Port is set for a tunnel in which each node says its own.
	Port uint16
	// Overridden is whether an operator has given Addr, in place of the node's own.
	Overridden bool
}

// Leases are a node's, by family.
type Leases [2]Lease

// Subnets returns theirs.
func (l Leases) Subnets() Subnets { return Subnets{l[family.IPv4].Subnet, l[family.IPv6].Subnet} }

// Lane is one way between nodes, which is proven by itself.
type Lane struct {
	// Tunnel is empty for a port that the operator's CNI needs.
	Tunnel Kind
	// Family is that of the pods' packets. They go into Device, and travel to Port from Addr, larger by Overhead bytes.
	Family   family.Family
	Device   string
	Addr     netip.Addr
	Port     probe.Port
	Overhead int
}
