package etcd

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// roleOf returns what etcd lets a user do: everything, while it asks for none.
func (w *world) roleOf(u *unittest.Unit, user string) etcdadmin.Role {
	if auth := w.raftOf(u).auth; auth.Enabled {
		return auth.Users[user]
	}
	return etcdadmin.Root
}

func (w *world) wantRoles(u *unittest.Unit, want etcdadmin.Users) {
	w.t.Helper()
	for user, role := range want {
		if got := w.roleOf(u, user); got != role {
			w.t.Errorf("%s has the role %q, want %q", user, got, role)
		}
	}
}

// relateForeign returns a client that has been sent the legacy reply.
func (w *world) relateForeign(name string) consumer {
	c := w.relate(name)
	w.Now = w.Now.Add(requestGrace)
	w.Settle()
	if cert := parse(w.t, pki.PEM(c.relation.Data("etcd/0")["client_cert"])); cert.Subject.CommonName != etcdpeers.UserOf(name) {
		w.t.Fatalf("the certificate is of %s", cert.Subject)
	}
	return c
}

// on runs a hook of the consumer's.
func (c consumer) on(do func(context.Context, *juju.Hook, juju.Relation) error) {
	c.w.must(c.Exec(func(ctx context.Context, hook *juju.Hook) error {
		relations, err := hook.Relations(ctx, "etcd")
		if err != nil {
			return err
		}
		return do(ctx, hook, relations[0])
	}).Err)
}

func (c consumer) denial() (denial error) {
	c.on(func(ctx context.Context, hook *juju.Hook, relation juju.Relation) error {
		_, denial = etcdrel.Read(ctx, hook, relation, "")
		return nil
	})
	return denial
}

func (c consumer) part() {
	c.relation.Remove()
	c.w.Settle()
}

func TestOnlyTheFirstMasterHasKubernetesKeys(t *testing.T) {
	w, units := cluster(t, 3)
	u := units[0]
	early := w.relate("early")
	master := w.relate("master").ask(etcdrel.Request{})
	w.raftOf(u).put("/registry/leadline-identity", "one")
	early.ask(etcdrel.Request{})
	calico := w.relateForeign("calico")
	w.relateForeign("operator")
	w.wantRoles(u, etcdadmin.Users{
		"client:master/0": etcdadmin.Root, "client:early/0": etcdadmin.Guest, "client:calico": etcdadmin.Guest, etcdpeers.UserOf("operator"): etcdadmin.Guest,
		certificate(t, units[2], "admin").Subject.CommonName: etcdadmin.Root,
	})
	if err := early.denial(); err == nil || !strings.Contains(err.Error(), "etcd holds the cluster of master: relate early to an etcd of its own") {
		t.Errorf("the second master is told %v", err)
	}
	u.WantSettled()

	starts := units[1].Daemon.Starts(etcdunit.Service)
	master.part()
	w.wantRoles(u, etcdadmin.Users{"client:master/0": "", "client:early/0": etcdadmin.Guest, "client:calico": etcdadmin.Guest})
	if now := units[1].Daemon.Starts(etcdunit.Service); now != starts+1 {
		t.Errorf("%d restarts end the old master's watches", now-starts)
	}
	if again := w.relate("again").ask(etcdrel.Request{}); again.access().Cert == "" {
		t.Error("the next master is not served")
	}
	calico.part()
	early.part()
	w.wantRoles(u, etcdadmin.Users{"client:again/0": etcdadmin.Root, "client:calico": "", "client:early/0": ""})
	w.wantMembers(units...)
}

func TestAWaitingMasterTakesOverAndOnlyThenGetsTheKeys(t *testing.T) {
	w, units := cluster(t, 1)
	first := w.relate("first").ask(etcdrel.Request{})
	second := w.relate("second").ask(etcdrel.Request{Addr: netip.MustParseAddr("10.77.0.50")})
	claim := func() (parcels []escrow.Parcel) {
		for range 2 {
			second.on(func(ctx context.Context, hook *juju.Hook, relation juju.Relation) (err error) {
				parcels, err = escrow.Claim(ctx, hook, relation)
				return err
			})
			w.Settle()
		}
		return parcels
	}
	first.on(func(ctx context.Context, hook *juju.Hook, relation juju.Relation) error {
		_, err := escrow.Deposit{Secret: "parcel", Cluster: "one", Pack: func() (string, error) { return "keys", nil }}.Offer(ctx, hook, relation)
		return err
	})
	w.Settle()
	if parcels := claim(); len(parcels) > 0 {
		t.Errorf("beside the owner it gets %v", parcels)
	}
	first.part()
	w.wantRoles(units[0], etcdadmin.Users{"client:first/0": "", "client:second/0": etcdadmin.Root})
	if parcels := claim(); len(parcels) != 1 || parcels[0].Content != "keys" || second.denial() != nil {
		t.Errorf("as the owner it gets %v, and %v", parcels, second.denial())
	}
}

func TestAForeignKubernetesKeepsItsKeysToItself(t *testing.T) {
	w, units := cluster(t, 1)
	w.relateForeign("control-plane")
	w.raftOf(units[0]).put("/registry/namespaces/default", "theirs")
	w.relateForeign("later")
	master := w.relate("master").ask(etcdrel.Request{})
	want := etcdadmin.Users{"client:control-plane": etcdadmin.Root, "client:later": etcdadmin.Guest, "client:master/0": etcdadmin.Guest}
	w.wantRoles(units[0], want)
	if master.denial() == nil {
		t.Error("the master is not told")
	}
	w.act(units[0], "restore", jujutest.Values{"file": w.act(units[0], "snapshot", nil)["path"]})
	w.Settle()
	w.wantRoles(units[0], want)
}

