package mesh

import (
	"context"
	"log/slog"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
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

// fault is what stops some traffic on this machine, as a cause and as a partner is told of it.
type fault struct {
	cause *reason.Reason
	rule  string
	loses bool
}

// blocking returns the first rule that surely blocks one of the flows, or else the loss that was seen, if any.
func (r *rules) blocking(ctx context.Context, loss diagnose.Loss, flows ...flow) fault {
	for _, f := range flows {
		if !r.load(ctx) {
			break
		}
		verdict := r.loaded.Judge(f.packet)
		if cause := diagnose.Rule(f.traffic, f.packet.Direction, verdict); cause != nil {
			return fault{cause: cause, rule: verdict.Rule}
		}
		if outbound := f.packet.Direction == firewall.Outbound; loss.Suspect.Rule == "" && outbound == (loss.Way == trace.Unsent) {
			loss.Suspect = verdict
		}
	}
	if !loss.Here() {
		return fault{}
	}
	return fault{cause: loss.Cause(), rule: loss.Told(), loses: true}
}

func (r *rules) load(ctx context.Context) bool {
	if r.loaded == nil {
		var err error
		if r.loaded, err = r.mesh.loadRules(ctx); err != nil {
			slog.Warn("cannot read the firewall", "error", err)
		}
	}
	return r.loaded != nil
}

// echoLoss is a loss of echoes to or from a node.
func (r *rules) echoLoss(other Peer, seen trace.Loss) diagnose.Loss {
	if seen.By == trace.NoRoute && !other.Master && other.Lease.Addr.Is4() && other.Lease.Addr != other.Addr {
		seen = trace.Loss{} // That worker's overlay is bound to a network of its own, which it says itself.
	}
	return diagnose.Loss{Loss: seen, Port: r.mesh.lane.Port, Peer: other.Lease.Addr}
}

// kubeletLoss is a loss of connections to a kubelet's port, to or from a node.
func kubeletLoss(other Peer, seen trace.Loss) diagnose.Loss {
	return diagnose.Loss{Loss: seen, Port: probe.TCP(kube.KubeletPort), Peer: other.Addr}
}

// tunnel is the overlay's own packets to and from a node.
func (r *rules) tunnel(other Peer) []flow {
	device, port := probe.RouteTo(other.Lease.Addr).Interface, r.mesh.lane.Port
	mine, theirs := r.self.Lease.Addr, other.Lease.Addr
	return []flow{
		{port.String(), firewall.Packet{Direction: firewall.Inbound, Protocol: port.Match(), From: theirs, To: mine, Port: port.Number, Interface: device}},
		{port.String(), firewall.Packet{Direction: firewall.Outbound, Protocol: port.Match(), From: mine, To: theirs, Port: port.Number, Interface: device}},
	}
}

// echoFrom is a node's echo once it is out of the tunnel.
func (r *rules) echoFrom(other Peer) []flow {
	lane := r.mesh.lane
	if lane.Bare() {
		return nil
	}
	return []flow{{"the pod range", firewall.Packet{
		Direction: firewall.Inbound, Protocol: "udp", From: other.Gateway(), To: r.self.Gateway(), Port: lane.echoPort(), Interface: lane.Device,
	}}}
}

// kubeletOf is this master's connection to a node's kubelet.
func (r *rules) kubeletOf(node Peer) flow {
	return flow{probe.TCP(kube.KubeletPort).String(), firewall.Packet{
		Direction: firewall.Outbound, Protocol: "tcp", From: r.self.Addr, To: node.Addr, Port: kube.KubeletPort, Interface: probe.RouteTo(node.Addr).Interface,
	}}
}

// kubeletFrom is a master's connection to this node's kubelet.
func (r *rules) kubeletFrom(master Peer) flow {
	return flow{probe.TCP(kube.KubeletPort).String(), firewall.Packet{
		Direction: firewall.Inbound, Protocol: "tcp", From: master.Addr, To: r.self.Addr, Port: kube.KubeletPort, Interface: probe.RouteTo(master.Addr).Interface,
	}}
}
