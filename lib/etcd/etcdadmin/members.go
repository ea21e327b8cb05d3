package etcdadmin

import (
	"slices"
	"strconv"
	"strings"

	"leadline/lib/juju"
)

// ID identifies a member for as long as it keeps its data.
type ID uint64

// String returns the ID as etcdctl shows it.
func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// Member is one entry of etcd's member list.
type Member struct {
	ID ID `json:"id"`
	// Name and ClientURL are empty until the member first starts.
	Name      string `json:"name,omitempty"`
	ClientURL string `json:"client-url,omitempty"`
	PeerURL   string `json:"peer-url"`
	Learner   bool   `json:"learner,omitempty"`
}

// NameOf returns the name of a unit's member.
func NameOf(unit juju.UnitName) string { return strings.ReplaceAll(string(unit), "/", "-") }

// Unit returns the unit that runs the member, or "" if no unit named it.
func (m Member) Unit() juju.UnitName {
	at := strings.LastIndex(m.Name, "-")
	if _, err := strconv.ParseUint(m.Name[at+1:], 10, 31); at < 1 || err != nil {
		return ""
	}
	return juju.UnitName(m.Name[:at] + "/" + m.Name[at+1:])
}

// String names the member for people.
func (m Member) String() string {
	if unit := m.Unit(); unit != "" {
		return string(unit)
	}
	return m.PeerURL
}

// MemberList is the member list at one moment.
type MemberList struct {
	// Index is a Raft index of that moment, which orders member lists.
	Index   uint64   `json:"index"`
	Members []Member `json:"members"`
}

// Find returns the first member that matches.
func (r MemberList) Find(match func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(r.Members, match); i >= 0 {
		return r.Members[i], true
	}
	return Member{}, false
}

// Member returns the member with an ID.
func (r MemberList) Member(id ID) (Member, bool) {
	return r.Find(func(m Member) bool { return m.ID == id })
}

// Describe names the member with an ID for people, also one that has left.
func (r MemberList) Describe(id ID) string {
	if member, listed := r.Member(id); listed {
		return member.String()
	}
	return "former member " + id.String()
}

// Voters returns the members that count towards quorum.
func (r MemberList) Voters() []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Learner })
}

// Quorum returns how many voters must be up.
func (r MemberList) Quorum() int { return len(r.Voters())/2 + 1 }

// FirstToGo returns the member to remove next on the way to removing one. That is one
// of the absent voters for as long as the rest would be left without quorum.
func (r MemberList) FirstToGo(leaver Member, absent []Member) Member {
	absent = slices.DeleteFunc(slices.Clone(absent), func(m Member) bool { return m.ID == leaver.ID })
	if rest := len(r.Voters()) - 1; !leaver.Learner && len(absent) > 0 && rest-len(absent) <= rest/2 {
		return absent[0]
	}
	return leaver
}
