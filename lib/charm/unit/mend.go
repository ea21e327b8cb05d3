package unit

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/release/payload"
)

// CodePayloadDamaged is a file of the running payload that is missing or changed, and has not been unpacked again.
const CodePayloadDamaged reason.Code = "payload-damaged"

// damage is the files of the active payload that must be unpacked again.
type damage struct {
	id    string
	files []payload.File
}

// relink puts back the link to the active payload. Without it, the unit would take up a candidate with no upgrade.
func (u *Unit) relink() error {
	store := u.Store()
	if !u.Changed(store.Link()) {
		return nil
	}
	// A hook that was killed may have switched it.
	if current, _ := store.Current(); current != nil {
		return nil
	}
	if was, err := store.Open(u.files.left[store.Link()].Link); err == nil {
		return store.Activate(was)
	}
	return nil
}

// inspect notes what is damaged in the active payload, which may be nil.
func (u *Unit) inspect(active *payload.Payload) {
	if u.damage = (damage{}); active == nil {
		return
	}
	if files := active.Inspect(u.Changed); len(files) > 0 {
		u.damage = damage{id: active.ID, files: files}
	}
}

// Damaged reports whether a payload in the store must be unpacked again.
func (u *Unit) Damaged(id string) bool { return id != "" && u.damage.id == id }

// Sound reports whether a file of a payload may be copied from.
func (u *Unit) Sound(p *payload.Payload, path string) bool {
	return !u.Damaged(p.ID) || !slices.ContainsFunc(u.damage.files, func(file payload.File) bool { return file.Path == path })
}

// unmended names a damaged file. obstacle is what the offer of a payload came to.
func (u *Unit) unmended(active *payload.Payload, obstacle error) error {
	name, why := u.damage.files[0].Path, reason.Of(obstacle)
	cause := reason.Blocked(CodePayloadDamaged, "payload file %s is damaged", name).WithFix("attach the payload that runs again")
	switch {
	case why == nil:
		return cause.WithFix("attach the payload that runs again, or upgrade").
			WithDetail("%s differs from its manifest, and only another payload is on offer", filepath.Join(active.Dir, name))
	case why.Level == reason.LevelMaintenance:
		return reason.Working(CodePayloadDamaged, "payload file %s is damaged; %s", name, why.Summary)
	case why.Code == reason.Unexpected, why.Code == payload.CodeDiskFull:
		return obstacle // The archive is not what is lacking.
	}
	return cause.WithDetail("%s differs from its manifest, and cannot be unpacked again: %v", filepath.Join(active.Dir, name), why)
}

// mendPebble replaces a damaged binary. One that works stays, since it may be another unit's, of another version.
func (u *Unit) mendPebble(ctx context.Context, active *payload.Payload) error {
	if !u.Changed(u.pebble()) || !u.Sound(active, payload.BinDir+"/pebble") {
		return nil
	}
	ours, err := os.ReadFile(active.Bin("pebble"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if have, _ := os.ReadFile(u.pebble()); !repair.Mangled(have, ours) && exec.CommandContext(ctx, u.pebble(), "version", "--client").Run() == nil {
		return nil
	}
	return disk.Write(u.pebble(), ours, disk.Executable)
}
