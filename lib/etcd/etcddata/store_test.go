package etcddata

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"leadline/lib/base/disk"
)

func TestDataIsSwappedWholeAndKept(t *testing.T) {
	store, now := Store{Dir: t.TempDir()}, time.Now()
	for _, content := range []string{"first", "second", "third"} {
		err := store.Stage(Origin{Initial: content}, func(dataDir string) error {
			return disk.Write(filepath.Join(dataDir, "member", "snap", "db"), []byte(content), disk.Private)
		})
		_, asideErr := store.PutAside(now)
		if err := errors.Join(err, asideErr, store.Adopt()); err != nil {
			t.Fatal(err)
		}
	}
	if err := store.Stage(Origin{}, func(string) error { return os.ErrInvalid }); err == nil || store.Staged() {
		t.Errorf("a failure gave %v, and left data staged: %t", err, store.Staged())
	}

	names, err := store.ListAside()
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, name := range append(names, "") {
		content, _ := os.ReadFile(store.Database(name))
		got += string(content) + " "
	}
	if origin, _, _ := store.Origin(); got != "first second third " || origin.Initial != "third" {
		t.Errorf("got %q, of origin %+v", got, origin)
	}
}
