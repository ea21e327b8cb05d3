package host

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const ours = "/var/lib/leadline"

// running is a process on the machine itself, with one socket whose inode is its pid.
func running(pid, executable string) files {
	dir := "proc/" + pid
	return files{
		dir + "/exe": "-> " + executable, dir + "/comm": filepath.Base(strings.TrimSuffix(executable, " (deleted)")),
		dir + "/fd/3": "-> socket:[" + pid + "]",
	}
}

func socketLine(port uint16, state, inode string) string {
	return fmt.Sprintf("0: 00000000:%04X 00000000:0000 %s 0:0 0:0 0 0 0 %s 1 0 0\n", port, state, inode)
}

func TestPortWatch(t *testing.T) {
	m := machineWith(t, running("10", ours+"/bin/etcd (deleted)"), running("20", "/usr/sbin/nginx"), running("30", ours+"-old/etcd"), files{
		"proc/net/tcp":  "heading\n" + socketLine(2379, "0A", "10") + socketLine(2380, "0A", "30") + socketLine(80, "0A", "99") + socketLine(10250, "01", "20"),
		"proc/net/tcp6": "heading\n" + socketLine(6443, "0A", "20"),
	})
	for port, words := range map[uint16]string{2379: "", 10250: "", 6443: "6443/tcp is held by nginx (pid 20)", 2380: "etcd (pid 30)", 80: "the kernel or a container"} {
		wantBlocked(t, NewPortWatch(m, ours).Check([]uint16{1, port}), words)
	}

	watch, api := NewPortWatch(m, ours), []uint16{6443}
	wantBlocked(t, watch.Check(api), "nginx")
	must(t, os.RemoveAll(m.path("proc/20/fd")))
	wantBlocked(t, watch.Check(api), "nginx") // From memory: the process is not searched again.
	must(t, os.WriteFile(m.path("proc/net/tcp6"), []byte("heading\n"+socketLine(6443, "0A", "10")), 0o644))
	wantBlocked(t, watch.Check(api), "")
}

func TestFindsARealListener(t *testing.T) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	m := Machine{Root: "/"}
	sockets, err := m.sockets("tcp", []uint16{listener.Addr().(*net.TCPAddr).AddrPort().Port()})
	must(t, err)
	holders, err := m.socketHolders(sockets)
	must(t, err)
	if len(sockets) != 1 || len(holders[sockets[0]]) != 1 || !m.isOurs(holders[sockets[0]][0], "") {
		t.Errorf("got %v held by %v, want one socket of this process", sockets, holders)
	}
}

func TestCheckForeign(t *testing.T) {
	for name, c := range map[string]struct {
		executable, want string
		more             files
	}{
		"docker's":      {executable: "/usr/bin/containerd", want: "another containerd (pid 7)"},
		"snap":          {executable: "/snap/microk8s/1/kubelite", want: "another microk8s (pid 7)"},
		"ours":          {executable: ours + "/1/containerd (deleted)"},
		"ours, moved":   {executable: "/data/1/containerd", more: files{ours: "-> ../../data", "data/1/containerd": ""}},
		"a longer name": {executable: "/usr/bin/containerd-shim-runc-v2"},
		"in a pod":      {executable: "/bin/etcd", more: files{"proc/7/ns/pid": "-> pid:[2]"}},
		"in a host pod": {executable: "/bin/etcd", more: files{"proc/7/cgroup": "0::/kubepods/pod1"}},
	} {
		t.Run(name, func(t *testing.T) {
			wantBlocked(t, machineWith(t, running("7", c.executable), c.more).CheckForeign(ours, "containerd", "etcd", "microk8s"), c.want)
		})
	}
}

// BenchmarkRound is what an agent pays to repeat the checks that read the kernel's lists.
func BenchmarkRound(b *testing.B) {
	m := Machine{Root: "/"}
	watch := NewPortWatch(m, ours)
	for b.Loop() {
		_ = watch.Check([]uint16{6443, 10250})
		_ = m.CheckForeign(ours, "k3s")
		_ = m.CheckVXLANPort(4789, "flannel.1")
		_, _ = listNetworks()
	}
}
