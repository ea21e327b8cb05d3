package host

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
)

// files maps paths to contents. Contents of "-> TARGET" make a symbolic link.
type files map[string]string

func machineWith(t *testing.T, sets ...files) Machine {
	t.Helper()
	m := Machine{Root: t.TempDir()}
	for _, set := range sets {
		for name, content := range set {
			must(t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
			if target, isLink := strings.CutPrefix(content, "-> "); isLink {
				must(t, os.Symlink(target, m.path(name)))
			} else {
				must(t, os.WriteFile(m.path(name), []byte(content), 0o755))
			}
		}
	}
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantBlocked checks for a blocked reason that holds words and fits a status,
// and for no error at all when words is empty.
func wantBlocked(t *testing.T, err error, words string) {
	t.Helper()
	got := reason.Of(err)
	if (got == nil) != (words == "") ||
		got != nil && (got.Level != reason.LevelBlocked || !strings.Contains(got.Line(), words) || got.Line() != got.Error()) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestNodeName(t *testing.T) {
	if got, err := NodeName("Web-1.Example.COM\n"); got != "web-1.example.com" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for name, rule := range map[string]string{"my_node": `"my_node" has an underscore`, strings.Repeat("a", 64): "over 63", "a-": "joined by", "": "letters"} {
		_, err := NodeName(name)
		wantBlocked(t, err, rule)
	}
}

func TestDisk(t *testing.T) {
	for words, usage := range map[string]unix.Statfs_t{
		"": {Frsize: 4096, Blocks: 252 << 18, Bavail: 2 << 18},
		"/var/lib/containerd is nearly full, 40 MiB free": {Frsize: 4096, Blocks: 1 << 20, Bavail: 40 << 8},
		"7 inodes free": {Frsize: 4096, Blocks: 1 << 20, Bavail: 1 << 19, Files: 1 << 20, Ffree: 7},
	} {
		wantBlocked(t, judgeDisk("/var/lib/containerd", usage), words)
	}
	if got := reason.Of(machineWith(t).CheckDisk("/not/there/yet")); got != nil && got.Code != CodeDiskFull {
		t.Errorf("a path that does not exist yet: %v", got)
	}
}

func TestCheckKernel(t *testing.T) {
	kernel := files{"proc/sys/kernel/osrelease": "6.8.0\n", "proc/filesystems": "nodev\toverlay\n"}
	iptables := files{"usr/sbin/iptables": ""}
	bridge, vxlan := files{"proc/sys/net/bridge/bridge-nf-call-iptables": "1"}, files{"sys/module/vxlan/version": ""}
	modular, v1 := files{"proc/modules": ""}, files{"sys/fs/cgroup/memory/tasks": ""}
	modprobe := func(script string) files {
		return files{"lib/modules/6.8.0/modules.dep": "", "sbin/modprobe": "#!/bin/sh\n" + script}
	}
	for name, c := range map[string]struct {
		files         []files
		version, want string
	}{
		"built in":           {[]files{iptables, bridge, vxlan, modprobe("exit 1")}, "1.35.0", ""},
		"listed as built in": {[]files{iptables, bridge, {"lib/modules/6.8.0/modules.builtin": "kernel/net/vxlan.ko\n"}}, "1.34.3", ""},
		"loadable":           {[]files{iptables, modular, modprobe("exit 0")}, "1.34.3", ""},
		"not loadable":       {[]files{iptables, modular, modprobe(`test "$1" != vxlan`)}, "1.34.3", "kernel 6.8.0 lacks vxlan:"},
		"hidden":             {[]files{iptables, bridge}, "1.34.3", ""},
		"left out":           {[]files{iptables, {"sys/module/overlay/uevent": ""}}, "1.34.3", "lacks vxlan, br_netfilter:"},
		"container":          {[]files{iptables, modular, bridge}, "1.34.3", ""},
		"container's host":   {[]files{iptables, modular}, "1.34.3", "lacks br_netfilter: load it on the host"},
		"no iptables":        {[]files{bridge, vxlan}, "1.34.3", "iptables is not installed"},
		"cgroup v1":          {[]files{iptables, bridge, vxlan, v1}, "1.34.3", ""},
		"cgroup v1 refused":  {[]files{iptables, bridge, vxlan, v1}, "v1.35.0", "cgroup v1"},
	} {
		t.Run(name, func(t *testing.T) {
			m := machineWith(t, append(c.files, kernel)...)
			wantBlocked(t, errors.Join(m.CheckKernel(t.Context()), m.CheckCgroups(c.version)), c.want)
		})
	}
}

func TestOurIptablesIsNotTheMachines(t *testing.T) {
	lent := files{"usr/local/bin/iptables": ""}
	for want, m := range map[bool]Machine{false: machineWith(t, lent), true: machineWith(t, lent, files{"usr/sbin/iptables": ""})} {
		if got := m.HasIptables(m.path("usr/local/bin/iptables")); got != want {
			t.Errorf("got %t, want %t", got, want)
		}
	}
}

func TestOnlyAContainerIsTriedForNesting(t *testing.T) {
	denied := files{"usr/bin/unshare": "#!/bin/sh\necho 'mount /proc failed' >&2; exit 1"}
	for want, m := range map[string]Machine{"": machineWith(t, denied), "security.nesting=true": machineWith(t, denied, files{"run/systemd/container": "lxc"})} {
		wantBlocked(t, (&Container{Machine: m}).Ensure(t.Context()), want)
	}
}

func TestTraits(t *testing.T) {
	type traits struct {
		Driver         string
		OOM, Conntrack bool
	}
	const limit = "proc/sys/net/netfilter/nf_conntrack_max"
	self := files{"proc/self": "-> 1"}
	m := machineWith(t, self, files{
		"sys/fs/cgroup/cgroup.controllers": "", "proc/1/status": "Name:\tx\nCapEff:\t000001ffffffffff\n",
		"proc/1/uid_map": "  0  0 4294967295\n", limit: "1",
	})
	container := machineWith(t, self, files{"proc/1/status": m.read("proc/1/status"), "proc/1/uid_map": "0 1000000 65536\n", limit: "1"})
	must(t, os.Chmod(container.path(limit), 0o444))
	for machine, want := range map[Machine]traits{
		m:         {"systemd", true, true},
		container: {Driver: "cgroupfs"},
		machineWith(t, self, files{"proc/1/status": "CapEff:\t000001fffeffffff\n"}): {Driver: "cgroupfs"},
	} {
		if diff := cmp.Diff(want, traits{machine.CgroupDriver(), machine.CanSetOOMScore(), machine.CanSetConntrack()}); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEnsureSysctls(t *testing.T) {
	const ports, filter = "proc/sys/net/ports", "proc/sys/net/flannel.1/rp_filter"
	m := machineWith(t, files{ports: "1024\t65535\n", filter: "1\n", "proc/outside": "0"})
	wantBlocked(t, (&SysctlKeeper{Machine: m}).Ensure(map[string]string{"a.typo": "1", "net.ports": "1024 65535", "net.flannel/1.rp_filter": "0"}), "a.typo=1, no such setting")
	wantBlocked(t, (&SysctlKeeper{Machine: m}).Ensure(map[string]string{"//.outside": "1"}), "no such setting")
	if diff := cmp.Diff([]string{"1024\t65535", "0", "0"}, []string{m.read(ports), m.read(filter), m.read("proc/outside")}); diff != "" {
		t.Error(diff)
	}
}

func TestResolvers(t *testing.T) {
	const etc, resolved, stub = "etc/resolv.conf", "run/systemd/resolve/resolv.conf", "nameserver 127.0.0.53\nsearch .\n"
	for want, have := range map[string]files{
		"":                                  {etc: stub, resolved: "nameserver ::1\n"},
		"nameserver 10.0.0.2\nsearch lan\n": {etc: stub, resolved: "# managed\nnameserver 10.0.0.2\nsearch lan\n"},
		"nameserver 10.0.0.1\nnameserver 10.0.0.3\nnameserver 10.0.0.4\noptions ndots:2\n": {resolved: "nameserver 10.0.0.2\n", etc: "options ndots:2\r\n" +
			"nameserver 127.0.0.1\nnameserver 10.0.0.1 # first\nnameserver 10.0.0.1\nnameserver 10.0.0.3\nnameserver 10.0.0.4\nnameserver 10.0.0.5"},
	} {
		if got, upstream := machineWith(t, have).Resolvers(); string(got) != want || upstream != (want != "") {
			t.Errorf("got %q, %t, want %q", got, upstream, want)
		}
	}
}

func FuzzResolvConf(f *testing.F) {
	f.Add("nameserver 127.0.0.53\nnameserver 10.0.0.1 ; x\nsearch . a")
	f.Fuzz(func(t *testing.T, text string) {
		servers, _ := parseResolvConf(text)
		for i, line := range servers {
			if i >= maxServers || netip.MustParseAddr(strings.TrimPrefix(line, "nameserver ")).IsLoopback() {
				t.Errorf("got %q", servers)
			}
		}
	})
}

const sampleMounts = `1 0 8:1 / /var/lib/kubelet rw - ext4 /dev/sdb rw
2 1 0:2 / /var/lib/kubelet/pods/a\040b rw - tmpfs tmpfs rw
3 2 0:3 / /var/lib/kubelet/pods/a\040b/c rw - tmpfs tmpfs rw
4 0 0:4 / /var/lib/kubelet-other rw - tmpfs tmpfs rw
`

func TestMountsUnder(t *testing.T) {
	m := machineWith(t, files{"proc/self/mountinfo": sampleMounts})
	points, err := m.MountPoints()
	must(t, err)
	want := []string{"/var/lib/kubelet/pods/a b/c", "/var/lib/kubelet/pods/a b"}
	if diff := cmp.Diff(want, unmountOrder(points, []string{"/var/lib/kubelet/"})); diff != "" {
		t.Error(diff)
	}
	m = machineWith(t, files{"proc/self/mountinfo": ""})
	if m.UnmountUnder("") == nil || m.UnmountUnder("/") == nil || m.UnmountUnder("/absent") != nil {
		t.Error("want only folders below / accepted")
	}
}

func TestOnlyASysctlThatWasInForceIsRepaired(t *testing.T) {
	m := Machine{Root: t.TempDir()}
	var repairs []string
	keeper := SysctlKeeper{Machine: m, Repaired: func(key, found, value string) { repairs = append(repairs, key+" "+found+" "+value) }}
	for _, step := range [][2]string{{"0", "1"}, {"1", "1"}, {"1", "2"}, {"7", "2"}, {"2", "2"}} {
		if err := disk.Write(m.path("proc/sys/net/a"), []byte(step[0]+"\n"), disk.Public); err != nil {
			t.Fatal(err)
		}
		if err := keeper.Ensure(map[string]string{"net.a": step[1]}); err != nil {
			t.Fatal(err)
		}
	}
	if len(repairs) != 1 || repairs[0] != "net.a 7 2" {
		t.Errorf("got %q", repairs)
	}
}
