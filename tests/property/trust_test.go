package property

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"

	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/node"
)

type program struct {
	unit juju.UnitName
	name string
}

// loaded is what a program has read of its unit's CAs, certificates and keys.
type loaded struct {
	// ca and cert are for the cluster, and etcdCA and etcdCert for etcd.
	ca, cert, etcdCA, etcdCert pki.PEM
	// Of each sort of key, the first is the one that it signs or writes with.
	tokenKeys      []pki.PEM
	encryptionKeys []string
}

func (l loaded) sealsWith() string { return l.encryptionKeys[0] }

var encryptionKey = regexp.MustCompile(`name: key\d+, secret: "[^"]+"`)

// load returns what a program would read now.
func load(u *unittest.Unit, name string) (l loaded) {
	cert := func(name string) pki.PEM { return must(pki.Read(u.Paths.Cert(name))) }
	switch name {
	case etcdunit.Service:
		return loaded{etcdCA: cert("ca"), etcdCert: cert("member")}
	case node.Kubelet, node.Proxy, "master-agent", "worker-agent":
		return loaded{ca: cert("ca"), cert: cert("node")}
	case controlplane.ControllerManager, controlplane.Scheduler:
		return loaded{ca: cert("ca"), cert: cert(name)}
	case controlplane.APIServer:
		return loaded{
			ca: cert("ca"), cert: cert("kubelet-client"), etcdCA: cert(controlplane.EtcdCA), etcdCert: cert(controlplane.EtcdClient),
			tokenKeys:      must(pki.Read(u.Paths.Key("service-account"))).Keys(),
			encryptionKeys: encryptionKey.FindAllString(string(must(os.ReadFile(u.Paths.Config("encryption.yaml")))), -1),
		}
	}
	return l
}

// allLoaded returns, for each program that runs, what it read at its start and what it would read now. It may go by either.
func (w *world) allLoaded() map[string]loaded {
	all := map[string]loaded{}
	for _, u := range w.Units() {
		for _, name := range u.Daemon.Running() {
			all[fmt.Sprintf("%s on %s, as started", name, u.Name)] = w.started[program{u.Name, name}]
			all[fmt.Sprintf("%s on %s, after a reboot", name, u.Name)] = load(u, name)
		}
	}
	return all
}

// trustCheck holds that every program accepts what any other shows, signs or writes. It
// leaves out the old CA's word for the new one, which is only for pods and people.
type trustCheck struct {
	*world
	// signed remembers each certificate and bundle that have passed.
	signed map[[2]pki.PEM]bool
}

func (c trustCheck) accepts(bundle, cert pki.PEM) bool {
	if pair := [2]pki.PEM{bundle, cert}; bundle != "" && cert != "" && !c.signed[pair] {
		c.signed[pair] = cert.SignedBy(bundle)
		return c.signed[pair]
	}
	return true
}

func (c trustCheck) run() {
	all := c.allLoaded()
	for one, a := range all {
		for other, b := range all {
			if !c.accepts(a.ca, b.cert) || !c.accepts(a.etcdCA, b.etcdCert) {
				c.t.Fatalf("%s, refuses the certificate of %s", one, other)
			}
			if a.tokenKeys != nil && b.tokenKeys != nil && (!slices.Contains(a.tokenKeys, b.tokenKeys[0]) || !slices.Contains(a.encryptionKeys, b.sealsWith())) {
				c.t.Fatalf("%s, cannot read the tokens or the Secrets of %s", one, other)
			}
		}
	}
}

// wantOnly holds that no program knows of any CA or token key but those that sign.
func (w *world) wantOnly(keys controlplane.Keys, etcd etcdunit.Authority) {
	w.t.Helper()
	for who, l := range w.allLoaded() {
		if cmp.Or(l.ca, keys.CA.Cert) != keys.CA.Cert || cmp.Or(l.etcdCA, etcd.Cert) != etcd.Cert {
			w.t.Errorf("%s, trusts another CA", who)
		}
		if l.tokenKeys != nil && !slices.Equal(l.tokenKeys, []pki.PEM{keys.ServiceAccount}) {
			w.t.Errorf("%s, accepts the tokens of another key", who)
		}
	}
}
