package nodeagent

import (
	"context"
	"net/netip"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
	"leadline/lib/node/mesh"
)

// addresses returns those from which the cluster's nodes call.
func (n *nodeAgent) addresses() (addrs []netip.Addr) {
	for _, node := range n.watch.Get().nodes.all() {
		addrs = append(addrs, node.Addr)
		for _, leases := range node.Leases {
			addrs = append(addrs, leases[family.IPv4].Addr, leases[family.IPv6].Addr)
		}
	}
	return addrs
}

// probes returns one for each lane to each other node.
func (n *nodeAgent) probes(plan agentapi.Plan) (probes []agent.Probe) {
	w := n.watch.Get()
	for _, lane := range w.lanes {
		if lane.Bare() && lane.First() || lane.Pinned && !w.plan.Tunnels.Proving() {
			continue // It sends nothing, or the same as another.
		}
		for _, node := range w.nodes.on(lane.Lane) {
			if node.Name != w.plan.Name && node.Leased() {
				probes = append(probes, func(ctx context.Context) []agentapi.Probe {
					return w.survey(string(plan.Unit), lane.Lane, node, lane.rounds.Probe(ctx, node))
				})
			}
		}
	}
	return probes
}

func (w *nodeWatch) survey(me string, lane mesh.Lane, node mesh.Peer, seen diagnose.Echoes) []agentapi.Probe {
	tunnel := agentapi.Probe{
		From: me, To: node.Unit, Addr: node.Lease.Addr, Port: lane.Port.Name() + family.Pick(lane.Family, "", ", IPv6"), Detail: agent.SizeDetail(seen.PathMTU),
	}
	switch {
	case !seen.Pass:
		tunnel.Result = probe.Timeout.String()
	case seen.PathMTU > 0:
		tunnel.Result = probe.Stalled.String()
	default:
		tunnel.Result = probe.OK.String()
	}
	rows := []agentapi.Probe{tunnel}
	if seen.CallBack != probe.Unknown {
		rows = append(rows, agentapi.Probe{From: node.Unit, To: me, Addr: w.plan.Address, Port: probe.TCP(kube.KubeletPort).String(), Result: seen.CallBack.String()})
	}
	return rows
}
