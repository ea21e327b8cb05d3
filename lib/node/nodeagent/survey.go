package nodeagent

import (
	"context"

	"leadline/lib/agent"
	"leadline/lib/duty"
	"leadline/lib/kube"
	"leadline/lib/mesh"
	"leadline/lib/probe"
)

// Probes implements agent.Node, with one for each other node.
func (d *duties) Probes(plan duty.Plan) (probes []agent.Probe) {
	for _, node := range d.nodes() {
		if node.Name != plan.Node.Name && node.Leased() {
			probes = append(probes, func(ctx context.Context) []duty.Probe { return surveyNode(ctx, string(plan.Unit), plan.Node, node) })
		}
	}
	return probes
}

func surveyNode(ctx context.Context, me string, self duty.NodePlan, node mesh.Peer) []duty.Probe {
	seen := mesh.Sound(ctx, []byte(self.ProbeKey), node)
	tunnel := duty.Probe{From: me, To: node.Unit, Addr: node.Lease.Addr, Port: probe.UDP(self.VXLANPort).String(), Detail: agent.SizeDetail(seen.PathMTU)}
	switch {
	case !seen.Pass:
		tunnel.Result = probe.Timeout.String()
	case seen.PathMTU > 0:
		tunnel.Result = probe.Stalled.String()
	default:
		tunnel.Result = probe.OK.String()
	}
	rows := []duty.Probe{tunnel}
	if seen.CallBack != probe.Unknown {
		rows = append(rows, duty.Probe{From: node.Unit, To: me, Addr: self.Address, Port: probe.TCP(kube.KubeletPort).String(), Result: seen.CallBack.String()})
	}
	return rows
}
