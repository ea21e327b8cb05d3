// Package worker is the leadline-worker charm: a Kubernetes node that starts
// only once real packets have proved its network.
package worker

import (
	"context"

	"leadline/actions/pausing"
	"leadline/actions/upgrades"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/node"
)

type worker struct {
	node.Node
	upgrader *upgrade.Upgrader
}

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit) unit.Charm {
	n := node.Node{Unit: u}
	w := worker{n, &upgrade.Upgrader{
		Unit: u, Endpoints: unit.Endpoints{Masters: control.Endpoint}, Program: node.Kubelet,
		Node: n, Confirm: n.Confirm, Suits: n.Suits, Examine: n.Examine,
	}}
	return unit.Charm{
		Graph:   w.graph,
		Actions: unit.With(unit.NetworkActions(), upgrades.Actions(w.upgrader), pausing.Actions()),
		Leave:   w.Leave,
		Clean:   w.Clean,
	}
}

func (w worker) graph(g *flags.Graph) unit.Conclusion {
	p := node.Premises{Base: w.upgrader.Begin(g)}
	settings := flags.Add(g, "options.valid", w.readOptions)
	p.Self = flags.Add2(g, "node.named", w.Identify, p.Payloads, settings)
	p.Cluster = flags.Add(g, "cluster.known", w.readCluster)
	p.Cloud = flags.Add(g, "cloud.known", cloudrel.Read(w.Hook))
	p.Host = flags.Do2(g, "host.ready", w.checkHost, p.Self, flags.Maybe(p.Cluster), p.Agent)
	p.Master = flags.Do1(g, "master.available", checkMasters, p.Cluster)
	p.Network = flags.Add1(g, "network.reachable", w.ReachAPI, p.Cluster, p.Agent, p.Master)
	volumes := flags.Add2(g, "volumes.placed", w.PlaceVolumes, p.Self, flags.Maybe(p.Cloud))
	p.Registries = flags.Add1(g, "registries.known", readRegistries, p.Cluster)

	joined := w.Join(g, p, "worker.started")

	flags.Do1(g, "ports.opened", w.openPorts, p.Cluster, joined.Started)
	flags.Do(g, "node.in-service", w.Drain, p.Network, joined.Enrolled)
	flags.Do(g, "keys.held", w.holdKeys)
	flags.Do1(g, "collector.served", w.offerMetrics, p.Self, p.Agent)
	version := w.upgrader.Settle(g, p.Base, joined.Vital...)
	flags.Do1(g, "pods.work", w.TryPods, joined.Started, joined.Ready)

	self, cluster := p.Self.Value(), p.Cluster.Value()
	return unit.Conclusion{
		Summary: "node " + self.Name + " is ready",
		Version: version,
		Refine: func(ctx context.Context, cause *reason.Reason) *reason.Reason {
			return p.Cloud.Value().Consult(ctx, self.Flows(cluster.Cluster), cause)
		},
		Publish: func(ctx context.Context, cause *reason.Reason) error {
			if cluster.Masters.Relation.ID == "" || self.Name == "" {
				return nil
			}
			return control.RegistrationKey.Write(ctx, cluster.Masters.Relation.Mine(), w.Registration(ctx, self, volumes.Value(), cause.Brief()))
		},
	}
}
