package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/reason"
)

const (
	// CodeKernelModule means that the kernel lacks a module that pods need.
	CodeKernelModule reason.Code = "kernel-module-missing"
	// CodeIptablesMissing means that the iptables program is not installed.
	CodeIptablesMissing reason.Code = "iptables-missing"
	// CodeCgroupV1 means that the machine has cgroup v1 and the release refuses it.
	CodeCgroupV1 reason.Code = "cgroup-v1"
)

const (
	programTimeout = 15 * time.Second
	// firstMinorWithoutCgroupV1 is the Kubernetes 1.x whose kubelet stops on cgroup v1.
	firstMinorWithoutCgroupV1 = 35
)

// CheckKernel loads the modules that a node needs, and names what is missing.
// What cannot be known, as inside a container, passes.
func (m Machine) CheckKernel(ctx context.Context) error {
	if err := m.checkModules(ctx); err != nil {
		return err
	}
	if m.program("iptables") == "" {
		return reason.Blocked(CodeIptablesMissing, "iptables is not installed").WithFix("run apt install iptables")
	}
	return nil
}

// HasIptables reports whether the machine has iptables, other than the one at the path ours.
func (m Machine) HasIptables(ours string) bool {
	return slices.ContainsFunc(m.programs("iptables"), func(path string) bool { return path != ours })
}

// CheckCgroups says when a release's kubelet would refuse the machine's cgroups.
func (m Machine) CheckCgroups(kubernetesVersion string) error {
	if m.has("sys/fs/cgroup/memory") && !m.unifiedCgroups() && refusesCgroupV1(kubernetesVersion) {
		return reason.Blocked(CodeCgroupV1, "Kubernetes %s refuses this machine's cgroup v1", kubernetesVersion).
			WithFix("boot with systemd.unified_cgroup_hierarchy=1").
			WithDetail("A container has its host's cgroups. To run on cgroup v1 all the same, set kubelet-extra-config to {failCgroupV1: false}.")
	}
	return nil
}

func refusesCgroupV1(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor)
	return err == nil && (major > 1 || minor >= firstMinorWithoutCgroupV1)
}

func (m Machine) checkModules(ctx context.Context) error {
	release := m.read("proc/sys/kernel/osrelease")
	modprobe := m.program("modprobe")
	canLoad := modprobe != "" && m.has("lib/modules", release, "modules.dep")
	var missing, evidence []string
	for _, module := range []string{"vxlan", "overlay", "br_netfilter"} {
		if m.hasModule(module, release) {
			continue
		}
		if canLoad {
			if err := loadModule(ctx, modprobe, module); err != nil {
				missing, evidence = append(missing, module), append(evidence, err.Error())
			}
		} else if release != "" && !m.mayHave(module) {
			missing = append(missing, module)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("cannot load kernel modules: %w", err)
	}
	fix := "install its extra modules or boot another kernel"
	if !canLoad {
		fix = "load it on the host, or boot another kernel"
	}
	return reason.Blocked(CodeKernelModule, "kernel %s lacks %s", release, strings.Join(missing, ", ")).
		WithFix("%s", fix).WithDetail("%s", strings.Join(evidence, "\n"))
}

// hasModule looks for what a module provides too, since one that is built in
// need not show in /sys/module.
func (m Machine) hasModule(module, release string) bool {
	return m.has("sys/module", module) ||
		module == "br_netfilter" && m.has("proc/sys/net/bridge/bridge-nf-call-iptables") ||
		module == "overlay" && slices.Contains(strings.Fields(m.read("proc/filesystems")), "overlay") ||
		strings.Contains(m.read("lib/modules", release, "modules.builtin"), "/"+module+".ko")
}

// mayHave reports whether a module that shows no sign may work all the same: a
// container's host loads it at its first use (though never br_netfilter), or the
// container hides /sys/module, which is the only sign of a built-in vxlan.
func (m Machine) mayHave(module string) bool {
	return module != "br_netfilter" && m.has("proc/modules") || module == "vxlan" && !m.has("sys/module")
}

func loadModule(ctx context.Context, modprobe, module string) error {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, modprobe, module)
	cmd.WaitDelay = time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot load %s: %w: %s", module, err, strings.TrimSpace(string(out)))
	}
	return nil
}

// program returns the path of a system program, or "".
func (m Machine) program(name string) string { return cmp.Or(m.programs(name)...) }

// programs returns every path of a system program, in the order of root's PATH.
func (m Machine) programs(name string) (paths []string) {
	for _, dir := range []string{"usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin"} {
		if info, err := os.Stat(m.path(dir, name)); err == nil && info.Mode()&0o111 != 0 {
			paths = append(paths, m.path(dir, name))
		}
	}
	return paths
}
