package etcd

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// consumer is a related charm whose side the test plays.
type consumer struct {
	*jujutest.Unit
	w        *world
	relation *jujutest.Relation
}

func (w *world) relate(name string) consumer {
	application := w.Model.Model.Deploy(name, jujutest.ParseCharm(w.t, "name: "+name+"\nrequires: {etcd: {interface: etcd}}\n", "", ""), nil)
	c := consumer{Unit: application.AddUnit(), w: w, relation: w.Integrate(application, w.etcd.Application)}
	w.Settle()
	return c
}

func (c consumer) ask(request etcdrel.Request) consumer {
	var err error
	request.CSR, err = pki.EnsureRequest(filepath.Join(c.w.t.TempDir(), "key"))
	c.w.must(err)
	jujutest.Put(c.relation, c.Name, etcdrel.RequestKey, request)
	c.w.Settle()
	return c
}

func (c consumer) access() (access etcdrel.Access) {
	c.on(func(ctx context.Context, hook *juju.Hook, relation juju.Relation) (err error) {
		access, err = etcdrel.Read(ctx, hook, relation, "")
		return err
	})
	return access
}

func parse(t *testing.T, p pki.PEM) *x509.Certificate {
	t.Helper()
	cert, err := p.Certificate()
	if err != nil {
		t.Fatal(err)
	}
	return cert
}

func certificate(t *testing.T, u *unittest.Unit, name string) *x509.Certificate {
	t.Helper()
	p, err := pki.Read(u.Paths.Cert(name))
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, p)
}

func TestClientsFollowTheMembers(t *testing.T) {
	w, units := cluster(t, 1)
	master := w.relate("master").ask(etcdrel.Request{})
	first := master.access()
	if cert := parse(t, first.Cert); cert.CheckSignatureFrom(parse(t, first.CA)) != nil || cert.Subject.CommonName != "client:master/0" {
		t.Errorf("the certificate is of %s, by %s", cert.Subject, cert.Issuer)
	}

	w.Now = w.Now.Add(time.Hour)
	w.learnersLag = true
	w.add()
	w.add()
	w.Settle()
	if access := master.access(); len(access.Members) != 1 || causeOf(access) != nil {
		t.Errorf("with a learner the client has %+v, %v", access.Members, causeOf(access))
	}
	w.learnersLag = false
	w.Settle()
	if access := master.access(); len(access.Members) != 3 || access.Cert != first.Cert || access.Generation != first.Generation {
		t.Errorf("with three members the client has %+v", access)
	}
	units[0].Remove()
	w.Settle()
	if members := master.access().Members; len(members) != 2 || members[0].URL() != "https://10.77.0.13:2379" {
		t.Errorf("after a removal the client has %+v", members)
	}
	if key := master.relation.Data("etcd/1")["client_key"]; key != "" {
		t.Error("a client that sent a request was sent a key")
	}
}

func TestForeignCharmGetsTheLegacyReply(t *testing.T) {
	w, units := cluster(t, 3)
	calico := w.relate("calico")
	if reply := calico.relation.Data("etcd/0"); reply["client_key"] != "" {
		t.Error("a key was sent before the charm had time to ask for a certificate")
	}
	w.Now = w.Now.Add(requestGrace)
	w.Settle()
	reply := calico.relation.Data("etcd/1")
	w.wantIn(reply["connection_string"]+" "+reply["version"], "https://10.77.0.11:2379,https://10.77.0.12:2379,https://10.77.0.13:2379 3.6.17")
	key, err := pki.PEM(reply["client_key"]).Key()
	w.must(err)
	if cert := parse(t, pki.PEM(reply["client_cert"])); !pki.SamePublic(key.Public(), cert.PublicKey) || cert.CheckSignatureFrom(parse(t, pki.PEM(reply["client_ca"]))) != nil {
		t.Error("the key, the certificate and the CA do not belong together")
	}
	units[1].WantSettled()

	calico.ask(etcdrel.Request{})
	if calico.relation.Data("etcd/1")["client_key"] != "" {
		t.Error("the key stays after a request")
	}
}

