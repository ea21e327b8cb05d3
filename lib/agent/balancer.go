package agent

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/machine/probe"
)

const (
	// dialTimeout covers one lost SYN.
	dialTimeout = 1500 * time.Millisecond
	// deadAfter ends a connection to a machine that has lost power, so that its client moves to another.
	// It outlasts three lost keep-alives in a row.
	deadAfter = 3500 * time.Millisecond
	// doubtFor is how long a probe may take to learn what a failed connection has shown.
	doubtFor = loop.Calm + probe.DialTimeout
)

// balancer spreads connections over servers. It passes bytes along, so TLS runs from end to end.
type balancer struct {
	address string
	// servers returns those that were ready when last probed, and the others.
	servers func() (ready, others []netip.AddrPort)

	mu     sync.Mutex
	open   map[*net.TCPConn]netip.AddrPort
	failed map[netip.AddrPort]time.Time
}

func newBalancer(address string, servers func() (ready, others []netip.AddrPort)) *balancer {
	return &balancer{address: address, servers: servers, open: map[*net.TCPConn]netip.AddrPort{}, failed: map[netip.AddrPort]time.Time{}}
}

// part listens from the first plan that needs it, whatever later ones say.
func (b *balancer) part(needs func(agentapi.Plan) bool) Part {
	wanted := false
	return Task(func(p agentapi.Plan) bool {
		wanted = wanted || needs(p)
		return wanted
	}, func(ctx context.Context, _ bool) {
		listen(ctx, b.address, func(client *net.TCPConn) { b.serve(ctx, client) })
	})
}

func namesAPIServers(p agentapi.Plan) bool {
	_, named := p.Paths[agentapi.APIGroup]
	return named
}

func (b *balancer) serve(ctx context.Context, client *net.TCPConn) {
	for _, at := range b.choices() {
		server, err := dialServer(ctx, at)
		if err == nil {
			b.relay(client, server, at)
			return
		}
		b.doubt(at)
	}
}

// choices has the ready servers first, in random order, and last those that have just failed.
// When etcd stumbles none is ready, and any is better than none.
func (b *balancer) choices() []netip.AddrPort {
	ready, others := b.servers()
	rand.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
	b.mu.Lock()
	defer b.mu.Unlock()
	var trusted, doubted []netip.AddrPort
	for _, at := range slices.Concat(ready, others) {
		if time.Since(b.failed[at]) < doubtFor {
			doubted = append(doubted, at)
		} else {
			trusted = append(trusted, at)
		}
	}
	return append(trusted, doubted...)
}

func (b *balancer) doubt(at netip.AddrPort) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failed[at] = time.Now()
}

// relay returns when either end has closed.
func (b *balancer) relay(client, server *net.TCPConn, at netip.AddrPort) {
	b.mu.Lock()
	b.open[server] = at
	b.mu.Unlock()

	done := make(chan error, 2)
	for _, ends := range [][2]*net.TCPConn{{server, client}, {client, server}} {
		go func() {
			_, err := io.Copy(ends[0], ends[1])
			done <- err
		}()
	}
	// The kernel gives up with the second error if the machine's neighbours have noticed first.
	if err := <-done; errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.EHOSTUNREACH) {
		b.doubt(at)
	}
	_ = server.Close()

	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, server)
}

// drop ends the connections to a server, and returns how many there were.
func (b *balancer) drop(at netip.AddrPort) (dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for server, to := range b.open {
		if to == at {
			_ = server.Close()
			dropped++
		}
	}
	return dropped
}

func dialServer(ctx context.Context, at netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{
		Timeout:         dialTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 3},
		Control: func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
			})
		},
	}
	return dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, at)
}
