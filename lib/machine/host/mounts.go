package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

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
	table, err := os.ReadFile(m.path("proc/self/mountinfo"))
	if err != nil {
		return fmt.Errorf("cannot list mounts: %w", err)
	}
	var failures []error
	for _, point := range mountsUnder(string(table), resolved) {
		// A mount may have gone with its propagation peer.
		err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			failures = append(failures, fmt.Errorf("cannot unmount %s: %w", point, err))
		}
	}
	return errors.Join(failures...)
}

// mountsUnder returns the mount points inside dirs, once for each mount on them.
// The deepest come first, but a mount that hides older ones goes before those.
func mountsUnder(mountinfo string, dirs []string) []string {
	const mountPoint = 4
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(mountinfo) {
		fields := strings.Split(line, " ")
		if len(fields) <= mountPoint {
			continue
		}
		point := unescape.Replace(fields[mountPoint])
		if slices.ContainsFunc(dirs, func(dir string) bool { return isUnder(point, dir) }) {
			points = append(points, point)
		}
	}
	// The table is in the order of mounting, so its reverse is that order.
	slices.Reverse(points)
	return points
}