func TestMalformedRequestIsNamed(t *testing.T) {
	honest, err := pki.EnsureRequest(filepath.Join(t.TempDir(), "key"))
	if err != nil {
		t.Fatal(err)
	}
	forged, _ := pem.Decode([]byte(honest))
	forged.Bytes[len(forged.Bytes)-1]++
	for name, request := range map[string]pki.PEM{"nonsense": "nonsense", "forged": pki.PEM(pem.EncodeToMemory(forged))} {
		t.Run(name, func(t *testing.T) {
			w, units := cluster(t, 1)
			bad := w.relate("bad")
			jujutest.Put(bad.relation, bad.Name, etcdrel.RequestKey, etcdrel.Request{CSR: request})
			master := w.relate("master").ask(etcdrel.Request{})
			units[0].WantStatus(juju.Blocked, "relation data of bad/0 is malformed")
			if access := master.access(); access.Cert == "" || causeOf(access) != nil {
				t.Errorf("the other client has %+v", access)
			}
		})
	}
}

func TestCertificatesRenewWithoutRestarts(t *testing.T) {
	w, units := cluster(t, 3)
	master := w.relate("master").ask(etcdrel.Request{})
	starts := units[1].Daemon.Starts(etcdunit.Service)
	for _, step := range []struct {
		when string
		do   func()
	}{
		{"when they are due", func() { w.Now = w.Now.Add(pki.RenewAfter) }},
		{"on request", func() { w.act(units[2], "rotate-certificates", nil) }},
		{"past their end, without quorum", func() {
			w.Now = w.Now.Add(2 * pki.Life)
			w.off[units[0]], w.off[units[2]] = true, true
		}},
	} {
		before := []*x509.Certificate{certificate(t, units[1], memberName), certificate(t, units[1], "admin"), parse(t, master.access().Cert)}
		step.do()
		w.Settle()
		for i, cert := range []*x509.Certificate{certificate(t, units[1], memberName), certificate(t, units[1], "admin"), parse(t, master.access().Cert)} {
			if cert.Equal(before[i]) || cert.NotAfter.Before(w.Now.Add(pki.Life-time.Hour)) {
				t.Errorf("the certificate of %s is not renewed %s", cert.Subject.CommonName, step.when)
			}
		}
	}
	if now := units[1].Daemon.Starts(etcdunit.Service); now != starts {
		t.Errorf("etcd was restarted %d times", now-starts)
	}
}

func TestARotationKeepsTheLineageAndGivesAForeignCharmTime(t *testing.T) {
	w, units := cluster(t, 1)
	calico := w.relate("calico")
	w.Now = w.Now.Add(requestGrace)
	w.Settle()
	old, lineage := calico.relation.Data("etcd/0"), w.raftOf(units[0]).get(etcdbackup.LineageKey)
	oldCA, oldCert := pki.PEM(old["client_ca"]), pki.PEM(old["client_cert"])
	reply := func(key string) pki.PEM { return pki.PEM(calico.relation.Data("etcd/0")[key]) }

	units[0].Act("rotate-ca", nil)
	w.Settle()
	units[0].WantStatus(juju.Active, "the old CA counts until")
	if !oldCert.SignedBy(reply("client_ca")) || reply("client_cert").SignedBy(oldCA) {
		t.Error("the old certificate has ended early, or there is no new one")
	}
	w.Now = w.Now.Add(foreignGrace)
	w.Settle()
	if oldCert.SignedBy(reply("client_ca")) || !reply("client_cert").SignedBy(reply("client_ca")) {
		t.Error("the old certificate still counts, or the new one does not")
	}
	if now := w.raftOf(units[0]).get(etcdbackup.LineageKey); now != lineage {
		t.Errorf("the lineage %s has become %s", lineage, now)
	}
}

// causeOf returns why no member serves.
func causeOf(access etcdrel.Access) *reason.Reason { return access.Trouble(access.Members).Value }
