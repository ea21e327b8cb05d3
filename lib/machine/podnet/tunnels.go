package podnet

import (
	"cmp"
	"slices"
)

// Kind names a Tunnel.
type Kind string

// The kinds.
const (
	VXLAN     Kind = "VXLAN"
	WireGuard Kind = "WireGuard"
)

// Tunnels is which kind carries a cluster's packets, and how far a move to the other has got. Its zero value is VXLAN alone.
//
// A move has two phases, and through both every node runs both kinds. In the first the Goal is
// proven beside the Carrier. In the second it is the Carrier, and each node switches to it.
type Tunnels struct {
	Carrier       Kind   `json:"carrier,omitempty"`
	Goal          Kind   `json:"goal,omitempty"`
	WireGuardPort uint16 `json:"wireguard-port,omitempty"`
}

// InUse returns the Carrier.
func (t Tunnels) InUse() Kind { return cmp.Or(t.Carrier, VXLAN) }

// Spare returns the other kind.
func (t Tunnels) Spare() Kind {
	if t.InUse() == VXLAN {
		return WireGuard
	}
	return VXLAN
}

// Moving reports whether a move is under way.
func (t Tunnels) Moving() bool { return t.Goal != "" }

// Proving reports whether a move is in its first phase.
func (t Tunnels) Proving() bool { return t.Moving() && t.Goal != t.InUse() }

// Running returns the kinds that each node keeps up, and first the one in use.
func (t Tunnels) Running() []Kind {
	if t.Moving() {
		return []Kind{t.InUse(), t.Spare()}
	}
	return []Kind{t.InUse()}
}

// Runs reports whether a kind is among them.
func (t Tunnels) Runs(kind Kind) bool { return slices.Contains(t.Running(), kind) }

// Towards returns the next phase on the way to a kind. Done is whether every node has finished the present one.
func (t Tunnels) Towards(goal Kind, port uint16, done bool) Tunnels {
	next := Tunnels{Carrier: t.InUse(), Goal: goal, WireGuardPort: port}
	switch done = done && t.Goal == goal && t.WireGuardPort == port; {
	case t.InUse() == goal && (done || !t.Moving()):
		return Settled(goal, port)
	case done:
		next.Carrier = goal
	}
	return next
}

// Settled returns one kind with no move under way.
func Settled(kind Kind, port uint16) Tunnels {
	if kind == VXLAN {
		return Tunnels{}
	}
	return Tunnels{Carrier: kind, WireGuardPort: port}
}
