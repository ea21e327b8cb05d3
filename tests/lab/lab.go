// Package lab runs a real Juju controller and its machines on one offline
// Linux host, and causes the faults that the charms must diagnose.
//
// A machine is a systemd-nspawn container with its own network namespace, or qemu. All
// are plugged into one bridge, the switch, in a namespace with no route out.
package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// Lab is a handle on the host's one lab. Everything that it knows is on disk,
// outside any checkout, so each process and each clone sees the same lab.
type Lab struct {
	build    string
	dir      string
	progress io.Writer
}

// Open returns the lab, running or not. build is the folder that make fills;
// slow steps are announced on progress.
func Open(build string, progress io.Writer) (*Lab, error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, errors.New("cannot run the lab: it needs root on Linux, to make namespaces, mounts and cgroups")
	}
	build, err := filepath.Abs(build)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(cmp.Or(os.Getenv("LEADLINE_LAB_DIR"), "/var/lib"))
	if err != nil {
		return nil, err
	}
	if err := withholdInheritedFiles(); err != nil {
		return nil, err
	}
	return &Lab{build: build, dir: filepath.Join(dir, "leadline-lab"), progress: progress}, nil
}

// withholdInheritedFiles keeps the caller's locks and pipes from the machines,
// which outlive the caller and would hold them open.
func withholdInheritedFiles() error {
	files, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("cannot list open files: %w", err)
	}
	for _, file := range files {
		if fd, err := strconv.Atoi(file.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return nil
}

// Built returns the path of something in the build folder.
func (l *Lab) Built(elem ...string) string {
	return filepath.Join(l.build, filepath.Join(elem...))
}

func (l *Lab) path(elem ...string) string {
	return filepath.Join(l.dir, filepath.Join(elem...))
}

func (l *Lab) say(format string, args ...any) {
	fmt.Fprintf(l.progress, format+"\n", args...)
}
