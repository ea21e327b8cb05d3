// Package diagnose turns what probes saw, what the other side says and what
// the host's firewall holds into one cause. Its functions are pure, and where
// the evidence does not decide they say what was seen.
package diagnose

import "leadline/lib/base/reason"

const (
	// CodeNoTraffic is a live peer that no port reaches.
	CodeNoTraffic reason.Code = "no-traffic"
	// CodePortFiltered is one silent port of a host that otherwise answers.
	CodePortFiltered reason.Code = "port-filtered"
	// CodePortProhibited is a port that a firewall rejects with ICMP.
	CodePortProhibited reason.Code = "port-prohibited"
	// CodePortRefused is a port that answers with a refusal.
	CodePortRefused reason.Code = "port-refused"
	// CodeNoRoute is a peer with no route to it.
	CodeNoRoute reason.Code = "no-route"
	// CodePeerDown is a peer that answers neither packets nor through Juju.
	CodePeerDown reason.Code = "peer-down"
	// CodePeerStalled is a peer that accepts a connection and says nothing.
	CodePeerStalled reason.Code = "peer-stalled"
	// CodePeerCutOff is a fault that lies with another node.
	CodePeerCutOff reason.Code = "peer-cut-off"
	// CodeTLSFailed is a failed handshake.
	CodeTLSFailed reason.Code = "tls-failed"
	// CodeHostFirewall is a rule on this machine.
	CodeHostFirewall reason.Code = "host-firewall"
	// CodeHostDrops is packets that are lost on this machine, to something other than a sure rule.
	CodeHostDrops reason.Code = "host-drops"
	// CodePeerFirewall is a rule on the peer's machine.
	CodePeerFirewall reason.Code = "peer-firewall"
	// CodeWrongBinding is a unit bound to an address that its peers cannot reach.
	CodeWrongBinding reason.Code = "wrong-binding"
	// CodeMTU is a path that drops packets which the interface allows.
	CodeMTU reason.Code = "path-mtu"
	// CodeClock is a clock that differs from the masters'.
	CodeClock reason.Code = "clock-offset"
	// CodeOverlayFiltered is the overlay's UDP port being dropped.
	CodeOverlayFiltered reason.Code = "overlay-filtered"
	// CodeKubeletPort is a master that cannot open this node's kubelet port.
	CodeKubeletPort reason.Code = "kubelet-port-filtered"
	// CodePodNetwork is a pod that cannot reach another node or a Service.
	CodePodNetwork reason.Code = "pod-network"
	// CodeProbing is a check that has no verdict yet.
	CodeProbing reason.Code = "probing"
)

// Codes lists the causes that an operator may choose to ignore.
func Codes() []reason.Code {
	return []reason.Code{
		CodeNoTraffic, CodePortFiltered, CodePortProhibited, CodePortRefused, CodeNoRoute, CodePeerDown,
		CodePeerStalled, CodePeerCutOff, CodeTLSFailed, CodeHostFirewall, CodeHostDrops, CodePeerFirewall, CodeWrongBinding,
		CodeMTU, CodeClock, CodeOverlayFiltered, CodeKubeletPort, CodePodNetwork,
	}
}
