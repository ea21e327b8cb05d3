package etcd

import (
	"context"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

// network is the member's data with the way from it to each other member that listens.
type network struct {
	data
	paths map[juju.UnitName]diagnose.Path
}

// reachPeers proves this unit's half of the way to every other. Only the ways
// between voters count here: one to or from a newcomer is for that unit to tell of.
func reachPeers(ctx context.Context, d data, server flags.Optional[etcdrel.Server]) (network, error) {
	n := network{data: d, paths: map[juju.UnitName]diagnose.Path{}}
	n.server = server.Value
	if !n.Services.Started(etcdunit.Service) {
		if err := n.standIn(ctx, agentapi.StandIn{Port: n.server.PeerPort, TLS: n.TLS(memberName)}); err != nil {
			return n, err
		}
		n.me.Listening = true
	}
	view := n.view()
	var targets []probe.Target
	for _, name := range view.Units() {
		if peer := view.Peers[name]; name != n.name && peer.Listening {
			targets = append(targets, probe.Target{
				Unit: string(name), Addr: peer.Server.Addr, Port: peer.Server.PeerPort,
				OtherPorts: []uint16{peer.Server.Port}, OtherAddrs: peer.Server.Others, TLS: n.TLS(memberName),
			})
		}
	}
	paths, err := n.Reach(ctx, "peers", n.cluster.Relation, targets)
	if err != nil {
		return n, err
	}

	n.me.Reaches, n.me.Misses = nil, map[juju.UnitName]*reason.Reason{}
	var faults []*reason.Reason
	for _, path := range paths {
		name, cause := juju.UnitName(path.Target.Unit), path.Cause()
		n.paths[name] = path
		if cause == nil || n.Ignores(cause.Code) {
			n.me.Reaches = append(n.me.Reaches, path.Target.AddrPort())
			continue
		}
		n.me.Misses[name] = reason.Of(diagnose.Restarting(cause, etcdunit.Service, path)).Brief()
		// A refusal is also what a member gives while it restarts.
		if n.votes(n.name) && n.votes(name) && cause.Level == reason.LevelBlocked && path.Seen.Outcome != probe.Refused {
			faults = append(faults, cause)
		}
	}
	return n, flags.Usable(n.Gravest(faults...))
}

func (d *data) votes(name juju.UnitName) bool {
	_, found := d.knownMembers().Find(func(listed etcdadmin.Member) bool { return listed.Unit() == name && !listed.Learner })
	return found && d.view().Peers[name].HasData
}

// standIn has the agent listen on these ports, and no others, in etcd's place.
func (m member) standIn(ctx context.Context, ports ...agentapi.StandIn) error {
	_, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.StandIns = ports })
	return err
}

// answerComplaints answers the peers and the clients that cannot reach this unit.
func answerComplaints(ctx context.Context, n network) error {
	clients, err := n.Relations(ctx, etcdunit.ClientEndpoint)
	if err != nil {
		return err
	}
	return n.AnswerComplaints(ctx, append(clients, n.cluster.Relation)...)
}

// absentVoters returns the other voters that are removed, off, cut off or without their data.
func (n *network) absentVoters(list etcdadmin.MemberList) []etcdadmin.Member {
	return slices.DeleteFunc(list.Voters(), func(voter etcdadmin.Member) bool {
		name := voter.Unit()
		return name == n.name || name.Application() != n.name.Application() || n.present(name)
	})
}

func (n *network) present(name juju.UnitName) bool {
	path, probed := n.paths[name]
	return probed && n.cluster.Peers[name].HasData && (path.Seen.Outcome == probe.OK || path.Seen.Outcome == probe.Unknown)
}

// unreachable reports whether an absent unit's machine gives no answer at all. One that only restarts refuses.
func (n *network) unreachable(name juju.UnitName) bool {
	path, probed := n.paths[name]
	return probed && !n.present(name) && path.Seen.Outcome != probe.OK && path.Seen.Outcome != probe.Refused
}

// silentVoters returns the voters, but for some, that answer on neither port at this moment. The agent's
// report, and etcd's own check of a removal, take seconds to notice. A firewall may close the clients' port alone.
func (m member) silentVoters(ctx context.Context, list etcdadmin.MemberList, except ...etcdadmin.ID) []etcdadmin.Member {
	silent := slices.DeleteFunc(list.Voters(), func(voter etcdadmin.Member) bool { return slices.Contains(except, voter.ID) || m.answers(ctx, voter) })
	if len(silent) == 0 {
		return nil
	}
	probes, _ := m.Agent.Survey(ctx) // Without it they all count as silent.
	return slices.DeleteFunc(silent, func(voter etcdadmin.Member) bool {
		return slices.ContainsFunc(probes, func(p agentapi.Probe) bool { return p.To == string(voter.Unit()) && p.Result == probe.OK.String() })
	})
}

func (m member) answers(ctx context.Context, voter etcdadmin.Member) bool {
	_, err := m.StatusOf(ctx, voter)
	return err == nil
}
