package etcdadmin

import (
	"testing"

	"leadline/lib/juju"
)

func TestMemberNamesItsUnit(t *testing.T) {
	for name, want := range map[string]juju.UnitName{"etcd-0": "etcd/0", "my-etcd-12": "my-etcd/12", "": "", "default": "", "-1": "", "etcd-": "", "etcd-a": ""} {
		if got := (Member{Name: name}).Unit(); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestLearnersDoNotCountTowardsQuorum(t *testing.T) {
	for voters, want := range map[int]int{1: 1, 2: 2, 3: 2, 4: 3, 5: 3} {
		if got := (MemberList{Members: append(make([]Member, voters), Member{Learner: true})}).Quorum(); got != want {
			t.Errorf("%d voters: got %d, want %d", voters, got, want)
		}
	}
}

func FuzzMemberUnit(f *testing.F) {
	f.Add("my-etcd-12")
	f.Fuzz(func(t *testing.T, name string) {
		if unit := (Member{Name: name}).Unit(); unit != "" && (Member{Name: NameOf(unit)}).Unit() == "" {
			t.Errorf("%q gives %q, whose member names no unit", name, unit)
		}
	})
}
