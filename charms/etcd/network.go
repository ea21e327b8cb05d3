package etcd

import (
	"context"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

// reachPeers proves this unit's half of the way to every other. Only the ways
// between voters count here: one to or from a newcomer is for that unit to tell of.
func (m *member) reachPeers(ctx context.Context) error {
	if !m.Services.Started(etcdunit.Service) {
		if err := m.standIn(ctx, agentapi.StandIn{Port: m.seat.PeerPort, TLS: m.TLS(memberName)}); err != nil {
			return err
		}
		m.me.Listening = true
	}
	view := m.view()
	var targets []probe.Target
	for _, name := range view.Units() {
		if peer := view.Peers[name]; name != m.name && peer.Listening {
			targets = append(targets, probe.Target{
				Unit: string(name), Addr: peer.Server.Addr, Port: peer.Server.PeerPort,
				OtherPorts: []uint16{peer.Server.Port}, OtherAddrs: peer.Server.Others, TLS: m.TLS(memberName),
			})
		}
	}
	paths, err := m.Reach(ctx, "peers", m.cluster.Relation, targets)
	if err != nil {
		return err
	}

	m.paths, m.me.Reaches, m.me.Misses = map[juju.UnitName]diagnose.Path{}, nil, map[juju.UnitName]*reason.Reason{}
	var faults []*reason.Reason
	for _, path := range paths {
		name, cause := juju.UnitName(path.Target.Unit), path.Cause()
		m.paths[name] = path
		if cause == nil || m.Ignores(cause.Code) {
			m.me.Reaches = append(m.me.Reaches, path.Target.AddrPort())
			continue
		}
		m.me.Misses[name] = cause.Brief()
		// A refusal is also what a member gives while it restarts.
		if m.votes(m.name) && m.votes(name) && cause.Level == reason.LevelBlocked && path.Seen.Outcome != probe.Refused {
			faults = append(faults, cause)
		}
	}
	return flags.Usable(m.Gravest(faults...))
}

func (m *member) votes(name juju.UnitName) bool {
	_, found := m.knownMembers().Find(func(listed etcdadmin.Member) bool { return listed.Unit() == name && !listed.Learner })
	return found && m.view().Peers[name].HasData
}

// standIn has the agent listen on these ports, and no others, in etcd's place.
func (m *member) standIn(ctx context.Context, ports ...agentapi.StandIn) error {
	_, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.StandIns = ports })
	return err
}

// answerComplaints answers the peers and the clients that cannot reach this unit.
func (m *member) answerComplaints(ctx context.Context) error {
	clients, err := m.Relations(ctx, etcdunit.ClientEndpoint)
	if err != nil {
		return err
	}
	return m.AnswerComplaints(ctx, append(clients, m.cluster.Relation)...)
}

// absentVoters returns the other voters that are removed, off, cut off or without their data.
func (m *member) absentVoters(list etcdadmin.MemberList) []etcdadmin.Member {
	var absent []etcdadmin.Member
	for _, voter := range list.Voters() {
		name := voter.Unit()
		if name == m.name || name.Application() != m.name.Application() {
			continue
		}
		path, probed := m.paths[name]
		if !probed || !m.cluster.Peers[name].HasData || path.Seen.Outcome != probe.OK && path.Seen.Outcome != probe.Unknown {
			absent = append(absent, voter)
		}
	}
	return absent
}

// unreachableVoters returns those whose machines give no answer at all, as one that only restarts would.
func (m *member) unreachableVoters() []etcdadmin.Member {
	return slices.DeleteFunc(m.absentVoters(m.list), func(voter etcdadmin.Member) bool {
		path, probed := m.paths[voter.Unit()]
		return !probed || path.Seen.Outcome == probe.OK || path.Seen.Outcome == probe.Refused
	})
}

// silentVoters returns the voters, but for some, that answer on neither port at this moment. The agent's
// report, and etcd's own check of a removal, take seconds to notice. A firewall may close the clients' port alone.
func (m *member) silentVoters(ctx context.Context, list etcdadmin.MemberList, except ...etcdadmin.ID) []etcdadmin.Member {
	silent := slices.DeleteFunc(list.Voters(), func(voter etcdadmin.Member) bool { return slices.Contains(except, voter.ID) || m.answers(ctx, voter) })
	if len(silent) == 0 {
		return nil
	}
	probes, _ := m.Agent.Survey(ctx) // Without it they all count as silent.
	return slices.DeleteFunc(silent, func(voter etcdadmin.Member) bool {
		return slices.ContainsFunc(probes, func(p agentapi.Probe) bool { return p.To == string(voter.Unit()) && p.Result == probe.OK.String() })
	})
}

func (m *member) answers(ctx context.Context, voter etcdadmin.Member) bool {
	client, err := m.Connect(voter)
	if err != nil {
		return false
	}
	defer client.Close()
	_, err = client.Status(ctx)
	return err == nil
}
