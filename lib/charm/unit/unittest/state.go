package unittest

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

// Verdict returns what the last hook left for the agent: its flags and its status.
func (u *Unit) Verdict() agentapi.Verdict { return u.verdict.load(u, u.Paths.Verdict()) }

// Plan returns the agent's plan, as it is on disk.
func (u *Unit) Plan() agentapi.Plan { return u.plan.load(u, agentapi.PlanFile(u.Paths)) }

// decoded is a file as it was last read.
type decoded[T any] struct {
	data  []byte
	value T
}

// load gives the zero value for a file that is missing, or that a test has made unreadable on purpose.
func (d *decoded[T]) load(u *Unit, path string) T {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		u.model.t.Fatal(err)
	}
	if !bytes.Equal(data, d.data) {
		d.data = data
		d.value, _ = stored.Decode[T](path, data)
	}
	return d.value
}

// WantStatus fails the test unless the unit is in this state, with part in its message.
func (u *Unit) WantStatus(state juju.State, part string) {
	u.model.t.Helper()
	if u.Status.State != state || !strings.Contains(u.Status.Message, part) {
		u.model.t.Fatalf("%s is %s: %q\nwant %s with %q\n%s", u.Name, u.Status.State, u.Status.Message, state, part, u.Verdict().Flags)
	}
}

// WantSettled runs one more hook, and fails the test if that writes to the
// model or to a file, or starts or stops a program.
func (u *Unit) WantSettled() {
	u.model.t.Helper()
	before := u.Files()
	run := u.Fire("update-status")
	if changed := u.ChangedSince(before); run.Err != nil || len(run.Writes)+len(changed) > 0 {
		u.model.t.Fatalf("a settled hook must change nothing, but %v and changed the files %v", run, changed)
	}
}

// Files is a machine's files and links, by their path from its root.
type Files map[string]fs.FileInfo

// Files returns what is on the unit's machine, but for Juju's own folder.
func (u *Unit) Files() Files {
	u.model.t.Helper()
	files := Files{}
	err := filepath.WalkDir(u.Paths.Root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == u.Paths.Host("/var/lib/juju"):
			return fs.SkipDir
		case err == nil && !entry.IsDir():
			files[strings.TrimPrefix(path, u.Paths.Root)], err = entry.Info()
		}
		return err
	})
	if err != nil {
		u.model.t.Fatal(err)
	}
	return files
}

// ChangedSince returns the paths that were written or removed since, even if
// their content is the same.
func (u *Unit) ChangedSince(before Files) []string {
	changed := u.Files()
	for path, old := range before {
		if now, exists := changed[path]; exists && os.SameFile(old, now) && old.ModTime().Equal(now.ModTime()) && old.Mode() == now.Mode() {
			delete(changed, path)
		} else {
			changed[path] = old
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// ForgetLastGood deletes the unit's copies of relation values, which an earlier charm did not keep, and the cache, as a refresh does.
func (u *Unit) ForgetLastGood() {
	for _, folder := range []string{"leadline-last-good", "leadline-memos"} {
		if err := os.RemoveAll(filepath.Join(u.agentFolder(), folder)); err != nil {
			u.model.t.Fatal(err)
		}
	}
}

// clearAway removes the agent folders of the units that are gone, as Juju does.
func (m *Model) clearAway() {
	for _, u := range m.units {
		if !u.Gone() {
			continue
		}
		if err := os.RemoveAll(u.agentFolder()); err != nil {
			m.t.Fatal(err)
		}
	}
}
