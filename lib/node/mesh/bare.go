package mesh

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/host"
	"leadline/lib/machine/probe"
)

// This file has what differs in the lanes of the operator's own CNI.

func (m *Mesh) bare() (probe.Bare, error) {
	device, err := host.InterfaceOf(m.lane.Addr)
	return probe.Bare{Port: m.lane.Port, Key: []byte(m.node.ProbeKey), Addr: m.lane.Addr, Device: device}, err
}

func (m *Mesh) respondBare(ctx context.Context) error {
	bare, err := m.bare()
	if err != nil {
		return err
	}
	return bare.Serve(ctx, func(from netip.Addr) { m.listener.hear(ctx, from, false) })
}

func (m *Mesh) probeBare(ctx context.Context, partner Peer) diagnose.Echoes {
	if m.lane.First() {
		return diagnose.Echoes{Pass: true, CallBack: partner.View.CallBacks[m.node.Name]}
	}
	passes := func(port probe.Port, timeout time.Duration) bool {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		bare, err := m.bare()
		bare.Port = port
		return err == nil && bare.Passes(ctx, partner.Addr)
	}
	if passes(m.lane.Port, EchoTimeout) {
		return diagnose.Echoes{Pass: true}
	}
	return diagnose.Echoes{TCPWorks: passes(probe.TCP(kube.KubeletPort), sizeTimeout)}
}

// callNewNodes has a master open the kubelet port of each node at the gate. It reports whether it has all the outcomes.
func (m *Mesh) callNewNodes(ctx context.Context, self Peer, nodes []Peer) (outcomes map[string]probe.Outcome, all bool) {
	outcomes, all = map[string]probe.Outcome{}, true
	for _, n := range nodes {
		if !self.Master || !m.lane.Bare() || !m.lane.First() || n.Started || !n.Leased() || n.Name == self.Name {
			continue
		}
		outcomes[n.Name] = m.listener.hear(ctx, n.Gateway(), true)
		all = all && outcomes[n.Name] == probe.OK
	}
	return outcomes, all
}

// ownRule is the verdict of this machine's firewall on a lane whose echoes are read before they meet it.
type ownRule struct {
	cause  *reason.Reason
	readAt time.Time
}

// closedHere returns the cause if a rule drops what the echoes stand for.
func (m *Mesh) closedHere(ctx context.Context, rules *rules, nodes []Peer) *reason.Reason {
	// To read the firewall costs much in a large cluster.
	const readEvery = 30 * time.Second
	other := slices.IndexFunc(nodes, func(n Peer) bool { return n.Name != m.node.Name && n.Leased() })
	if !m.lane.Bare() || m.lane.Port.Protocol == "tcp" || other < 0 {
		return nil
	}
	if age := time.Since(m.own.readAt); age > readEvery || m.own.cause != nil && age > loop.Busy {
		m.own = ownRule{cause: rules.blocking(ctx, diagnose.Loss{}, rules.tunnel(nodes[other])...).cause, readAt: time.Now()}
	}
	return m.own.cause
}
