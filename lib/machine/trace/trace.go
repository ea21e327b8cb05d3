// Package trace tells whether a failing probe's packets are lost on this machine, and to what.
// It counts them at the network devices, which is past everything here that can drop one on its
// way out, and before all but XDP on its way in. That costs, so it is for probes that fail.
//
// Everything acts on the network namespace of the process.
package trace

import (
	"context"
	"net/netip"
)

// Loss is packets that are lost on this machine. It is zero when there is no such evidence,
// and holds nothing that varies while the machine stays the same.
type Loss struct {
	Way Way `json:"way"`
	// By names what stops them, if that is known, and Fix says what to do about it.
	By  string `json:"by,omitempty"`
	Fix string `json:"fix,omitempty"`
}

// Way is which of a flow's packets are lost.
type Way string

// The ways.
const (
	// Unsent packets do not leave.
	Unsent Way = "unsent"
	// Unread answers arrive, and do not reach the program that asked.
	Unread Way = "unread"
	// Unanswered packets arrive, and no answer leaves.
	Unanswered Way = "unanswered"
)

// Here reports whether packets are lost on this machine.
func (l Loss) Here() bool { return l.Way != "" }

// Flow is the packets between this machine and a server's port, on either of the two.
type Flow struct {
	// Protocol is unix.IPPROTO_TCP or unix.IPPROTO_UDP.
	Protocol uint8
	Peer     netip.Addr
	Port     uint16
	// Tunnel, if set, carries them.
	Tunnel *Tunnel
}

// Tunnel wraps each packet in Overhead bytes, and sends it to a UDP port.
type Tunnel struct {
	Local, Peer netip.Addr
	Port        uint16
	Overhead    int
	// Opaque is set if the packets cannot be told inside the wrapping. They are then counted on their way into the tunnel and out of it.
	Opaque bool
}

// Outgoing runs try, which sends from a port of this machine to the peer's server
// for some time and reports whether it was answered.
func Outgoing(flow Flow, from uint16, try func() (answered bool)) Loss {
	w := begin(flow, flow.requests(leaving), flow.answers(arriving, from))
	defer w.end()
	if try() {
		return Loss{}
	}
	switch {
	case w.in.count() > 0:
		return w.explain(Unread, qdiscIn, xfrmIn)
	case w.stayed():
		return w.explain(Unsent, deviceDown, deadRoute, deadRule, noRoute, deadEnd, xfrmOut, qdiscOut)
	}
	return w.misdirected(Unsent)
}

// Incoming watches, until ctx ends, the peer's own attempts to reach a server on this machine.
func Incoming(ctx context.Context, flow Flow) Loss {
	// The answer to a single packet may be just about to leave.
	const enough = 2
	w := begin(flow, flow.answers(leaving, 0), flow.requests(arriving))
	defer w.end()
	<-ctx.Done()
	arrived := w.in.count()
	switch {
	case w.unroutable():
		return w.explain(Unanswered, deviceDown, deadRoute, deadRule, noRoute)
	case arrived < enough:
		return Loss{}
	case w.stayed():
		return w.explain(Unanswered, deadRule, deadEnd, xfrmIn, xfrmOut, qdiscIn, qdiscOut)
	}
	return w.misdirected(Unanswered)
}

// watch is the evidence about one flow, from begin to end.
type watch struct {
	kernel kernel
	// legs are the way to the peer and, if that is a tunnel, the tunnel's own way.
	legs    []leg
	out, in tap
	// encrypted sees what leaves in place of the packets under an IPsec policy.
	encrypted []tap
	// dropped is each qdisc's count when the watch began.
	dropped map[qdiscID]uint32
}

func begin(flow Flow, out, in filter) *watch {
	w := &watch{kernel: openKernel()}
	w.legs = w.kernel.legs(flow)
	w.dropped = w.drops()
	w.out, w.in = openTap(out), openTap(in)
	if w.protected() {
		for _, f := range ipsecFilters() {
			w.encrypted = append(w.encrypted, openTap(f))
		}
	}
	return w
}

func (w *watch) end() {
	w.kernel.close()
	for _, t := range append(w.encrypted, w.out, w.in) {
		t.close()
	}
}

func (w *watch) underlay() leg { return w.legs[len(w.legs)-1] }

// stayed reports whether it is certain that nothing left, though the next hop was not what held it up.
func (w *watch) stayed() bool {
	if w.unroutable() {
		return true
	}
	// The hop comes first: if it answers just now, what waited for it is counted.
	if !w.out.open() || w.hopIsSilent() {
		return false
	}
	left := w.out.count()
	for _, t := range w.encrypted {
		left += t.count()
	}
	return left == 0
}

// An explainer returns what it finds wrong and the fix, or nothing.
type explainer func(*watch) (by, fix string)

func (w *watch) explain(way Way, explainers ...explainer) Loss {
	for _, explain := range explainers {
		if by, fix := explain(w); by != "" {
			return Loss{Way: way, By: by, Fix: fix}
		}
	}
	return Loss{Way: way}
}

// misdirected finds packets that this machine hands to the wrong place.
func (w *watch) misdirected(way Way) Loss {
	if loss := w.explain(way, deadEnd, wrongNeighbour, deadGateway); loss.By != "" {
		return loss
	}
	return Loss{}
}
