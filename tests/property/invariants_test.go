package property

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/kube"
	"leadline/lib/node"
)

// afterHook holds what must be so whenever a hook ends or is killed, before Juju commits it.
func (w *world) afterHook(a *application, u *unittest.Unit, event string, ended bool) {
	if !ended {
		w.tell("    %s: %s is killed", u.Name, event)
	} else {
		w.tell("    %s: %s leaves it %s: %s", u.Name, event, u.Status.State, u.Status.Message)
	}
	if !w.api.mayRefuse && len(w.api.refused) > 0 {
		w.t.Errorf("in %s of %s the API refuses %q", event, u.Name, w.api.refused)
		w.api.refused = nil
	}
	w.wantOneAuthority(a, u)
	if u.Dying() {
		return
	}
	if ended && len(u.Failing) == 0 {
		w.wantReason(u)
	}
	for _, program := range []string{node.Kubelet, node.Containerd, node.Proxy, controlplane.APIServer} {
		if u.Daemon.Starts(program) > 0 && !runs(u, program) {
			w.t.Errorf("%s has stopped %s", u.Name, program)
		}
	}
}

// wantOneAuthority holds that a unit trusts no CA but the first that anyone used, and one
// more for each rotation, and that none is used before Juju has committed it.
func (w *world) wantOneAuthority(a *application, u *unittest.Unit) {
	bundle, owner := must(pki.Read(u.Paths.Cert("ca"))), w.masters
	if a == w.etcd {
		owner = a
	}
	if bundle == "" || slices.Contains(w.authorities[owner], bundle) {
		return
	}
	keys, _ := jujutest.SecretValue(owner.Application, controlplane.KeysSecret)
	etcd, _ := jujutest.SecretValue(owner.Application, etcdunit.AuthoritySecret)
	for _, cert := range must(bundle.Certificates()) {
		switch ca := pki.Encode(cert); {
		case slices.Contains(w.authorities[owner], ca):
			continue
		case len(w.authorities[owner]) > w.rotations[owner]:
			w.t.Errorf("%s has a CA too many", u.Name)
		case !strings.Contains(string(keys.CA.Bundle()+etcd.Bundle()), string(ca)):
			w.t.Errorf("%s uses a CA that is in no committed secret", u.Name)
		}
		w.authorities[owner] = append(w.authorities[owner], pki.Encode(cert))
	}
}

func (w *world) wantReason(u *unittest.Unit) {
	cause := u.Verdict().Flags.Cause()
	if u.Status.Message == "" || len(u.Status.Message) > reason.MaxLine || cause != nil && (cause.Code == reason.Unexpected || u.Status.State == juju.Active) {
		w.t.Errorf("%s is %s, with no reason that the charm foresaw: %q\n%s", u.Name, u.Status.State, u.Status.Message, u.Verdict().Flags)
	}
}

// wantOpenGate is asked when a kubelet first starts.
func (w *world) wantOpenGate(u *unittest.Unit) {
	if wrong := w.faults[u.Name]; wrong != "" {
		w.t.Errorf("%s starts kubelet in spite of %s", u.Name, wrong)
	}
}

// wantRest holds that a settled hook changes nothing, be its unit well or not.
func (w *world) wantRest() {
	w.t.Helper()
	for _, u := range w.Units() {
		if u.Paths.Role != layout.Integrator || w.faults[u.Name] != serverHanging {
			u.WantSettled()
			continue
		}
		// The time of each failed call to the cloud is recorded, so that relation hooks do not repeat it.
		before, run := u.Files(), u.Fire("update-status")
		if changed := u.ChangedSince(before); run.Err != nil || len(run.Writes) > 0 || slices.ContainsFunc(changed, func(file string) bool { return path.Base(file) != "outage.json" }) {
			w.t.Fatalf("%v, and changed the files %v", run, changed)
		}
	}
}

// wantCluster holds that the model has converged on what the operator asked for.
func (w *world) wantCluster() {
	w.t.Helper()
	nodes := w.api.nodes()
	for _, u := range w.Units() {
		u.WantStatus(juju.Active, "")
		if u.Paths.Role == layout.Worker || u.Paths.Role == layout.Master {
			if n := nodes[u.Name]; n.Name != nodeName(u) || n.Annotations[kube.AddressAnnotation] != address(u).String() || !runs(u, node.Kubelet) {
				w.t.Errorf("%s runs %v, and its Node is %q with %v", u.Name, u.Daemon.Running(), n.Name, n.Annotations)
			}
			w.wantCertificate(u, "node", address(u))
			delete(nodes, u.Name)
		}
	}
	for name := range nodes {
		w.t.Errorf("the Node of %s outlives it", name)
	}
	for _, u := range w.staying(w.masters) {
		w.wantCertificate(u, controlplane.APIServer, address(u))
	}
	w.wantMembers()
	if w.integrators != nil {
		w.wantCloudController()
	}
	w.wantRest()
}

func (w *world) wantCertificate(u *unittest.Unit, name string, host netip.Addr) {
	cert, ca := w.certificate(u, name), w.certificate(u, "ca")
	if !w.current(cert) || cert.CheckSignatureFrom(ca) != nil || cert.VerifyHostname(host.String()) != nil {
		w.t.Errorf("the certificate %s of %s is for %v until %s, from %s", name, u.Name, cert.IPAddresses, cert.NotAfter, cert.Issuer)
	}
}

func (w *world) wantMembers() {
	var got, want []string
	for _, member := range w.raft.list.Members {
		got = append(got, fmt.Sprintf("%s at %s, learner %t", member, member.PeerURL, member.Learner))
	}
	for _, u := range w.staying(w.etcd) {
		want = append(want, fmt.Sprintf("%s at https://%s:2380, learner false", u.Name, address(u)))
		w.wantCertificate(u, "member", address(u))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || !w.raft.whole() {
		w.t.Errorf("etcd has the members %q, of which %v are up; want %q", got, w.raft.up(), want)
	}
}

// wantNoLeak holds that no key or token has reached a log, a status, a command line or relation data.
func (w *world) wantNoLeak() {
	secrets := []string{"PRIVATE KEY", cloudPassword}
	if keys, found := jujutest.SecretValue(w.masters.Application, controlplane.KeysSecret); found {
		secrets = append(append(secrets, keys.Encryption, keys.Mark().Passphrase), keys.LaterEncryption...)
	}
	if shared, found := jujutest.SecretValue(w.masters.Application, controlplane.CredentialsSecret); found {
		secrets = append(secrets, shared.Token, shared.ProbeKey)
	}
	var said []string
	for _, run := range w.History {
		for _, command := range run.Commands {
			said = append(said, command.Name+" "+strings.Join(command.Args, " ")+" "+string(command.Stdin))
		}
	}
	for _, u := range w.Units() {
		for _, program := range u.Daemon.Running() {
			process, _ := u.Daemon.Process(program)
			said = append(said, fmt.Sprint(process))
		}
	}
	for _, text := range said {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			w.t.Fatalf("a secret is in: %s", text)
		}
	}
}
