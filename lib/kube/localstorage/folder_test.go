package localstorage

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine returns a Folder, and the location of storage that is mounted on its machine.
func machine(t *testing.T) (Folder, string) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f, location := Folder{Root: root}, filepath.Join(root, "storage")
	must(t, os.Mkdir(location, disk.Executable))
	mount(t, f, location)
	return f, location
}

func mount(t *testing.T, f Folder, location string) {
	must(t, disk.Write(filepath.Join(f.Root, "proc/self/mountinfo"), []byte("36 25 8:17 / "+location+" rw - ext4 /dev/sdb1 rw\n"), disk.Public))
}

func wantCode(t *testing.T, err error, want reason.Code) {
	t.Helper()
	if err == nil || reason.Of(err).Code != want {
		t.Fatalf("got %v, want %s", err, want)
	}
}

func wantData(t *testing.T, f Folder, onStorage bool) {
	t.Helper()
	if held, err := f.Volumes(); err != nil || !slices.Equal(held.Folders, []string{dataFolder}) || f.OnStorage() != onStorage {
		t.Fatalf("it holds %v (%v), on storage: %t", held, err, f.OnStorage())
	}
}

func TestStorageNeverHidesAVolume(t *testing.T) {
	f, location := machine(t)
	must(t, f.Place(""))
	must(t, os.Mkdir(filepath.Join(f.path(), dataFolder), disk.Executable))
	wantCode(t, f.Place(location), CodeUnused)
	wantData(t, f, false)

	must(t, os.Rename(filepath.Join(f.path(), dataFolder), filepath.Join(location, onStorage, dataFolder)))
	must(t, f.Place(location))
	wantData(t, f, true)
}

func TestNoFolderCanBeMadeWhileTheStorageIsNotMounted(t *testing.T) {
	f, location := machine(t)
	must(t, f.Place(location))
	must(t, os.Mkdir(filepath.Join(f.path(), dataFolder), disk.Executable))

	must(t, os.Rename(filepath.Join(location, onStorage), filepath.Join(f.Root, "unmounted")))
	mount(t, f, "/")
	wantCode(t, f.Place(location), CodeUnmounted)
	if os.MkdirAll(filepath.Join(f.path(), dataFolder), disk.Executable) == nil {
		t.Fatal("kubelet could make an empty folder")
	}

	must(t, os.Rename(filepath.Join(f.Root, "unmounted"), filepath.Join(location, onStorage)))
	mount(t, f, location)
	must(t, f.Place(location))
	wantData(t, f, true)
}

func TestAUnitWithoutStorageClearsALinkThatLeadsNowhere(t *testing.T) {
	f, location := machine(t)
	must(t, f.Place(location))
	must(t, os.RemoveAll(location))
	must(t, f.Place(""))
	if held, err := f.Volumes(); err != nil || len(held.Folders) > 0 || f.OnStorage() {
		t.Errorf("it holds %v (%v), on storage: %t", held, err, f.OnStorage())
	}
}
