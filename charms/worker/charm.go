// Package worker is the leadline-worker charm: a Kubernetes node that starts
// only once real packets have proved its network.
package worker

import (
	"leadline/actions/upgrades"
	actions "leadline/actions/worker"
	"leadline/lib/base/flags"
	"leadline/lib/charm/install"
	"leadline/lib/charm/unit"
	"leadline/lib/node"
)

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit) unit.Charm {
	w := &worker{node.Node{Unit: u}}
	upgrader := w.upgrader()
	return unit.Charm{
		Graph: flags.Graph{
			{Name: "payload.installed", Step: install.Step(u, upgrader.Endpoints)},
			{Name: "agent.running", Step: w.RunAgent, Needs: flags.Of("payload.installed")},
			{Name: "payload.swapped", Step: upgrader.Swap, Needs: flags.Of("payload.installed")},
			{Name: "version.fits", Step: upgrader.CheckSkew, Needs: flags.Of("payload.installed")},
			{Name: "options.valid", Step: w.readOptions},
			{Name: "node.named", Step: w.Identify, Needs: flags.Of("payload.installed", "options.valid")},
			{Name: "cluster.known", Step: w.readCluster},
			{Name: "cloud.known", Step: w.ReadCloud},
			{Name: "host.ready", Step: w.checkHost, Needs: flags.Of("agent.running", "node.named")},
			{Name: "master.available", Step: w.checkMasters, Needs: flags.Of("cluster.known")},
			{Name: "network.reachable", Step: w.ReachAPI, Needs: flags.Of("agent.running", "master.available")},
			{Name: "node.enrolled", Step: w.Enrol, Needs: flags.Of("node.named", "cluster.known"),
				Gate: flags.Of("version.fits", "host.ready", "master.available", "network.reachable"), Started: w.Enrolled},
			{Name: "runtime.running", Step: w.RunRuntime, Needs: flags.Of("agent.running", "cluster.known"),
				Gate: flags.Of("host.ready"), Started: w.Started(node.Containerd)},
			{Name: "overlay.running", Step: w.RunOverlay, Needs: flags.Of("agent.running", "node.enrolled"),
				Gate: flags.Of("host.ready"), Started: w.OverlayStarted},
			{Name: "partners.reachable", Step: w.ProvePartners, Needs: flags.Of("overlay.running")},
			{Name: "cni.available", Step: w.ProvePods, Needs: flags.Of("partners.reachable")},
			{Name: "images.loaded", Step: w.AwaitImages, Needs: flags.Of("runtime.running", "node.enrolled")},
			{Name: "volumes.placed", Step: w.PlaceVolumes, Needs: flags.Of("node.named")},
			{Name: "policy.enforced", Step: w.EnforcePolicy, Needs: flags.Of("overlay.running")},
			{Name: "worker.started", Step: w.RunKubelet, Needs: flags.Of("agent.running", "node.enrolled", "cloud.known"),
				Gate: flags.Of("version.fits", "host.ready", "master.available", "network.reachable", "cni.available", "images.loaded", "policy.enforced"), Started: w.Started(node.Kubelet)},
			{Name: "node.ready", Step: w.AwaitReady, Needs: flags.Of("worker.started")},
			{Name: "registries.set", Step: w.followRegistries, Needs: flags.Of("cluster.known")},
			{Name: "ports.opened", Step: w.openPorts, Needs: flags.Of("worker.started")},
			{Name: "node.in-service", Step: w.Drain, Needs: flags.Of("network.reachable", "node.enrolled")},
			{Name: "keys.held", Step: w.holdKeys},
			{Name: "collector.served", Step: w.OfferMetrics, Needs: flags.Of("agent.running", "node.named")},
			{Name: "upgrade.settled", Review: upgrader.Review},
		},
		Actions: unit.With(unit.NetworkActions(), upgrades.Actions(upgrader), actions.Actions()),
		Summary: func() string { return "node " + w.Member.Node + " is ready" },
		Version: u.VersionOf("kubernetes", node.Kubelet),
		Refine:  w.ConsultCloud,
		Publish: w.publish,
		Leave:   w.Leave,
		Clean:   w.Clean,
	}
}
