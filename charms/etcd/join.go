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
	"leadline/lib/machine/diagnose"
)

const (
	// CodeJoining is a unit on its way to becoming a voting member.
	CodeJoining reason.Code = "etcd-joining"
	// CodeDataLost is a cluster of whose data no unit has a copy.
	CodeDataLost reason.Code = "etcd-data-lost"
)

// joiningUnheard is for a new unit, to which Juju brings the others' data one unit at a time.
const joiningUnheard = "joining the cluster: waiting to hear from a member through Juju"

// admit gives the unit a place in the cluster: as its founder, or as the
// learner that a voter has added for it.
func admit(ctx context.Context, n network) (network, error) {
	if n.me.HasData || n.origin.Founding {
		return n, nil
	}
	origin := etcddata.Origin{Unit: n.name, ModelUUID: n.ModelUUID, Generation: n.generation}
	// The leader's record is the one that Juju has committed, so there is never a second founder.
	if record := n.cluster.Cluster; !record.Born && record.Generation == n.generation && n.generation.Founder == n.name && n.memory.Generation != n.generation {
		if err := n.checkEarlierData(); err != nil {
			return n, err
		}
		origin.Founding, origin.Initial = true, etcdadmin.NameOf(n.name)+"="+n.server.PeerURL()
		return takePlace(n, origin)
	}
	if len(n.view().Holders(n.generation)) == 0 {
		return n, n.whyNoCluster()
	}

	n.tellGeneration()
	n.me.Candidate = true
	list := n.knownMembers()
	place, added := list.Find(func(listed etcdadmin.Member) bool {
		return listed.PeerURL == n.server.PeerURL() && listed.Name == "" && listed.ID != n.me.Abandoned
	})
	if !added {
		err := cmp.Or(n.putAside(ctx, "its place is gone"), n.whyNotAdded(list))
		return n, err
	}
	var initial []string
	for _, listed := range list.Members {
		if listed.ID == place.ID {
			listed.Name = etcdadmin.NameOf(n.name)
		}
		initial = append(initial, cmp.Or(listed.Name, listed.ID.String())+"="+listed.PeerURL)
	}
	origin.Member, origin.Since, origin.Initial = place.ID, list.Index, strings.Join(initial, ",")
	return takePlace(n, origin)
}

func takePlace(n network, origin etcddata.Origin) (network, error) {
	// etcd refuses to join with a member list that is out of date.
	if origin.Initial != n.origin.Initial {
		if err := n.Services.Outdate(etcdunit.Service); err != nil {
			return n, err
		}
	}
	n.origin = origin
	err := n.noteData()
	return n, err
}

func (d *data) whyNoCluster() error {
	view, founder := d.view(), d.generation.Founder
	switch {
	case founder == "" || !d.cluster.Cluster.Born && view.Gone(founder):
		return reason.Waiting(CodeFounding, "the leader has yet to choose the first member")
	case d.cluster.Cluster.Born && !view.Gone(founder) && founder != d.name && view.Peers[founder].Generation.Number == 0:
		return reason.Waiting(CodeJoining, joiningUnheard)
	case founder != d.name && !view.Gone(founder) && view.Peers[founder].Generation != d.generation:
		return d.pointAt(founder, reason.Waiting(CodeFounding, "%s has yet to start the cluster", founder))
	}
	for name := range view.Goal {
		if _, heard := view.Peers[name]; !heard && !view.Gone(name) {
			return reason.Waiting(CodeJoining, joiningUnheard)
		}
	}
	return d.suggestRestore(reason.Blocked(CodeDataLost, "no unit has etcd's data any more"))
}

// checkEarlierData keeps a new application from starting empty on storage that was attached for its data.
func (d *data) checkEarlierData() error {
	aside, err := d.store.ListAside()
	if err != nil || len(aside) == 0 || d.store.Dir == d.DefaultDir() {
		return err
	}
	return d.suggestRestore(reason.Blocked(CodeDataLost, "the storage holds an earlier etcd's data"))
}

// suggestRestore names the last member's final snapshot, if nothing here is newer.
func (d *data) suggestRestore(cause *reason.Reason) error {
	var example string
	if entries, _ := etcdbackup.Folder(d.store.Snapshots()).List(); len(entries) > 0 && entries[len(entries)-1].Kind == etcdbackup.Final {
		example = ", such as " + entries[len(entries)-1].Name
	}
	return cause.WithFix("juju run %s restore file=SNAPSHOT%s", d.name, example).
		WithDetail("Snapshots are in %s, and earlier data for the rebuild action in %s.", d.store.Snapshots(), d.store.Aside())
}

func (n *network) whyNotAdded(list etcdadmin.MemberList) error {
	view := n.view()
	voter, unproved := view.Unproved(n.name, list)
	if !unproved {
		return n.pointAt(view.Holders(n.generation)[0], reason.Waiting(CodeJoining, "joining the cluster: members are added one at a time"))
	}
	if path, probed := n.paths[voter]; probed && n.me.Misses[voter] != nil {
		return diagnose.Restarting(path.Cause(), etcdunit.Service, path)
	}
	if theirs := view.Peers[voter].Misses[n.name]; theirs != nil {
		cause := *theirs
		cause.Summary = "from " + string(voter) + ", " + cause.Summary
		return &cause
	}
	return n.pointAt(voter, reason.Waiting(CodeJoining, "joining the cluster: proving %d/tcp to and from %s", n.server.PeerPort, voter))
}

// pointAt returns another unit's cause if it has one, else the usual reason to wait for it.
func (p peers) pointAt(name juju.UnitName, usual *reason.Reason) error {
	if cause := p.cluster.Peers[name].Cause; cause != nil {
		return reason.PointAt(usual.Code, string(name), cause)
	}
	return usual
}
