package mesh

import (
	"context"
	"log/slog"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
)

// rules looks for the rule on this machine that explains a failure. It reads the
// firewall when first asked, which on a healthy network is never.
type rules struct {
	mesh   *Mesh
	self   Peer
	loaded *firewall.Rules
}

type flow struct {
	traffic string
	packet  firewall.Packet
}

// blocking returns the first of the flows' blocking rules, as a cause and by its short name.
func (r *rules) blocking(ctx context.Context, flows ...flow) (*reason.Reason, string) {
	if r.loaded == nil {
		var err error
		if r.loaded, err = r.mesh.loadRules(ctx); err != nil {
			slog.Warn("cannot read the firewall", "error", err)
			return nil, ""
		}
	}
	for _, f := range flows {
		verdict := r.loaded.Judge(f.packet)
		if cause := diagnose.Rule(f.traffic, f.packet.Direction, verdict); cause != nil {
			return cause, verdict.Rule
		}
	}
	return nil, ""
}

// tunnel is the overlay's own packets to and from a node.
func (r *rules) tunnel(other Peer) []flow {
	device, port := probe.RouteTo(other.Lease.Addr).Interface, r.mesh.traffic.Port
	mine, theirs := r.self.Lease.Addr, other.Lease.Addr
	return []flow{
		{port.String(), firewall.Packet{Direction: firewall.Inbound, Protocol: port.Protocol, From: theirs, To: mine, Port: port.Number, Interface: device}},
		{port.String(), firewall.Packet{Direction: firewall.Outbound, Protocol: port.Protocol, From: mine, To: theirs, Port: port.Number, Interface: device}},
	}
}

// echoFrom is a node's echo once it is out of the tunnel.
func (r *rules) echoFrom(other Peer) flow {
	tunnel, _ := r.mesh.network.Devices()
	return flow{"the pod range", firewall.Packet{
		Direction: firewall.Inbound, Protocol: "udp", From: other.Gateway(), To: r.self.Gateway(), Port: probe.EchoPort, Interface: tunnel,
	}}
}

// kubeletFrom is a master's connection to this node's kubelet.
func (r *rules) kubeletFrom(master Peer) flow {
	return flow{probe.TCP(kube.KubeletPort).String(), firewall.Packet{
		Direction: firewall.Inbound, Protocol: "tcp", From: master.Addr, To: r.self.Addr, Port: kube.KubeletPort, Interface: probe.RouteTo(master.Addr).Interface,
	}}
}
