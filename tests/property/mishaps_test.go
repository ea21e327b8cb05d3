package property

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/juju"
)

const (
	anyFormat, firstFormat, newerFormat = `{"format":`, `{"format":1,`, `{"format":999,`
	tooNew                              = "juju refresh to a newer charm"
)

func TestWhatCannotBeReadWithdrawsNothing(t *testing.T) {
	t.Parallel()
	w := running(t, 2, 3, 2, 2)
	// An epoch that is not 0 shows when it is taken for 0.
	w.Unit(w.masters.Leader().Name).Act("rotate-certificates", nil)
	w.converge()
	for _, a := range w.applications {
		w.endureAll(a)
	}
	w.loseMasters()
}

func TestBadDataIsNamedAndMended(t *testing.T) {
	t.Parallel()
	w := running(t, 2, 2, 2, 1)
	for _, a := range w.applications {
		w.spoilRelationData(a)
		w.outdateCharm(a)
		w.spoilConfiguration(a)
		w.converge()
	}
	w.outliveCertificates()
	w.wantNoLeak()
}

// hookWith runs a hook while a value in a bag is replaced. The hook must end
// well, disturb no program and no Node, and leave a newer value as it is.
func (w *world) hookWith(u *unittest.Unit, v value, text string) {
	w.tell("%s is %q", v, text)
	defer v.set(v.text())
	v.set(text)
	if w.undisturbed(u); strings.HasPrefix(text, newerFormat) && v.text() != text {
		w.t.Errorf("%s replaces %s, which has a newer format, with %q", u.Name, v, v.text())
	}
}

// undisturbed runs a unit's hooks that are due, or else wakes it.
func (w *world) undisturbed(u *unittest.Unit) {
	for first := true; first || len(u.Due()) > 0; first = false {
		run, ran := u.Step()
		if !ran {
			run = u.Wake()
		}
		if run.Err != nil || slices.ContainsFunc(run.Writes, func(write string) bool {
			return strings.HasPrefix(write, "restart ") || strings.HasPrefix(write, "stop ") || strings.HasPrefix(write, "DELETE /api/v1/nodes/")
		}) {
			w.t.Fatalf("%v", run)
		}
	}
}

func (w *world) wantBlocked(u *unittest.Unit, part string) {
	w.t.Helper()
	if u.Status.State != juju.Blocked || !strings.Contains(u.Status.Message, part) {
		w.t.Errorf("after %q\n%s is %s: %q, want blocked with %q", w.story[len(w.story)-3:], u.Name, u.Status.State, u.Status.Message, part)
	}
}

// spoilRelationData holds that bad data blocks its reader with the name of its owner.
func (w *world) spoilRelationData(a *application) {
	reader, vital := w.Unit(a.Leader().Name), strings.Fields("cluster server member shared request offer charter peer")
	for relation, other := range w.relationsOf(a) {
		units := w.staying(other)
		remote := string(units[len(units)-1].Name)
		for _, v := range valuesOn(relation, remote, other.Name) {
			if v.owner == a.Name {
				continue // The leader mends what is its own.
			}
			for _, bad := range []string{"\x00 no JSON", firstFormat + `"data":[7]}`, newerFormat + `"data":{}}`} {
				// Some values are read only when they matter, as in an upgrade.
				if w.hookWith(reader, v, bad); slices.Contains(vital, v.key) || reader.Status.State != juju.Active {
					w.wantBlocked(reader, "relation data of "+v.owner+" ")
				}
			}
		}
		// These are there only in a time of trouble, and not every charm reads them.
		for _, key := range []string{"complaints", "testimony", "restart-request"} {
			w.hookWith(reader, value{relation, remote, key}, firstFormat+`"data":[{"unit":"`+string(reader.Name)+`","roll":-7}]}`)
		}
	}
}

// outdateCharm holds that a file, a secret or a unit's own relation data of a newer format blocks, and is left alone.
func (w *world) outdateCharm(a *application) {
	u := w.Unit(a.Leader().Name)
	for path, old := range storedFiles(u) {
		if strings.HasPrefix(path, u.Paths.Payloads()) {
			continue
		}
		w.tell("%s has a newer format", path)
		newer := append([]byte(newerFormat), old[bytes.IndexByte(old, ',')+1:]...)
		must(0, disk.Write(path, newer, disk.Private))
		w.undisturbed(u)
		if w.wantBlocked(u, tooNew); !disk.Holds(path, newer, disk.Private) {
			w.t.Errorf("%s has a newer format, and was not left alone", path)
		}
		must(0, disk.Write(path, old, disk.Private))
	}
	for _, v := range w.ownValues(a, u) {
		w.hookWith(u, v, newerFormat+`"data":{}}`)
		w.wantBlocked(u, tooNew)
	}
	for _, secret := range w.Secrets {
		// The masters write the nodes' credentials once, and only workers read them.
		if forNodes := secret.Label == string(controlplane.CredentialsSecret); forNodes && a == w.workers || !forNodes && secret.Owner == a.Application {
			w.tell("secret %s has a newer format", secret.Label)
			old := secret.Fields()
			secret.Update(map[string]string{"value": newerFormat + `"data":{}}`})
			revision := secret.Revision()
			w.undisturbed(u)
			// A deposit is read only until its holder has it, and the holder's copy only when the masters ask.
			if !strings.HasSuffix(secret.Label, "-deposit") && !strings.HasPrefix(secret.Label, "escrow-") {
				w.wantBlocked(u, tooNew)
			}
			if secret.Revision() != revision {
				w.t.Errorf("secret %s has a newer format, and was not left alone", secret.Label)
			}
			secret.Update(old)
		}
	}
}

// outliveCertificates holds that certificates renew after they have expired, and
// that those of masters and of etcd do so while etcd is down.
func (w *world) outliveCertificates() {
	w.tell("all machines come back after two years, and etcd stays down")
	w.Now = w.Now.Add(2 * pki.Life)
	for _, u := range w.Units() {
		u.Queue("start")
	}
	for _, u := range w.staying(w.etcd) {
		w.faults[u.Name] = serverHanging
	}
	w.Settle()
	w.wantCurrent("node")
	w.tell("etcd is back")
	w.converge()
	w.wantCurrent()
}

func (w *world) wantCurrent(except ...string) {
	for _, u := range w.Units() {
		for _, path := range must(filepath.Glob(u.Paths.Cert("*"))) {
			if name := strings.TrimSuffix(filepath.Base(path), ".crt"); !w.current(w.certificate(u, name)) && !slices.Contains(except, name) {
				w.t.Errorf("the certificate %s of %s is not renewed", name, u.Name)
			}
		}
	}
}
