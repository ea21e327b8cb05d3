package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
)

// MountPoints returns the real path of each mount, in the order of mounting.
func (m Machine) MountPoints() ([]string, error) {
	table, err := os.Open(m.path("proc/self/mountinfo"))
	if err != nil {
		return nil, fmt.Errorf("cannot list mounts: %w", err)
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	var points []string
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	return points, err
}

// UnmountUnder detaches every mount inside dirs, deepest first. It leaves dirs
// themselves mounted, since an operator may keep them on a disk of their own.
func (m Machine) UnmountUnder(dirs ...string) error {
	var resolved []string
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) || filepath.Clean(dir) == "/" {
			return fmt.Errorf("cannot unmount under %q: it is not a folder below /", dir)
		}
		// The kernel lists real paths: /run, not /var/run.
		path, err := filepath.EvalSymlinks(m.path(dir))
		if err != nil {
			path = m.path(dir)
		}
		resolved = append(resolved, path)
	}
	points, err := m.MountPoints()
	if err != nil {
		return err
	}
	var failures []error
	for _, point := range unmountOrder(points, resolved) {
		// A mount may have gone with its propagation peer.
		err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			failures = append(failures, fmt.Errorf("cannot unmount %s: %w", point, err))
		}
	}
	return errors.Join(failures...)
}

// unmountOrder returns the points inside dirs in the reverse order of mounting:
// the deepest first, but a mount that hides older ones before those.
func unmountOrder(points, dirs []string) (inside []string) {
	for _, point := range slices.Backward(points) {
		if slices.ContainsFunc(dirs, func(dir string) bool { return isUnder(point, dir) }) {
			inside = append(inside, point)
		}
	}
	return inside
}

// RefusesOverlay reports whether the file system of a folder cannot hold overlayfs's layers, as ZFS before 2.2 cannot.
func RefusesOverlay(folder string) bool {
	if os.MkdirAll(folder, 0o711) != nil {
		return false
	}
	scratch, err := os.MkdirTemp(folder, "overlay-trial-")
	if err != nil {
		return false
	}
	defer os.RemoveAll(scratch)
	var layers []string
	for _, name := range []string{"lowerdir", "upperdir", "workdir"} {
		if os.Mkdir(filepath.Join(scratch, name), disk.Executable) != nil {
			return false
		}
		layers = append(layers, name+"="+filepath.Join(scratch, name))
	}
	top := filepath.Join(scratch, "lowerdir")
	if err = unix.Mount("overlay", top, "overlay", 0, strings.Join(layers, ",")); err == nil {
		_ = unix.Unmount(top, unix.MNT_DETACH) // It was only just mounted.
	}
	return errors.Is(err, unix.EINVAL)
}
