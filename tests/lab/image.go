package lab

import (
	"context"
	"crypto/sha256"
	_ "embed" // for the scripts
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"leadline/lib/base/disk"
)

const (
	imageSuite   = "bookworm"
	basePackages = "systemd,systemd-sysv,dbus,openssh-server,sudo,lsb-release,curl,tmux,ca-certificates,procps,kmod,iproute2,"

	containerPackages = basePackages + "iptables,nftables,ipset,iputils-ping,ethtool,less,zstd"
	// A virtual machine has no iptables, like Ubuntu's minimal images. It has what a lab of its own needs.
	vmPackages = basePackages + "iputils-ping,less,zstd,linux-image-cloud-amd64,initramfs-tools,udev,e2fsprogs," +
		"apparmor,systemd-resolved,needrestart,debootstrap,nftables,systemd-container"
)

var (
	//go:embed image.sh
	imageScript string
	//go:embed container.sh
	containerScript string
	//go:embed vm.sh
	vmScript string
)

// Image returns the root file system that the machines of a kind share, building
// it on first use. The download is cached apart, so a change of script is cheap.
func (l *Lab) Image(ctx context.Context, kind Kind) (string, error) {
	packages, script := containerPackages, imageScript+containerScript
	if kind == Virtual {
		packages, script = vmPackages, imageScript+vmScript
	}
	return l.Debian(ctx, packages, script)
}

// Debian returns a cached tree that has the packages, in which the script has run.
func (l *Lab) Debian(ctx context.Context, packages, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	recipe := runtime.GOARCH + " " + imageSuite + " " + packages
	dir, err := cached("image", recipe+script, func(dir string) error {
		base, err := cached("debian", recipe, func(dir string) error {
			l.say("Building an image; this takes a few minutes, once")
			args := []string{"--variant=minbase", "--include=" + packages, imageSuite, dir}
			if mirror := os.Getenv("LEADLINE_LAB_MIRROR"); mirror != "" {
				args = append(args, mirror)
			}
			// In its own mount namespace, an interrupted run leaves nothing mounted.
			_, err := output(exec.CommandContext(ctx, "unshare", append([]string{"--mount", "debootstrap"}, args...)...))
			return err
		})
		if err != nil {
			return err
		}
		if err := run(ctx, "", "cp", "--archive", "--reflink=auto", base, dir); err != nil {
			return err
		}
		return run(ctx, script, "chroot", dir, "/bin/sh", "-eu")
	})
	if err != nil {
		return "", fmt.Errorf("cannot build an image: %w", err)
	}
	return dir, nil
}

// cached returns the folder that build makes from recipe, from the user's cache if it is there.
func cached(name, recipe string, build func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("cannot find the cache folder: %w", err)
	}
	key := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(cache, "leadline", "lab", fmt.Sprintf("%s-%x", name, key[:6]))
	if disk.Exists(dir) {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(dir), disk.Executable); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}
