package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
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
)

// Kind is what a machine is made of.
type Kind string

const (
	// Privileged is a container whose root is the host's.
	Privileged Kind = ""
	// Unprivileged is a container in a user namespace, as LXD makes them.
	Unprivileged Kind = "userns"
	// Virtual is a machine with its own kernel, clock and disk.
	Virtual Kind = "vm"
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
	Kind    Kind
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

// patience is how long the machine may take over a step. An emulated processor is many times slower.
func (m *machine) patience() time.Duration {
	if m.Kind == Virtual {
		return 5 * commandLimit
	}
	return commandLimit
}

// install gives the machine its disks, which last until wipe.
func (m *machine) install(ctx context.Context, image string, authorizedKey []byte) error {
	for _, dir := range []string{"upper", "work", "root"} {
		if err := os.MkdirAll(m.path(dir), disk.Executable); err != nil {
			return err
		}
	}
	// Volatile: no machine outlives the host, so none need wait for its disk.
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile", image, m.path("upper"), m.path("work"))
	if err := syscall.Mount("overlay", m.path("root"), "overlay", 0, layers); err != nil {
		return fmt.Errorf("cannot mount an overlay in %s (set LEADLINE_LAB_DIR to a folder on ext4 or xfs): %w", m.Dir, err)
	}
	err := errors.Join(
		disk.Write(m.path("root/root/.ssh/authorized_keys"), authorizedKey, disk.Private),
		disk.Write(m.path("root/etc/hostname"), []byte(m.hostname()+"\n"), disk.Public))
	if err != nil {
		return err
	}
	if m.Kind == Virtual {
		return m.installVM(ctx)
	}
	return m.installContainer()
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
	if err := m.Cgroups.create(); err != nil {
		return err
	}
	prepare := l.prepareContainer
	if m.Kind == Virtual {
		prepare = l.prepareVM
	}
	program, err := prepare(ctx, m, mtu)
	if err != nil {
		return err
	}
	console, err := os.Create(m.path("console.log"))
	if err != nil {
		return err
	}
	defer console.Close()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), "sh", slices.Concat([]string{"-c", joinCgroups, "sh"}, m.Cgroups, []string{"--"}, program)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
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
	if m.Kind == Unprivileged {
		err = m.adoptNamespace(ctx, mtu)
	}
	if err == nil {
		err = l.awaitSSH(ctx, m)
	}
	if err != nil {
		said, _ := os.ReadFile(console.Name())
		return fmt.Errorf("cannot boot machine %s: %w\n%s", m.ID, err, lastLines(string(said)))
	}
	return nil
}

func (l *Lab) awaitSSH(ctx context.Context, m *machine) error {
	return retry(ctx, m.patience(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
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

func (m *machine) on() bool {
	if m.Kind == Virtual {
		return len(m.Cgroups) > 0 && len(processesIn(m.Cgroups[0])) > 0
	}
	_, err := m.initPID()
	return err == nil
}

func (m *machine) errOff() error {
	return fmt.Errorf("machine %s is off: start it with build/lab poweron %[1]s", m.ID)
}

// enter prepares a program to run as root on a machine. Words of the form NAME=VALUE may come before it.
func (l *Lab) enter(ctx context.Context, m *machine, words ...string) (*exec.Cmd, error) {
	words = append([]string{
		"/usr/bin/env", "--ignore-environment", "--chdir=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=/root", "USER=root", "LANG=C.UTF-8", "TERM=" + os.Getenv("TERM"),
	}, words...)
	if m.Kind == Virtual {
		return l.enterVM(ctx, m, words)
	}
	return m.enterContainer(ctx, words)
}
