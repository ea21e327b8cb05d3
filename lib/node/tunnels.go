package node

import (
	"context"

	"leadline/lib/base/reason"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/wireguard"
)

// CodeMoving is an overlay on its way to WireGuard, or back.
const CodeMoving reason.Code = "overlay-moving"

// runWireGuard runs wireguard-go for as long as the node needs WireGuard and its kernel has none.
func (n Node) runWireGuard(ctx context.Context, tunnels podnet.Tunnels) error {
	name := string(wireguard.Job)
	switch running := n.Services.Started(name); {
	case !tunnels.Runs(podnet.WireGuard) && running:
		return n.Services.Stop(ctx, name)
	case !tunnels.Runs(podnet.WireGuard), !running && wireguard.InKernel():
		return nil
	}
	service, err := n.AgentJob(name, wireguard.Job)
	if err != nil {
		return err
	}
	service.Health = supervisor.Health{Socket: wireguard.HealthSocket(n.Paths)}
	return n.Services.Ensure(ctx, service)
}

// Tunnels returns those that the node runs, and whether it has finished their present phase.
func (n Node) Tunnels(ctx context.Context) (tunnels podnet.Tunnels, moved bool) {
	plan, _ := n.Plan(ctx) // The agent's own flag tells of an error.
	if !plan.Node.Tunnels.Moving() {
		return plan.Node.Tunnels, false
	}
	report, err := n.Report(ctx)
	return plan.Node.Tunnels, err == nil && report.Node.Moved
}

// proveMove reports on the tunnel to which the cluster moves. Pods' packets go on taking the other, whatever it finds.
func (n Node) proveMove(ctx context.Context, e enrolled) error {
	tunnels := e.cluster.Tunnels
	if !tunnels.Proving() {
		return nil
	}
	if err := n.runWireGuard(ctx, tunnels); err != nil {
		return err
	}
	report, err := n.Report(ctx)
	if err != nil || report.Node.Moved {
		return err
	}
	// That the move is under way, and for whom it waits, is for the leader to say.
	if cause := reason.Of(n.Gravest(report.Node.Move.Causes...)); cause != nil && cause.Level == reason.LevelBlocked {
		return cause.Under(string(tunnels.Goal))
	}
	return nil
}
