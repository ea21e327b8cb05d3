package trace

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// The kinds of packet that a device sees.
const (
	arriving = unix.PACKET_HOST
	leaving  = unix.PACKET_OUTGOING
)

// Offsets in an IPv4 packet with no options, as a probe's are, and in the TCP or UDP header that follows.
const (
	protocolAt, sourceAt, destinationAt = 9, 12, 16
	sourcePortAt, destinationPortAt     = 20, 22
	tcpFlagsAt                          = 33
)

// Offsets in an IPv6 header.
const protocolAt6, sourceAt6, destinationAt6 = 6, 8, 24

// TCP's flags.
const syn, rst, ack = 0x02, 0x04, 0x10

// filter passes the packets that meet all its conditions.
type filter []condition

// condition is that some bits of a field equal a value, or with unless, that they do not.
type condition struct {
	load        bpf.Instruction
	mask, value uint32
	unless      bool
}

func equals(load bpf.Instruction, value uint32) condition {
	return condition{load: load, mask: ^uint32(0), value: value}
}

func field(at, size int) bpf.Instruction { return bpf.LoadAbsolute{Off: uint32(at), Size: size} }

func address(at int, addr netip.Addr) (conditions filter) {
	for word := range slices.Chunk(addr.AsSlice(), 4) {
		conditions = append(conditions, equals(field(at+4*len(conditions), 4), binary.BigEndian.Uint32(word)))
	}
	return conditions
}

func etherType(kind uint32) condition { return equals(bpf.LoadExtension{Num: bpf.ExtProto}, kind) }

func ipPackets(direction uint32, protocol uint8) filter {
	return filter{etherType(unix.ETH_P_IP), equals(bpf.LoadExtension{Num: bpf.ExtType}, direction), equals(field(protocolAt, 1), uint32(protocol))}
}

// packets passes all of the flow's protocol to or from the peer, and says how much later than after a plain IPv4 header its ports come.
func (f Flow) packets(direction uint32) (conditions filter, at int) {
	peerAt, peerAt6 := sourceAt, sourceAt6
	if direction == leaving {
		peerAt, peerAt6 = destinationAt, destinationAt6
	}
	switch t := f.Tunnel; {
	case t != nil && !t.Opaque:
		return slices.Concat(ipPackets(direction, unix.IPPROTO_UDP), address(peerAt, t.Peer),
			filter{equals(field(destinationPortAt, 2), uint32(t.Port)), equals(field(t.Overhead+protocolAt, 1), uint32(f.Protocol))}), t.Overhead
	case f.Peer.Is6():
		kind := filter{etherType(unix.ETH_P_IPV6), equals(bpf.LoadExtension{Num: bpf.ExtType}, direction), equals(field(protocolAt6, 1), uint32(f.Protocol))}
		return append(kind, address(peerAt6, f.Peer)...), family.IPv6.Header() - family.IPv4.Header()
	}
	return append(ipPackets(direction, f.Protocol), address(peerAt, f.Peer)...), 0
}

// requests passes what a client sends to the server's port: of TCP, only the packets that open a connection.
func (f Flow) requests(direction uint32) filter {
	conditions, at := f.packets(direction)
	if f.Protocol == unix.IPPROTO_TCP {
		conditions = append(conditions, condition{load: field(at+tcpFlagsAt, 1), mask: syn | ack, value: syn})
	}
	return append(conditions, equals(field(at+destinationPortAt, 2), uint32(f.Port)))
}

// answers passes what the server says to those, at one port of the client or, with 0, at any.
func (f Flow) answers(direction uint32, client uint16) filter {
	conditions, at := f.packets(direction)
	if f.Protocol == unix.IPPROTO_TCP {
		conditions = append(conditions, condition{load: field(at+tcpFlagsAt, 1), mask: syn | rst, unless: true})
	}
	if client != 0 {
		conditions = append(conditions, equals(field(at+destinationPortAt, 2), uint32(client)))
	}
	return append(conditions, equals(field(at+sourcePortAt, 2), uint32(f.Port)))
}

// program keeps the start of each packet that passes.
func (f filter) program() ([]unix.SockFilter, error) {
	steps := []bpf.Instruction{bpf.RetConstant{Val: snapLength}, bpf.RetConstant{}}
	for _, c := range slices.Backward(f) {
		fails := bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: c.value, SkipTrue: uint8(len(steps) - 1)}
		if c.unless {
			fails.Cond = bpf.JumpEqual
		}
		steps = append([]bpf.Instruction{c.load, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask}, fails}, steps...)
	}
	raw, err := bpf.Assemble(steps)
	program := make([]unix.SockFilter, len(raw))
	for i, step := range raw {
		program[i] = unix.SockFilter{Code: step.Op, Jt: step.Jt, Jf: step.Jf, K: step.K}
	}
	return program, err
}
