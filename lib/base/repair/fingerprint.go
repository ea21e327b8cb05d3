package repair

import (
	"bytes"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/stored"
)

// Stamp stands for a file's content, which is too long to read every few seconds. A missing file's is zero.
type Stamp struct {
	Inode uint64 `json:"inode,omitempty"`
	// Born tells two files apart that had one inode in turn.
	Born     int64       `json:"born,omitempty"`
	Size     int64       `json:"size,omitempty"`
	Modified int64       `json:"modified,omitempty"`
	Mode     fs.FileMode `json:"mode,omitempty"`
	// Link is a symbolic link's target.
	Link string `json:"link,omitempty"`
	// Shared is set on a file that another unit, the agent or an action may replace.
	Shared bool `json:"shared,omitempty"`
}

// StampOf returns a file's stamp as it is now.
func StampOf(path string) Stamp {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}
	}
	stamp := Stamp{Mode: info.Mode()}
	if info.Mode()&fs.ModeSymlink != 0 {
		stamp.Link, _ = os.Readlink(path)
	}
	if info.Mode().IsRegular() {
		var stat unix.Statx_t
		_ = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &stat) // The rest tells nearly as much.
		stamp.Inode, stamp.Born = stat.Ino, time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
		stamp.Size, stamp.Modified = info.Size(), info.ModTime().UnixNano()
	}
	return stamp
}

// Missing reports whether there was no file.
func (s Stamp) Missing() bool { return s == Stamp{} }

// SameFile reports whether both are of one file, which may have been written into.
func (s Stamp) SameFile(other Stamp) bool {
	return s.Inode == other.Inode && s.Born == other.Born && s.Link == other.Link
}

// Admits reports whether a file that had this stamp is unharmed with the other.
// Our programs replace a file whole, and never write into one. A unit with another revision of its charm may choose another mode.
func (s Stamp) Admits(now Stamp) bool {
	if s.Shared && !s.SameFile(now) && now.Mode.Type() == s.Mode.Type() && now.Size > 0 {
		return true
	}
	now.Shared = s.Shared
	return now == s
}

// Fingerprint is the files that a unit owns, by path, as its last hook left them.
type Fingerprint map[string]Stamp

// FingerprintFile returns where it is kept. A reboot removes it, and the first hook after one checks everything.
func FingerprintFile(paths layout.Paths) string { return paths.Runtime("fingerprint.json") }

// LoadFingerprint returns nil if there is none that can be read.
func LoadFingerprint(paths layout.Paths) Fingerprint {
	left, _, _ := stored.Load[Fingerprint](FingerprintFile(paths))
	return left
}

// Changes returns the present stamps of the files that differ.
func (f Fingerprint) Changes() Fingerprint {
	changes := Fingerprint{}
	for path, stamp := range f {
		if now := StampOf(path); !stamp.Admits(now) {
			changes[path] = now
		}
	}
	return changes
}

// BeginHook makes HookRuns true until the result is called or the process ends. It is
// a lock, which takes no write. If that cannot be had, the agent may wake the charm once too often.
func BeginHook(paths layout.Paths) (end func()) {
	_ = os.MkdirAll(paths.Runtime(), disk.Executable)
	folder, err := os.Open(paths.Runtime())
	if err != nil {
		return func() {}
	}
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	return func() { _ = folder.Close() }
}

// HookRuns reports whether a hook or an action may be changing the unit's files.
func HookRuns(paths layout.Paths) bool {
	folder, err := os.Open(paths.Runtime())
	if err != nil {
		return false
	}
	defer folder.Close()
	return syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

// Mangled tells a damaged copy of our file from someone's own file in its place:
// it is ours cut short, added to, or overwritten in part.
func Mangled(have, ours []byte) bool {
	return len(have) == len(ours) || bytes.HasPrefix(ours, have) || bytes.HasPrefix(have, ours)
}
