// Package etcd is the leadline-etcd charm: a member of an etcd cluster, which
// joins only once real packets have proved the peer port in both directions.
package etcd

import (
	"context"

	actions "leadline/actions/etcd"
	"leadline/actions/upgrades"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/cloudrel"
)

// Charm returns the charm for one hook or action.
func Charm(node etcdunit.Local) unit.Charm {
	m := newMember(node)
	upgrader := m.upgrader()
	return unit.Charm{
		Graph: func(g *flags.Graph) unit.Conclusion {
			base := upgrader.Begin(g)
			m.payload = base.Payloads.Value().Active
			optionsValid := flags.Do(g, "options.valid", m.readOptions)
			peersKnown := flags.Do(g, "peers.known", m.readPeers, optionsValid)
			flags.Do(g, "cloud.known", func(ctx context.Context) (err error) { m.cloud, err = cloudrel.Read(m.Hook)(ctx); return err })
			dataCurrent := flags.Do(g, "data.current", m.readData, base.Agent, peersKnown)
			flags.Do(g, "data.agreed", m.checkAgreement, dataCurrent)
			hostReady := flags.Do(g, "host.ready", m.checkHost, dataCurrent)
			caAvailable := flags.Do(g, "ca.available", m.readAuthority, peersKnown)
			certificatesIssued := flags.Do(g, "certificates.issued", m.issueCertificates, dataCurrent, caAvailable)
			peersReachable := flags.Do(g, "peers.reachable", m.reachPeers, certificatesIssued, flags.Gate(m.hasData, hostReady))
			flags.Do(g, "ports.open", m.answerComplaints, peersReachable)
			memberAdmitted := flags.Do(g, "member.admitted", m.admit, peersReachable, flags.Gate(m.hasData, base.Fits, hostReady))
			etcdRunning := flags.Do(g, "etcd.running", m.runEtcd, memberAdmitted)
			quorumHeld := flags.Do(g, "quorum.held", m.checkQuorum, etcdRunning)
			membersCurrent := flags.Do(g, "members.current", m.changeMembers, quorumHeld)
			alarmsClear := flags.Do(g, "alarms.clear", m.checkAlarms, quorumHeld)
			accessGranted := flags.Do(g, "access.granted", m.grantAccess, peersKnown)
			flags.Do(g, "keys.held", m.holdKeys, accessGranted)
			flags.Do(g, "clients.known", m.readClients)
			flags.Do(g, "snapshots.current", m.keepSnapshots, alarmsClear)
			flags.Do(g, "snapshots.given", m.answerSnapshots, quorumHeld)
			flags.Do(g, "collector.served", m.offerMetrics, etcdRunning)
			version := upgrader.Settle(g, base, etcdRunning, quorumHeld)
			return unit.Conclusion{Summary: m.summary(), Version: version, Refine: m.consultCloud, Publish: func(ctx context.Context, cause *reason.Reason) error {
				return m.publish(ctx, cause, alarmsClear.Cause(), quorumHeld.Cause(), membersCurrent.Cause())
			}}
		},
		Actions: unit.With(unit.NetworkActions(), upgrades.Actions(upgrader), upgrades.ClusterActions(upgrader), actions.Actions(node)),
		Leave:   m.leave,
	}
}
