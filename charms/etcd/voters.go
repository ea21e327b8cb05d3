package etcd

import (
	"context"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/juju/rolling"
)

const (
	// CodeMemberDown is a voter that the cluster is doing without.
	CodeMemberDown reason.Code = "etcd-member-down"
	// CodeNoSpare is a cluster that has lost as many voters as it can.
	CodeNoSpare reason.Code = "etcd-no-spare"
)

// findDown returns the voters that the cluster is doing without, and notes them.
func findDown(ctx context.Context, q quorum) ([]etcdadmin.Member, error) {
	// A member votes seconds before Juju brings word of it, or the agent's probe finds it.
	down := slices.DeleteFunc(q.absentVoters(q.list), func(voter etcdadmin.Member) bool {
		if q.unreachable(voter.Unit()) || !q.joins(voter) && !q.serves(ctx, voter) {
			return false
		}
		q.Retry() // Should it fail before then, nothing else would tell.
		return true
	})
	switch {
	case len(down) == 0:
		return nil, nil
	case len(down) == 1 && q.restarts(ctx, down[0]):
		return nil, reason.Note(CodeMemberDown, "restarting: %s", down[0])
	}
	return down, reason.Note(CodeMemberDown, "down: %s", listOf(down))
}

// joins reports whether a voter is so new that its unit still asks for its place. It may vote for seconds before it serves clients.
func (n *network) joins(voter etcdadmin.Member) bool {
	peer := n.cluster.Peers[voter.Unit()]
	return peer.Candidate && peer.Abandoned != voter.ID
}

func (m member) serves(ctx context.Context, voter etcdadmin.Member) bool {
	status, err := m.StatusOf(ctx, voter)
	return err == nil && status.HasQuorum()
}

// restarts reports whether an absent voter is only taking its turn.
func (n *network) restarts(ctx context.Context, voter etcdadmin.Member) bool {
	name := voter.Unit()
	cause := n.cluster.Peers[name].Cause
	return rolling.Holder(ctx, n.cluster.Relation) == name && !n.unreachable(name) && (cause == nil || cause.Level != reason.LevelBlocked)
}

// checkSpare names no unit, so that it is not taken for a mere symptom of the one that is down.
func checkSpare(_ context.Context, q quorum, down []etcdadmin.Member) error {
	voters := len(q.list.Voters())
	if len(down) == 0 || voters-len(down) > q.list.Quorum() {
		return nil
	}
	return reason.Note(CodeNoSpare, "etcd has no spare voter").WithFix("bring back or replace what is down").
		WithDetail("%d of %d voters are up, and one more failure stops all writes", voters-len(down), voters)
}

// handOver has one of the voters lead in the local member's place, which spares the clients an election. It is no loss if it fails.
func handOver(ctx context.Context, local etcdadmin.Client, voters []etcdadmin.Member) {
	status, err := local.Status(ctx)
	if err != nil || status.Leader != status.ID {
		return
	}
	for _, voter := range voters {
		if voter.ID != status.ID && local.HandOver(ctx, voter.ID) == nil {
			return
		}
	}
}
