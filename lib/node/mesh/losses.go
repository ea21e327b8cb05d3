package mesh

import (
	"context"
	"sync/atomic"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

// answerWatch is longer than the pause between the rounds of a node whose echoes fail.
const answerWatch = loop.Busy + 500*time.Millisecond

// loss is what is known of packets that are lost on this machine. Unlike a path's verdict it begins as none:
// the first echoes to a new partner do not leave, until the pod network has heard of that one too.
type loss struct {
	steady probe.Steady[trace.Loss]
	last   trace.Loss
}

func (l *loss) observe(seen trace.Loss) {
	if !l.steady.Known() {
		l.steady.Observe(trace.Loss{}, true)
	}
	l.steady.Observe(seen, !seen.Here())
	l.last = seen
}

// suspected reports whether there is a loss that has yet to last. Meanwhile nobody else is blamed.
func (l *loss) suspected() bool { return l.last.Here() && !l.steady.Value.Here() }

func (m *Mesh) flow(partner Peer) trace.Flow {
	lane := m.lane
	return probe.EchoFlow(partner.Gateway(), trace.Tunnel{
		Local: lane.Addr, Peer: partner.Lease.Addr, Port: lane.Port.Number, Overhead: lane.Overhead, Opaque: lane.Tunnel != podnet.VXLAN || lane.Addr.Is6(),
	})
}

// watchEchoes says whether this machine fails to answer a complainer's echoes.
func (m *Mesh) watchEchoes(ctx context.Context, complainer Peer) trace.Loss {
	if m.lane.Bare() || m.lane.Pinned {
		return trace.Loss{}
	}
	ctx, cancel := context.WithTimeout(ctx, answerWatch)
	defer cancel()
	return trace.Incoming(ctx, m.flow(complainer))
}

// watchCallBacks says whether this machine fails to answer a master's connections to kubelet's port.
func watchCallBacks(ctx context.Context, master Peer) trace.Loss {
	return probe.Probe(ctx, probe.Target{Addr: master.Addr, Port: kube.KubeletPort, Incoming: true}).Loss
}

// callBackLoss follows such a loss apart from the rounds, since a watch takes longer than one.
type callBackLoss struct {
	watching atomic.Bool
	steady   probe.Steady[trace.Loss]
	verdict  loop.Guarded[trace.Loss]
}

func (c *callBackLoss) renew(watch func() trace.Loss) {
	if c.watching.CompareAndSwap(false, true) {
		go func() {
			defer c.watching.Store(false)
			seen := watch()
			// A watch may fall between two call-backs, so it is finding none that needs more agreement.
			c.steady.Observe(seen, seen.Here())
			c.verdict.Set(c.steady.Value)
		}()
	}
}
