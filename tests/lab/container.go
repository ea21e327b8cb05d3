package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"leadline/lib/base/disk"
)

const (
	containerdSize = "20g"
	// users is how many IDs a user namespace has, and firstUser where machine 0's begin on the host.
	users, firstUser = 1 << 16, 0x5000 << 16
)

// FitForKubelet is the script that a container needs before a kubelet that no current charm runs will start there.
const FitForKubelet = `set -e
	ln -s /dev/null /dev/kmsg
	for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp -p /run) && echo "${pair#*=}" >"$file" && mount --bind "$file" "/proc/sys/${pair%=*}"
	done`

// rootUser returns the host's ID for the machine's root.
func (m *machine) rootUser() int {
	if m.Kind == Unprivileged {
		return firstUser + int(m.ID)*users
	}
	return 0
}

func (m *machine) installContainer() error {
	for _, dir := range []string{"containerd", "kubelet"} {
		if err := errors.Join(os.MkdirAll(m.path(dir), disk.Executable), os.Chown(m.path(dir), m.rootUser(), m.rootUser())); err != nil {
			return err
		}
	}
	// overlayfs does not mount on an overlay, and the disk fault needs a file system that it can shrink.
	options := fmt.Sprintf("mode=711,size=%s,uid=%d,gid=%[2]d", containerdSize, m.rootUser())
	if err := syscall.Mount("tmpfs", m.path("containerd"), "tmpfs", 0, options); err != nil {
		return fmt.Errorf("cannot mount %s: %w", m.path("containerd"), err)
	}
	return disk.Write(m.path("root/etc/resolv.conf"), []byte("nameserver "+SwitchAddress+"\n"), disk.Public)
}

// prepareContainer returns the command that boots one. As in LXD, it has no
// /dev/kmsg, and of /proc/sys it may write only to its own network's part.
func (l *Lab) prepareContainer(ctx context.Context, m *machine, mtu int) ([]string, error) {
	hosts := fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", m.Address, m.hostname())
	if err := disk.Write(m.path("root/etc/hosts"), []byte(hosts), disk.Public); err != nil {
		return nil, err
	}
	program := []string{
		"env", "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network", "SYSTEMD_SECCOMP=0", "SYSTEMD_NSPAWN_LOCK=0",
		"systemd-nspawn", "--quiet", "--directory", m.path("root"), "--machine", m.name(), "--hostname", m.hostname(),
		"--register=no", "--keep-unit", "--console=passive", "--capability=all",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no",
		"--bind", m.path("containerd") + ":/var/lib/containerd", "--bind", m.path("kubelet") + ":/var/lib/kubelet",
	}
	if m.ID == Controller {
		mongo, err := filepath.EvalSymlinks(l.Built("tools", "mongo"))
		if err != nil {
			return nil, err
		}
		program = append(program, "--bind-ro", mongo+":/opt/mongo")
	}
	if m.Kind == Unprivileged {
		// Its root has power only over a network namespace that was made inside its user namespace.
		program = append(program, "--private-network", fmt.Sprintf("--private-users=%d:%d", m.rootUser(), users), "--private-users-ownership=chown")
		return append(program, "/sbin/lab-init"), m.Cgroups.delegate(m.rootUser())
	}
	if err := addNamespace(ctx, m.name()); err != nil {
		return nil, err
	}
	return append(program, "--network-namespace-path", namespacePath(m.name()), "/sbin/lab-init"), m.plug(ctx, mtu)
}

// delegate gives the cgroups to a user.
func (c cgroups) delegate(user int) error {
	for _, dir := range c {
		if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, os.Chown(path, user, user)) }); err != nil {
			return fmt.Errorf("cannot give a cgroup to a machine's root: %w", err)
		}
	}
	return nil
}

// adoptNamespace names the network namespace that a booting container has made, and plugs it in.
func (m *machine) adoptNamespace(ctx context.Context, mtu int) error {
	var init int
	err := retry(ctx, m.patience(), func(context.Context) error {
		for _, dir := range m.Cgroups.tree() {
			for _, pid := range processesIn(dir) {
				// Until it runs lab-init, the process may still be in the host's namespace.
				if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.HasPrefix(string(status), "Name:\tlab-init\n") && isInit(string(status)) {
					init = pid
					return nil
				}
			}
		}
		return errors.New("its init has not started")
	})
	if err != nil {
		return err
	}
	if err := run(ctx, "", "ip", "netns", "attach", m.name(), strconv.Itoa(init)); err != nil {
		return err
	}
	return m.plug(ctx, mtu)
}

// initPID returns the host's number for the machine's systemd.
func (m *machine) initPID() (int, error) {
	for _, root := range m.Cgroups {
		for _, dir := range []string{"init.scope", "payload/init.scope"} {
			for _, pid := range processesIn(filepath.Join(root, dir)) {
				if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); err == nil && isInit(string(status)) {
					return pid, nil
				}
			}
		}
	}
	return 0, m.errOff()
}

// isInit tells systemd from the children that it has forked and not yet moved.
func isInit(status string) bool {
	for line := range strings.Lines(status) {
		if strings.HasPrefix(line, "NSpid:") {
			return strings.HasSuffix(line, "\t1\n")
		}
	}
	return false
}

// enterContainer joins the machine's namespaces, so it works whatever the state of the network.
func (m *machine) enterContainer(ctx context.Context, words []string) (*exec.Cmd, error) {
	pid, err := m.initPID()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--all", "--target", strconv.Itoa(pid), "--"}, words...)...)
	cmd.WaitDelay = time.Second
	return cmd, nil
}
