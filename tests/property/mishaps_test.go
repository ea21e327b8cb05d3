package property

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	// SoakSeeds is each of three charms' share of the 10,000 that `make soak` plays.
	SoakSeeds = 3334

	format1, format2 = `{"format":1,`, `{"format":2,`
	tooNew           = "juju refresh to a newer charm"
)

// Seeds plays so many seeds, each as a subtest with its number for a name.
func Seeds(t *testing.T, charms Charms, seeds uint64) {
	for seed := range seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			play(newWorld(t, charms), seed)
		})
	}
}

// Mishaps takes a running cluster through inputs that cannot be read, bad data, data from
// a later charm, and years without power. It must come out of each as it went in.
func Mishaps(t *testing.T, charms Charms) {
	t.Parallel()
	t.Run("unreadable", func(t *testing.T) {
		t.Parallel()
		w := running(t, charms)
		w.addUnit(w.masters)
		w.offerCloud()
		if w.masters.real { // An epoch that is not 0 shows when it is taken for 0.
			w.Unit(w.masters.Leader().Name).Act("rotate-certificates", nil)
			w.converge()
		}
		for _, a := range w.subjects() {
			w.endureAll(a)
		}
		if w.workers.real {
			w.loseMasters()
		}
	})
	t.Run("named", func(t *testing.T) {
		t.Parallel()
		w := running(t, charms)
		for _, a := range w.subjects() {
			w.spoilRelationData(a)
			w.outdateCharm(a)
			w.spoilConfiguration(a)
		}
		w.converge()
		w.outliveCertificates()
		w.wantNoLeak()
	})
}

// relationsOf returns the relations of an application, each with the application on its other side.
func (w *world) relationsOf(a *application) map[*jujutest.Relation]*application {
	switch db, control := w.relations[0], w.relations[1]; a {
	case w.etcd:
		return map[*jujutest.Relation]*application{db: w.masters, a.Peers("cluster"): a}
	case w.masters:
		return map[*jujutest.Relation]*application{db: w.etcd, control: w.workers, a.Peers("cluster"): a}
	default:
		return map[*jujutest.Relation]*application{control: w.masters}
	}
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
			// A deposit is read only until its holder has it.
			if !strings.HasSuffix(secret.Label, "-deposit") {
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
	for _, a := range w.subjects() {
		w.wantCurrent(a, "node")
	}
	w.tell("etcd is back")
	w.converge()
	for _, a := range w.subjects() {
		w.wantCurrent(a)
	}
}

func (w *world) wantCurrent(a *application, except ...string) {
	for _, u := range w.staying(a) {
		for _, path := range must(filepath.Glob(u.Paths.Cert("*"))) {
			if name := strings.TrimSuffix(filepath.Base(path), ".crt"); !w.current(u, name) && !slices.Contains(except, name) {
				w.t.Errorf("the certificate %s of %s is not renewed", name, u.Name)
			}
		}
	}
}
