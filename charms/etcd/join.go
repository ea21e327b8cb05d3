package etcd

import (
	"cmp"
	"context"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
)

const (
	// CodeJoining is a unit on its way to becoming a voting member.
	CodeJoining reason.Code = "etcd-joining"
	// CodeDataLost is a cluster of whose data no unit has a copy.
	CodeDataLost reason.Code = "etcd-data-lost"
)

// admit gives the unit a place in the cluster: as its founder, or as the
// learner that a voter has added for it.
func (m *member) admit(ctx context.Context) error {
	if m.me.HasData || m.origin.Founding {
		return nil
	}
	origin := etcddata.Origin{Unit: m.name, ModelUUID: m.ModelUUID, Generation: m.generation}
	// The record is the one that Juju has committed, so there is never a second founder.
	if record := m.cluster.Cluster; !record.Born && record.Generation == m.generation && m.generation.Founder == m.name && m.memory.Generation != m.generation {
		if err := m.checkEarlierData(); err != nil {
			return err
		}
		origin.Founding, origin.Initial = true, etcdadmin.NameOf(m.name)+"="+m.seat.PeerURL()
		return m.takePlace(origin)
	}
	if len(m.view().Holders(m.generation)) == 0 {
		return m.whyNoCluster()
	}

	m.tellGeneration()
	m.me.Candidate = true
	list := m.knownMembers()
	place, added := list.Find(func(listed etcdadmin.Member) bool {
		return listed.PeerURL == m.seat.PeerURL() && listed.Name == "" && listed.ID != m.me.Abandoned
	})
	if !added {
		return cmp.Or(m.putAside(ctx, "its place is gone"), m.whyNotAdded(list))
	}
	var initial []string
	for _, listed := range list.Members {
		if listed.ID == place.ID {
			listed.Name = etcdadmin.NameOf(m.name)
		}
		initial = append(initial, cmp.Or(listed.Name, listed.ID.String())+"="+listed.PeerURL)
	}
	origin.Member, origin.Since, origin.Initial = place.ID, list.Index, strings.Join(initial, ",")
	return m.takePlace(origin)
}

func (m *member) takePlace(origin etcddata.Origin) error {
	// etcd refuses to join with a member list that is out of date.
	if origin.Initial != m.origin.Initial {
		if err := m.Services.Outdate(etcdunit.Service); err != nil {
			return err
		}
	}
	m.origin = origin
	return m.noteData()
}

func (m *member) whyNoCluster() error {
	view, founder := m.view(), m.generation.Founder
	switch {
	case founder == "" || !m.cluster.Cluster.Born && view.Gone(founder):
		return reason.Waiting(CodeFounding, "the leader has yet to choose the first member")
	case founder != m.name && !view.Gone(founder) && view.Peers[founder].Generation != m.generation:
		return m.pointAt(founder, reason.Waiting(CodeFounding, "%s has yet to start the cluster", founder))
	}
	for name := range view.Goal {
		if _, heard := view.Peers[name]; !heard && !view.Gone(name) {
			return reason.Waiting(CodeJoining, "no unit that has joined the cluster relation has etcd's data; others are yet to join")
		}
	}
	return m.suggestRestore(reason.Blocked(CodeDataLost, "no unit has etcd's data any more"))
}

// checkEarlierData keeps a new application from starting empty on storage that was attached for its data.
func (m *member) checkEarlierData() error {
	aside, err := m.store.ListAside()
	if err != nil || len(aside) == 0 || m.store.Dir == m.DefaultDir() {
		return err
	}
	return m.suggestRestore(reason.Blocked(CodeDataLost, "the storage holds an earlier etcd's data"))
}

// suggestRestore names the last member's final snapshot, if nothing here is newer.
func (m *member) suggestRestore(cause *reason.Reason) error {
	var example string
	if entries, _ := etcdbackup.Folder(m.store.Snapshots()).List(); len(entries) > 0 && entries[len(entries)-1].Kind == etcdbackup.Final {
		example = ", such as " + entries[len(entries)-1].Name
	}
	return cause.WithFix("juju run %s restore file=SNAPSHOT%s", m.name, example).
		WithDetail("Snapshots are in %s, and earlier data for the rebuild action in %s.", m.store.Snapshots(), m.store.Aside())
}

func (m *member) whyNotAdded(list etcdadmin.MemberList) error {
	view := m.view()
	voter, unproved := view.Unproved(m.name, list)
	if !unproved {
		return m.pointAt(view.Holders(m.generation)[0], reason.Waiting(CodeJoining, "joining the cluster: members are added one at a time"))
	}
	if path, probed := m.paths[voter]; probed && m.me.Misses[voter] != nil {
		return path.Cause()
	}
	if theirs := view.Peers[voter].Misses[m.name]; theirs != nil {
		cause := *theirs
		cause.Summary = "from " + string(voter) + ", " + cause.Summary
		return &cause
	}
	return m.pointAt(voter, reason.Waiting(CodeJoining, "joining the cluster: proving %d/tcp to and from %s", m.seat.PeerPort, voter))
}

// pointAt returns another unit's cause if it has one, else the usual reason to wait for it.
func (m *member) pointAt(name juju.UnitName, usual *reason.Reason) error {
	if cause := m.cluster.Peers[name].Cause; cause != nil {
		return reason.Waiting(usual.Code, "%s is %s: %s", name, cause.Level, cause.Summary).WithDetail("%v", cause)
	}
	return usual
}
