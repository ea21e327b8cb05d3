package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Route is how this machine sends to an address.
type Route struct {
	Source    netip.Addr `json:"source"`
	Interface string     `json:"interface"`
	MTU       int        `json:"mtu"`
}

// RouteTo asks the kernel for its route to addr. It is zero if there is none.
func RouteTo(addr netip.Addr) Route {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if err != nil || len(routes) == 0 {
		return Route{}
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return Route{}
	}
	source, _ := netip.AddrFromSlice(routes[0].Src)
	return Route{Source: source.Unmap(), Interface: link.Attrs().Name, MTU: link.Attrs().MTU}
}

// dial opens a TCP connection, or says what became of the attempt and who said so.
func dial(ctx context.Context, to netip.AddrPort) (conn *net.TCPConn, outcome Outcome, reporter netip.Addr) {
	// A failed dial closes its socket; a duplicate keeps the ICMP error readable.
	kept := -1
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVERR, 1)
			kept, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		})
	}}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, to)
	if kept >= 0 {
		defer unix.Close(kept)
	}
	if err == nil {
		return conn, OK, netip.Addr{}
	}
	if code, sender, ok := icmpError(kept); ok {
		return nil, unreachable(code), sender
	}
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return nil, Refused, netip.Addr{}
	case errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.EHOSTUNREACH), errors.Is(err, unix.EINVAL), errors.Is(err, unix.EACCES):
		// With no ICMP error these come from the routing table: no route, or one
		// of type unreachable, blackhole or prohibit.
		return nil, NoRoute, netip.Addr{}
	default:
		return nil, Timeout, netip.Addr{}
	}
}

// icmpError reads a "destination unreachable" from a socket's error queue.
func icmpError(fd int) (code byte, sender netip.Addr, ok bool) {
	// Offsets in struct sock_extended_err, and in the sockaddr_in that follows it.
	const origin, kind, codeAt, address = 4, 5, 6, 20
	const destinationUnreachable = 3
	control := make([]byte, 256)
	_, n, _, _, err := unix.Recvmsg(fd, make([]byte, 1), control, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, sender, false
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	for _, message := range messages {
		data := message.Data
		if message.Header.Type == unix.IP_RECVERR && len(data) >= address+4 &&
			data[origin] == unix.SO_EE_ORIGIN_ICMP && data[kind] == destinationUnreachable {
			return data[codeAt], netip.AddrFrom4([4]byte(data[address:])), true
		}
	}
	return 0, sender, false
}

// unreachable maps the codes of RFC 792 and RFC 1812.
func unreachable(code byte) Outcome {
	switch code {
	case 1:
		return HostDown
	case 2, 3:
		return Refused
	case 9, 10, 13:
		return Prohibited
	default:
		return NoRoute
	}
}

// Knock reports what becomes of a bare connection attempt.
func Knock(ctx context.Context, to netip.AddrPort) Outcome {
	conn, outcome, _ := dial(ctx, to)
	if conn != nil {
		_ = conn.Close()
	}
	return outcome
}

// Answered reports whether packets passed both ways, if only a refusal.
func (o Outcome) Answered() bool {
	return o == OK || o == Refused || o == TLSFailed || o == Stalled
}
