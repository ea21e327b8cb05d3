// Package firewall says what a machine's own firewall does to a packet, and
// keeps the charm's own rules in it.
//
// Everything acts on the network namespace of the calling thread.
package firewall

import (
	"cmp"
	"net/netip"
	"slices"

	"leadline/lib/base/family"
	"leadline/lib/base/reason"
)

// Direction is the way that a packet takes through the machine.
type Direction int

const (
	// Inbound packets end at a program on this machine.
	Inbound Direction = iota
	// Outbound packets start at a program on this machine.
	Outbound
	// Forwarded packets are routed through this machine, as a pod's are.
	Forwarded
)

// Packet is the first packet of a new flow, from an ephemeral port.
type Packet struct {
	Protocol string // "tcp", "udp", or the number of one without ports
	From, To netip.Addr
	Port     uint16
	// Interface is where the packet arrives or, if it is Outbound, leaves.
	// When it is empty the machine's routes say which.
	Interface string
	Direction Direction
}

// Verdict is what the firewall does to a packet.
type Verdict struct {
	// Blocks is true only when the packet is certain to be stopped.
	Blocks bool `json:"blocks"`
	// Sure is false when the outcome depends on something that cannot be
	// evaluated. Rule then names the first rule that may stop the packet.
	Sure bool `json:"sure"`
	// Rejects means that the rule answers the sender, where a drop is silent.
	Rejects bool `json:"rejects,omitempty"`
	// Rule is short enough for a status: "iptables INPUT policy DROP".
	Rule string `json:"rule,omitempty"`
	// Text is the whole rule.
	Text string `json:"text,omitempty"`
	// Manager is "ufw" or "firewalld" when one of them made the rule.
	Manager string `json:"manager,omitempty"`
}

// Rules is a snapshot of a machine's firewall. It is safe for concurrent use.
type Rules struct {
	bases  []base
	net    topology
	bypass Bypass
}

// hook is a place in the kernel where chains see packets, in the kernel's numbering.
type hook uint32

const (
	prerouting hook = iota
	input
	forward
	output
	postrouting
)

func (d Direction) hooks() []hook {
	switch d {
	case Outbound:
		return []hook{output, postrouting}
	case Forwarded:
		return []hook{prerouting, forward, postrouting}
	}
	return []hook{prerouting, input}
}

// table holds chains by name. Rules of both iptables and nftables become these.
type table map[string][]rule

// base is a chain that the kernel calls.
type base struct {
	table    table
	chain    string
	hook     hook
	priority int32
	// sees reports whether it is called for a family.
	sees func(family.Family) bool
	// dropPolicy is set when a packet that reaches the chain's end is dropped.
	dropPolicy *origin
	// perDevice chains see the packets of some devices only, and it is not known which.
	perDevice bool
}

// origin says how to name a rule or a policy.
type origin struct{ name, text, manager string }

// ruleName joins a chain's place and a rule's position into a Verdict.Rule.
func ruleName(place, position string) string {
	const longest = 44
	return reason.Cut(place, longest-len(" ")-len(position)) + " " + position
}

type rule struct {
	origin
	// apply says whether the rule matches, and what it then does.
	apply func(*flow) (truth, action)
}

type action struct {
	kind  actionKind
	chain string
}

type actionKind int

const (
	proceed actionKind = iota
	accept
	drop
	reject
	jump
	goTo
	back
	// translate changes the destination, so that later chains see another packet.
	translate
	// opaque hands the packet to something that may do anything.
	opaque
)

// outcomes holds every end that a packet may come to in a chain. A rule that
// cannot be evaluated is followed both ways, so it costs certainty only when the
// two ways end differently.
type outcomes struct {
	accepts, returns bool
	stop             *Verdict
}

func (o *outcomes) stopAt(at origin, rejects bool) {
	if o.stop == nil {
		o.stop = &Verdict{Rule: at.name, Text: at.text, Manager: at.manager, Rejects: rejects}
	}
}

// Judge walks p through every chain that would see it.
func (r *Rules) Judge(p Packet) Verdict {
	f := newFlow(p, r.net)
	verdict := Verdict{Sure: true}
	for _, b := range r.path(p.Direction, f.family) {
		f.enter(b)
		ends := b.table.walk(b.chain, f, 0)
		if ends.returns && b.dropPolicy != nil {
			ends.returns = false
			ends.stopAt(*b.dropPolicy, false)
		}
		passes := ends.accepts || ends.returns || b.perDevice
		if ends.stop != nil && !passes {
			ends.stop.Blocks, ends.stop.Sure = true, true
			return *ends.stop
		}
		if ends.stop != nil && verdict.Sure {
			verdict = *ends.stop
		}
		if f.lost {
			verdict.Sure = false
			break
		}
	}
	return verdict
}

// path returns the base chains that a packet meets, in order.
func (r *Rules) path(d Direction, f family.Family) []base {
	hooks := d.hooks()
	bases := slices.DeleteFunc(slices.Clone(r.bases), func(b base) bool { return !slices.Contains(hooks, b.hook) || !b.sees(f) })
	slices.SortStableFunc(bases, func(a, b base) int {
		return cmp.Or(cmp.Compare(a.hook, b.hook), cmp.Compare(a.priority, b.priority))
	})
	return bases
}

func (t table) walk(chain string, f *flow, depth int) outcomes {
	const maxDepth, maxSteps = 64, 1 << 20
	var ends outcomes
	for _, r := range t[chain] {
		if f.steps++; depth > maxDepth || f.steps > maxSteps {
			f.lost, ends.accepts = true, true
			return ends
		}
		matches, act := r.apply(f)
		if matches == no {
			continue
		}
		if goesOn := t.act(r, act, f, depth, &ends); !goesOn && matches == yes {
			return ends
		}
	}
	ends.returns = true
	return ends
}

// act adds to ends what a matching rule leads to, and reports whether the packet
// may go on to the next rule.
func (t table) act(r rule, act action, f *flow, depth int, ends *outcomes) (goesOn bool) {
	switch act.kind {
	case proceed:
		return true
	case accept:
		ends.accepts = true
	case drop, reject:
		ends.stopAt(r.origin, act.kind == reject)
	case back:
		ends.returns = true
	case translate:
		f.lost, ends.accepts = true, true
	case opaque:
		ends.accepts = true
		ends.stopAt(r.origin, false)
		return true
	case jump, goTo:
		inner := t.walk(act.chain, f, depth+1)
		ends.accepts = ends.accepts || inner.accepts
		ends.stop = cmp.Or(ends.stop, inner.stop)
		if act.kind == jump {
			return inner.returns
		}
		ends.returns = ends.returns || inner.returns
	}
	return false
}
