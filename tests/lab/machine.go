package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"leadline/lib/base/disk"
)

// ID is a machine's number in Juju, or Controller.
type ID int

const (
	// Controller is the machine of Juju's controller, which is not in the model.
	Controller ID = -1
	// MaxMachines leaves the subnet's upper addresses for machines that move.
	MaxMachines = 100

	containerdSize = "20g"
)

// ParseID reads a machine's number, or the word "controller".
func ParseID(text string) (ID, error) {
	if text == Controller.String() {
		return Controller, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n >= MaxMachines {
		return 0, fmt.Errorf("%q is not a machine: give its number in juju status, or \"controller\"", text)
	}
	return ID(n), nil
}

func (id ID) String() string {
	if id == Controller {
		return "controller"
	}
	return strconv.Itoa(int(id))
}

// address is where the machine starts out.
func (id ID) address() netip.Addr {
	return netip.AddrFrom4([4]byte{10, 77, 0, byte(11 + id)})
}

type machine struct {
	ID      ID
	Address netip.Addr
	Dir     string
	// Cgroups is empty while the machine is off.
	Cgroups cgroups
}

// name is that of the machine's namespace and cgroups on the host.
func (m *machine) name() string { return "leadline-" + m.ID.String() }

func (m *machine) hostname() string {
	if m.ID == Controller {
		return m.ID.String()
	}
	return "machine-" + m.ID.String()
}

func (m *machine) path(elem ...string) string {
	return filepath.Join(m.Dir, filepath.Join(elem...))
}

// install gives the machine its disks, which last until wipe.
func (m *machine) install(image string, authorizedKey []byte) error {
	for _, dir := range []string{"upper", "work", "root", "containerd", "kubelet"} {
		if err := os.MkdirAll(m.path(dir), disk.Executable); err != nil {
			return err
		}
	}
	// Volatile: no machine outlives the host, so none need wait for its disk.
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile", image, m.path("upper"), m.path("work"))
	if err := syscall.Mount("overlay", m.path("root"), "overlay", 0, layers); err != nil {
		return fmt.Errorf("cannot mount an overlay in %s (set LEADLINE_LAB_DIR to a folder on ext4 or xfs): %w", m.Dir, err)
	}
	// containerd cannot work on an overlay, and the disk fault needs a file system that it can shrink.
	if err := syscall.Mount("tmpfs", m.path("containerd"), "tmpfs", 0, "mode=711,size="+containerdSize); err != nil {
		return fmt.Errorf("cannot mount %s: %w", m.path("containerd"), err)
	}
	return errors.Join(
		disk.Write(m.path("root/root/.ssh/authorized_keys"), authorizedKey, disk.Private),
		disk.Write(m.path("root/etc/hostname"), []byte(m.hostname()+"\n"), disk.Public),
		disk.Write(m.path("root/etc/resolv.conf"), []byte("nameserver "+SwitchAddress+"\n"), disk.Public),
	)
}

// wipe leaves nothing of the machine.
func (m *machine) wipe(ctx context.Context) error {
	if err := m.halt(ctx); err != nil {
		return err
	}
	for _, dir := range []string{"root", "containerd"} {
		err := syscall.Unmount(m.path(dir), syscall.MNT_DETACH)
		if err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOENT) {
			return fmt.Errorf("cannot unmount %s: %w", m.path(dir), err)
		}
	}
	return os.RemoveAll(m.Dir)
}

// joinCgroups moves the shell into the cgroups named before "--", then becomes the command after it.
const joinCgroups = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"`

// boot starts a machine whose cgroups are planned, and waits until it answers.
func (l *Lab) boot(ctx context.Context, m *machine, mtu int) error {
	hosts := fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", m.Address, m.hostname())
	if err := disk.Write(m.path("root/etc/hosts"), []byte(hosts), disk.Public); err != nil {
		return err
	}
	if err := m.Cgroups.create(); err != nil {
		return err
	}
	if err := m.plug(ctx, mtu); err != nil {
		return err
	}
	console, err := os.Create(m.path("console.log"))
	if err != nil {
		return err
	}
	defer console.Close()

	args := append([]string{"-c", joinCgroups, "sh"}, m.Cgroups...)
	args = append(args, "--", "systemd-nspawn", "--quiet", "--directory", m.path("root"),
		"--machine", m.name(), "--hostname", m.hostname(), "--network-namespace-path", namespacePath(m.name()),
		"--register=no", "--keep-unit", "--console=passive", "--capability=all",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no",
		"--bind", m.path("containerd")+":/var/lib/containerd", "--bind", m.path("kubelet")+":/var/lib/kubelet")
	if m.ID == Controller {
		mongo, err := filepath.EvalSymlinks(l.Built("tools", "mongo"))
		if err != nil {
			return err
		}
		args = append(args, "--bind-ro", mongo+":/opt/mongo")
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "sh", append(args, "/sbin/lab-init")...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network", "SYSTEMD_SECCOMP=0", "SYSTEMD_NSPAWN_LOCK=0"}
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot boot machine %s: %w", m.ID, err)
	}

	ctx, exited := context.WithCancel(ctx)
	defer exited()
	go func() {
		_ = cmd.Wait() // the console says why
		exited()
	}()
	if err := l.awaitSSH(ctx, m); err != nil {
		said, _ := os.ReadFile(console.Name())
		return fmt.Errorf("cannot boot machine %s: %w\n%s", m.ID, err, lastLines(string(said)))
	}
	return nil
}

func (l *Lab) awaitSSH(ctx context.Context, m *machine) error {
	return retry(ctx, 2*time.Minute, func(ctx context.Context) error {
		conn, err := l.Dial(ctx, "tcp", netip.AddrPortFrom(m.Address, 22).String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// halt pulls the plug: the cable first, so that no peer hears a connection close.
func (m *machine) halt(ctx context.Context) error {
	if err := m.unplug(ctx); err != nil {
		return err
	}
	if err := m.Cgroups.destroy(ctx); err != nil {
		return err
	}
	m.Cgroups = nil
	// systemd-nspawn was killed too, and could not tidy up.
	for _, dir := range []string{"propagate", "unix-export"} {
		path := filepath.Join("/run/systemd/nspawn", dir, m.name())
		_ = syscall.Unmount(path, syscall.MNT_DETACH) // only some versions mount it
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return deleteNamespace(ctx, m.name())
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
	return 0, fmt.Errorf("machine %s is off: start it with build/lab poweron %[1]s", m.ID)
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

func (m *machine) on() bool {
	_, err := m.initPID()
	return err == nil
}

// command enters the machine's namespaces, so it works whatever the state of the network.
func (m *machine) command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	pid, err := m.initPID()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--all", "--target", strconv.Itoa(pid), "--", "/usr/bin/env", "--chdir=/root"}, args...)...)
	cmd.Env = []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=/root", "USER=root", "LANG=C.UTF-8", "TERM=" + os.Getenv("TERM"),
	}
	cmd.WaitDelay = time.Second
	return cmd, nil
}
