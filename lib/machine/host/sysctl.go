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

// SysctlKeeper keeps kernel settings at their values.
type SysctlKeeper struct {
	Machine Machine
	// Repaired, if set, is told of each setting that had its value, lost it, and has it again.
	Repaired func(key, found, value string)

	// held are the values that the kernel showed after the last pass. One that it words differently is never among them.
	held map[string]string
}

// Ensure writes the settings that differ from want. Keys are dotted, with
// a slash for a dot in a device's name. One failure does not hold back the rest.
func (k *SysctlKeeper) Ensure(want map[string]string) error {
	m, held := k.Machine, k.held
	k.held = map[string]string{}
	if want[IPv6Forwarding] == "1" {
		m.keepRouterAdverts()
	}
	var first error
	for _, key := range slices.Sorted(maps.Keys(want)) {
		found, err := m.ensureSysctl(key, want[key])
		if err == nil {
			written := !sameWords(found, want[key])
			if !written || sameWords(m.read(sysctlPath(key)), want[key]) {
				k.held[key] = want[key]
			}
			if was, known := held[key]; written && known && was == want[key] && k.Repaired != nil {
				k.Repaired(key, found, want[key])
			}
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

// IPv6Forwarding is the setting that makes a machine an IPv6 router.
const IPv6Forwarding = "net.ipv6.conf.all.forwarding"

// keepRouterAdverts has the devices that learn their routes from a router go on doing so. Forwarding would end that, and drop their default route.
func (m Machine) keepRouterAdverts() {
	if !sameWords(m.read(sysctlPath(IPv6Forwarding)), "0") {
		return
	}
	switches, _ := filepath.Glob(m.path("proc/sys/net/ipv6/conf/*/accept_ra"))
	for _, file := range switches {
		if value, _ := os.ReadFile(file); sameWords(string(value), "1") && !slices.Contains([]string{"all", "default"}, filepath.Base(filepath.Dir(file))) {
			_ = os.WriteFile(file, []byte("2\n"), 0o644) // Where this is refused, so is forwarding.
		}
	}
}

// ensureSysctl returns the value that it found.
func (m Machine) ensureSysctl(key, value string) (string, error) {
	if !isUnder(sysctlPath(key), "proc/sys") {
		return "", fs.ErrNotExist
	}
	path := m.path(sysctlPath(key))
	current, err := os.ReadFile(path)
	found := strings.TrimSpace(string(current))
	if err != nil || sameWords(found, value) {
		return found, err
	}
	return found, os.WriteFile(path, []byte(value+"\n"), 0o644)
}

func sameWords(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }

func sysctlPath(key string) string {
	return filepath.Join("proc/sys", strings.NewReplacer(".", "/", "/", ".").Replace(key))
}
