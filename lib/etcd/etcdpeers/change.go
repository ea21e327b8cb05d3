package etcdpeers

import (
	"fmt"

	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/juju"
)

// Verb is a kind of change to the member list.
type Verb string

// The verbs.
const (
	Add     Verb = "add"
	Promote Verb = "promote"
	Remove  Verb = "remove"
)

// Change is one step towards a member list that matches the units.
type Change struct {
	Verb   Verb
	Member etcdadmin.Member
}

func (c Change) String() string { return fmt.Sprintf("%s %s", c.Verb, c.Member) }

// Next returns the change that is due, if any. Any voter may make it: all choose
// alike, and etcd itself admits only one learner at a time.
func (v View) Next(generation Generation, list etcdadmin.MemberList) (Change, bool) {
	candidate, waiting := v.admissible(generation, list)
	if stale, found := list.Find(func(m etcdadmin.Member) bool { return v.stale(m, waiting) }); found {
		return Change{Remove, stale}, true
	}
	if learner, found := list.Find(func(m etcdadmin.Member) bool { return m.Learner }); found {
		return Change{Promote, learner}, learner.Name != ""
	}
	if waiting {
		return Change{Add, etcdadmin.Member{PeerURL: candidate.Server.PeerURL(), Learner: true}}, true
	}
	return Change{}, false
}

// stale reports whether no unit will ever run the member again. One that a
// person added by hand, under a name of their own, is left alone.
func (v View) stale(m etcdadmin.Member, inTheWay bool) bool {
	for _, peer := range v.Peers {
		if peer.Abandoned == m.ID {
			return true
		}
		if m.Name == "" && peer.Server.PeerURL() == m.PeerURL {
			return false
		}
	}
	if m.Name != "" {
		return v.ours(m.Unit()) && v.Gone(m.Unit())
	}
	// It may be for a unit that this one has yet to hear from.
	return m.Learner && (inTheWay || len(v.Peers) >= len(v.Goal))
}

func (v View) ours(unit juju.UnitName) bool {
	units := v.Units()
	return len(units) > 0 && units[0].Application() == unit.Application()
}

// admissible returns the oldest candidate that nothing stands in the way of.
func (v View) admissible(generation Generation, list etcdadmin.MemberList) (Peer, bool) {
	for _, unit := range v.Units() {
		peer := v.Peers[unit]
		_, listed := list.Find(func(m etcdadmin.Member) bool { return m.PeerURL == peer.Server.PeerURL() })
		if _, unproved := v.Unproved(unit, list); peer.Candidate && peer.Generation == generation && !listed && !unproved {
			return peer, true
		}
	}
	return Peer{}, false
}

// Unproved returns the first voter between which and a candidate the peer port
// has not been opened in both directions.
func (v View) Unproved(candidate juju.UnitName, list etcdadmin.MemberList) (juju.UnitName, bool) {
	mine := v.Peers[candidate]
	for _, voter := range list.Voters() {
		unit := voter.Unit()
		if theirs := v.Peers[unit]; v.ours(unit) && unit != candidate && (!mine.reaches(theirs) || !theirs.reaches(mine)) {
			return unit, true
		}
	}
	return "", false
}
