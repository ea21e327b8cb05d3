package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
)

const (
	qemu             = "qemu-system-x86_64"
	vmMemory, vmDisk = "6G", "24G"
)

func checkVirtualization() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("the lab has virtual machines only on amd64")
	}
	return lacking(need{qemu, "qemu-system-x86"}, need{"mkfs.ext4", "e2fsprogs"})
}

// installVM makes a disk of the machine's root folder, which keeps the kernel to boot.
func (m *machine) installVM(ctx context.Context) error {
	if err := disk.Write(m.path("root/etc/hosts"), []byte("127.0.0.1 localhost\n127.0.1.1 "+m.hostname()+"\n"), disk.Public); err != nil {
		return err
	}
	return run(ctx, "", "mkfs.ext4", "-q", "-d", m.path("root"), m.path("disk"), vmDisk)
}

// prepareVM returns the command that boots one. Killing it loses what its kernel had not written, as a power cut does.
func (*Lab) prepareVM(ctx context.Context, m *machine, mtu int) ([]string, error) {
	if err := ip(ctx, switchName, "tuntap add %s mode tap\nlink set %[1]s up master br0", m.hostname()); err != nil {
		return nil, err
	}
	kernel := fmt.Sprintf("root=/dev/vda console=ttyS0 quiet mitigations=off net.ifnames=0 ip=%s::%s:255.255.255.0::eth0:none:%d nameserver=%[2]s",
		m.Address, SwitchAddress, mtu)
	return append([]string{
		"nsenter", "--net=" + namespacePath(switchName), qemu, "-nodefaults", "-display", "none", "-serial", "stdio",
		"-smp", "2", "-m", vmMemory, "-device", "virtio-rng-pci",
		"-kernel", m.path("root/vmlinuz"), "-initrd", m.path("root/initrd.img"), "-append", kernel,
		// The host need not wait for its own disk: no machine outlives it.
		"-drive", "format=raw,if=virtio,cache=unsafe,file=" + m.path("disk"),
		"-netdev", "tap,id=lan,script=no,downscript=no,ifname=" + m.hostname(),
		// With offload the switch would not see packets of their real size.
		"-device", "virtio-net-pci,netdev=lan,romfile=,host_tso4=off,guest_tso4=off,mac=" + m.mac(),
	}, processor()...), nil
}

// processor is the host's own where that has virtualization. Some hosts without it have a /dev/kvm that boots only special kernels.
func processor() []string {
	features, _ := os.ReadFile("/proc/cpuinfo")
	if regexp.MustCompile(`\b(vmx|svm)\b`).Match(features) && unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil {
		return []string{"-accel", "kvm", "-cpu", "host"}
	}
	return []string{"-accel", "tcg,thread=multi", "-cpu", "max,la57=off"}
}

// enterVM goes over the lab's network, which is the only way in.
func (l *Lab) enterVM(ctx context.Context, m *machine, words []string) (*exec.Cmd, error) {
	if !m.on() {
		return nil, m.errOff()
	}
	args := []string{"-o", "ConnectTimeout=60", "-o", "ServerAliveInterval=20", "root@" + m.Address.String(), shellquote.Join(words...)}
	if interactive := words[len(words)-1] == "--login"; interactive {
		args = append([]string{"-t"}, args...)
	}
	return l.Command(ctx, "ssh", args...), nil
}
