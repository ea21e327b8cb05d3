// Package master is the leadline-master charm: Kubernetes' control plane, on a
// machine that is also a node and passes the same gate as a worker.
package master

import (
	"context"
	"slices"

	actions "leadline/actions/master"
	"leadline/actions/upgrades"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju/rolling"
	"leadline/lib/node"
)

// master is a master's unit. It keeps nothing but its turn to restart: each step takes what earlier ones have made.
type master struct {
	node.Node
	turn     *rolling.Turn
	dial     ownership.Dialer
	upgrader *upgrade.Upgrader
}

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit, dial ownership.Dialer) unit.Charm {
	m := master{Node: node.Node{Unit: u}, turn: &rolling.Turn{Hook: u.Hook, Endpoint: controlplane.PeerEndpoint}, dial: dial}
	m.upgrader = m.newUpgrader()
	return unit.Charm{
		Graph:          m.graph,
		Actions:        unit.With(unit.NetworkActions(), upgrades.Actions(m.upgrader), upgrades.ClusterActions(m.upgrader), actions.Actions(), actions.Operations(dial)),
		Inventory:      m.inventory,
		CachedEndpoint: control.Endpoint,
		Leave:          m.leave,
		Clean:          m.Clean,
	}
}

// graph is the whole charm. Its parts are in graph.go.
func (m master) graph(g *flags.Graph) unit.Conclusion {
	machine := m.prepareMachine(g)
	plane := m.runControlPlane(g, machine)
	volumes := m.admitNodes(g, machine, plane)
	registries := flags.Add1(g, "registries.known", m.shareRegistries, machine.members)
	joined := m.Join(g, machine.premises(plane, registries), "node.started")
	served := m.serveCluster(g, machine, plane, joined)
	version := m.upgrader.Settle(g, machine.Base, slices.Concat(plane.vital(), joined.Vital)...)
	flags.Do1(g, "api.addressed", m.holdAddress, plane.cluster, machine.Agent, plane.running)
	flags.Do1(g, "overlay.settled", m.awaitMove, plane.cluster)
	flags.Do(g, "node.in-service", m.rest, plane.network, joined.Enrolled)
	m.runOptionalAddons(g, machine, plane, joined)
	m.tryOutcomes(g, machine, plane, joined)
	rotated := flags.Do1(g, "keys.rotated", m.rotate, plane.api)
	m.warnOfLosses(g, plane, volumes)
	flags.Do1(g, "release.patched", m.noteEndOfLife, machine.self, plane.running)

	outcome := outcome{m, machine, plane, volumes, served}
	refine := func(ctx context.Context, cause *reason.Reason) *reason.Reason {
		return outcome.consultCloud(ctx, progressOver(cause, rotated.Cause()))
	}
	return unit.Conclusion{Summary: served.summary.Value(), Version: version, Refine: refine, Publish: outcome.publish}
}
