package agent

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/agent/agentapi"
)

const (
	// dialTimeout covers one lost SYN.
	dialTimeout = 1500 * time.Millisecond
	// deadAfter ends a connection to a machine that has lost power, so that its
	// client moves to another long before a Node's heartbeat is missed.
	deadAfter = 5 * time.Second
)

// balance spreads the node's connections over the API servers, from the first plan that names
// some and whatever later ones say. It passes bytes along, so TLS runs from end to end.
func balance(address string, backends func() (ready, others []netip.AddrPort)) Part {
	wanted := false
	return Task(func(p agentapi.Plan) bool {
		_, named := p.Paths[agentapi.APIGroup]
		wanted = wanted || named
		return wanted
	}, func(ctx context.Context, _ bool) {
		listen(ctx, address, func(client *net.TCPConn) {
			ready, others := backends()
			if server := connect(ctx, ready, others); server != nil {
				relay(client, server)
			}
		})
	})
}

// relay returns when either end has closed.
func relay(client, server *net.TCPConn) {
	defer server.Close()
	done := make(chan struct{}, 2)
	for _, ends := range [][2]*net.TCPConn{{server, client}, {client, server}} {
		go func() {
			_, _ = io.Copy(ends[0], ends[1])
			done <- struct{}{}
		}()
	}
	<-done
}

// connect tries the ready servers in random order, then the rest: when etcd
// stumbles none is ready, and any is better than none.
func connect(ctx context.Context, ready, others []netip.AddrPort) *net.TCPConn {
	dialer := net.Dialer{
		Timeout:         dialTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 4},
		Control: func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
			})
		},
	}
	rand.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
	for _, backend := range append(ready, others...) {
		if conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, backend); err == nil {
			return conn
		}
	}
	return nil
}
