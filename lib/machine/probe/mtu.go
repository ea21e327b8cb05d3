package probe

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"leadline/lib/base/loop"

	"golang.org/x/sys/unix"
)

// leastMTU is what every IPv4 path must carry.
const leastMTU = 576

// Largest finds, to the byte, the largest size from least to most that passes.
// It tries many sizes at once, since each one that fails costs a time-out. It
// returns 0 if it finds no limit: no size passes, or all do, or the path changes meanwhile.
func Largest(least, most int, passes func(size int) bool) int {
	const atOnce = 32
	if most < least {
		return 0
	}
	for {
		step := (most-least)/atOnce + 1
		passed := make([]bool, (most-least+step-1)/step+1)
		size := func(i int) int { return min(least+i*step, most) }
		var trials sync.WaitGroup
		for i := range passed {
			trials.Go(func() { passed[i] = passes(size(i)) })
		}
		trials.Wait()
		best := len(passed) - 1
		for best >= 0 && !passed[best] {
			best--
		}
		switch {
		case best < 0 || size(best) == most:
			return 0
		case step == 1:
			return size(best)
		}
		// Both ends are tried again, so that the answer is true of one moment.
		least, most = size(best), size(best+1)
	}
}

// pathMTU returns the largest packet that a server acknowledges, or 0 if it
// takes every size or none. Most is the route's MTU, which is 0 once the route is gone.
func pathMTU(ctx context.Context, to netip.AddrPort, most int) int {
	passes := func(size int) bool { return acknowledged(ctx, to, size) }
	if most < leastMTU || passes(most) {
		return 0
	}
	return Largest(leastMTU, most, passes)
}

// acknowledged sends one TCP segment in a packet of exactly this size.
func acknowledged(ctx context.Context, to netip.AddrPort, size int) bool {
	const headers, timestamps, hasTimestamps = 40, 12, 1
	// Long enough for one retransmission.
	ctx, cancel := context.WithTimeout(ctx, 450*time.Millisecond)
	defer cancel()
	conn, _, _ := dial(ctx, to)
	if conn == nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetLinger(0) // A segment that was lost must not be sent for minutes more.

	segment := make([]byte, size-headers)
	if tcpInfo(conn).Options&hasTimestamps != 0 {
		segment = segment[timestamps:]
	}
	// The start of a long TLS record, so that the server waits for the rest.
	copy(segment, []byte{0x16, 0x03, 0x01, 0x3f, 0xff})
	if _, err := conn.Write(segment); err != nil {
		return false
	}
	for tcpInfo(conn).Bytes_acked < uint64(len(segment)) {
		if !loop.Sleep(ctx, 10*time.Millisecond) {
			return false
		}
	}
	return true
}

func tcpInfo(conn *net.TCPConn) (info unix.TCPInfo) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if got, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				info = *got
			}
		})
	}
	return info
}
