package mesh

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/family"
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

// Respond answers other nodes' echoes, at this node's own address in the lane, until ctx ends.
func (m *Mesh) Respond(ctx context.Context, self Peer) error {
	if m.lane.Bare() {
		return m.respondBare(ctx)
	}
	conn, err := probe.ListenUDP(ctx, netip.AddrPortFrom(self.Gateway(), m.lane.echoPort()), m.lane.pin())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	probe.Responder{Key: []byte(m.node.ProbeKey), Heard: func(from netip.Addr, callBack bool) probe.Outcome {
		return m.listener.hear(ctx, from, callBack)
	}}.Serve(conn)
	return nil
}

// Probe sends one partner a small echo and a full-sized one through the tunnel,
// and asks a master for the way back to this node's kubelet port. Any goroutine may call it.
func (m *Mesh) Probe(ctx context.Context, partner Peer) diagnose.Echoes {
	if m.lane.Bare() {
		return m.probeBare(ctx, partner)
	}
	key := []byte(m.node.ProbeKey)
	send := func(echo probe.Echo, timeout time.Duration) probe.Reply {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		echo.Device = m.lane.pin()
		return echo.To(ctx, netip.AddrPortFrom(partner.Gateway(), m.lane.echoPort()))
	}
	full := m.fullSize(partner)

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
			knock = probe.Knock(doubt, netip.AddrPortFrom(m.machineOf(partner), kube.KubeletPort))
		}
	})
	var lost trace.Loss
	probes.Go(func() {
		if !m.lane.Pinned && loop.Sleep(doubt, EchoTimeout/4) {
			lost = probe.Echo{Key: key}.Trace(doubt, m.flow(partner))
		}
	})
	if small = send(probe.Echo{Key: key, CallBack: partner.Master && m.lane.First()}, EchoTimeout); small.Received {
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
			seen.PathMTU = largest + m.lane.Overhead
		}
	}
	return seen
}

func (m *Mesh) fullSize(partner Peer) int {
	if link, err := netlink.LinkByName(m.lane.pin()); m.lane.Pinned && err == nil {
		return link.Attrs().MTU
	}
	return probe.RouteTo(partner.Gateway()).MTU
}

// machineOf returns a partner's address in the family in which the lane's packets travel.
func (m *Mesh) machineOf(partner Peer) netip.Addr {
	return family.Pick(family.Of(m.lane.Addr), partner.Addr, partner.Lease.Addr)
}
