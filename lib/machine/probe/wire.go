package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// DialWire connects to a Service's outside address as a machine outside the cluster does: over the
// network, where kube-proxy would lead a node's own connection straight to a pod.
func DialWire(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	return dialWire(ctx, to, func(int) error { return nil })
}

// KnockWire reports whether anything answers at an outside address, if only with a refusal. It withholds the
// handshake's last packet and then resets, so the program behind it never sees a connection.
func KnockWire(ctx context.Context, to netip.AddrPort) (answered bool, err error) {
	// It covers one lost SYN.
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	conn, err := dialWire(ctx, to, func(fd int) error { return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1) })
	switch {
	case err == nil:
		return true, errors.Join(conn.SetLinger(0), conn.Close())
	case errors.Is(err, errUnsent):
		return false, err
	}
	return errors.Is(err, unix.ECONNREFUSED), nil
}

var errUnsent = errors.New("cannot send a packet past kube-proxy")

func dialWire(ctx context.Context, to netip.AddrPort, prepare func(fd int) error) (*net.TCPConn, error) {
	routes, err := netlink.RouteGet(to.Addr().AsSlice())
	if err != nil || len(routes) == 0 {
		return nil, fmt.Errorf("there is no route to %s: %w", to.Addr(), err)
	}
	from, _ := netip.AddrFromSlice(routes[0].Src.To4())
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = errors.Join(prepare(int(fd)), spareNAT(int(fd), from, to)) })
		if err = errors.Join(err, controlErr); err != nil {
			return fmt.Errorf("%w: %w", errUnsent, err)
		}
		return nil
	}}
	return dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, to)
}

// spareNAT binds a socket and enters its connection in the kernel's table. No rule translates one that is known already.
func spareNAT(fd int, from netip.Addr, to netip.AddrPort) error {
	const seconds = 10 // The first packet sets the usual time.
	if !from.Is4() {
		return errors.New("the route has no source address")
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: from.As4()}); err != nil {
		return err
	}
	name, err := unix.Getsockname(fd)
	bound, is := name.(*unix.SockaddrInet4)
	if !is {
		return err
	}
	tuple := func(source, destination netip.AddrPort) netlink.IPTuple {
		return netlink.IPTuple{
			Protocol: unix.IPPROTO_TCP, SrcIP: source.Addr().AsSlice(), SrcPort: source.Port(), DstIP: destination.Addr().AsSlice(), DstPort: destination.Port(),
		}
	}
	local := netip.AddrPortFrom(from, uint16(bound.Port))
	return netlink.ConntrackCreate(netlink.ConntrackTable, netlink.FAMILY_V4, &netlink.ConntrackFlow{
		FamilyType: netlink.FAMILY_V4, Forward: tuple(local, to), Reverse: tuple(to, local), TimeOut: seconds,
		ProtoInfo: &netlink.ProtoInfoTCP{State: nl.TCP_CONNTRACK_SYN_SENT},
	})
}
