package unit

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/payload"
	"leadline/lib/release/registry"
)

// fileState is what one hook knows of the unit's files. The steps mend them as
// they would write them anyway; this is how the agent learns when that is needed.
type fileState struct {
	// left is how the last hook left them, and found has those that differed when this one began.
	left, found repair.Fingerprint
	// named are those outside the unit's folders that steps have called its own.
	named []string
	// unread is why left could not be read.
	unread error
}

func (u *Unit) examineFiles() {
	left, _, err := stored.Load[repair.Fingerprint](repair.FingerprintFile(u.Paths))
	u.files = fileState{left: left, found: left.Changes(), unread: err}
}

// Own has the agent watch files outside the unit's folders, which the calling step keeps in repair.
func (u *Unit) Own(paths ...string) { u.files.named = append(u.files.named, paths...) }

// Changed reports whether someone else has changed or deleted a file of the unit's since the last hook.
func (u *Unit) Changed(path string) bool {
	_, changed := u.files.found[path]
	return changed
}

// sealFiles records what this hook has put back, and leaves the agent a new fingerprint.
func (u *Unit) sealFiles(settled bool) error {
	now := u.ownedFiles()
	for _, path := range slices.Sorted(maps.Keys(u.files.left)) {
		left := u.files.left[path]
		found, changed := u.files.found[path]
		stamp, owned := now[path]
		switch {
		case changed && rewritten(found, stamp):
			name := u.shortName(path)
			repair.Log{Paths: u.Paths}.Record(repair.File, name, "%s %s, and was put back", name, harm(left, found))
		case changed && owned && !settled:
			now[path] = left // The step that mends it may have been held back.
		case !changed && harmedInPlace(left, repair.StampOf(path)):
			now[path] = left // It happened during this hook, and perhaps after its step.
		}
	}
	maps.DeleteFunc(now, func(_ string, stamp repair.Stamp) bool { return stamp.Missing() })
	u.files = fileState{left: now}
	return stored.Save(repair.FingerprintFile(u.Paths), now)
}

// rewritten leaves out a change of date alone, which is all that a file needs that was only touched.
func rewritten(found, now repair.Stamp) bool {
	found.Modified, found.Shared = now.Modified, now.Shared
	return !now.Missing() && found != now
}

// harmedInPlace may take a hook's own deletion for harm, which costs one more hook.
func harmedInPlace(left, now repair.Stamp) bool {
	return now.Missing() || left.SameFile(now) && !left.Admits(now)
}

func harm(left, found repair.Stamp) string {
	switch {
	case found.Missing():
		return "was deleted"
	case found.Mode != left.Mode:
		return "had mode " + found.Mode.String()
	}
	return "was changed"
}

// shortName is a path that fits in a status: it names a payload's file through the link.
func (u *Unit) shortName(path string) string {
	if inside, found := strings.CutPrefix(path, u.Paths.Payloads()+"/"); found {
		if _, file, deeper := strings.Cut(inside, "/"); deeper {
			path = filepath.Join(u.Store().Link(), file)
		}
	}
	return filepath.Join("/", strings.TrimPrefix(path, u.Paths.Host()))
}

// ownedFiles stamps what hooks keep in repair, whether or not it is there. What the agent writes is left out.
func (u *Unit) ownedFiles() repair.Fingerprint {
	files := repair.Fingerprint{}
	add := func(shared bool, paths ...string) {
		for _, path := range paths {
			stamp := repair.StampOf(path)
			stamp.Shared = shared && !stamp.Missing()
			files[path] = stamp
		}
	}
	inState := func(pattern string) []string {
		paths, _ := filepath.Glob(u.Paths.State(pattern)) // The patterns are well formed.
		return paths
	}
	pebble := supervisor.Pebble{Paths: u.Paths}
	add(false, slices.Concat(u.files.named, u.configFiles(), u.payloadFiles(), inState("bin/*"), registry.Files(u.Paths), pebble.Layers())...)
	add(true, slices.Concat(inState("*.json"), inState("*.spare"), inState("services/*.json"), inState("bindings/*"), []string{u.serviceMark()})...)
	if u.Services.Started(u.agentName()) {
		add(false, u.pebble())
		add(true, append(pebble.Files(), u.Paths.Host(toolFolder, "pebble"))...)
	}
	for _, path := range []string{u.Paths.Verdict(), agentapi.PlanFile(u.Paths), u.Paths.Config("flannel.json"), u.Paths.Key("wireguard")} {
		delete(files, path)
	}
	return files
}

func (u *Unit) configFiles() (paths []string) {
	_ = filepath.WalkDir(u.Paths.Config(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (u *Unit) payloadFiles() []string {
	active, _ := u.Store().Current()
	if active == nil {
		return nil
	}
	paths := []string{u.Store().Link(), filepath.Join(active.Dir, payload.ManifestName)}
	for _, file := range active.Files {
		// A node that uses the payload's iptables calls those files its own.
		if folder, _, _ := strings.Cut(file.Path, "/"); folder != payload.LicensesDir && folder != payload.IptablesDir {
			paths = append(paths, filepath.Join(active.Dir, file.Path))
		}
	}
	return paths
}
