package property

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// mishap is one of a unit's inputs that cannot be read.
type mishap struct {
	what string
	// strike brings it about, and returns what ends it.
	strike func() (undo func())
	// spoilt is the value that it strikes, if any.
	spoilt value
	// mended, if set, says whether the unit has put it right, as it must unless its status says how.
	mended func() bool
}

// mishapsOf returns every one that can befall a settled unit, in a fixed order.
func (w *world) mishapsOf(a *application, u *unittest.Unit) []mishap {
	return slices.Concat(w.valueMishaps(a, u), w.secretMishaps(a), commandMishaps(u), fileMishaps(u))
}

func (w *world) valueMishaps(a *application, u *unittest.Unit) (mishaps []mishap) {
	var owners []string
	for _, other := range w.applications {
		units := w.staying(other)
		owners = append(owners, other.Name, string(units[0].Name), string(units[len(units)-1].Name))
	}
	own := w.ownValues(a, u)
	for _, v := range w.valuesOf(a, slices.Compact(owners)...) {
		good := v.text()
		for _, c := range []struct {
			how, text string
			forgotten bool
		}{
			{"is malformed", "\x00 no JSON", false},
			{"is too new", newerFormat + `"data":{}}`, false},
			{"is malformed, with no last good copy", firstFormat + `"data":[7]}`, true},
		} {
			m := mishap{what: fmt.Sprint(v, " ", c.how), spoilt: v, strike: func() func() {
				if v.set(c.text); c.forgotten {
					u.ForgetLastGood()
				}
				return func() { v.set(good) }
			}}
			if slices.Contains(own, v) && !strings.HasPrefix(c.text, newerFormat) {
				m.mended = func() bool {
					return withoutHealth(v.text()) == withoutHealth(good) || c.forgotten && v.text() != c.text
				}
			}
			mishaps = append(mishaps, m)
		}
	}
	return mishaps
}

func (w *world) secretMishaps(a *application) (mishaps []mishap) {
	for _, secret := range w.Secrets {
		grants := func(l link) bool { return l.requirer == a && secret.Owner == l.provider.Application }
		if secret.Owner != a.Application && !slices.ContainsFunc(w.links, grants) {
			continue
		}
		good := secret.Fields()
		mishaps = append(mishaps, mishap{what: "secret " + secret.Label + " is malformed", strike: func() func() {
			secret.Update(map[string]string{"value": "{"})
			return func() { secret.Update(good) }
		}})
	}
	return mishaps
}

// commandMishaps fails each question that a hook asks, and has the secrets' back end fail in the words that Juju passes on.
func commandMishaps(u *unittest.Unit) (mishaps []mishap) {
	fail := func(command, message string) {
		mishaps = append(mishaps, mishap{what: command + " fails with " + message, strike: func() func() {
			u.Failing = map[string]string{command: message}
			return func() { u.Failing = nil }
		}})
	}
	asked := map[string]bool{}
	for _, command := range u.Fire("start").Commands {
		// A hook that cannot set its status fails, and Juju runs it again.
		asked[command.Name+" "+strings.Join(command.Args, " ")] = !strings.HasPrefix(command.Name, "status-")
	}
	for _, command := range slices.Sorted(maps.Keys(asked)) {
		if asked[command] {
			fail(command, "connection is shut down")
		}
	}
	fail(jujutest.GetSecret, `secret backend "vault" not found`)
	fail(jujutest.GetSecret, `secret revision "c0-1" not found`)
	fail(jujutest.GetSecret, "getting secret \"c0-1\": Error making API request.\nCode: 403. Errors:\n\n* permission denied")
	return mishaps
}

// storedFiles returns the content of a unit's files that have a format, by path.
func storedFiles(u *unittest.Unit) map[string][]byte {
	files := map[string][]byte{}
	for name, info := range u.Files() {
		if path := filepath.Join(u.Paths.Root, name); info.Mode().IsRegular() && !strings.Contains(name, "/repairs/") {
			files[path] = must(os.ReadFile(path))
		}
	}
	maps.DeleteFunc(files, func(_ string, content []byte) bool { return !bytes.HasPrefix(content, []byte(anyFormat)) })
	return files
}

func fileMishaps(u *unittest.Unit) (mishaps []mishap) {
	files := storedFiles(u)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		good, mode := files[path], must(os.Stat(path)).Mode()
		for _, bad := range [][]byte{nil, good[:len(good)/2]} {
			mishaps = append(mishaps, mishap{
				what: fmt.Sprintf("%s is cut to %d bytes", path, len(bad)),
				strike: func() func() {
					must(0, os.WriteFile(path, bad, disk.Private))
					return func() { must(0, disk.Write(path, good, mode)) }
				},
				mended: func() bool {
					_, _, err := stored.Load[any](path)
					return err == nil
				},
			})
		}
	}
	return mishaps
}

// endure holds that a mishap stops, restarts and withdraws nothing, while it lasts or when it ends.
func (w *world) endure(a *application, u *unittest.Unit, m mishap) {
	w.t.Helper()
	w.tell("for %s, %s", u.Name, m.what)
	published := slices.DeleteFunc(w.ownValues(a, u), func(v value) bool { return v == m.spoilt })
	before := footprintOf(u, published)
	undo := m.strike()
	w.wantInForce(u, m.what, published, before)
	cause := u.Verdict().Flags.Cause()
	if m.mended != nil && (!m.mended() || u.Status.State != juju.Active) && (cause == nil || cause.Fix == "") {
		w.t.Errorf("when %s, %s does not work it out again, and is %s: %s", m.what, u.Name, u.Status.State, u.Status.Message)
	}
	undo()
	w.wantInForce(u, "no longer "+m.what, published, before)
}

// endureAll takes an application's leader through every mishap, and another unit through every third.
func (w *world) endureAll(a *application) {
	for _, u := range w.staying(a) {
		for i, m := range w.mishapsOf(a, u) {
			if u.IsLeader() || i%3 == 0 {
				w.endure(a, u, m)
			}
		}
		w.converge()
	}
}

// endureSome takes some unit of a settled model through a few mishaps.
func (c *chaos) endureSome() {
	a := c.pickApplication()
	u := pick(c, c.staying(a))
	mishaps := c.mishapsOf(a, u)
	for range 3 {
		c.endure(a, u, pick(c, mishaps))
	}
	c.converge()
}

// spoilConfiguration holds that a unit comes back by itself from any one garbled key, certificate or
// configuration file. It may have to restart a program for that.
func (w *world) spoilConfiguration(a *application) {
	u := w.Unit(a.Leader().Name)
	const garbled = "-----BEGIN"
	for _, name := range slices.Sorted(maps.Keys(u.Files())) {
		if path := filepath.Join(u.Paths.Root, name); strings.HasPrefix(path, u.Paths.Config()) {
			w.tell("%s of %s is garbled", name, u.Name)
			must(0, os.WriteFile(path, []byte(garbled), disk.Private))
			u.Queue("update-status")
			if w.Settle(); u.Status.State != juju.Active || string(must(os.ReadFile(path))) == garbled {
				w.t.Fatalf("%s does not mend %s, and is %s: %s", u.Name, name, u.Status.State, u.Status.Message)
			}
		}
	}
}

// loseMasters holds that workers whose relation is removed keep their way to every master, and their firewall rules.
func (w *world) loseMasters() {
	w.tell("the workers' relation is removed")
	w.links[1].Remove()
	for _, u := range w.staying(w.workers) {
		w.wantInForce(u, "the relation is removed", nil, footprintOf(u, nil))
	}
}
