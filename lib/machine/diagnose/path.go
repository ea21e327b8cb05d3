package diagnose

import (
	"fmt"
	"strings"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

const (
	fixInternalTraffic = "allow internal traffic in the cloud firewall"
	loopback           = "lo"
)

// Path is all that is known of the way to one TCP server.
type Path struct {
	Target probe.Target
	Seen   probe.Observation
	// Local is this machine's firewall's verdict on the probe, and Answers that on what comes back.
	Local, Answers firewall.Verdict
	// PeerAlive is whether the peer has answered through Juju since the failure
	// began. That is how a filtered path is told from a machine that is off.
	PeerAlive bool
	// PeerMute is set for another charm's unit, which never answers through Juju.
	PeerMute bool
	// PeerRule is the rule that the peer says blocks the probe on its machine.
	PeerRule string
	// PeerLoses is whether the peer says that something else there does.
	PeerLoses bool
}

// Cause returns why the path does not work, or nil if it does.
func (p Path) Cause() *reason.Reason {
	cause := p.cause()
	if cause == nil || cause.Detail != "" {
		return cause
	}
	return cause.WithDetail("%s", p.evidence())
}

func (p Path) cause() *reason.Reason {
	peer, port, seen := p.Target, probe.TCP(p.Target.Port), p.Seen
	switch {
	case seen.Outcome == probe.OK:
		return nil
	case seen.Outcome == probe.Unknown:
		return reason.Waiting(CodeProbing, "probing %s on %s", port, peer)
	case seen.Outcome == probe.TLSFailed:
		return p.ifAlive(reason.Blocked(CodeTLSFailed, "TLS to %s %s fails (%s)", peer, port, seen.Error).WithFix("check what answers there"))
	case seen.PathMTU > 0:
		return narrowPath(peer.String(), seen.PathMTU, seen.Route)
	case seen.Outcome == probe.Stalled:
		return reason.Waiting(CodePeerStalled, "%s accepts %s, then says nothing", peer, port)
	case p.Local.Blocks && p.Local.Sure:
		return reason.Blocked(CodeHostFirewall, "this machine's firewall blocks %s to %s (%s)", port, peer.Addr, p.Local.Rule).
			WithFix("allow it").WithDetail("%s", p.Local.Text)
	case seen.Loss.Here() && seen.Outcome != probe.NoRoute && (seen.Loss.By != "" || !seen.OtherAddr.IsValid()):
		return p.loss().Cause()
	case p.PeerLoses:
		return lostAtPeer(peer.Unit, port)
	case p.PeerRule != "":
		return peerFirewall(peer.Unit, port.String(), p.PeerRule)
	case seen.OtherAddr.IsValid():
		return reason.Blocked(CodeWrongBinding, "%s is unreachable, its %s answers", peer, seen.OtherAddr).
			WithFix("juju bind %s SPACE", juju.UnitName(peer.Unit).Application())
	case seen.Outcome == probe.NoRoute && seen.Loss.By != "" && seen.Loss.By != trace.NoRoute:
		return reason.Blocked(CodeNoRoute, "no route to %s (%s, %s)", peer, port, seen.Loss.By).WithFix("%s", seen.Loss.Fix)
	case seen.Outcome == probe.NoRoute:
		return reason.Blocked(CodeNoRoute, "no route to %s (%s)", peer, port).WithFix("add one, or juju bind both to one space")
	case seen.Outcome == probe.Prohibited:
		return reason.Blocked(CodePortProhibited, "%s to %s is prohibited by %s (ICMP)", port, peer, seen.Reporter).WithFix("allow it in that firewall")
	case seen.Outcome == probe.Refused:
		return p.ifAlive(reason.Blocked(CodePortRefused, "%s to %s is refused, though it listens", port, peer).WithFix("remove the rule that rejects it"))
	case seen.Route.Interface == loopback:
		return reason.Waiting(CodePeerStalled, "%s is on this machine, and does not answer on %s", peer, port).WithFix("see its status")
	case seen.HostAnswers:
		return reason.Blocked(CodePortFiltered, "%s to %s is dropped, the host answers otherwise", port, peer).WithFix("allow it in the cloud firewall")
	case p.PeerMute:
		return p.undecided(CodePeerDown)
	case !p.PeerAlive:
		return reason.Waiting(CodePeerDown, "%s answers neither on %s nor through Juju", peer, port).WithFix("check that its machine is on")
	case seen.Outcome == probe.HostDown:
		return reason.Blocked(CodeNoRoute, "%s is up, but not found from %s (no ARP reply)", peer, seen.Reporter).WithFix("check the link or VLAN")
	default:
		return reason.Blocked(CodeNoTraffic, "no traffic to %s (%s, all ports)", peer, port).WithFix(fixInternalTraffic)
	}
}

func (p Path) loss() Loss {
	loss := Loss{Loss: p.Seen.Loss, Port: probe.TCP(p.Target.Port), Peer: p.Target.Addr, Suspect: p.Local}
	if loss.Way == trace.Unread {
		loss.Suspect = p.Answers
	}
	return loss
}

// ifAlive holds back a cause that a server which is just restarting would also
// give, until the peer has vouched that it serves.
func (p Path) ifAlive(cause *reason.Reason) *reason.Reason {
	if p.PeerAlive {
		return cause
	}
	return p.undecided(cause.Code)
}

// undecided says only what was seen.
func (p Path) undecided(code reason.Code) *reason.Reason {
	seen := fmt.Sprintf("%s on %s: %s", probe.TCP(p.Target.Port), p.Target, p.Seen.Outcome)
	if p.PeerMute {
		return reason.Waiting(code, "%s", seen).WithFix("check that it serves, then the firewalls")
	}
	return reason.Waiting(code, "%s; asking it why", seen)
}

func (p Path) evidence() string {
	seen := p.Seen
	facts := []string{fmt.Sprintf("%s from %s to %s: %s", probe.TCP(p.Target.Port), seen.Route.Source, p.Target.Addr, seen.Outcome)}
	if seen.Error != "" {
		facts = append(facts, seen.Error)
	}
	if seen.Reporter.IsValid() {
		facts = append(facts, "ICMP error from "+seen.Reporter.String())
	}
	facts = append(facts,
		fmt.Sprintf("other ports %v answer: %t", p.Target.OtherPorts, seen.HostAnswers),
		fmt.Sprintf("the peer answers through Juju: %t", p.PeerAlive))
	if !p.Local.Sure && p.Local.Rule != "" {
		facts = append(facts, "a rule on this machine could not be judged: "+p.Local.Rule)
	}
	return strings.Join(facts, "; ")
}

// Inbound names the rule on this machine that keeps some traffic out.
func Inbound(traffic string, verdict firewall.Verdict) *reason.Reason {
	return reason.Blocked(CodeHostFirewall, "this machine's firewall blocks %s (%s)", traffic, verdict.Rule).
		WithFix("run action open-firewall").WithDetail("%s", verdict.Text)
}

// peerFirewall points at a rule on another unit's machine. That unit is the blocked one.
func peerFirewall(unit, traffic, rule string) *reason.Reason {
	return reason.Waiting(CodePeerFirewall, "the firewall on %s blocks %s (%s)", unit, traffic, rule).WithFix("see its status")
}

// narrowPath names both sizes of a path that drops large packets.
func narrowPath(peer string, largest int, route probe.Route) *reason.Reason {
	return reason.Blocked(CodeMTU, "packets over %d bytes to %s are dropped, %s has MTU %d", largest, peer, route.Interface, route.MTU).
		WithFix("set option mtu=%d", largest)
}

// Clock blames this machine's clock when it differs from every other server's.
func Clock(paths []Path) *reason.Reason {
	var cause *reason.Reason
	for _, path := range paths {
		seen := path.Seen
		if seen.Outcome != probe.OK || seen.Route.Source == path.Target.Addr {
			continue
		}
		if seen.Ahead == 0 {
			return nil
		}
		side := "ahead of"
		if seen.Ahead < 0 {
			side = "behind"
		}
		cause = reason.Blocked(CodeClock, "this machine's clock is %d min %s that of %s", seen.Ahead.Abs()/time.Minute, side, path.Target.Unit).
			WithFix("synchronise both with NTP")
	}
	return cause
}
