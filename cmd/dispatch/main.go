// Command dispatch is what Juju first runs of a new or refreshed charm. It puts
// the charm's packed program in its own place and runs it, so later hooks start at once.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

func main() {
	fmt.Fprintln(os.Stderr, "cannot start the charm:", becomeHook())
	os.Exit(1)
}

// becomeHook returns only if it fails.
func becomeHook() error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	hook, err := disk.ReadCompressed(filepath.Join(filepath.Dir(path), layout.PackedProgram))
	if err != nil {
		return err
	}
	if disk.Write(path, hook, disk.Executable) != nil {
		// A full disk is for the hook to report, and no hook error.
		if path, err = inMemory(hook); err != nil {
			return err
		}
	}
	return unix.Exec(path, os.Args, os.Environ())
}

// inMemory returns a path that holds the program until this process runs it.
func inMemory(program []byte) (string, error) {
	fd, err := unix.MemfdCreate("dispatch", unix.MFD_CLOEXEC)
	if err != nil {
		return "", err
	}
	path := fmt.Sprintf("/proc/self/fd/%d", fd)
	return path, os.WriteFile(path, program, disk.Executable)
}
