package nodeagent

import (
	"context"
	"net/netip"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/mesh"
)

// CodePodRangeFull is a pod range with no subnet left for this node.
const CodePodRangeFull reason.Code = "cidr-full"

// keepOverlay starts the pod network once the Node exists, and again whenever
// that is what a repair takes.
func (w *nodeWatch) keepOverlay(ctx context.Context) {
	config := podnet.Config{
		Paths: w.paths, Node: w.plan.Name, Kubeconfig: w.plan.Kubeconfig,
		Addr: w.plan.Overlay, Port: w.plan.VXLANPort, PodRange: w.plan.PodRange, MTU: w.plan.MTU,
	}
	var running netip.Prefix
	repairs := overlayRepair{network: w.network, config: config}
	stop := func() {}
	defer func() { stop() }()

	loop.RepeatOr(ctx, w.overlayDue, func() time.Duration {
		self := w.self()
		if self.Name == "" {
			return loop.Busy
		}
		if running.IsValid() && running == self.Lease.Subnet {
			if pause, restart := repairs.look(self.Lease, w.leases()); !restart {
				return pause
			}
			if time.Since(w.mendedAt.Get()) > time.Minute {
				w.mendedAt.Set(time.Now())
			}
		} else if running.IsValid() {
			repairs = overlayRepair{network: w.network, config: config} // With another subnet all begins anew.
		}
		stop()
		session, cancel := context.WithCancel(ctx)
		stop, running = cancel, netip.Prefix{}
		subnet, err := w.network.Start(session, config, w.awaitSubnet)
		if err == nil {
			running = subnet
		}
		w.overlay.Set(agentapi.Found(reason.Of(err)))
		loop.Nudge(w.meshDue)
		loop.Nudge(w.podsDue)
		return loop.Pause(err == nil)
	})
}

// awaitSubnet returns once the controller manager has given the Node one, or ctx has ended.
func (w *nodeWatch) awaitSubnet(ctx context.Context) (subnet netip.Prefix) {
	ctx, found := context.WithCancel(ctx)
	defer found()
	loop.RepeatOr(ctx, w.overlayDue, func() time.Duration {
		self := w.self()
		if subnet = self.Lease.Subnet; subnet.IsValid() {
			found()
		} else if full := w.rangeFull(); self.Name != "" && full != nil {
			w.overlay.Set(agentapi.Found(full))
		}
		return loop.Busy
	})
	return subnet
}

func (w *nodeWatch) leases() []podnet.Lease {
	var leases []podnet.Lease
	for _, node := range w.nodes.all() {
		if node.Name != w.plan.Name && node.Leased() {
			leases = append(leases, node.Lease)
		}
	}
	return leases
}

func (w *nodeWatch) rangeFull() *reason.Reason {
	var last mesh.Peer
	taken := 0
	for _, node := range w.nodes.all() {
		if node.Lease.Subnet.IsValid() {
			last = node
			taken++
		}
	}
	mask := last.Lease.Subnet.Bits()
	if taken == 0 || taken < 1<<max(mask-w.plan.PodRange.Bits(), 0) {
		return nil
	}
	return reason.Blocked(CodePodRangeFull, "pod-cidr %s has no /%d left for this node (%d in use)", w.plan.PodRange, mask, taken).
		WithFix("remove a node, or deploy with a larger range")
}
