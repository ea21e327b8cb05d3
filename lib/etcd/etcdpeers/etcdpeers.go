// Package etcdpeers is what etcd's units tell each other, and the pure rules by
// which they agree on one cluster and its members.
package etcdpeers

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
)

// Endpoint is the name of the peer endpoint.
const Endpoint = "cluster"

const (
	// ClusterKey is in the application's data.
	ClusterKey juju.Key[Cluster] = "charter"
	// PeerKey is in each unit's data.
	PeerKey juju.Key[Peer] = "peer"
)

// Generation is one life of the cluster's data, from its birth or from a restore.
// The highest wins: a member of a lower one puts its data aside and joins again.
type Generation struct {
	Number int `json:"number"`
	// Founder is its first member.
	Founder juju.UnitName `json:"founder"`
	// Floor is the revision that it began at.
	Floor int64 `json:"floor,omitempty"`
}

// Leap puts a new generation's first revision beyond any that a client can have
// seen, so that every watch fails and every cache is filled again.
const Leap = 1_000_000_000

// Base returns the revision from which the generation leapt.
func (g Generation) Base() int64 { return g.Floor - Leap }

// Compare orders generations. The founder decides between two simultaneous restores.
func (g Generation) Compare(other Generation) int {
	return cmp.Or(cmp.Compare(g.Number, other.Number), g.Founder.Compare(other.Founder))
}

// Latest returns the highest of some generations.
func Latest(first Generation, others ...Generation) Generation {
	return slices.MaxFunc(append(others, first), Generation.Compare)
}

// Cluster is the leader's record of the cluster, which outlives any member.
type Cluster struct {
	Generation Generation `json:"generation"`
	// Born is set once there has been data. No empty cluster is made after that.
	Born bool `json:"born,omitempty"`
}

// Peer is one unit's account of itself.
type Peer struct {
	// Server is where its member listens, or will.
	Server etcdrel.Server `json:"seat,omitzero"`
	// ClientAddr is its address for clients.
	ClientAddr netip.Addr `json:"front,omitzero"`
	// Listening is whether etcd, or the agent in its place, has the peer port open.
	Listening bool `json:"listening,omitempty"`
	// Reaches are the peer ports that it has opened from its side.
	Reaches []netip.AddrPort `json:"reaches,omitempty"`
	// Misses say why it cannot open the others.
	Misses map[juju.UnitName]*reason.Reason `json:"misses,omitempty"`

	// Generation is that of its data or, for a Candidate, the one that it asks to join.
	Generation Generation `json:"generation,omitzero"`
	HasData    bool       `json:"has-data,omitempty"`
	Candidate  bool       `json:"candidate,omitempty"`
	// Abandoned is a member whose data it no longer has.
	Abandoned etcdadmin.ID `json:"abandoned,omitempty"`
	// MemberList is the member list as it last read it.
	MemberList etcdadmin.MemberList `json:"roster,omitzero"`

	// Query is set while it has lost quorum, and Answers are its own to the others' queries.
	Query   QuorumQuery              `json:"call,omitzero"`
	Answers map[juju.UnitName]Answer `json:"answers,omitempty"`
	// Rebuilt is the last generation that it knows to come of a rebuild, and Defies one for which it keeps its data.
	Rebuilt Generation `json:"rebuilt,omitzero"`
	Defies  Generation `json:"defies,omitzero"`

	// Credentials are those that it has packaged, revoked or heard of.
	Credentials []Credential `json:"credentials,omitempty"`
	// Epoch is raised to have every certificate issued again.
	Epoch int `json:"epoch,omitempty"`
	// Step is the one that it has taken of the CA's rotations. Known is the latest that it knows of, and wakes the others.
	Step  int `json:"step,omitempty"`
	Known int `json:"known-step,omitempty"`
	// Cause is why it does not serve.
	Cause *reason.Reason `json:"cause,omitempty"`
}

// Validate implements the check that stored.Decode runs.
func (p Peer) Validate() error {
	if (p.Listening || p.Candidate) && (!p.Server.Addr.Is4() || p.Server.PeerPort == 0) {
		return errors.New("no IPv4 address, or no peer port")
	}
	return nil
}

// PeerPort returns where the unit listens for other members.
func (p Peer) PeerPort() netip.AddrPort { return netip.AddrPortFrom(p.Server.Addr, p.Server.PeerPort) }

func (p Peer) reaches(other Peer) bool {
	return other.Listening && slices.Contains(p.Reaches, other.PeerPort())
}

// View is the application as one unit sees it, itself included.
type View struct {
	Peers map[juju.UnitName]Peer
	// Goal holds the units that exist, whether or not they have joined.
	Goal map[juju.UnitName]juju.GoalUnit
}

// Generation returns the highest generation that the record or a unit knows of.
func (v View) Generation(record Cluster) Generation {
	latest := record.Generation
	for _, peer := range v.Peers {
		latest = Latest(latest, peer.Generation)
	}
	return latest
}

// MemberList returns the newest member list of a generation that any unit has read.
func (v View) MemberList(generation Generation) etcdadmin.MemberList {
	var newest etcdadmin.MemberList
	for _, unit := range v.Units() {
		if peer := v.Peers[unit]; peer.Generation == generation && peer.MemberList.Index > newest.Index {
			newest = peer.MemberList
		}
	}
	return newest
}

// Epoch returns the certificates' epoch.
func (v View) Epoch() int {
	epoch := 0
	for _, peer := range v.Peers {
		epoch = max(epoch, peer.Epoch)
	}
	return epoch
}

// Holders returns the units that have data of a generation, oldest first.
func (v View) Holders(generation Generation) []juju.UnitName {
	return slices.DeleteFunc(v.Units(), func(unit juju.UnitName) bool {
		return !v.Peers[unit].HasData || v.Peers[unit].Generation != generation
	})
}

// Units returns the units that have joined, oldest first.
func (v View) Units() []juju.UnitName {
	return slices.SortedFunc(maps.Keys(v.Peers), juju.UnitName.Compare)
}

// Gone reports whether a unit has been removed. One that is only off has not.
func (v View) Gone(unit juju.UnitName) bool {
	_, joined := v.Peers[unit]
	goal, exists := v.Goal[unit]
	return !joined && (!exists || goal.Dying())
}

// Amend returns the record that the leader should write. An unborn cluster
// gets a new founder only when the last one is gone.
func (v View) Amend(record Cluster, leader juju.UnitName) Cluster {
	if latest := v.Generation(record); len(v.Holders(latest)) > 0 {
		return Cluster{Generation: latest, Born: true}
	}
	if !record.Born && v.Gone(record.Generation.Founder) {
		return Cluster{Generation: Generation{Number: record.Generation.Number + 1, Founder: leader}}
	}
	return record
}

// NextCluster returns a record in place of one that is lost. It takes the cluster
// for unborn only if every unit says that it never was in one.
func (v View) NextCluster() Cluster {
	latest := v.Generation(Cluster{})
	return Cluster{Generation: latest, Born: latest.Number > 0 || len(v.Peers) < len(v.Goal)}
}
