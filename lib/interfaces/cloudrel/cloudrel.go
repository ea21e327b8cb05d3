// Package cloudrel is the leadline-cloud interface between the cloud integrator
// and the masters, workers and etcd units.
//
// Each unit says what it listens for and what it calls, so the integrator knows
// no port by heart. A change in the integrator's data wakes every related unit,
// so the list of nodes goes only to the masters.
package cloudrel

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"

	"leadline/lib/juju"
	"leadline/lib/machine/probe"
)

// Endpoint is the name of both ends.
const Endpoint = "cloud"

const (
	// RequestKey is in the data of each master, worker and etcd unit.
	RequestKey juju.Key[Request] = "member"
	// OfferKey is in the integrator's application data.
	OfferKey juju.Key[Offer] = "offer"
)

// Purpose joins those who call to those who listen.
type Purpose string

// The purposes.
const (
	API         Purpose = "Kubernetes API"
	Kubelet     Purpose = "kubelet"
	Overlay     Purpose = "overlay"
	EtcdClients Purpose = "etcd clients"
	EtcdPeers   Purpose = "etcd peers"
	Speakers    Purpose = "MetalLB"
	// NodePorts are called by the cloud's load balancers, and by no unit.
	NodePorts Purpose = "NodePorts"
)

// Ports is "tcp" or "udp" with an inclusive range of ports, or the number of another protocol with the whole range.
type Ports struct {
	Protocol string `json:"protocol"`
	First    uint16 `json:"first"`
	Last     uint16 `json:"last"`
}

// TCP returns one TCP port.
func TCP(port uint16) Ports { return Ports{Protocol: "tcp", First: port, Last: port} }

// PortsOf returns one port, or one protocol that has none.
func PortsOf(port probe.Port) Ports {
	if !port.HasPorts() {
		return Ports{Protocol: port.Match(), Last: math.MaxUint16}
	}
	return Ports{Protocol: port.Protocol, First: port.Number, Last: port.Number}
}

// word is how a probe's cause names the first of them.
func (p Ports) word() string {
	if p.portless() {
		return p.Protocol
	}
	return fmt.Sprintf("%d/%s", p.First, p.Protocol)
}

func (p Ports) portless() bool {
	number, err := strconv.ParseUint(p.Protocol, 10, 8)
	return err == nil && number > 0 && p.First == 0 && p.Last == math.MaxUint16
}

// Flow is one end of some traffic.
type Flow struct {
	Purpose Purpose    `json:"purpose"`
	Addr    netip.Addr `json:"address"`
	// Ports are set at the end that listens.
	Ports Ports `json:"ports,omitzero"`
}

// Request is what a unit needs of the cloud.
type Request struct {
	Listens []Flow `json:"listens,omitempty"`
	Calls   []Flow `json:"calls,omitempty"`
	// Hostname and MACs tell the machine from another with the same address.
	Hostname string                `json:"hostname,omitempty"`
	MACs     map[netip.Addr]string `json:"macs,omitempty"`
	// Node is set on masters and workers.
	Node NodeAddress `json:"node,omitzero"`
	// Cluster is the cluster's name. A master sets it, to ask for the controller manager.
	Cluster string `json:"cluster,omitempty"`
	// Trouble is the probe that fails, if one does. Its change brings a new audit.
	Trouble string `json:"trouble,omitempty"`
}

// NodeAddress is a unit's Kubernetes node.
type NodeAddress struct {
	Name string     `json:"name"`
	Addr netip.Addr `json:"address"`
}

// Addresses returns those of the member's flows, each once.
func (m Request) Addresses() []netip.Addr {
	var addrs []netip.Addr
	for _, flow := range slices.Concat(m.Listens, m.Calls) {
		if !slices.Contains(addrs, flow.Addr) {
			addrs = append(addrs, flow.Addr)
		}
	}
	return addrs
}

// Validate implements the check that stored.Decode runs.
func (m Request) Validate() error {
	addrs := m.Addresses()
	if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !addr.Is4() || !addr.IsGlobalUnicast() }) {
		return errors.New("a flow has no IPv4 address of a machine")
	}
	if m.Node != (NodeAddress{}) && !slices.Contains(addrs, m.Node.Addr) {
		return errors.New("no flow has the node's address")
	}
	for _, flow := range m.Listens {
		if p := flow.Ports; !p.portless() && (p.Protocol != "tcp" && p.Protocol != "udp" || p.First == 0 || p.First > p.Last) {
			return fmt.Errorf("flow %q has no range of TCP or UDP ports", flow.Purpose)
		}
	}
	return nil
}

// Offer is what the integrator tells one application.
type Offer struct {
	Findings []Finding `json:"findings,omitempty"`
	// Managed is whether the cluster is to have a cloud controller manager.
	Managed bool `json:"managed,omitempty"`
	// Controller is for the masters only.
	Controller *Controller `json:"controller,omitempty"`
}

// Balances tells the masters whether the cloud is to give Services their addresses.
func (o Offer) Balances() bool {
	return o.Managed && (o.Controller == nil || !o.Controller.NoBalancers)
}
