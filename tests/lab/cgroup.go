package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"leadline/lib/base/disk"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroups are one machine's folders, one in each hierarchy. Were any shared,
// systemd on one machine would miss or end the processes of another.
type cgroups []string

// planCgroups chooses the folders for the machine with this name.
func planCgroups(name string) (cgroups, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, fmt.Errorf("cannot find this process's cgroups: %w", err)
	}
	return cgroupsUnder(cgroupRoot, string(own), name), nil
}

// cgroupsUnder places a machine below the caller's own cgroups, so that the
// caller's limits hold. Version 2 gives no controllers to the children of a
// cgroup that has processes, so there the machine goes below the root.
func cgroupsUnder(root, own, name string) cgroups {
	if disk.Exists(filepath.Join(root, "cgroup.controllers")) {
		return cgroups{filepath.Join(root, name)}
	}
	var dirs cgroups
	for line := range strings.Lines(own) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		hierarchy := filepath.Join(root, strings.TrimPrefix(fields[1], "name="))
		if fields[1] == "" {
			hierarchy = filepath.Join(root, "unified")
		}
		// A container is often shown only its own part of the hierarchy.
		for _, parent := range []string{filepath.Join(hierarchy, fields[2]), hierarchy} {
			if disk.Exists(parent) {
				dirs = append(dirs, filepath.Join(parent, name))
				break
			}
		}
	}
	return dirs
}

func (c cgroups) create() error {
	for _, dir := range c {
		if err := os.MkdirAll(dir, disk.Executable); err != nil {
			return fmt.Errorf("cannot make a cgroup (a container must be privileged): %w", err)
		}
		parent := filepath.Dir(dir)
		if parent == cgroupRoot {
			const controllers = "+cpu +cpuset +memory +pids"
			if err := os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte(controllers), disk.Public); err != nil {
				return fmt.Errorf("cannot give machines the cgroup controllers %s (in a container, first move its processes to a child cgroup): %w", controllers, err)
			}
			continue
		}
		// A version 1 cpuset takes no process until it has processors and memory.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, file), value, disk.Public); err != nil {
					return fmt.Errorf("cannot set up a cgroup: %w", err)
				}
			}
		}
	}
	return nil
}

// tree returns the cgroups and all below them, parents first. They come and go
// while it looks, so one that cannot be read is left out.
func (c cgroups) tree() []string {
	var dirs []string
	for _, root := range c {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}

func processesIn(dir string) []int {
	data, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs")) // a cgroup that has gone has none
	var pids []int
	for field := range strings.FieldsSeq(string(data)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// destroy kills every process in the cgroups and removes them.
func (c cgroups) destroy(ctx context.Context) error {
	return retry(ctx, time.Minute, func(context.Context) error {
		dirs := c.tree()
		for _, dir := range dirs {
			for _, pid := range processesIn(dir) {
				if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
					return fmt.Errorf("cannot end process %d: %w", pid, err)
				}
			}
		}
		for _, dir := range slices.Backward(dirs) {
			if err := disk.Remove(dir); err != nil {
				return fmt.Errorf("cannot remove a cgroup: %w", err)
			}
		}
		return nil
	})
}
