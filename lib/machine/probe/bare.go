package probe

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	rawpacket "github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Bare proves a port or a protocol that belongs to another program, whether that runs yet or not, and without its noticing.
//
// For TCP it sends a handshake's first packet, and takes an acceptance or a refusal for an answer. A whole
// connection would not do: a BGP speaker takes one from its peer for that peer's restart. For all else
// it sends an echo, which the other side reads off its network device and answers to the same port here.
type Bare struct {
	Port Port
	Key  []byte
	// Addr is this machine's, and Device the one that has it.
	Addr   netip.Addr
	Device *net.Interface
}

// Offsets in an IPv4 packet with no options, and in the TCP or UDP header that follows.
const protocolAt, sourceAt, transportAt, destinationPortAt, tcpFlagsAt = 9, 12, 20, 22, 33

// TCP's flags.
const syn, ack = 0x02, 0x10

// Passes reports whether packets get to a peer and back, before ctx ends.
func (b Bare) Passes(ctx context.Context, peer netip.Addr) bool {
	nonce := rand.Uint64()
	port, request := b.Port.Number, packet{kind: plainRequest, nonce: nonce}.seal(b.Key, 0)
	answers := func(data []byte) bool {
		answer, err := openPacket(b.Key, b.payload(data))
		return err == nil && answer.kind == reply && answer.nonce == nonce
	}
	if b.Port.Protocol == "tcp" {
		const firstEphemeral, ephemerals = 32768, 28000
		port = firstEphemeral + uint16(nonce%ephemerals)
		request = firstSegment(netip.AddrPortFrom(b.Addr, port), netip.AddrPortFrom(peer, b.Port.Number), uint32(nonce>>32))
		answers = func(data []byte) bool {
			const acknowledgedAt = transportAt + 8
			return len(data) > tcpFlagsAt && data[tcpFlagsAt]&ack != 0 && binary.BigEndian.Uint32(data[acknowledgedAt:]) == uint32(nonce>>32)+1
		}
	}
	tap, err := b.tap(port)
	if err != nil {
		return false
	}
	// To close one takes the kernel a while.
	defer func() { go tap.Close() }()
	for buffer := make([]byte, 128); ctx.Err() == nil; {
		b.send(ctx, peer, request)
		_ = tap.SetReadDeadline(time.Now().Add(resend))
		for n, _, err := tap.ReadFrom(buffer); err == nil; n, _, err = tap.ReadFrom(buffer) {
			if answers(buffer[:n]) {
				return true
			}
		}
	}
	return false
}

// Serve answers other nodes' echoes until ctx ends. For TCP the kernel does.
func (b Bare) Serve(ctx context.Context, heard func(from netip.Addr)) error {
	if b.Port.Protocol == "tcp" {
		<-ctx.Done()
		return nil
	}
	tap, err := b.tap(b.Port.Number)
	if err != nil {
		return fmt.Errorf("cannot watch for %s: %w", b.Port, err)
	}
	defer tap.Close()
	responder := Responder{Key: b.Key, Heard: func(from netip.Addr, _ bool) Outcome { heard(from); return Unknown }}
	for buffer := make([]byte, 128); ctx.Err() == nil; {
		_ = tap.SetReadDeadline(time.Now().Add(time.Second))
		n, _, err := tap.ReadFrom(buffer)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("cannot watch for %s: %w", b.Port, err)
		}
		from := netip.AddrFrom4([4]byte(buffer[sourceAt:]))
		if answer := responder.answer(b.payload(buffer[:max(n, 0)]), from); answer != nil {
			b.send(ctx, from, answer)
		}
	}
	return nil
}

func (b Bare) payloadAt() int {
	if b.Port.Protocol == "udp" {
		return transportAt + udpHeader
	}
	return transportAt
}

// payload cuts an echo out of a packet, which a network card may have padded.
func (b Bare) payload(data []byte) []byte {
	if at := b.payloadAt(); len(data) >= at+leastPacket {
		return data[at : at+leastPacket]
	}
	return nil
}

// send counts a packet that a local firewall refuses as one more that is lost.
func (b Bare) send(ctx context.Context, to netip.Addr, data []byte) {
	var conn net.Conn
	var err error
	if b.Port.Protocol == "udp" {
		conn, err = new(net.Dialer).DialUDP(ctx, "udp4", netip.AddrPortFrom(b.Addr, 0), netip.AddrPortFrom(to, b.Port.Number))
	} else {
		conn, err = new(net.Dialer).DialIP(ctx, fmt.Sprint("ip4:", b.Port.IPProtocol()), b.Addr, to)
	}
	if err == nil {
		_, _ = conn.Write(data)
		_ = conn.Close()
	}
}

// tap sees what arrives for a port, before netfilter does: Calico's rules drop its own protocols from a node on which it does not run yet.
func (b Bare) tap(port uint16) (*rawpacket.Conn, error) {
	type field struct {
		at, size int
		value    uint32
	}
	wanted := []field{{protocolAt, 1, uint32(b.Port.IPProtocol())}}
	if b.Port.HasPorts() {
		wanted = append(wanted, field{destinationPortAt, 2, uint32(port)})
	}
	if b.Port.Protocol != "tcp" {
		wanted = append(wanted, field{b.payloadAt(), len(magic), binary.BigEndian.Uint32([]byte(magic))})
	}
	steps := []bpf.Instruction{bpf.RetConstant{Val: 128}, bpf.RetConstant{}}
	for _, f := range slices.Backward(wanted) {
		steps = slices.Insert(steps, 0, bpf.Instruction(bpf.LoadAbsolute{Off: uint32(f.at), Size: f.size}),
			bpf.Instruction(bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: f.value, SkipTrue: uint8(len(steps) - 1)}))
	}
	filter, err := bpf.Assemble(steps)
	if err != nil {
		return nil, err
	}
	return rawpacket.Listen(b.Device, rawpacket.Datagram, unix.ETH_P_IP, &rawpacket.Config{Filter: filter})
}

// firstSegment returns a SYN. No socket stands behind it, so the kernel resets what the other side begins.
func firstSegment(from, to netip.AddrPort, sequence uint32) []byte {
	const words, window, sumAt = 5, 1024, 16
	segment := make([]byte, 4*words)
	binary.BigEndian.PutUint16(segment, from.Port())
	binary.BigEndian.PutUint16(segment[2:], to.Port())
	binary.BigEndian.PutUint32(segment[4:], sequence)
	segment[12], segment[13] = words<<4, syn
	binary.BigEndian.PutUint16(segment[14:], window)

	sum := uint32(unix.IPPROTO_TCP + len(segment))
	for pair := range slices.Chunk(slices.Concat(from.Addr().AsSlice(), to.Addr().AsSlice(), segment), 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(segment[sumAt:], ^uint16(sum))
	return segment
}