func TestAMasterTakesTheUnusedKeysFromAForeignCharm(t *testing.T) {
	w, units := cluster(t, 1)
	w.relateForeign("calico")
	starts := units[0].Daemon.Starts(etcdunit.Service)
	w.relate("master").ask(etcdrel.Request{})
	w.wantRoles(units[0], etcdadmin.Users{"client:calico": etcdadmin.Guest, "client:master/0": etcdadmin.Root})
	if units[0].Daemon.Starts(etcdunit.Service) == starts {
		t.Error("a watch that calico has open goes on")
	}
}

func TestAClusterWithoutUsersGainsThemAndLocksNobodyOut(t *testing.T) {
	w, units := cluster(t, 3)
	master := w.relate("master").ask(etcdrel.Request{})
	w.relateForeign("calico")
	before, r := master.access().Cert, w.raftOf(units[0])
	for after := 1; ; after++ {
		r.auth = etcdadmin.Auth{Users: etcdadmin.Users{}}
		w.etcd.Peers(etcdpeers.Endpoint).Set("etcd", map[string]string{string(etcdpeers.AccessKey): ""})
		units[0].KillNext(jujutest.Kill{After: after})
		killed := units[0].Wake().Killed()
		w.wantRoles(units[0], etcdadmin.Users{"client:master/0": etcdadmin.Root, "client:etcd/2": etcdadmin.Root, "client:operator": etcdadmin.Root})
		if !killed {
			break
		}
	}
	units[0].KillNext(jujutest.Kill{})
	w.Settle()
	w.wantRoles(units[0], etcdadmin.Users{"client:calico": etcdadmin.Guest})
	if master.access().Cert != before {
		t.Error("the master has a new certificate, which restarts its API server")
	}
}

// revokeUnheard does to etcd what the action does, and tells Juju nothing.
func (w *world) revokeUnheard(u *unittest.Unit, id string) {
	credential, users := etcdpeers.Credential{ID: id}, w.raftOf(u).auth.Users
	users[credential.Tombstone()] = etcdadmin.NoRole
	delete(users, credential.User())
}

func TestARevocationOutlivesARestore(t *testing.T) {
	w, units := cluster(t, 3)
	first, second := w.act(units[1], "package-client-credentials", nil)["id"], w.act(units[2], "package-client-credentials", nil)["id"]
	w.Settle()
	w.wantRoles(units[0], etcdadmin.Users{"operator:" + first: etcdadmin.Root})
	taken := w.act(units[2], "snapshot", nil)

	w.actFails(units[2], "revoke-client-credentials", jujutest.Values{"id": "nonsense"}, "no credential has the id")
	starts := units[0].Daemon.Starts(etcdunit.Service)
	w.wantIn(w.act(units[2], "revoke-client-credentials", jujutest.Values{"id": first})["valid"], second)
	want := etcdadmin.Users{"operator:" + first: "", "operator:" + second: etcdadmin.Root}
	w.wantRoles(units[0], want)
	if _, marked := w.raftOf(units[0]).auth.Users["revoked:"+first]; !marked {
		t.Error("etcd has no tombstone")
	}
	w.Settle()
	if units[0].Daemon.Starts(etcdunit.Service) != starts+1 {
		t.Error("a watch that is open goes on")
	}

	w.revokeUnheard(units[2], etcdpeers.Unnumbered().ID)
	w.act(units[2], "restore", jujutest.Values{"file": taken["path"]})
	w.wantRoles(units[2], want)
	w.wantRoles(units[2], etcdadmin.Users{"client:operator": ""})
	w.Settle()
	w.wantRoles(units[0], etcdadmin.Users{"client:operator": ""})
	w.act(units[0], "revoke-client-credentials", jujutest.Values{"id": "all"})
	w.Settle()
	w.wantRoles(units[1], etcdadmin.Users{"operator:" + first: "", "operator:" + second: "", "client:operator": ""})
}

func TestASilentMemberRestoresNoCredentialOnItsOwnWord(t *testing.T) {
	w, units := cluster(t, 3)
	revoked, valid := w.act(units[1], "package-client-credentials", nil)["id"], w.act(units[1], "package-client-credentials", nil)["id"]
	w.Settle()
	taken := w.act(units[1], "snapshot", nil)
	w.revokeUnheard(units[0], revoked)
	units[0].Wake()
	delete(w.servers, units[1])

	w.act(units[1], "restore", jujutest.Values{"file": taken["path"]})
	w.wantRoles(units[1], etcdadmin.Users{"operator:" + revoked: "", "operator:" + valid: ""})
	w.Settle()
	w.wantRoles(units[1], etcdadmin.Users{"operator:" + revoked: "", "operator:" + valid: etcdadmin.Root})
}

func TestTheLeaderDoesNotUndoAnActionThatItHasYetToHearOf(t *testing.T) {
	w, units := cluster(t, 1)
	u, users := units[0], w.raftOf(units[0]).auth.Users
	starts := u.Daemon.Starts(etcdunit.Service)
	users["operator:fresh"] = etcdadmin.Root
	u.Wake()
	w.Settle()
	if users["operator:fresh"] == "" || u.Daemon.Starts(etcdunit.Service) != starts {
		t.Errorf("a new credential leaves the users %v", users)
	}
	w.revokeUnheard(u, "fresh")
	u.Wake()
	w.Settle()
	w.wantRoles(u, etcdadmin.Users{"operator:fresh": ""})
	if now := u.Daemon.Starts(etcdunit.Service); now != starts+1 {
		t.Errorf("%d restarts end its watches", now-starts)
	}
}
