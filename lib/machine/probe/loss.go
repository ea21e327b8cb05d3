package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/base/loop"
	"leadline/lib/machine/trace"
)

func (t Target) flow() trace.Flow {
	return trace.Flow{Protocol: unix.IPPROTO_TCP, Peer: t.Addr, Port: t.Port}
}

// traceKnock knocks at the target's port, and says whether that fails on this machine.
// Its socket is bound first, so that the answers to other connections are not taken for its own.
func traceKnock(ctx context.Context, target Target) trace.Loss {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return trace.Loss{}
	}
	defer unix.Close(fd)
	if !target.Addr.Is4() || unix.Bind(fd, &unix.SockaddrInet4{}) != nil {
		return trace.Loss{}
	}
	bound, _ := unix.Getsockname(fd)
	from, ok := bound.(*unix.SockaddrInet4)
	if !ok {
		return trace.Loss{}
	}
	loss := trace.Outgoing(target.flow(), uint16(from.Port), func() bool {
		// Asked again, connect says how the attempt has ended.
		for to := (&unix.SockaddrInet4{Addr: target.Addr.As4(), Port: int(target.Port)}); ; {
			err = unix.Connect(fd, to)
			if !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY) || !loop.Sleep(ctx, 20*time.Millisecond) {
				return err == nil
			}
		}
	})
	if loss.Way == trace.Unread && errors.Is(err, unix.ECONNREFUSED) {
		return trace.Loss{} // The answer was a refusal, and was read.
	}
	return loss
}

// watchCaller is Probe for a Target that is Incoming. Only a loss on this machine fails it.
func watchCaller(ctx context.Context, target Target) Observation {
	if loss := trace.Incoming(ctx, target.flow()); loss.Here() {
		return Observation{Outcome: Timeout, Loss: loss}
	}
	return Observation{Outcome: OK}
}

// EchoFlow is the echoes to and from a responder at the other end of a tunnel.
func EchoFlow(peer netip.Addr, tunnel trace.Tunnel) trace.Flow {
	return trace.Flow{Protocol: unix.IPPROTO_UDP, Peer: peer, Port: EchoPort, Tunnel: &tunnel}
}

// Trace sends the echo until it is answered or ctx ends, and says whether it fails on this machine.
func (e Echo) Trace(ctx context.Context, flow trace.Flow) trace.Loss {
	conn, err := ListenUDP(context.WithoutCancel(ctx), Anywhere(flow.Peer), "")
	if err != nil {
		return trace.Loss{}
	}
	defer conn.Close()
	return trace.Outgoing(flow, conn.LocalAddr().(*net.UDPAddr).AddrPort().Port(), func() bool {
		// With no time left nothing would be sent, which proves nothing.
		return ctx.Err() != nil || e.Over(ctx, conn, netip.AddrPortFrom(flow.Peer, flow.Port)).Received
	})
}
