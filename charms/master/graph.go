package master

import (
	"leadline/lib/addons/builtin"
	"leadline/lib/base/flags"
	"leadline/lib/charm/upgrade"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube/localstorage"
	"leadline/lib/node"
	"leadline/lib/release/registry"
)

type machineFlags struct {
	upgrade.Base
	settings flags.Flag[controlplane.Settings]
	self     flags.Flag[node.Self]
	members  flags.Flag[members]
	cloud    flags.Flag[cloudrel.Link]
	host     flags.Fact
}

// prepareMachine installs the payload, reads the options and the relations, and checks the host.
func (m master) prepareMachine(g *flags.Graph) (f machineFlags) {
	f.Base = m.upgrader.Begin(g)
	f.settings = flags.Add(g, "options.valid", m.readOptions)
	f.self = flags.Add2(g, "node.named", m.Identify, f.Payloads, flags.Part(f.settings, func(s controlplane.Settings) node.Settings { return s.Node }))
	f.members = flags.Add(g, "members.known", m.readMembers)
	f.cloud = flags.Add(g, "cloud.known", cloudrel.Read(m.Hook))
	f.host = flags.Do3(g, "host.ready", m.checkHost, f.self, f.settings, flags.Maybe(f.members), f.Agent)
	return f
}

type planeFlags struct {
	etcd                 flags.Flag[etcdLink]
	etcdReached          flags.Flag[etcdReach]
	cluster              flags.Flag[cluster]
	data                 flags.Flag[*etcdReach]
	running, controllers flags.Fact
	api                  flags.Flag[api]
	network              flags.Flag[bool]
}

// runControlPlane goes from etcd, through the cluster's keys, to an API server that is ready, and its controllers.
func (m master) runControlPlane(g *flags.Graph, in machineFlags) (f planeFlags) {
	f.etcd = flags.Add1(g, "etcd.available", m.readEtcd, in.members)
	f.etcdReached = flags.Add1(g, "etcd.reachable", m.reachEtcd, f.etcd, in.Agent)
	f.cluster = flags.Add4(g, "cluster.founded", m.found, in.self, in.settings, in.members, flags.Maybe(f.etcdReached),
		flags.Gate(m.founded, in.host, f.etcdReached))
	certificates := flags.Do1(g, "certificates.issued", m.issueCertificates, f.cluster)
	f.data = flags.Add3(g, "data.own", m.checkData, f.cluster, f.etcd, flags.Maybe(f.etcdReached))
	access := flags.Do1(g, "access.enforced", m.enforceAccess, in.settings)
	certified := flags.Add1(g, "api.certified", m.certifyOutside, f.cluster)
	f.running = flags.Do3(g, "api.running", m.runAPI, f.cluster, f.data, certified, access, in.Agent, certificates,
		flags.Gate(m.HasStarted(controlplane.APIServer), in.Fits, in.host, f.etcdReached))
	f.api = flags.Add1(g, "master.available", m.awaitAPI, f.cluster, f.running)
	flags.Do1(g, "api.open", m.answerComplaints, f.api)
	f.network = flags.Add1(g, "network.reachable", m.reachAPI, f.cluster, f.running, flags.Gate(m.Enrolled, f.api))
	f.controllers = flags.Do1(g, "controllers.running", m.runControllers, f.api)
	return f
}

func (f planeFlags) vital() []flags.Any { return []flags.Any{f.running, f.api, f.controllers} }

type volumeFlags struct {
	placed  flags.Flag[*control.Volumes]
	guarded flags.Flag[localstorage.Controller]
}

