package agent

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/machine/probe"
)

// listen hands each connection on a TCP address to handle until ctx ends. While
// another program holds the port it keeps trying: the host check names that one.
func listen(ctx context.Context, address string, handle func(*net.TCPConn)) {
	loop.Repeat(ctx, func() time.Duration {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", address)
		if err != nil {
			slog.Debug("cannot listen", "address", address, "error", err)
			return loop.Busy
		}
		defer listener.Close()
		defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
		for {
			conn, err := listener.(*net.TCPListener).AcceptTCP()
			if err != nil {
				return loop.Busy
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	})
}

// standIn answers on ports whose programs have not started, so that the way to
// them can be proved first. It completes a handshake and serves nothing.
func standIn(ctx context.Context, standIns []agentapi.StandIn) {
	var listeners sync.WaitGroup
	for _, s := range standIns {
		listeners.Go(func() {
			listen(ctx, ":"+strconv.Itoa(int(s.Port)), func(conn *net.TCPConn) {
				const most = 64 << 10
				_ = conn.SetDeadline(time.Now().Add(2 * probe.DialTimeout))
				var stream io.Reader = conn
				if config, err := s.TLS.TLS(); err == nil {
					stream = tls.Server(conn, config)
				}
				_, _ = io.CopyN(io.Discard, stream, most)
			})
		})
	}
	listeners.Wait()
}
