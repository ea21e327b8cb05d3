// Package mesh proves the overlay between one node and a bounded number of others.
//
// While all is well nothing is written anywhere. When echoes fail, a node
// complains in an annotation of its Node, and the partner answers in its own.
// A partner that stays silent is taken to be off, and nobody is blamed.
package mesh

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/family"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

// ViewAnnotation begins the name of each that holds a Node's View of a lane.
const ViewAnnotation = kube.Prefix + "probes"

// Peer is what the mesh needs of a Kubernetes Node.
type Peer struct {
	Name, Unit, Zone string
	Master           bool
	// Addr is where its kubelet listens.
	Addr netip.Addr
	// Leases are those of each tunnel, and Ports those of the operator's CNI on which it answers.
	Leases map[podnet.Kind]podnet.Leases
	Ports  []string
	Views  map[string]View
	// Lease and View are those of one lane, once On has chosen it. Lease has no Addr until the node's end is up.
	Lease podnet.Lease
	View  View
	// Started is whether it is past the gate.
	Started bool
	Ready   bool
	// Silent is whether its heartbeat has ended.
	Silent bool
	// Order is its kube.UpgradeAnnotation, and Step its kube.StepAnnotation.
	Order, Step string
}

// View is what a node has to say about failing echoes.
type View struct {
	// Complaints maps a partner's name to a number that names this failure.
	Complaints map[string]uint32 `json:"complaints,omitempty"`
	// Answers are by the name of the node that complained.
	Answers map[string]Answer `json:"answers,omitempty"`
	// CallBacks, where no echo can carry them, are what a master saw when it opened each new node's kubelet port.
	CallBacks map[string]probe.Outcome `json:"call-backs,omitempty"`
}

// Empty reports whether it says nothing.
func (v View) Empty() bool { return len(v.Complaints)+len(v.Answers)+len(v.CallBacks) == 0 }

// Answer is what a partner says of one complaint.
type Answer struct {
	Complaint uint32 `json:"complaint"`
	diagnose.PartnerReply
}

// NodeOf reads a Node. What is missing or malformed stays zero.
func NodeOf(node *corev1.Node, network podnet.Network) Peer {
	n := Peer{
		Name:    node.Name,
		Unit:    node.Annotations[kube.UnitAnnotation],
		Order:   node.Annotations[kube.UpgradeAnnotation],
		Step:    node.Annotations[kube.StepAnnotation],
		Zone:    node.Labels[corev1.LabelTopologyZone],
		Started: kube.Started(node),
		Ready:   kube.Ready(node),
	}
	n.Silent = n.Started && kube.Condition(node, corev1.NodeReady).Status == corev1.ConditionUnknown
	_, n.Master = node.Labels[kube.ControlPlaneLabel]
	n.Addr, _ = netip.ParseAddr(node.Annotations[kube.AddressAnnotation])
	subnets := podnet.ParseSubnets(kube.PodRanges(node)...)
	n.Leases, n.Ports = map[podnet.Kind]podnet.Leases{}, strings.Fields(node.Annotations[kube.PortsAnnotation])
	for kind, tunnel := range network.Tunnels {
		leases := tunnel.Leases(node.Annotations)
		for f, subnet := range subnets {
			leases[f].Subnet = subnet
		}
		n.Leases[kind] = leases
	}
	n.Views = map[string]View{}
	for key, text := range node.Annotations {
		if name, isView := strings.CutPrefix(key, ViewAnnotation); isView {
			n.Views[name], _ = stored.Decode[View](key, []byte(text))
		}
	}
	return n
}

// On returns the node as one lane sees it.
func (n Peer) On(lane Lane) Peer {
	n.View, n.Lease = n.Views[lane.Name], n.Leases[lane.Tunnel][lane.Family]
	if lane.Bare() && n.Addr.Is4() && slices.Contains(n.Ports, lane.Port.Name()) {
		n.Lease = podnet.Lease{Addr: n.Addr, Subnet: family.Host(n.Addr)}
	}
	return n
}

// Leased reports whether the node has its end of the overlay.
func (n Peer) Leased() bool { return n.Lease.Addr.IsValid() && n.Lease.Subnet.IsValid() }

// Gateway is the node's own address inside the overlay.
func (n Peer) Gateway() netip.Addr { return n.Lease.Subnet.Addr() }

// partnerable reports whether a failure to reach the node means anything.
func (n Peer) partnerable() bool { return n.Leased() && !n.Silent && (n.Started || n.Master) }
