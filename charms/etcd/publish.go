package etcd

import (
	"cmp"
	"context"
	"fmt"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/cloudrel"
)

// outcome is the flags once all have been evaluated.
type outcome struct {
	member
	machineFlags
	clusterFlags
	access flags.Flag[etcdpeers.Access]
}

func (o outcome) summary() string {
	role := o.quorum.Value().status.Role()
	if voters := len(o.members.Value().Voters()); voters > 1 {
		return fmt.Sprintf("%s, %d members, no alarms", role, voters)
	}
	return role + ", 1 member, no alarms"
}

func (o outcome) consultCloud(ctx context.Context, cause *reason.Reason) *reason.Reason {
	p, server := o.peers.Value(), o.host.Value()
	if server.Port == 0 {
		server = p.server
	}
	return o.cloud.Value().Consult(ctx, cloudrel.Request{
		Listens: []cloudrel.Flow{
			{Purpose: cloudrel.EtcdClients, Addr: p.binding.Addr, Ports: cloudrel.TCP(server.Port)},
			{Purpose: cloudrel.EtcdClients, Addr: server.Addr, Ports: cloudrel.TCP(server.Port)},
			{Purpose: cloudrel.EtcdPeers, Addr: server.Addr, Ports: cloudrel.TCP(server.PeerPort)},
		},
		// A member that joins or leaves asks the others on their client port.
		Calls: []cloudrel.Flow{{Purpose: cloudrel.EtcdPeers, Addr: server.Addr}, {Purpose: cloudrel.EtcdClients, Addr: server.Addr}},
	}, cause)
}

// publish tells the peers and the clients how this hook came out.
func (o outcome) publish(ctx context.Context, cause *reason.Reason) error {
	if local := o.quorum.Value().local; local != nil {
		defer local.Close()
	}
	r := responder{data: o.data.Value(), authority: o.authority.Value(), payload: o.Payloads.Value().Active}
	r.peers = o.peers.Value()
	if r.member = o.member; o.peers.Cause() == nil {
		r.cluster.Access = o.access.Value()
	}
	outage := o.whyNotServing(ctx, cause).Brief()
	err := r.serveClients(ctx, outage)
	if r.me == nil {
		return err
	}
	r.me.Cause, r.me.Answers = outage, r.answerQueries(ctx)
	r.me.Step, r.me.Known = o.Services.ReachedEtcd(r.authority.Step, etcdunit.Service), max(r.me.Known, r.authority.Step)
	err = cmp.Or(err, r.queryQuorum(o.quorum.Cause()))
	return cmp.Or(err,
		etcdpeers.PeerKey.Write(ctx, r.cluster.Relation.Mine(), *r.me),
		r.recordCluster(ctx),
		o.turn.Settle(ctx, o.members.Cause() == nil))
}

// whyNotServing leaves out a fault that leaves the member serving, which is nobody else's concern.
func (o outcome) whyNotServing(ctx context.Context, cause *reason.Reason) *reason.Reason {
	if o.quorum.Cause() == nil {
		return o.alarms.Cause()
	}
	// It may serve although this hook, for want of some input, never got to ask it.
	if o.quorum.Value().local == nil {
		if status, err := o.StatusOf(ctx, o.Self()); err == nil && status.HasQuorum() {
			return nil
		}
	}
	return cause
}

func (p peers) recordCluster(ctx context.Context) error {
	if leader, err := p.IsLeader(ctx); err != nil || !leader {
		return err
	}
	return etcdpeers.ClusterKey.Write(ctx, p.cluster.Relation.Ours(), p.view().Amend(p.cluster.Cluster, p.name))
}
