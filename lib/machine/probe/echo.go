package probe

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

const (
	// EchoPort is where the responder listens. Its packets travel inside the
	// overlay, so the network between machines sees only the overlay's port.
	EchoPort = 10250
	// PinnedEchoPort is that of the responder which answers through one device, whatever the routes say.
	PinnedEchoPort = 10251

	udpHeader = 8
	resend    = 150 * time.Millisecond
)

// Echo asks a responder to send a packet back.
type Echo struct {
	// Key is the cluster's probe key.
	Key []byte
	// Size is that of the whole IP packet, each way; 0 is the smallest.
	Size int
	// CallBack also asks the responder to open this node's kubelet port.
	CallBack bool
	// Device, if set, is the one through which To sends it.
	Device string
}

// Reply is what came back.
type Reply struct {
	Received bool
	// CallBack is Unknown if the responder's attempt had not ended in time.
	CallBack Outcome
}

// To sends the echo from a new socket.
func (e Echo) To(ctx context.Context, to netip.AddrPort) Reply {
	conn, err := ListenUDP(ctx, Anywhere(to.Addr()), e.Device)
	if err != nil {
		return Reply{}
	}
	defer conn.Close()
	return e.Over(ctx, conn, to)
}

// Anywhere is any port of any address, in the family of this one.
func Anywhere(like netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(family.Pick(family.Of(like), netip.IPv4Unspecified(), netip.IPv6Unspecified()), 0)
}

// ListenUDP opens a socket, which keeps to a device if one is named. The address may be one that is still being set up.
func ListenUDP(ctx context.Context, at netip.AddrPort, device string) (*net.UDPConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			err = errors.Join(unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1), unix.BindToDevice(int(fd), device))
		})
		return errors.Join(err, controlErr)
	}}
	conn, err := config.ListenPacket(ctx, family.Pick(family.Of(at.Addr()), "udp4", "udp6"), at.String())
	udp, _ := conn.(*net.UDPConn)
	return udp, err
}

// Over sends the echo again and again until it is answered or ctx ends, so that
// only a path which loses every packet fails.
func (e Echo) Over(ctx context.Context, conn *net.UDPConn, to netip.AddrPort) Reply {
	request := packet{kind: plainRequest, nonce: rand.Uint64()}
	if e.CallBack {
		request.kind = callBackRequest
	}
	data := request.seal(e.Key, e.Size-family.Of(to.Addr()).Header()-udpHeader)
	buffer := make([]byte, len(data))

	var got Reply
	for ctx.Err() == nil {
		// A send that a local firewall refuses is one more lost packet.
		_, _ = conn.WriteToUDPAddrPort(data, to)
		_ = conn.SetReadDeadline(time.Now().Add(resend))
		for {
			n, err := conn.Read(buffer)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			if err != nil {
				return got
			}
			if answer, err := openPacket(e.Key, buffer[:n]); err == nil && answer.kind == reply && answer.nonce == request.nonce {
				got = Reply{Received: true, CallBack: answer.callBack}
				if !e.CallBack || got.CallBack != Unknown {
					return got
				}
			}
		}
	}
	return got
}

// Responder answers the echoes of its own cluster, never with more bytes than
// it was sent, and ignores everything else.
type Responder struct {
	Key []byte
	// Heard is told of each echo. If a call-back is wanted it returns the latest
	// outcome of one. It must not block.
	Heard func(from netip.Addr, callBack bool) Outcome
}

// Serve answers until conn is closed.
func (r Responder) Serve(conn *net.UDPConn) {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if answer := r.answer(buffer[:n], from.Addr().Unmap()); answer != nil {
			_, _ = conn.WriteToUDPAddrPort(answer, from)
		}
	}
}

func (r Responder) answer(data []byte, from netip.Addr) []byte {
	request, err := openPacket(r.Key, data)
	if err != nil || request.kind != plainRequest && request.kind != callBackRequest {
		return nil
	}
	callBack := r.Heard(from, request.kind == callBackRequest)
	return packet{kind: reply, callBack: callBack, nonce: request.nonce}.seal(r.Key, len(data))
}
