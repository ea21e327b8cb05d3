package master

import (
	"cmp"
	"context"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/machine/podnet"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// planTunnels is how the leader moves the overlay: by one phase, once every node has finished the last.
// No node takes the next before Juju has committed it, the leader's own included, since this hook may yet be killed.
func (m master) planTunnels(ctx context.Context, settings controlplane.Settings, known members) (now, next podnet.Tunnels) {
	now, nodes := known.shared.Tunnels, m.allNodes(ctx, known)
	begun := m.Enrolled() || slices.ContainsFunc(known.others, func(n enrol.Applicant) bool { return n.Step != nil || !n.Rotates })
	encrypting := slices.IndexFunc(nodes, func(n enrol.Applicant) bool { return n.Tunnels.Carrier == podnet.WireGuard })
	switch {
	case !begun && now == (podnet.Tunnels{}):
		now = podnet.Settled(settings.Tunnel, settings.WireGuardPort) // There is nothing to move.
	case !known.shared.Founded && encrypting >= 0:
		now = nodes[encrypting].Tunnels // Masters that were deployed anew, or whose data was lost, find the nodes as the last ones left them.
	}
	next = now.Towards(settings.Tunnel, settings.WireGuardPort, known.masters.Complete && laggard(nodes, now) == nil)
	if next != known.shared.Tunnels {
		m.Retry()
	}
	return now, next
}

// allNodes returns this master, with no more than its part in a move, and the others.
func (m master) allNodes(ctx context.Context, known members) []enrol.Applicant {
	var own control.Registration
	own.Tunnels, own.Moved = m.Tunnels(ctx)
	return append([]enrol.Applicant{{Unit: m.Unit.Unit, Registration: own}}, known.others...)
}

// laggard returns a node that has yet to finish a phase, one with a cause for choice, or nil.
func laggard(nodes []enrol.Applicant, phase podnet.Tunnels) (last *enrol.Applicant) {
	for i, n := range nodes {
		if (n.Tunnels != phase || !n.Moved) && (last == nil || n.Cause != nil && n.Cause.Level == reason.LevelBlocked) {
			last = &nodes[i]
		}
	}
	return last
}

// awaitMove has the leader say which node a move waits for.
func (m master) awaitMove(ctx context.Context, c cluster) error {
	tunnels, next := c.Tunnels, c.shared.Tunnels
	if !c.leader || !tunnels.Moving() && next == tunnels {
		return nil
	}
	late := laggard(m.allNodes(ctx, c.members), tunnels)
	switch {
	case late == nil || next != tunnels:
		m.Retry()
		return reason.Working(node.CodeMoving, "moving the overlay to %s", cmp.Or(next.Goal, next.InUse()))
	case late.Cause != nil && late.Cause.Level == reason.LevelBlocked:
		return reason.Waiting(node.CodeMoving, "the move to %s waits for %s, which is blocked", tunnels.Goal, late.Name()).WithFix("see its status").WithDetail("%v", late.Cause)
	}
	return reason.Working(node.CodeMoving, "moving the overlay to %s, next on %s", tunnels.Goal, late.Name()).
		WithDetail("The move waits for every unit. One that is off must come back or be removed, and one with an older charm needs juju refresh.")
}
