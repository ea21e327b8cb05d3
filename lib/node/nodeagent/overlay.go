package nodeagent

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/mesh"
)

// CodePodRangeFull is a pod range with no subnet left for this node.
const CodePodRangeFull reason.Code = "cidr-full"

// tunnelKeeper starts one tunnel once the Node exists, and again whenever that is what a repair takes.
type tunnelKeeper struct {
	*nodeWatch
	kind    podnet.Kind
	verdict *loop.Guarded[agentapi.Check]
	due     chan struct{}
}

// keepOverlay runs the tunnel in use, and the bridge.
func (w *nodeWatch) keepOverlay(ctx context.Context) {
	kind := w.plan.Tunnels.InUse()
	if err := w.network.Tunnels[kind].Claim(w.config); err != nil {
		w.overlay.Set(agentapi.Found(reason.Of(err))) // Start tries again.
	}
	tunnelKeeper{w, kind, &w.overlay, w.overlayDue}.run(ctx)
}

// keepSpare runs the other tunnel during a move, and otherwise removes it. Either waits until the one in use is up.
func (w *nodeWatch) keepSpare(ctx context.Context) {
	kind := w.plan.Tunnels.Spare()
	waiting, done := context.WithCancel(ctx)
	defer done()
	loop.RepeatOr(waiting, w.spareDue, func() time.Duration {
		if !w.overlayUp() {
			return loop.Busy
		}
		if !w.plan.Tunnels.Moving() {
			if err := w.network.Tunnels[kind].Remove(w.paths); err != nil {
				slog.Warn("cannot remove a tunnel", "kind", kind, "error", err)
				return loop.Calm
			}
		}
		done()
		return 0
	})
	if w.plan.Tunnels.Moving() {
		tunnelKeeper{w, kind, &w.spare, w.spareDue}.run(ctx)
	}
}

func (k tunnelKeeper) tunnel() podnet.Tunnel { return k.network.Tunnels[k.kind] }

func (k tunnelKeeper) inUse() bool { return k.kind == k.plan.Tunnels.InUse() }

func (k tunnelKeeper) run(ctx context.Context) {
	var running podnet.Subnets
	fresh := overlayRepair{paths: k.paths, inspect: k.inspect, device: k.tunnel().Lane(k.config, family.IPv4).Device}
	repairs := fresh
	stop := func() {}
	defer func() { stop() }()

	loop.RepeatOr(ctx, k.due, func() time.Duration {
		self := k.self()
		if self.Name == "" {
			return loop.Busy
		}
		if up := (running != podnet.Subnets{}); up && running == k.subnets() {
			if pause, restart := repairs.look(self.Leases[k.kind], k.leases()); !restart {
				k.acceptEitherWay()
				return pause
			}
			if time.Since(k.mendedAt.Get()) > time.Minute {
				k.mendedAt.Set(time.Now())
			}
		} else if up {
			repairs = fresh // With another subnet all begins anew.
		}
		stop()
		session, cancel := context.WithCancel(ctx)
		stop, running = cancel, podnet.Subnets{}
		subnets, err := k.start(session)
		if err == nil {
			running = subnets
		}
		k.verdict.Set(agentapi.Found(reason.Of(err)))
		k.nudgeLanes()
		loop.Nudge(k.podsDue)
		if k.inUse() {
			loop.Nudge(k.spareDue)
		}
		return loop.Pause(err == nil)
	})
}

func (k tunnelKeeper) start(ctx context.Context) (podnet.Subnets, error) {
	subnets, err := k.tunnel().Start(ctx, k.config, podnet.Nodes{AwaitSubnets: k.awaitSubnets, Others: k.leases, Taken: k.taken, Changed: k.leasesDue})
	if k.acceptEitherWay(); err != nil || !k.inUse() {
		return subnets, err
	}
	mtu, err := k.network.PodMTU(k.config)
	if err != nil {
		return subnets, err
	}
	return subnets, k.network.Bridge.Configure(k.config, subnets, mtu)
}

func (k tunnelKeeper) inspect(own podnet.Leases, others []podnet.Leases) (*podnet.Damage, error) {
	if damage, err := k.tunnel().Inspect(k.config, own, others); damage != nil || err != nil || !k.inUse() {
		return damage, err
	}
	mtu, err := k.network.PodMTU(k.config)
	if err != nil {
		return nil, err
	}
	return k.network.Bridge.Inspect(k.config, own.Subnets(), mtu, k.network.Devices(k.config)), nil
}

// acceptEitherWay loosens the reverse path filter during a move, when a packet may come by one tunnel and its answer leave by the other.
func (k tunnelKeeper) acceptEitherWay() {
	if k.plan.Tunnels.Moving() {
		// Where it stays strict, the pinned echoes are lost and say so.
		_ = os.WriteFile(k.paths.Host("/proc/sys/net/ipv4/conf", k.tunnel().Lane(k.config, family.IPv4).Device, "rp_filter"), []byte("2"), 0)
	}
}

// awaitSubnets returns once the controller manager has given the Node its own, or ctx has ended.
func (k tunnelKeeper) awaitSubnets(ctx context.Context) (subnets podnet.Subnets) {
	ctx, found := context.WithCancel(ctx)
	defer found()
	loop.RepeatOr(ctx, k.due, func() time.Duration {
		if subnets = k.subnets(); subnets[family.IPv4].IsValid() {
			found()
		} else if full := k.rangeFull(); k.self().Name != "" && full != nil {
			k.verdict.Set(agentapi.Found(full))
		}
		return loop.Busy
	})
	return subnets
}

func (k tunnelKeeper) leases() []podnet.Leases {
	nodes := k.nodes.all()
	all := make([]podnet.Leases, 0, len(nodes))
	for _, node := range nodes {
		if leases := node.Leases[k.kind]; node.Name != k.plan.Name && leases[family.IPv4].Addr.IsValid() && leases[family.IPv4].Subnet.IsValid() {
			all = append(all, leases)
		}
	}
	return all
}

func (k tunnelKeeper) taken(subnet netip.Prefix) bool {
	return slices.ContainsFunc(k.nodes.all(), func(node mesh.Peer) bool { return node.Leases[k.kind][family.IPv4].Subnet == subnet })
}

func (w *nodeWatch) rangeFull() *reason.Reason {
	var last netip.Prefix
	taken := 0
	for _, node := range w.nodes.all() {
		if subnet := node.Leases[podnet.VXLAN][family.IPv4].Subnet; subnet.IsValid() {
			last = subnet
			taken++
		}
	}
	mask := last.Bits()
	if taken == 0 || taken < 1<<max(mask-w.plan.PodRange.Bits(), 0) {
		return nil
	}
	return reason.Blocked(CodePodRangeFull, "pod-cidr %s has no /%d left for this node (%d in use)", w.plan.PodRange, mask, taken).
		WithFix("remove a node, or deploy with a larger range")
}
