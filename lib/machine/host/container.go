package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
)

// CodeConfined means that the machine is a container in which others cannot run.
const CodeConfined reason.Code = "container-confined"

const kernelLog = "dev/kmsg"

// kubeletSysctls are the kernel-wide settings without which kubelet exits.
func kubeletSysctls() map[string]string {
	return map[string]string{
		"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1",
		"kernel.keys.root_maxkeys": "1000000", "kernel.keys.root_maxbytes": "25000000",
	}
}

// Container fits a machine that is a container for kubelet. It does nothing on any other, and nothing to the container's host.
type Container struct {
	Machine Machine
	// Folder is for files that last until a reboot.
	Folder string

	nests bool
}

// Ensure returns why pods cannot run here, if they cannot.
func (c *Container) Ensure(ctx context.Context) error {
	m := c.Machine
	if !m.has("run/systemd/container") {
		return nil
	}
	if !c.nests {
		if err := m.nest(ctx); err != nil {
			if ctx.Err() != nil {
				return err
			}
			return reason.Blocked(CodeConfined, "this container may not run containers").
				WithFix("in LXD set security.nesting=true, or use a virtual machine").WithDetail("%v", err)
		}
		c.nests = true
	}
	// In a user namespace, a feature gate has kubelet do without the rest.
	if m.InUserNamespace() {
		return nil
	}
	err := errors.Join(c.coverSysctls(), m.linkKernelLog())
	if errors.Is(err, fs.ErrPermission) {
		return reason.Blocked(CodeConfined, "this privileged container may not give kubelet its sysctls or /dev/kmsg").
			WithFix("in LXD unset security.privileged").WithDetail("%v", err)
	}
	return err
}

// nest tries what runc does for each container, and shares the mounts, which systemd does only outside a container.
func (m Machine) nest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	if said, err := exec.CommandContext(ctx, m.program("unshare"), "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	}
	return os.NewSyscallError("mount --make-rshared /", unix.Mount("", m.path(), "", unix.MS_SHARED|unix.MS_REC, ""))
}

// coverSysctls shows kubelet the values that it insists on, and would otherwise set for the whole host or exit.
func (c *Container) coverSysctls() error {
	m := c.Machine
	for key, value := range kubeletSysctls() {
		path, cover := sysctlPath(key), filepath.Join(c.Folder, key)
		if found := m.read(path); found == "" || found == value {
			continue
		}
		if err := disk.Write(cover, []byte(value+"\n"), disk.Public); err != nil {
			return err
		}
		if err := errors.Join(m.uncover(path), bindReadOnly(cover, m.path(path))); err != nil {
			return fmt.Errorf("cannot cover %s: %w", key, err)
		}
	}
	return nil
}

func bindReadOnly(file, over string) error {
	if err := unix.Mount(file, over, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return unix.Mount("", over, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

// covered reports whether something other than the kernel's file is at a path under /proc.
func (m Machine) covered(path string) bool {
	var found unix.Statfs_t
	return unix.Statfs(m.path(path), &found) == nil && found.Type == unix.TMPFS_MAGIC
}

func (m Machine) uncover(path string) error {
	if !m.covered(path) {
		return nil
	}
	return unix.Unmount(m.path(path), unix.MNT_DETACH)
}

// linkKernelLog gives kubelet an empty one, in which it finds no pod that was killed for want of memory. containerd reports those too.
func (m Machine) linkKernelLog() error {
	if m.has(kernelLog) {
		return nil
	}
	return os.Symlink(os.DevNull, m.path(kernelLog))
}

// Restore undoes Ensure, but for the shared mounts.
func (c *Container) Restore() (err error) {
	m := c.Machine
	if !m.has("run/systemd/container") {
		return nil
	}
	for key := range kubeletSysctls() {
		err = errors.Join(err, m.uncover(sysctlPath(key)))
	}
	if m.link(kernelLog) == os.DevNull {
		err = errors.Join(err, disk.Remove(m.path(kernelLog)))
	}
	return err
}
