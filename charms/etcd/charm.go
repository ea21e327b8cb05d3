// Package etcd is the leadline-etcd charm: a member of an etcd cluster, which
// joins only once real packets have proved the peer port in both directions.
package etcd

import (
	actions "leadline/actions/etcd"
	"leadline/actions/upgrades"
	"leadline/lib/base/flags"
	"leadline/lib/charm/install"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdunit"
)

// Charm returns the charm for one hook or action.
func Charm(node etcdunit.Local) unit.Charm {
	m := newMember(node)
	upgrader := m.upgrader()
	return unit.Charm{
		Graph: flags.Graph{
			{Name: "payload.installed", Step: install.Step(node.Unit, upgrader.Endpoints)},
			{Name: "agent.running", Step: m.RunAgent, Needs: flags.Of("payload.installed")},
			{Name: "payload.swapped", Step: upgrader.Swap, Needs: flags.Of("payload.installed")},
			{Name: "version.fits", Step: upgrader.CheckSkew, Needs: flags.Of("payload.installed")},
			{Name: "options.valid", Step: m.readOptions},
			{Name: "peers.known", Step: m.readPeers, Needs: flags.Of("options.valid")},
			{Name: "cloud.known", Step: m.cloud.Read},
			{Name: "data.current", Step: m.readData, Needs: flags.Of("agent.running", "peers.known")},
			{Name: "data.agreed", Step: m.checkAgreement, Needs: flags.Of("data.current")},
			{Name: "host.ready", Step: m.checkHost, Needs: flags.Of("data.current")},
			{Name: "ca.available", Step: m.readAuthority, Needs: flags.Of("peers.known")},
			{Name: "certificates.issued", Step: m.issueCertificates, Needs: flags.Of("data.current", "ca.available")},
			{Name: "peers.reachable", Step: m.reachPeers, Needs: flags.Of("certificates.issued"), Gate: flags.Of("host.ready"), Started: m.hasData},
			{Name: "ports.open", Step: m.testify, Needs: flags.Of("peers.reachable")},
			{Name: "member.admitted", Step: m.admit, Needs: flags.Of("peers.reachable"), Gate: flags.Of("version.fits", "host.ready"), Started: m.hasData},
			{Name: "etcd.running", Step: m.runEtcd, Needs: flags.Of("member.admitted")},
			{Name: "quorum.held", Step: m.checkQuorum, Needs: flags.Of("etcd.running")},
			{Name: "members.current", Step: m.changeMembers, Needs: flags.Of("quorum.held")},
			{Name: "alarms.clear", Step: m.checkAlarms, Needs: flags.Of("quorum.held")},
			{Name: "access.granted", Step: m.grantAccess, Needs: flags.Of("peers.known")},
			{Name: "keys.held", Step: m.holdKeys, Needs: flags.Of("access.granted")},
			{Name: "clients.known", Step: m.readClients},
			{Name: "snapshots.current", Step: m.keepSnapshots, Needs: flags.Of("alarms.clear")},
			{Name: "snapshots.given", Step: m.answerSnapshots, Needs: flags.Of("quorum.held")},
			{Name: "collector.served", Step: m.offerMetrics, Needs: flags.Of("etcd.running")},
			{Name: "upgrade.settled", Review: upgrader.Review},
		},
		Actions: unit.With(unit.NetworkActions(), upgrades.Actions(upgrader), upgrades.ClusterActions(upgrader), actions.Actions(node)),
		Summary: m.summary,
		Version: node.VersionOf("etcd", etcdunit.Service),
		Refine:  m.consultCloud,
		Publish: m.publish,
		Leave:   m.leave,
	}
}
