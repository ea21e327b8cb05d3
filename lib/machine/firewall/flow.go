package firewall

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// truth is a three-valued answer, ordered so that min is "and" and max is "or".
type truth int

const (
	no truth = iota
	maybe
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) negatedIf(negate bool) truth {
	if negate {
		return yes - t
	}
	return t
}

// span is what is known of a field: each byte lies between that of lo and that of hi.
type span struct{ lo, hi []byte }

func exactly(value ...byte) span {
	return span{lo: value, hi: value}
}

func anything(size int) span {
	return span{lo: make([]byte, size), hi: bytes.Repeat([]byte{0xff}, size)}
}

// hostOrder returns a number as the kernel holds metadata.
func hostOrder(n uint32) span {
	return exactly(binary.NativeEndian.AppendUint32(nil, n)...)
}

func (s span) slice(from, to int) span {
	return span{lo: s.lo[from:to], hi: s.hi[from:to]}
}

func (s span) set(at int, part span) {
	copy(s.lo[at:], part.lo)
	copy(s.hi[at:], part.hi)
}

// within says whether the field lies between first and last, both included.
func (s span) within(first, last []byte) truth {
	switch {
	case bytes.Compare(s.hi, first) < 0 || bytes.Compare(s.lo, last) > 0:
		return no
	case bytes.Compare(s.lo, first) >= 0 && bytes.Compare(s.hi, last) <= 0:
		return yes
	}
	return maybe
}

// The kernel's bit for a connection's first packet, and TCP's flag for it.
const (
	stateNew = 8
	flagSYN  = 2
)

// flow is a packet on its way through the chains.
type flow struct {
	Packet
	family  family.Family
	net     topology
	arrives device
	leaves  device
	hook    hook
	// untracked is set while the chain being walked runs before connection tracking.
	untracked bool

	// What earlier rules may have done to the packet.
	marked, exempt bool
	// lost means that the walk no longer knows what packet the chains see.
	lost  bool
	steps int
}

func newFlow(p Packet, net topology) *flow {
	p.From, p.To = p.From.Unmap(), p.To.Unmap()
	f := &flow{Packet: p, family: family.Of(cmp.Or(p.From, p.To)), net: net, arrives: net.towards(p.From), leaves: net.towards(p.To)}
	switch {
	case p.Interface != "" && p.Direction == Outbound:
		f.leaves = device{name: p.Interface, known: true}
	case p.Interface != "":
		f.arrives = device{name: p.Interface, known: true}
	}
	return f
}

func (f *flow) enter(b base) {
	const conntrackPriority = -200
	f.hook = b.hook
	f.untracked = (b.hook == prerouting || b.hook == output) && b.priority <= conntrackPriority
}

// in returns the input device as the current hook sees it.
func (f *flow) in() device {
	if f.Direction == Outbound {
		return device{known: true}
	}
	return f.arrives
}

// out returns the output device as the current hook sees it.
func (f *flow) out() device {
	if f.hook == prerouting || f.hook == input {
		return device{known: true}
	}
	return f.leaves
}

// isNew says whether connection tracking calls the packet new.
func (f *flow) isNew() truth {
	if f.untracked || f.exempt {
		return maybe
	}
	return yes
}

// protocolNumber reads a protocol as iptables lists it.
func protocolNumber(name string) (number byte, known bool) {
	if number, err := strconv.ParseUint(name, 10, 8); err == nil {
		return byte(number), true
	}
	number, known = map[string]byte{
		"tcp": unix.IPPROTO_TCP, "udp": unix.IPPROTO_UDP, "ipencap": unix.IPPROTO_IPIP, "ipv4": unix.IPPROTO_IPIP, "gre": unix.IPPROTO_GRE, "esp": unix.IPPROTO_ESP,
	}[name]
	return number, known
}

func protocolSpan(protocol string) span {
	if number, known := protocolNumber(protocol); known {
		return exactly(number)
	}
	return anything(1)
}

func (f *flow) addressSpan(addr netip.Addr) span {
	if !addr.IsValid() {
		return anything(family.Pick(f.family, net.IPv4len, net.IPv6len))
	}
	return exactly(addr.AsSlice()...)
}

// sourcePort is any port of the upper half, from which Linux picks.
func sourcePort() span {
	return span{lo: portBytes(1 << 15), hi: portBytes(1<<16 - 1)}
}

func portBytes(port uint16) []byte {
	return binary.BigEndian.AppendUint16(nil, port)
}

// addressType returns the routing type (RTN_*) of the source or the destination.
func (f *flow) addressType(source bool) (kind uint32, known bool) {
	addr, ownEnd := f.To, Inbound
	if source {
		addr, ownEnd = f.From, Outbound
	}
	switch {
	case f.Direction == ownEnd || f.net.isLocal(addr):
		return unix.RTN_LOCAL, true
	case addr.IsMulticast():
		return unix.RTN_MULTICAST, true
	}
	return unix.RTN_UNICAST, addr.IsValid()
}

// device is a network interface. A known device with no name is none at all.
type device struct {
	name  string
	known bool
}

// topology is what rules may ask about the machine's interfaces and routes.
type topology struct {
	indexes map[string]int
	local   []netip.Prefix
	routes  []route
}

type route struct {
	prefix netip.Prefix
	// device is empty when the route alone does not decide it.
	device string
	// byPolicy routes are in a table that only some packets use.
	byPolicy bool
}

func (t topology) isLocal(addr netip.Addr) bool {
	return addr.IsLoopback() || slices.ContainsFunc(t.local, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// towards returns the device that leads to addr.
func (t topology) towards(addr netip.Addr) device {
	if t.isLocal(addr) {
		return device{name: "lo", known: true}
	}
	var best route
	for _, r := range t.routes {
		if !r.byPolicy && r.prefix.Contains(addr) && r.prefix.Bits() > best.prefix.Bits() {
			best = r
		}
	}
	disputed := slices.ContainsFunc(t.routes, func(r route) bool {
		return r.byPolicy && r.prefix.Contains(addr) && r.device != best.device
	})
	return device{name: best.device, known: best.device != "" && !disputed}
}
