package podcheck

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

// Network sends packets from a pod's place, or from the machine's.
type Network interface {
	Connect(ctx context.Context, from podnet.NetNS, to netip.AddrPort) error
	Ask(ctx context.Context, from podnet.NetNS, server netip.Addr, name string) (probe.Answer, error)
	Ping(ctx context.Context, from podnet.NetNS, to netip.Addr) error
	// Enters reports whether a namespace is still there to send from.
	Enters(podnet.NetNS) bool
	// Gateway returns the machine's, which is invalid if it has none.
	Gateway() netip.Addr
	// NextHop looks into the first step of the machine's way to an address.
	NextHop(to netip.Addr) trace.Hop
}

// Packets is the real Network.
type Packets struct{}

// errSilence stands for any time-out.
var errSilence = errors.New("no answer")

// persist tries a few times, each from a new port, so that neither a lost packet nor one bad end of a Service decides.
// Its error is the kernel's few words, the same each time.
func persist(ctx context.Context, try func(context.Context) error) (err error) {
	const tries, timeout = 3, 700 * time.Millisecond
	for range tries {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		err = try(ctx)
		if cancel(); err == nil {
			return nil
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if os.IsTimeout(err) || errors.Is(err, context.DeadlineExceeded) {
		return errSilence
	}
	return err
}

// Connect implements Network.
func (Packets) Connect(ctx context.Context, from podnet.NetNS, to netip.AddrPort) error {
	return persist(ctx, func(ctx context.Context) error {
		conn, err := podnet.Within(from, func() (*net.TCPConn, error) { return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to) })
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Ask implements Network.
func (Packets) Ask(ctx context.Context, from podnet.NetNS, server netip.Addr, name string) (answer probe.Answer, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		conn, err := podnet.Within(from, func() (*net.UDPConn, error) {
			return new(net.Dialer).DialUDP(ctx, "udp", netip.AddrPort{}, netip.AddrPortFrom(server, probe.DNSPort))
		})
		if err != nil {
			return err
		}
		defer conn.Close()
		answer, err = probe.Ask(ctx, conn, name)
		return err
	})
	return answer, err
}

// Ping implements Network.
func (Packets) Ping(ctx context.Context, from podnet.NetNS, to netip.Addr) error {
	return persist(ctx, func(ctx context.Context) error {
		conn, err := podnet.Within(from, func() (*net.IPConn, error) { return new(net.Dialer).DialIP(ctx, "ip4:icmp", netip.Addr{}, to) })
		if err != nil {
			return err
		}
		defer conn.Close()
		return echo(ctx, conn)
	})
}

func echo(ctx context.Context, conn *net.IPConn) error {
	id := rand.N(1 << 16)
	request, err := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{ID: id}}).Marshal(nil)
	if err != nil {
		return err
	}
	deadline, _ := ctx.Deadline()
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := conn.Write(request); err != nil {
		return err
	}
	for buffer := make([]byte, 128); ; {
		n, _, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		if reply, err := icmp.ParseMessage(ipv4.ICMPTypeEcho.Protocol(), buffer[:n]); err == nil && reply.Type == ipv4.ICMPTypeEchoReply {
			if body, ok := reply.Body.(*icmp.Echo); ok && body.ID == id {
				return nil
			}
		}
	}
}

// Enters implements Network.
func (Packets) Enters(namespace podnet.NetNS) bool {
	entered, _ := podnet.Within(namespace, func() (bool, error) { return true, nil })
	return entered
}

// Gateway implements Network.
func (Packets) Gateway() (gateway netip.Addr) {
	routes, _ := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_DST)
	if len(routes) > 0 {
		gateway, _ = netip.AddrFromSlice(routes[0].Gw.To4())
	}
	return gateway
}

// NextHop implements Network.
func (Packets) NextHop(to netip.Addr) trace.Hop { return trace.NextHop(to) }
