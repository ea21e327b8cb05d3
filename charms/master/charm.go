// Package master is the leadline-master charm: Kubernetes' control plane, on a
// machine that is also a node and passes the same gate as a worker.
package master

import (
	actions "leadline/actions/master"
	"leadline/actions/upgrades"
	"leadline/lib/base/flags"
	"leadline/lib/charm/install"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/control"
	"leadline/lib/node"
)

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit, dial ownership.Dialer) unit.Charm {
	m := newMaster(u, dial)
	upgrader := m.upgrader()
	return unit.Charm{
		Graph: flags.Graph{
			{Name: "payload.installed", Step: install.Step(u, upgrader.Endpoints)},
			{Name: "agent.running", Step: m.RunAgent, Needs: flags.Of("payload.installed")},
			{Name: "payload.swapped", Step: upgrader.Swap, Needs: flags.Of("payload.installed")},
			{Name: "version.fits", Step: upgrader.CheckSkew, Needs: flags.Of("payload.installed")},
			{Name: "options.valid", Step: m.readOptions},
			{Name: "node.named", Step: m.Identify, Needs: flags.Of("payload.installed", "options.valid")},
			{Name: "members.known", Step: m.readMembers},
			{Name: "cloud.known", Step: m.ReadCloud},
			{Name: "host.ready", Step: m.checkHost, Needs: flags.Of("agent.running", "node.named")},
			{Name: "etcd.available", Step: m.readEtcd, Needs: flags.Of("members.known")},
			{Name: "etcd.reachable", Step: m.reachEtcd, Needs: flags.Of("agent.running", "etcd.available")},
			{Name: "cluster.founded", Step: m.found, Needs: flags.Of("node.named", "members.known"),
				Gate: flags.Of("host.ready", "etcd.reachable"), Started: m.founded},
			{Name: "certificates.issued", Step: m.issueCertificates, Needs: flags.Of("cluster.founded")},
			{Name: "data.own", Step: m.checkData, Needs: flags.Of("cluster.founded", "etcd.available")},
			{Name: "access.enforced", Step: m.enforceAccess, Needs: flags.Of("options.valid")},
			{Name: "api.running", Step: m.runAPI, Needs: flags.Of("access.enforced", "agent.running", "certificates.issued", "data.own"),
				Gate: flags.Of("version.fits", "host.ready", "etcd.reachable"), Started: m.Started(controlplane.APIServer)},
			{Name: "master.available", Step: m.awaitAPI, Needs: flags.Of("api.running")},
			{Name: "api.open", Step: m.testify, Needs: flags.Of("master.available")},
			{Name: "network.reachable", Step: m.reachAPI, Needs: flags.Of("api.running"), Gate: flags.Of("master.available"), Started: m.Enrolled},
			{Name: "api.announced", Step: m.announceAPI, Needs: flags.Of("master.available")},
			{Name: "controllers.running", Step: m.runControllers, Needs: flags.Of("master.available")},
			{Name: "volumes.placed", Step: m.PlaceVolumes, Needs: flags.Of("node.named")},
			{Name: "volumes.guarded", Step: m.tendVolumes, Needs: flags.Of("master.available")},
			{Name: "access.confined", Step: m.confine, Needs: flags.Of("master.available")},
			{Name: "nodes.registered", Step: m.registerNodes, Needs: flags.Of("master.available", "volumes.guarded")},

			{Name: "node.enrolled", Step: m.Enrol, Needs: flags.Of("cluster.founded"), Gate: flags.Of("network.reachable"), Started: m.Enrolled},
			{Name: "runtime.running", Step: m.RunRuntime, Needs: flags.Of("agent.running", "cluster.founded")},
			{Name: "overlay.running", Step: m.RunOverlay, Needs: flags.Of("agent.running", "node.enrolled")},
			{Name: "partners.reachable", Step: m.ProvePartners, Needs: flags.Of("overlay.running")},
			{Name: "cni.available", Step: m.ProvePods, Needs: flags.Of("partners.reachable")},
			{Name: "images.loaded", Step: m.AwaitImages, Needs: flags.Of("runtime.running", "node.enrolled")},
			{Name: "policy.enforced", Step: m.EnforcePolicy, Needs: flags.Of("overlay.running")},
			{Name: "node.started", Step: m.RunKubelet, Needs: flags.Of("agent.running", "node.enrolled", "cloud.known"),
				Gate: flags.Of("host.ready", "master.available", "network.reachable", "cni.available", "images.loaded", "policy.enforced"), Started: m.Started(node.Kubelet)},
			{Name: "node.ready", Step: m.AwaitReady, Needs: flags.Of("node.started")},

			{Name: "registries.set", Step: m.shareRegistries, Needs: flags.Of("members.known")},
			{Name: "dns.available", Step: m.runDNS, Needs: flags.Of("master.available")},
			{Name: "addons.applied", Step: m.applyAddons, Needs: flags.Of("master.available")},
			{Name: "cloud.controlled", Step: m.runCloudController, Needs: flags.Of("cloud.known", "master.available")},
			{Name: "workers.counted", Step: m.countWorkers, Needs: flags.Of("agent.running", "members.known")},
			{Name: "collector.served", Step: m.offerMetrics, Needs: flags.Of("agent.running", "node.named")},
			{Name: "upgrade.settled", Review: upgrader.Review},
			{Name: "storage.available", Step: m.runStorage, Needs: flags.Of("master.available", "node.ready")},
			{Name: "metrics.available", Step: m.runMetrics, Needs: flags.Of("master.available", "node.ready")},
			{Name: "addons.pruned", Step: m.noteSpared, Needs: flags.Of("master.available")},
			{Name: "volumes.found", Step: m.findVolumes, Needs: flags.Of("volumes.guarded")},
			{Name: "keys.kept", Step: m.depositKeys, Needs: flags.Of("cluster.founded", "etcd.available")},
		},
		Actions:        unit.With(unit.NetworkActions(), upgrades.Actions(upgrader), upgrades.ClusterActions(upgrader), actions.Actions(), actions.Operations(dial)),
		CachedEndpoint: control.Endpoint,
		Summary:        func() string { return m.summary },
		Version:        u.VersionOf("kubernetes", controlplane.APIServer),
		Refine:         m.consultCloud,
		Publish:        m.publish,
		Leave:          m.Leave,
		Clean:          m.Clean,
	}
}
