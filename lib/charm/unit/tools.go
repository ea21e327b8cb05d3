package unit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"leadline/lib/base/disk"
	"leadline/lib/base/repair"
)

const (
	toolFolder = "/usr/local/bin"
	toolHeader = "#!/bin/sh\n# Written by Leadline, and removed with its unit.\n"
)

// InstallTool puts a program on root's PATH, with defaults for its environment.
// A file of that name that is not Leadline's is left alone.
func (u *Unit) InstallTool(program string, defaults map[string]string) error {
	path := u.ToolPath(filepath.Base(program))
	script := []byte(toolHeader)
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		script = fmt.Appendf(script, "export %[1]s=\"${%[1]s:-%[2]s}\"\n", name, defaults[name])
	}
	script = fmt.Appendf(script, "exec %s \"$@\"\n", program)
	if have, small := readSmall(path); disk.Exists(path) && readTool(path) == nil && (!small || !repair.Mangled(have, script)) {
		return nil
	}
	u.Own(path)
	return disk.Write(path, script, disk.Executable)
}

// ToolPath returns where InstallTool puts a program of this name.
func (u *Unit) ToolPath(name string) string { return u.Paths.Host(toolFolder, name) }

// RemoveTool undoes InstallTool.
func (u *Unit) RemoveTool(name string) error {
	if readTool(u.ToolPath(name)) == nil {
		return nil
	}
	return disk.Remove(u.ToolPath(name))
}

// readSmall reads a regular file that is short enough to be a script of ours.
func readSmall(path string) (content []byte, small bool) {
	const largest = 4 << 10
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return nil, false
	}
	content, err := os.ReadFile(path)
	return content, err == nil
}

// readTool returns a script of InstallTool's, and nil for any other file.
func readTool(path string) []byte {
	script, _ := readSmall(path)
	if !bytes.HasPrefix(script, []byte(toolHeader)) {
		return nil
	}
	return script
}

// removeTools deletes the unit's scripts, and Pebble's once Pebble is gone.
func (u *Unit) removeTools() error {
	paths, err := filepath.Glob(u.Paths.Host(toolFolder, "*"))
	for _, path := range paths {
		script := readTool(path)
		if bytes.Contains(script, []byte("exec "+u.Paths.State()+"/")) ||
			bytes.Contains(script, []byte("exec "+u.pebble())) && !disk.Exists(u.pebble()) {
			err = errors.Join(err, disk.Remove(path))
		}
	}
	return err
}

func (u *Unit) pebble() string { return u.Paths.Shared("bin", "pebble") }
