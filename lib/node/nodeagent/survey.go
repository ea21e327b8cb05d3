package nodeagent

import (
	"context"
	"net/netip"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
	"leadline/lib/node/mesh"
)

// addresses returns those from which the cluster's nodes call.
func (n *nodeAgent) addresses() (addrs []netip.Addr) {
	for _, node := range n.watch.Get().nodes.all() {
		addrs = append(addrs, node.Addr, node.Lease.Addr)
	}
	return addrs
}

// probes returns one for each other node.
func (n *nodeAgent) probes(plan agentapi.Plan) (probes []agent.Probe) {
	w := n.watch.Get()
	for _, node := range w.nodes.all() {
		if node.Name != w.plan.Name && node.Leased() {
			probes = append(probes, func(ctx context.Context) []agentapi.Probe {
				return w.survey(string(plan.Unit), node, w.rounds.Probe(ctx, node))
			})
		}
	}
	return probes
}

func (w *nodeWatch) survey(me string, node mesh.Peer, seen diagnose.Echoes) []agentapi.Probe {
	port := w.network.Traffic(w.plan.VXLANPort).Port
	tunnel := agentapi.Probe{From: me, To: node.Unit, Addr: node.Lease.Addr, Port: port.String(), Detail: agent.SizeDetail(seen.PathMTU)}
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
