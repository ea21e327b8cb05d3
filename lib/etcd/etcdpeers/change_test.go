package etcdpeers

import (
	"net/netip"
	"testing"

	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
)

func TestNext(t *testing.T) {
	generation := Generation{Number: 1, Founder: "etcd/0"}
	server := func(host byte) etcdrel.Server {
		return etcdrel.Server{Addr: netip.AddrFrom4([4]byte{10, 0, 0, host}), PeerPort: 2380}
	}
	both := []netip.AddrPort{Peer{Server: server(1)}.PeerPort(), Peer{Server: server(2)}.PeerPort()}
	for name, c := range map[string]struct {
		edit   func(voter, newcomer *Peer)
		others []etcdadmin.Member
		want   string
	}{
		"proved both ways":       {want: "add https://10.0.0.2:2380"},
		"only outwards":          {edit: func(voter, _ *Peer) { voter.Reaches = nil }},
		"only inwards":           {edit: func(_, newcomer *Peer) { newcomer.Reaches = nil }},
		"for other data":         {edit: func(_, newcomer *Peer) { newcomer.Generation.Number++ }},
		"added and not started":  {others: []etcdadmin.Member{{ID: 2, PeerURL: server(2).PeerURL(), Learner: true}}},
		"started":                {others: []etcdadmin.Member{{ID: 2, Name: "etcd-1", Learner: true}}, want: "promote etcd/1"},
		"a unit that is gone":    {others: []etcdadmin.Member{{ID: 2, Name: "etcd-7"}}, want: "remove etcd/7"},
		"nobody's learner":       {others: []etcdadmin.Member{{ID: 2, PeerURL: "https://gone", Learner: true}}, want: "remove https://gone"},
		"an operator's member":   {others: []etcdadmin.Member{{ID: 2, Name: "spare-1"}}, want: "add https://10.0.0.2:2380"},
		"a member with no data":  {others: []etcdadmin.Member{{ID: 2, Name: "etcd-1"}}, edit: func(_, newcomer *Peer) { newcomer.Abandoned = 2 }, want: "remove etcd/1"},
		"a voter not heard from": {others: []etcdadmin.Member{{ID: 2, Name: "etcd-2"}}},
	} {
		voter := Peer{Server: server(1), Listening: true, Reaches: both, Generation: generation, HasData: true}
		newcomer := Peer{Server: server(2), Listening: true, Reaches: both, Generation: generation, Candidate: true}
		if c.edit != nil {
			c.edit(&voter, &newcomer)
		}
		view := View{
			Peers: map[juju.UnitName]Peer{"etcd/0": voter, "etcd/1": newcomer},
			Goal:  map[juju.UnitName]juju.GoalUnit{"etcd/0": {}, "etcd/1": {}, "etcd/2": {}},
		}
		change, due := view.Next(generation, etcdadmin.MemberList{Members: append(c.others, etcdadmin.Member{ID: 1, Name: "etcd-0"})})
		if due != (c.want != "") || due && change.String() != c.want {
			t.Errorf("%s: got %q, %t; want %q", name, change, due, c.want)
		}
	}
}

func TestOnlyAnUnbornClusterGetsANewFounder(t *testing.T) {
	view, first := View{Peers: map[juju.UnitName]Peer{"etcd/1": {}}}, Generation{Number: 1, Founder: "etcd/0"}
	if got := view.Amend(Cluster{Generation: first}, "etcd/1"); got != (Cluster{Generation: Generation{Number: 2, Founder: "etcd/1"}}) {
		t.Errorf("unborn: got %+v", got)
	}
	if born := (Cluster{Generation: first, Born: true}); view.Amend(born, "etcd/1") != born {
		t.Errorf("born: got %+v", view.Amend(born, "etcd/1"))
	}
}
