// Package mesh proves the overlay between one node and a bounded number of others.
//
// While all is well nothing is written anywhere. When echoes fail, a node
// complains in an annotation of its Node, and the partner answers in its own.
// A partner that stays silent is taken to be off, and nobody is blamed.
package mesh

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
)

// ViewAnnotation holds a Node's View.
const ViewAnnotation = kube.Prefix + "probes"

// Peer is what the mesh needs of a Kubernetes Node.
type Peer struct {
	Name, Unit, Zone string
	Master           bool
	// Addr is where its kubelet listens.
	Addr netip.Addr
	// Lease has no Addr until its overlay has come up.
	Lease podnet.Lease
	// Started is whether it is past the gate.
	Started bool
	Ready   bool
	// Silent is whether its heartbeat has ended.
	Silent bool
	View   View
	// Order is its kube.UpgradeAnnotation, and Step its kube.StepAnnotation.
	Order, Step string
}

// View is what a node has to say about failing echoes.
type View struct {
	// Complaints maps a partner's name to a number that names this failure.
	Complaints map[string]uint32 `json:"complaints,omitempty"`
	// Answers are by the name of the node that complained.
	Answers map[string]Answer `json:"answers,omitempty"`
}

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
	n.Lease = network.Lease(node.Annotations)
	n.Lease.Subnet, _ = netip.ParsePrefix(node.Spec.PodCIDR)
	if view := node.Annotations[ViewAnnotation]; view != "" {
		n.View, _ = stored.Decode[View](ViewAnnotation, []byte(view))
	}
	return n
}

// Leased reports whether the node has its end of the overlay.
func (n Peer) Leased() bool { return n.Lease.Addr.Is4() && n.Lease.Subnet.IsValid() }

// Gateway is the node's own address inside the overlay.
func (n Peer) Gateway() netip.Addr { return n.Lease.Subnet.Addr() }

// partnerable reports whether a failure to reach the node means anything.
func (n Peer) partnerable() bool { return n.Leased() && !n.Silent && (n.Started || n.Master) }
