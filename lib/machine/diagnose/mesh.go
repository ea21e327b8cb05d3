package diagnose

import (
	"net/netip"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

const kubeletPort = 10250

// Echoes is what became of one round of probes to a partner.
type Echoes struct {
	// Pass is whether a small echo came back through the overlay.
	Pass bool
	// PathMTU is set when a full-sized one did not.
	PathMTU int
	// TCPWorks, when echoes fail, is whether the partner's kubelet port answers.
	TCPWorks bool
	// CallBack is what a master saw when it opened this node's kubelet port.
	CallBack probe.Outcome
	// Loss, when echoes fail, is set if that is on this machine.
	Loss trace.Loss
}

// Carried reports whether echoes of every size came back.
func (e Echoes) Carried() bool { return e.Pass && e.PathMTU == 0 }

// Good reports whether nothing failed.
func (e Echoes) Good() bool {
	return e.Carried() && (e.CallBack == probe.OK || e.CallBack == probe.Unknown)
}

// PartnerReply is what a partner says, through the API, of echoes that failed.
type PartnerReply struct {
	// Heard is whether they arrive, so that it is the replies that are lost.
	Heard bool `json:"heard,omitempty"`
	// Reaches is whether its own echoes pass to some other node.
	Reaches bool `json:"reaches,omitempty"`
	// Carries is whether the full-sized ones do too.
	Carries bool `json:"carries,omitempty"`
	// Rule is the rule on its machine that blocks them.
	Rule string `json:"rule,omitempty"`
	// Loses is set if they are lost there to something else, which Rule then names.
	Loses bool `json:"loses,omitempty"`
}

// Partner is all that is known of the way to another node.
type Partner struct {
	Unit   string
	Addr   netip.Addr
	Master bool
	Route  probe.Route
	Seen   Echoes
	// Heard is whether its own echoes arrive here.
	Heard bool
	// Reply is nil while it has said nothing: it may be off.
	Reply *PartnerReply
	// Local is what on this machine stops what failed, if anything does.
	Local *reason.Reason
}

func (p Partner) String() string { return p.Unit + " " + p.Addr.String() }

// Mesh is one node's view of the overlay.
type Mesh struct {
	Unit   string
	Master bool
	// Started is whether this node is past the gate.
	Started bool
	// Addr is where its kubelet listens, and Overlay where its tunnels end.
	Addr, Overlay netip.Addr
	Port          probe.Port
	// OwnCNI is set if Port is one that the operator's CNI needs.
	OwnCNI   bool
	Partners []Partner
}

// Causes returns the faults for which this node must answer. A fault between two
// nodes goes to the one that is cut off from the rest; where nothing tells them
// apart, to the worker rather than the master, and else to both.
func (m Mesh) Causes() []*reason.Reason {
	var causes []*reason.Reason
	for _, partner := range m.Partners {
		cause := m.cause(partner)
		// Another's fault only holds back a node that has not started and needs that master.
		if cause != nil && (cause.Level == reason.LevelBlocked || !m.Started && !m.proven()) {
			causes = append(causes, cause)
		}
	}
	return causes
}

// proven reports whether the overlay and the way back work with one master.
func (m Mesh) proven() bool {
	return slices.ContainsFunc(m.Partners, func(p Partner) bool { return p.Master && p.Seen.Good() })
}

func (m Mesh) cause(p Partner) *reason.Reason {
	switch {
	case p.Seen.Good():
		return nil
	case p.Local != nil && p.Local.Code == CodeHostDrops && m.misbound(p):
		return m.wrongBinding(p, m.Overlay) // The tunnel's packets wait on an interface that leads nowhere.
	case p.Local != nil:
		return p.Local
	case !p.Seen.Pass:
		return m.lost(p)
	case p.Seen.PathMTU > 0:
		return m.narrow(p)
	case p.Route.Source.IsValid() && p.Route.Source != m.Addr && m.Addr == m.Overlay:
		return m.wrongBinding(p, m.Addr)
	case p.Seen.CallBack == probe.LostThere:
		return lostAtPeer(p.Unit, probe.TCP(kubeletPort))
	}
	return reason.Blocked(CodeKubeletPort, "10250/tcp from %s fails (the reverse works), so logs and exec would fail", p.Unit).
		WithFix("allow it").WithDetail("%s opened %s:10250: %s", p, m.Addr, p.Seen.CallBack)
}

// spared reports whether a running master leaves a shared fault to the worker.
func (m Mesh) spared(p Partner) bool { return m.Master && m.Started && !p.Master }

// narrow judges a path that drops large packets. A partner with no other way
// for them cannot answer either, since its way to the API is as narrow.
func (m Mesh) narrow(p Partner) *reason.Reason {
	here := slices.ContainsFunc(m.Partners, func(other Partner) bool { return other.Seen.Carried() })
	there := p.Reply != nil && p.Reply.Carries
	switch {
	case here && !there:
		return reason.Waiting(CodePeerCutOff, "%s takes no packets over %d bytes", p, p.Seen.PathMTU).WithFix("see its status")
	case here == there && m.spared(p):
		return nil
	}
	return narrowPath(p.String(), p.Seen.PathMTU, p.Route)
}

func (m Mesh) lost(p Partner) *reason.Reason {
	port := m.Port
	reaches := slices.ContainsFunc(m.Partners, func(other Partner) bool { return other.Seen.Pass })
	switch said := p.Reply; {
	case said == nil:
		return reason.Waiting(CodePeerDown, "%s answers neither on %s nor through the API", p, port).WithFix("check that its machine is on")
	case said.Loses:
		return lostAtPeer(p.Unit, port)
	case said.Rule != "":
		return peerFirewall(p.Unit, port.String(), said.Rule)
	case reaches && !said.Reaches:
		return reason.Waiting(CodePeerCutOff, "%s is cut off from the overlay (%s)", p, port).WithFix("see its status")
	case reaches == said.Reaches && m.spared(p):
		return nil
	case m.misbound(p):
		return m.wrongBinding(p, m.Overlay)
	case !p.Seen.TCPWorks && (!p.Master || p.Addr.Is6()):
		return reason.Blocked(CodeNoTraffic, "no traffic between %s and %s", m.Unit, p).WithFix(fixInternalTraffic).
			WithDetail("neither %s nor 10250/tcp passes, and both nodes reach the API", port)
	}
	// A master's API port works, or its reply could not have come.
	preposition, way := "to", ""
	if p.Reply.Heard {
		preposition = "from"
	}
	if p.Reply.Heard != p.Heard {
		way = " one way"
	}
	rest := "TCP works"
	if m.OwnCNI {
		rest = "the CNI needs it"
	}
	return reason.Blocked(CodeOverlayFiltered, "%s %s %s is dropped%s, %s", port, preposition, p, way, rest).WithFix("allow it between all nodes").
		WithDetail("echoes from here arrive there: %t; its echoes arrive here: %t; 10250/tcp answers: %t", p.Reply.Heard, p.Heard, p.Seen.TCPWorks)
}

// misbound reports whether the partner is reached from another address than the tunnels'.
// In IPv6 an interface has several addresses as a rule, so there that tells nothing.
func (m Mesh) misbound(p Partner) bool {
	return p.Seen.TCPWorks && !p.Addr.Is6() && p.Route.Source.IsValid() && p.Route.Source != m.Overlay
}

func (m Mesh) wrongBinding(p Partner, bound netip.Addr) *reason.Reason {
	return reason.Blocked(CodeWrongBinding, "%s cannot reach %s, %s %s works", p.Unit, bound, p.Route.Interface, p.Route.Source).
		WithFix("juju bind %s SPACE", juju.UnitName(m.Unit).Target())
}

// Rule returns the cause for a rule on this machine that surely blocks some traffic, or nil.
func Rule(traffic string, direction firewall.Direction, verdict firewall.Verdict) *reason.Reason {
	switch {
	case !verdict.Blocks || !verdict.Sure:
		return nil
	case direction == firewall.Outbound:
		return reason.Blocked(CodeHostFirewall, "this machine's firewall blocks outgoing %s (%s)", traffic, verdict.Rule).
			WithFix("allow it").WithDetail("%s", verdict.Text)
	default:
		return Inbound(traffic, verdict)
	}
}
