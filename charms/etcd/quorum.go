package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/juju"
)

const (
	// CodeQuorumLost is a cluster with no more than half of its voters.
	CodeQuorumLost reason.Code = "etcd-quorum-lost"
	// CodeNoLeader is a member that runs among enough voters and does not serve yet.
	CodeNoLeader reason.Code = "etcd-no-leader"
	// CodeMembersChanging is a change of the member list that etcd has not accepted yet.
	CodeMembersChanging reason.Code = "etcd-members-changing"
	// CodeEvenMembers is a member that adds no tolerance of failures.
	CodeEvenMembers reason.Code = "etcd-even-members"
)

// quorum is a member that serves, with a connection to it, which publish closes.
type quorum struct {
	network
	local  etcdadmin.Client
	status etcdadmin.Status
	list   etcdadmin.MemberList
}

// checkQuorum asks the member for the member list, which it gives only with quorum.
func checkQuorum(ctx context.Context, n network) (q quorum, err error) {
	q.network = n
	if q.local, err = q.DialLocal(); err != nil {
		return q, err
	}
	if q.status, err = q.local.Status(ctx); err != nil {
		return q, n.whyNoQuorum(err)
	}
	if q.status.Learner {
		return q, reason.Working(CodeJoining, "learner: catching up, before it gets a vote")
	}
	if q.list, err = q.readMembers(ctx); err != nil {
		return q, n.whyNoQuorum(err)
	}
	if q.origin.Member == 0 {
		q.origin.Member, q.origin.Since = q.status.ID, q.list.Index
	}
	err = q.noteData()
	return q, err
}

// readMembers tells the peers only of a list that differs, since the index rises with every write.
func (q *quorum) readMembers(ctx context.Context) (etcdadmin.MemberList, error) {
	list, err := q.local.MemberList(ctx)
	if err != nil {
		return q.list, err
	}
	if !slices.Equal(list.Members, q.me.MemberList.Members) || !slices.Equal(list.Members, q.knownMembers().Members) {
		q.me.MemberList = list
	}
	return list, nil
}

func (n *network) whyNoQuorum(symptom error) error {
	list := n.knownMembers()
	absent := n.absentVoters(list)
	switch {
	case len(list.Members) > 0 && !n.votes(n.name):
		return reason.Working(CodeJoining, "learner: fetching the cluster's data").WithDetail("%v", symptom)
	case len(absent) == 0 || len(list.Voters())-len(absent) >= list.Quorum():
		return reason.Waiting(CodeNoLeader, "etcd runs and does not serve yet: %v", symptom).WithDetail("%v", symptom)
	}
	if serving := n.servingWithout(); len(serving) > 0 {
		return reason.Blocked(CodeCutOff, "cut off from %s, where etcd has quorum", listOf(serving)).WithFix("mend the network, or remove this unit").WithDetail("%v", symptom)
	}
	fix := "bring them back, or juju run %s rebuild"
	if !slices.ContainsFunc(absent, func(voter etcdadmin.Member) bool { return !n.cluster.Gone(voter.Unit()) }) {
		fix = "juju run %s rebuild"
	}
	return reason.Blocked(CodeQuorumLost, "quorum is lost without %s", listOf(absent)).WithFix(fix, n.name).
		WithDetail("%d of %d voters must be up; %v", list.Quorum(), len(list.Voters()), symptom)
}

func listOf[T juju.UnitName | etcdadmin.Member](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = fmt.Sprint(item)
	}
	return strings.Join(names, ", ")
}

// changeMembers makes the member list follow the units, one step a hook. It returns the list as that leaves it.
func changeMembers(ctx context.Context, q quorum) (etcdadmin.MemberList, error) {
	if listed, _ := q.list.Member(q.status.ID); listed.PeerURL != q.me.Server.PeerURL() {
		if err := q.local.Move(ctx, listed.ID, q.me.Server.PeerURL()); err != nil {
			return q.list, reason.Waiting(CodeMembersChanging, "%v", err)
		}
		q.Retry()
		return q.readMembers(ctx)
	}
	if change, due := q.view().Next(q.generation, q.list); due {
		q.Retry()
		if leaver := change.Member; change.Verb == etcdpeers.Remove {
			change.Member = q.list.FirstToGo(leaver, q.silentVoters(ctx, q.list, q.status.ID, leaver.ID))
			if change.Member == leaver && q.leavesByItself(ctx, leaver) {
				return q.list, reason.Note(CodeMembersChanging, "%s is about to leave", leaver)
			}
			if change.Member != leaver && !q.unreachable(change.Member.Unit()) {
				return q.list, reason.Note(CodeMembersChanging, "about to remove %s, once %s answers", leaver, change.Member)
			}
		}
		// etcd refuses for some seconds after a member has connected, and while a learner is behind.
		if err := q.apply(ctx, change); err != nil {
			return q.list, reason.Note(CodeMembersChanging, "about to %s", change).WithDetail("%v", err)
		}
		q.Log(ctx, "changed the member list: %s", change)
		return q.readMembers(ctx)
	}
	voters := len(q.list.Voters())
	switch {
	case len(q.absentVoters(q.list)) > 0: // findDown tells of them.
	case len(q.list.Members) > voters:
		q.Retry() // Nothing tells of the moment at which a learner starts.
	case voters%2 == 0 && voters == len(q.cluster.Goal):
		return q.list, reason.Note(CodeEvenMembers, "no safer than %d", voters-1).WithFix("add a unit")
	}
	return q.list, nil
}

// leavesByItself reports whether a voter's own unit will take it out, which costs its clients no request.
// Juju tells the peers of a removal at once, while that unit's hook may have to wait for its machine's lock.
func (q *quorum) leavesByItself(ctx context.Context, leaver etcdadmin.Member) bool {
	unit, exists := q.cluster.Goal[leaver.Unit()]
	return exists && unit.Dying() && !leaver.Learner && q.serves(ctx, leaver)
}

func (q *quorum) apply(ctx context.Context, change etcdpeers.Change) error {
	switch change.Verb {
	case etcdpeers.Add:
		return q.local.AddLearner(ctx, change.Member.PeerURL)
	case etcdpeers.Promote:
		return q.local.Promote(ctx, change.Member.ID)
	case etcdpeers.Remove:
		return q.local.Remove(ctx, change.Member.ID)
	}
	return fmt.Errorf("cannot %s", change)
}
