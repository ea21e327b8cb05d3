package host

import (
	"errors"
	"strconv"
)

// RaiseInotify lifts the limits that all of root's containers share, and that a few dozen pods use up. It
// lowers none, and leaves alone those that the operator has chosen and those that a container may not set.
func (m Machine) RaiseInotify(chosen map[string]string) (err error) {
	// A watch takes about 1 KiB, so all of them together can take a sixteenth of the memory.
	const instances, leastWatches, mostWatches, memoryPerWatch = 8192, 1 << 17, 1 << 22, 16 << 10
	for key, least := range map[string]int64{
		"fs.inotify.max_user_instances": instances,
		"fs.inotify.max_user_watches":   min(max(m.Size().Memory/memoryPerWatch, leastWatches), mostWatches),
	} {
		if _, set := chosen[key]; !set && m.writable(sysctlPath(key)) && m.number(sysctlPath(key)) < least {
			_, failure := m.ensureSysctl(key, strconv.FormatInt(least, 10))
			err = errors.Join(err, failure)
		}
	}
	return err
}
