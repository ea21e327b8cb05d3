// Package etcd is the leadline-etcd charm: a member of an etcd cluster, which
// joins only once real packets have proved the peer port in both directions.
package etcd

import (
	actions "leadline/actions/etcd"
	"leadline/actions/upgrades"
	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
)

// member is an etcd unit. It keeps nothing but its turn to restart: each step takes what earlier ones have made.
// The values grow along the graph, from peers through data and network to quorum.
type member struct {
	etcdunit.Local
	name juju.UnitName
	turn *rolling.Turn
}

// Charm returns the charm for one hook or action.
func Charm(local etcdunit.Local) unit.Charm {
	m := member{Local: local, name: local.Hook.Unit, turn: &rolling.Turn{Hook: local.Hook, Endpoint: etcdpeers.Endpoint}}
	upgrader := m.upgrader()
	return unit.Charm{
		Graph: func(g *flags.Graph) unit.Conclusion {
			machine := m.prepareMachine(g, upgrader.Begin(g))
			cluster := joinCluster(g, machine)
			access := m.serveData(g, machine, cluster)
			version := upgrader.Settle(g, machine.Base, cluster.running, cluster.quorum)

			o := outcome{m, machine, cluster, access}
			return unit.Conclusion{Summary: o.summary(), Version: version, Refine: o.consultCloud, Publish: o.publish}
		},
		Actions:   unit.With(unit.NetworkActions(), upgrades.Actions(upgrader), upgrades.ClusterActions(upgrader), actions.Actions(local)),
		Inventory: m.inventory,
		Leave:     m.leave,
	}
}

type machineFlags struct {
	upgrade.Base
	peers        flags.Flag[peers]
	cloud        flags.Flag[cloudrel.Link]
	data         flags.Flag[data]
	host         flags.Flag[etcdrel.Server]
	authority    flags.Flag[etcdunit.Authority]
	certificates flags.Fact
}

// prepareMachine reads the options, the peers and the data, checks the host, and issues the certificates.
func (m member) prepareMachine(g *flags.Graph, base upgrade.Base) (f machineFlags) {
	f.Base = base
	settings := flags.Add(g, "options.valid", m.Settings)
	f.peers = flags.Add1(g, "peers.known", m.readPeers, settings)
	f.cloud = flags.Add(g, "cloud.known", cloudrel.Read(m.Hook))
	f.data = flags.Add1(g, "data.current", readData, f.peers, f.Agent)
	flags.Do1(g, "data.agreed", checkAgreement, f.data)
	f.host = flags.Add1(g, "host.ready", checkHost, f.data)
	f.authority = flags.Add1(g, "ca.available", readAuthority, f.peers)
	f.certificates = flags.Do2(g, "certificates.issued", issueCertificates, f.data, f.authority)
	return f
}

type clusterFlags struct {
	running flags.Flag[network]
	quorum  flags.Flag[quorum]
	members flags.Flag[etcdadmin.MemberList]
	alarms  flags.Fact
}

// joinCluster goes from the proof of the peer port to a member with quorum, which keeps the member list current.
func joinCluster(g *flags.Graph, in machineFlags) (f clusterFlags) {
	found := in.data.Value()
	reached := flags.Add2(g, "peers.reachable", reachPeers, in.data, flags.Maybe(in.host), in.certificates, flags.Gate(found.hasData, in.host))
	flags.Do1(g, "ports.open", answerComplaints, reached)
	admitted := flags.Add1(g, "member.admitted", admit, reached, flags.Gate(found.hasData, in.Fits, in.host))
	f.running = flags.Add3(g, "etcd.running", runEtcd, admitted, in.Payloads, in.authority)
	f.quorum = flags.Add1(g, "quorum.held", checkQuorum, f.running)
	f.members = flags.Add1(g, "members.current", changeMembers, f.quorum)
	down := flags.Add1(g, "voters.up", findDown, f.quorum)
	flags.Do2(g, "voters.spare", checkSpare, f.quorum, down)
	f.alarms = flags.Do2(g, "alarms.clear", checkAlarms, f.quorum, flags.Maybe(f.members))
	return f
}

// serveData gives the clients their rights, and keeps their keys and snapshots.
func (m member) serveData(g *flags.Graph, in machineFlags, cluster clusterFlags) flags.Flag[etcdpeers.Access] {
	access := flags.Add3(g, "access.granted", grantAccess, in.peers, flags.Maybe(in.data), flags.Maybe(cluster.quorum))
	flags.Do1(g, "keys.held", m.holdKeys, access)
	flags.Do1(g, "clients.known", m.readClients, flags.Maybe(access))
	flags.Do1(g, "snapshots.current", keepSnapshots, cluster.quorum, cluster.alarms)
	flags.Do1(g, "snapshots.given", m.answerSnapshots, access, cluster.quorum)
	flags.Do1(g, "collector.served", offerMetrics, in.peers, in.Agent)
	flags.Do3(g, "ca.rotated", rotate, in.peers, in.authority, access, in.certificates)
	return access
}
