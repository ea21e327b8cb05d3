package host

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/reason"
)

// CodeSysctl means that a kernel setting cannot be given the value that is wanted.
const CodeSysctl reason.Code = "sysctl-refused"

// EnsureSysctls writes the settings that differ from want. Keys are dotted, with
// a slash for a dot in a device's name. One failure does not hold back the rest.
func (m Machine) EnsureSysctls(want map[string]string) error {
	var first error
	for _, key := range slices.Sorted(maps.Keys(want)) {
		err := m.ensureSysctl(key, want[key])
		if err == nil {
			continue
		}
		cause, fix := "the kernel refuses the value", "correct option sysctl"
		switch {
		case errors.Is(err, fs.ErrNotExist):
			cause, fix = "no such setting", "correct its name or load its module"
		case !m.writable(sysctlPath(key)):
			cause, fix = "it is read-only here", "set it on the container's host"
		}
		first = cmp.Or(first, reason.Blocked(CodeSysctl, "cannot set %s=%s, %s", key, want[key], cause).
			WithFix("%s", fix).WithDetail("%v", err).Err())
	}
	return first
}

func (m Machine) ensureSysctl(key, value string) error {
	if !isUnder(sysctlPath(key), "proc/sys") {
		return fs.ErrNotExist
	}
	path := m.path(sysctlPath(key))
	current, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if slices.Equal(strings.Fields(string(current)), strings.Fields(value)) {
		return nil
	}
	return os.WriteFile(path, []byte(value+"\n"), 0o644)
}

func sysctlPath(key string) string {
	return filepath.Join("proc/sys", strings.NewReplacer(".", "/", "/", ".").Replace(key))
}
