package lab

import (
	"context"
	"crypto/sha256"
	_ "embed" // for image.sh
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"leadline/lib/base/disk"
)

const (
	imageSuite    = "bookworm"
	imagePackages = "systemd,systemd-sysv,dbus,openssh-server,sudo,lsb-release,curl,tmux,ca-certificates," +
		"procps,kmod,iproute2,iptables,nftables,ipset,iputils-ping,ethtool,less,zstd"
)

//go:embed image.sh
var imageScript string

// image returns the root file system that all machines share, building it on
// first use. The download is cached apart, so a change of script is cheap.
func (l *Lab) image(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	recipe := runtime.GOARCH + " " + imageSuite + " " + imagePackages
	return cached("image", recipe+imageScript, func(dir string) error {
		base, err := cached("debian", recipe, func(dir string) error {
			l.say("Building the machine image; this takes a few minutes, once")
			args := []string{"--variant=minbase", "--include=" + imagePackages, imageSuite, dir}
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
		return run(ctx, imageScript, "chroot", dir, "/bin/sh")
	})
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
