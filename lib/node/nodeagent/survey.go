package nodeagent

import (
	"context"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/kube"
	"leadline/lib/machine/probe"
	"leadline/lib/node/mesh"
)

// Probes implements agent.Node, with one for each other node.
func (d *duties) Probes(plan agentapi.Plan) (probes []agent.Probe) {
	for _, node := range d.nodes() {
		if node.Name != plan.Node.Name && node.Leased() {
			probes = append(probes, func(ctx context.Context) []agentapi.Probe { return surveyNode(ctx, string(plan.Unit), plan.Node, node) })
		}
	}
	return probes
}

func surveyNode(ctx context.Context, me string, self agentapi.NodePlan, node mesh.Peer) []agentapi.Probe {
	seen := mesh.Sound(ctx, []byte(self.ProbeKey), node)
	tunnel := agentapi.Probe{From: me, To: node.Unit, Addr: node.Lease.Addr, Port: probe.UDP(self.VXLANPort).String(), Detail: agent.SizeDetail(seen.PathMTU)}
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
		rows = append(rows, agentapi.Probe{From: node.Unit, To: me, Addr: self.Address, Port: probe.TCP(kube.KubeletPort).String(), Result: seen.CallBack.String()})
	}
	return rows
}
