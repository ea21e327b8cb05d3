package mesh

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

const (
	// EchoTimeout covers eight echoes.
	EchoTimeout = 1200 * time.Millisecond
	sizeTimeout = 450 * time.Millisecond
	// leastSize is well under any path's MTU.
	leastSize = 500
)

// EchoAddr is where the node's responder listens.
func (n Peer) EchoAddr() netip.AddrPort { return netip.AddrPortFrom(n.Gateway(), probe.EchoPort) }

// Probe sends one partner a small echo and a full-sized one through the overlay,
// and asks a master for the way back to this node's kubelet port. Any goroutine may call it.
func (m *Mesh) Probe(ctx context.Context, partner Peer) diagnose.Echoes {
	key := []byte(m.node.ProbeKey)
	send := func(echo probe.Echo, timeout time.Duration) probe.Reply {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return echo.To(ctx, partner.EchoAddr())
	}
	full := probe.RouteTo(partner.Gateway()).MTU

	var small, large probe.Reply
	var knock probe.Outcome
	var probes sync.WaitGroup
	doubt, passed := context.WithTimeout(ctx, EchoTimeout)
	defer passed()
	probes.Go(func() { large = send(probe.Echo{Key: key, Size: full}, EchoTimeout) })
	probes.Go(func() {
		select {
		case <-doubt.Done():
		case <-time.After(EchoTimeout / 4):
			knock = probe.Knock(doubt, netip.AddrPortFrom(partner.Addr, kube.KubeletPort))
		}
	})
	var lost trace.Loss
	probes.Go(func() {
		if loop.Sleep(doubt, EchoTimeout/4) {
			lost = probe.Echo{Key: key}.Trace(doubt, m.flow(partner))
		}
	})
	if small = send(probe.Echo{Key: key, CallBack: partner.Master}, EchoTimeout); small.Received {
		passed()
	}
	probes.Wait()

	if !small.Received {
		return diagnose.Echoes{TCPWorks: knock.Answered(), Loss: lost}
	}
	seen := diagnose.Echoes{Pass: true, CallBack: small.CallBack}
	if !large.Received {
		largest := probe.Largest(leastSize, full, func(size int) bool { return send(probe.Echo{Key: key, Size: size}, sizeTimeout).Received })
		if largest > 0 {
			seen.PathMTU = largest + m.traffic.Overhead
		}
	}
	return seen
}
