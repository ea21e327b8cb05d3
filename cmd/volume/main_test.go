package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCreateAndDelete(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pvc-1")
	if err := run([]string{"-p", path, "-s", "1024", "-m", "Filesystem", "-a", "create"}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o777 {
		t.Fatalf("got %v (%v), want a folder for anyone", info, err)
	}
	for _, refused := range [][]string{{"-p", "pvc-1", "-a", "delete"}, {"-p", path}, {"-p", path, "-m", "Block", "-a", "create"}} {
		if run(refused) == nil {
			t.Errorf("%q was accepted", refused)
		}
	}
	if err := run([]string{"-p", path, "-a", "delete"}); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("the folder is still there: %v", err)
	}
}
