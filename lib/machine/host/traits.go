package host

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// CgroupDriver returns the driver that kubelet and containerd should use:
// "systemd" on the unified hierarchy, else "cgroupfs".
func (m Machine) CgroupDriver() string {
	if m.unifiedCgroups() {
		return "systemd"
	}
	return "cgroupfs"
}

func (m Machine) unifiedCgroups() bool {
	return m.has("sys/fs/cgroup/cgroup.controllers")
}

// InUserNamespace reports whether root here is not the kernel's root, as in LXD's usual containers.
func (m Machine) InUserNamespace() bool {
	users := strings.Fields(m.read("proc/self/uid_map"))
	return len(users) > 0 && !slices.Equal(users, []string{"0", "0", "4294967295"})
}

// CanSetOOMScore reports whether a process may lower its OOM score. That takes
// CAP_SYS_RESOURCE outside any user namespace.
func (m Machine) CanSetOOMScore() bool {
	if m.InUserNamespace() {
		return false
	}
	proc, err := m.proc()
	if err != nil {
		return false
	}
	self, err := proc.Self()
	if err != nil {
		return false
	}
	status, err := self.NewStatus()
	return err == nil && status.CapEff&(1<<unix.CAP_SYS_RESOURCE) != 0
}

// CanSetConntrack reports whether kube-proxy may size the connection table,
// which only the kernel's first network namespace can do.
func (m Machine) CanSetConntrack() bool {
	const limit, buckets = "proc/sys/net/netfilter/nf_conntrack_max", "sys/module/nf_conntrack/parameters/hashsize"
	if !m.has(limit) {
		// The module is not loaded yet. This setting has the same restriction.
		return m.writable("proc/sys/net/core/netdev_max_backlog")
	}
	return m.writable(limit) && (!m.has(buckets) || m.writable(buckets))
}

func (m Machine) writable(path string) bool {
	info, err := os.Stat(m.path(path))
	return err == nil && info.Mode()&0o200 != 0 && unix.Access(m.path(path), unix.W_OK) == nil
}
