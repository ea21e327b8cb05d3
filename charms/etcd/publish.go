package etcd

import (
	"cmp"
	"context"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdpeers"
)

// publish tells the peers and the clients how this hook came out.
func (m *member) publish(ctx context.Context, cause, alarms, quorum, members *reason.Reason) error {
	if m.local != nil {
		defer m.local.Close()
	}
	// A fault that leaves the member serving is nobody else's concern.
	m.me.Cause = alarms.Brief()
	if quorum != nil {
		m.me.Cause = cause.Brief()
		if m.servesUnasked(ctx) {
			m.me.Cause = nil
		}
	}
	err := m.serveClients(ctx, m.me.Cause)
	if m.cluster.Relation.ID == "" {
		return err
	}
	m.answerQueries(ctx)
	err = cmp.Or(err, m.queryQuorum(quorum))
	return cmp.Or(err,
		etcdpeers.PeerKey.Write(ctx, m.cluster.Relation.Mine(), m.me),
		m.recordCluster(ctx),
		m.turn.Settle(ctx, quorum == nil && members == nil))
}

// servesUnasked reports whether the member serves although this hook, for want of some input, never got to ask it.
func (m *member) servesUnasked(ctx context.Context) bool {
	if m.local != nil {
		return false
	}
	status, err := m.ownStatus(ctx)
	return err == nil && status.HasQuorum()
}

func (m *member) recordCluster(ctx context.Context) error {
	if leader, err := m.IsLeader(ctx); err != nil || !leader {
		return err
	}
	return etcdpeers.ClusterKey.Write(ctx, m.cluster.Relation.Ours(), m.view().Amend(m.cluster.Cluster, m.name))
}
