package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

// asDispatch in the environment makes the test's own program the command.
const asDispatch = "AS_DISPATCH"

func TestMain(m *testing.M) {
	if os.Getenv(asDispatch) != "" {
		main()
	}
	m.Run()
}

func must[T any](t *testing.T, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// charm returns the path of a dispatch of this name, beside a packed program.
func charm(t *testing.T, name string, program []byte) string {
	t.Helper()
	dir := t.TempDir()
	short, path := filepath.Join(dir, "dispatch"), filepath.Join(dir, name)
	for _, err := range []error{
		disk.Write(filepath.Join(dir, layout.PackedProgram), program, disk.Public),
		disk.Copy(short, must(t, os.Executable)),
		os.Rename(short, path),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func run(t *testing.T, dispatch string) (string, error) {
	t.Helper()
	hook := exec.CommandContext(t.Context(), dispatch, "-c", "echo $JUJU_DISPATCH_PATH")
	hook.Env = []string{asDispatch + "=1", "JUJU_DISPATCH_PATH=hooks/install"}
	output, err := hook.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func TestDispatchBecomesTheProgram(t *testing.T) {
	shell := must(t, func() ([]byte, error) { return os.ReadFile("/bin/sh") })
	program := must(t, func() ([]byte, error) { return disk.Compress(shell) })
	// Nothing can take the place of a name that leaves no room for a temporary one, as nothing can on a full disk.
	for name, replaced := range map[string]bool{"dispatch": true, strings.Repeat("d", 255): false} {
		dispatch := charm(t, name, program)
		for range 2 {
			if said, err := run(t, dispatch); err != nil || said != "hooks/install" {
				t.Errorf("the hook says %q: %v", said, err)
			}
		}
		if disk.Holds(dispatch, shell, disk.Executable) != replaced {
			t.Errorf("%.10s replaced: want %t", name, replaced)
		}
	}
}

func TestADamagedProgramIsNamed(t *testing.T) {
	if said, err := run(t, charm(t, "dispatch", []byte("no zstd"))); err == nil || !strings.Contains(said, "cannot unpack") || !strings.Contains(said, layout.PackedProgram) {
		t.Errorf("dispatch says %q: %v", said, err)
	}
}
