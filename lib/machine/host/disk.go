package host

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"leadline/lib/base/reason"
)

// CodeDiskFull means that a filesystem has almost no space or no inodes left.
const CodeDiskFull reason.Code = "disk-full"

// The floors are absolute: what etcd and an image pull need does not grow with the disk.
const (
	leastFreeBytes  = 512 << 20
	leastFreeInodes = 2000
)

// CheckDisk says when the filesystem that holds path, or will hold it, is nearly full.
func (m Machine) CheckDisk(path string) error {
	for dir := m.path(path); ; dir = filepath.Dir(dir) {
		var usage unix.Statfs_t
		err := unix.Statfs(dir, &usage)
		if err == nil {
			return judgeDisk(path, usage)
		}
		if !errors.Is(err, unix.ENOENT) || dir == filepath.Dir(dir) {
			return fmt.Errorf("cannot read the free space of %s: %w", path, err)
		}
	}
}

func judgeDisk(path string, usage unix.Statfs_t) error {
	// A filesystem with no fixed number of blocks or inodes reports a total of zero.
	if free := usage.Bavail * uint64(usage.Frsize); usage.Blocks > 0 && free < leastFreeBytes {
		return reason.Blocked(CodeDiskFull, "the disk under %s is nearly full, %d MiB free", path, free>>20).
			WithFix("free up or add space, to %d MiB at least", leastFreeBytes>>20)
	}
	if usage.Files > 0 && usage.Ffree < leastFreeInodes {
		return reason.Blocked(CodeDiskFull, "the disk under %s is nearly full, %d inodes free", path, usage.Ffree).
			WithFix("delete files or grow the disk")
	}
	return nil
}
