package property

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

const (
	format1, format2 = `{"format":1,`, `{"format":2,`
	tooNew           = "juju refresh to a newer charm"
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
func (w *world) hookWith(u *unittest.Unit, relation *jujutest.Relation, owner, key, value string) {
	w.tell("%s of %s is %q", key, owner, value)
	old := relation.Data(owner)[key]
	relation.Set(owner, map[string]string{key: value})
	w.undisturbed(u)
	if now := relation.Data(owner)[key]; strings.HasPrefix(value, format2) && now != value {
		w.t.Errorf("%s replaces %s of %s, which has a newer format, with %q", u.Name, key, owner, now)
	}
	relation.Set(owner, map[string]string{key: old})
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

func ourKeys(bag map[string]string) []string {
	maps.DeleteFunc(bag, func(_, value string) bool { return !strings.HasPrefix(value, format1) })
	return slices.Sorted(maps.Keys(bag))
}

// spoilRelationData holds that bad data blocks its reader with the name of its owner.
func (w *world) spoilRelationData(a *application) {
	reader, vital := w.Unit(a.Leader().Name), strings.Fields("cluster server member shared request offer charter peer")
	for relation, other := range w.relationsOf(a) {
		remote := string(slices.MaxFunc(w.staying(other), func(a, b *unittest.Unit) int { return a.Name.Compare(b.Name) }).Name)
		for _, owner := range []string{remote, other.Name} {
			if owner == a.Name {
				continue // The leader mends what is its own.
			}
			for _, key := range ourKeys(relation.Data(owner)) {
				for _, bad := range []string{"\x00 no JSON", format1 + `"data":[7]}`, format2 + `"data":{}}`} {
					// Some values are read only when they matter, as in an upgrade.
					if w.hookWith(reader, relation, owner, key, bad); slices.Contains(vital, key) || reader.Status.State != juju.Active {
						w.wantBlocked(reader, "relation data of "+owner+" ")
					}
				}
			}
		}
		// These are there only in a time of trouble, and not every charm reads them.
		for _, key := range []string{"complaints", "testimony", "restart-request"} {
			w.hookWith(reader, relation, remote, key, format1+`"data":[{"unit":"`+string(reader.Name)+`","roll":-7}]}`)
		}
	}
}

// outdateCharm holds that a file, a secret or a unit's own relation data of a newer format blocks, and is left alone.
func (w *world) outdateCharm(a *application) {
	u := w.Unit(a.Leader().Name)
	for path, info := range u.Files() {
		path = filepath.Join(u.Paths.Root, path)
		if info.Mode()&fs.ModeSymlink != 0 || strings.HasPrefix(path, u.Paths.Payloads()) {
			continue
		}
		old := must(os.ReadFile(path))
		if rest, ours := bytes.CutPrefix(old, []byte(format1)); ours {
			w.tell("%s has a newer format", path)
			newer := append([]byte(format2), rest...)
			must(0, disk.Write(path, newer, disk.Private))
			w.undisturbed(u)
			if w.wantBlocked(u, tooNew); !disk.Holds(path, newer, disk.Private) {
				w.t.Errorf("%s has a newer format, and was not left alone", path)
			}
			must(0, disk.Write(path, old, disk.Private))
		}
	}
	for relation := range w.relationsOf(a) {
		for _, owner := range []string{string(u.Name), a.Name} {
			for _, key := range ourKeys(relation.Data(owner)) {
				w.hookWith(u, relation, owner, key, format2+`"data":{}}`)
				w.wantBlocked(u, tooNew)
			}
		}
	}
	for _, secret := range w.Secrets {
		// The masters write the nodes' credentials once, and only workers read them.
		if forNodes := secret.Label == string(controlplane.CredentialsSecret); forNodes && a == w.workers || !forNodes && secret.Owner == a.Application.Application {
			w.tell("secret %s has a newer format", secret.Label)
			old := secret.Fields()
			secret.Update(map[string]string{"value": format2 + `"data":{}}`})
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