// admitNodes enrols the nodes, once the volumes are safe from them and they from the users.
func (m master) admitNodes(g *flags.Graph, in machineFlags, plane planeFlags) (f volumeFlags) {
	f.placed = flags.Add2(g, "volumes.placed", m.PlaceVolumes, in.self, flags.Maybe(in.cloud))
	f.guarded = flags.Add2(g, "volumes.guarded", m.tendVolumes, plane.api, flags.Maybe(f.placed))
	flags.Do2(g, "probes.kept", m.keepProbes, plane.cluster, flags.Maybe(plane.api), in.Agent)
	flags.Do1(g, "access.confined", m.confine, plane.api)
	flags.Do3(g, "nodes.registered", m.registerNodes, plane.api, plane.etcd, flags.Maybe(f.placed), f.guarded)
	return f
}

// premises are what this master needs to become a node itself.
func (f machineFlags) premises(plane planeFlags, registries flags.Flag[registry.Set]) node.Premises {
	return node.Premises{
		Base: f.Base, Self: f.self, Cloud: f.cloud, Host: f.host, Master: plane.api, Network: plane.network, Registries: registries,
		Cluster: flags.Part(plane.cluster, func(c cluster) node.Cluster { return c.Cluster }),
	}
}

type serviceFlags struct {
	// shared is what the leader is to tell its peers, or nil if that stays as it is.
	shared  flags.Flag[*controlplane.Shared]
	summary flags.Flag[string]
}

// serveCluster gives the cluster what its pods and its operators need.
func (m master) serveCluster(g *flags.Graph, in machineFlags, plane planeFlags, joined node.Joined) (f serviceFlags) {
	// An essential add-on is applied even while this master's kubelet is down, since a worker can run it.
	started := flags.Part(flags.Maybe(joined.Started), func(s flags.Optional[node.Started]) node.Started { return s.Value })
	for _, addon := range builtin.All() {
		if addon.Essential {
			flags.Do2(g, addon.Flag, runBuiltin(addon), plane.api, started)
		}
	}
	flags.Do1(g, "dns.forwarded", m.askForwarders, plane.cluster, in.Agent)
	flags.Do1(g, "addons.applied", m.applyAddons, plane.api)
	f.shared = flags.Add2(g, "cloud.controlled", m.runCloudController, plane.api, in.cloud)
	f.summary = flags.Add2(g, "workers.counted", m.countWorkers, in.members, in.self, in.Agent)
	flags.Do1(g, "collector.served", m.offerMetrics, in.self, in.Agent)
	return f
}

// tryOutcomes comes after all that could explain why one fails.
func (m master) tryOutcomes(g *flags.Graph, in machineFlags, plane planeFlags, joined node.Joined) {
	flags.Do2(g, "pods.work", m.tryOwnPods, joined.Started, plane.api, joined.Ready)
	flags.Do1(g, "cluster.works", m.tryCluster, plane.api, in.Agent)
}

// runOptionalAddons runs those that nothing else waits for.
func (m master) runOptionalAddons(g *flags.Graph, in machineFlags, plane planeFlags, joined node.Joined) {
	vacant := flags.Do3(g, "pool.vacant", m.vetPool, plane.cluster, flags.Maybe(plane.etcd), in.cloud, in.Agent, plane.api)
	for _, addon := range builtin.All() {
		needs := []flags.Dependency{joined.Ready}
		if addon.Name == builtin.Pool || addon.Name == builtin.Ingress {
			needs = append(needs, vacant)
		}
		if !addon.Essential {
			flags.Do2(g, addon.Flag, runBuiltin(addon), plane.api, joined.Started, needs...)
		}
	}
	flags.Do1(g, "pool.reachable", m.provePool, plane.api, vacant)
	flags.Do1(g, "addons.pruned", noteSpared, plane.api)
	flags.Do1(g, "addons.unedited", noteReplaced, plane.api)
	flags.Do1(g, "addons.running", m.noteAddonPods, plane.api, in.Agent)
}

// warnOfLosses names the volumes and keys that could be lost.
func (m master) warnOfLosses(g *flags.Graph, plane planeFlags, volumes volumeFlags) {
	flags.Do1(g, "volumes.found", findVolumes, volumes.guarded)
	flags.Do2(g, "keys.kept", m.depositKeys, plane.cluster, plane.data)
}
