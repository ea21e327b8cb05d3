package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
)

const (
	// CodeQuorumLost is a cluster with no more than half of its voters.
	CodeQuorumLost reason.Code = "etcd-quorum-lost"
	// CodeNoLeader is a member that runs among enough voters and does not serve yet.
	CodeNoLeader reason.Code = "etcd-no-leader"
	// CodeMemberDown is a voter that the cluster is doing without.
	CodeMemberDown reason.Code = "etcd-member-down"
	// CodeMembersChanging is a change of the member list that etcd has not accepted yet.
	CodeMembersChanging reason.Code = "etcd-members-changing"
	// CodeEvenMembers is a member that adds no tolerance of failures.
	CodeEvenMembers reason.Code = "etcd-even-members"
	// CodeNoSpace is a database that has reached its quota.
	CodeNoSpace reason.Code = "etcd-no-space"
	// CodeAlarm is any other alarm.
	CodeAlarm reason.Code = "etcd-alarm"
)

// checkQuorum asks the member for the member list, which it gives only with quorum.
func (m *member) checkQuorum(ctx context.Context) (err error) {
	if m.local, err = m.DialLocal(); err != nil {
		return err
	}
	if m.status, err = m.local.Status(ctx); err != nil {
		return m.whyNoQuorum(err)
	}
	if m.status.Learner {
		return reason.Working(CodeJoining, "learner: catching up, before it gets a vote")
	}
	if err := m.readMembers(ctx); err != nil {
		return m.whyNoQuorum(err)
	}
	if m.origin.Member == 0 {
		m.origin.Member, m.origin.Since = m.status.ID, m.list.Index
	}
	return m.noteData()
}

// readMembers tells the peers only of a list that differs, since the index rises with every write.
func (m *member) readMembers(ctx context.Context) error {
	list, err := m.local.MemberList(ctx)
	if err != nil {
		return err
	}
	if m.list = list; !slices.Equal(list.Members, m.me.MemberList.Members) || !slices.Equal(list.Members, m.knownMembers().Members) {
		m.me.MemberList = list
	}
	return nil
}

func (m *member) whyNoQuorum(symptom error) error {
	list := m.knownMembers()
	absent := m.absentVoters(list)
	switch {
	case len(list.Members) > 0 && !m.votes(m.name):
		return reason.Working(CodeJoining, "learner: fetching the cluster's data").WithDetail("%v", symptom)
	case len(absent) == 0 || len(list.Voters())-len(absent) >= list.Quorum():
		return reason.Waiting(CodeNoLeader, "etcd runs and does not serve yet: %v", symptom).WithDetail("see `pebble logs etcd`")
	}
	if serving := m.servingWithout(); len(serving) > 0 {
		return reason.Blocked(CodeCutOff, "cut off from %s, where etcd has quorum", join(serving)).WithFix("mend the network, or remove this unit").WithDetail("%v", symptom)
	}
	fix := "bring them back, or juju run %s rebuild"
	if !slices.ContainsFunc(absent, func(voter etcdadmin.Member) bool { return !m.cluster.Gone(voter.Unit()) }) {
		fix = "juju run %s rebuild"
	}
	return reason.Blocked(CodeQuorumLost, "quorum is lost without %s", listOf(absent)).WithFix(fix, m.name).
		WithDetail("%d of %d voters must be up; %v", list.Quorum(), len(list.Voters()), symptom)
}

func listOf(members []etcdadmin.Member) string {
	names := make([]string, len(members))
	for i, listed := range members {
		names[i] = listed.String()
	}
	return strings.Join(names, ", ")
}

// changeMembers makes the member list follow the units, one step a hook.
func (m *member) changeMembers(ctx context.Context) error {
	if listed, _ := m.list.Member(m.status.ID); listed.PeerURL != m.me.Server.PeerURL() {
		if err := m.local.Move(ctx, listed.ID, m.me.Server.PeerURL()); err != nil {
			return reason.Waiting(CodeMembersChanging, "%v", err)
		}
		m.Retry()
		return m.readMembers(ctx)
	}
	if change, due := m.view().Next(m.generation, m.list); due {
		m.Retry()
		if leaver := change.Member; change.Verb == etcdpeers.Remove {
			change.Member = m.list.FirstToGo(leaver, m.silentVoters(ctx, m.list, m.status.ID, leaver.ID))
			if change.Member != leaver && !slices.Contains(m.unreachableVoters(), change.Member) {
				return reason.Note(CodeMembersChanging, "about to remove %s, once %s answers", leaver, change.Member)
			}
		}
		// etcd refuses for some seconds after a member has connected, and while a learner is behind.
		if err := m.apply(ctx, change); err != nil {
			return reason.Note(CodeMembersChanging, "about to %s", change).WithDetail("%v", err)
		}
		m.Log(ctx, "changed the member list: %s", change)
		return m.readMembers(ctx)
	}
	voters := len(m.list.Voters())
	switch absent := m.absentVoters(m.list); {
	case len(absent) > 0:
		return reason.Note(CodeMemberDown, "down: %s", listOf(absent))
	case len(m.list.Members) > voters:
		m.Retry() // Nothing tells of the moment at which a learner starts.
	case voters%2 == 0 && voters == len(m.cluster.Goal):
		return reason.Note(CodeEvenMembers, "no safer than %d", voters-1).WithFix("add a unit")
	}
	return nil
}

func (m *member) apply(ctx context.Context, change etcdpeers.Change) error {
	switch change.Verb {
	case etcdpeers.Add:
		return m.local.AddLearner(ctx, change.Member.PeerURL)
	case etcdpeers.Promote:
		return m.local.Promote(ctx, change.Member.ID)
	case etcdpeers.Remove:
		return m.local.Remove(ctx, change.Member.ID)
	}
	return fmt.Errorf("cannot %s", change)
}

func (m *member) checkAlarms(ctx context.Context) error {
	alarms, err := m.local.Alarms(ctx)
	if err != nil || len(alarms) == 0 {
		return err
	}
	if alarm := alarms[0]; alarm.Kind != etcdadmin.NoSpace {
		return reason.Blocked(CodeAlarm, "%s alarm on %s stops all writes", alarm.Kind, m.list.Describe(alarm.Member)).WithFix("remove that unit, then run alarm-disarm")
	}
	size := func(bytes int64) string { return strings.ReplaceAll(humanize.IBytes(uint64(bytes)), " ", "") }
	return reason.Blocked(CodeNoSpace, "NOSPACE alarm: %s (%s in use) of quota %s", size(m.status.Size), size(m.status.InUse), size(m.status.Quota)).
		WithFix("raise quota or run compact, defrag; then alarm-disarm")
}

func (m *member) summary() string {
	if voters := len(m.list.Voters()); voters > 1 {
		return fmt.Sprintf("%s, %d members, no alarms", m.status.Role(), voters)
	}
	return m.status.Role() + ", 1 member, no alarms"
}
