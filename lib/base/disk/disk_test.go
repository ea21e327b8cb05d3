package disk_test

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"leadline/lib/base/disk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	return info
}

func TestWriteTouchesOnlyWhatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "file")
	check(t, disk.Write(path, []byte("one"), disk.Public))
	for _, step := range []struct {
		content   string
		mode      fs.FileMode
		rewritten bool
	}{{"one", disk.Public, false}, {"two", disk.Public, true}, {"two", disk.Private, true}, {"", disk.Private, true}, {"", disk.Private, false}} {
		before := stat(t, path)
		check(t, disk.Write(path, []byte(step.content), step.mode))
		content, err := os.ReadFile(path)
		check(t, err)
		if after := stat(t, path); string(content) != step.content || after.Mode() != step.mode || os.SameFile(before, after) == step.rewritten {
			t.Errorf("%+v: got %q with mode %v, same file: %t", step, content, after.Mode(), os.SameFile(before, after))
		}
	}
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v (%v)", entries, err)
	}
}

func TestReaderKeepsTheOldContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	check(t, disk.Write(path, []byte("old"), disk.Public))
	reader, err := os.Open(path)
	check(t, err)
	defer reader.Close()
	check(t, disk.Write(path, []byte("new"), disk.Public))
	if got, err := io.ReadAll(reader); string(got) != "old" {
		t.Errorf("got %q (%v)", got, err)
	}
}

func TestFailedWriteNamesItsPath(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, disk.Write(file, nil, disk.Public))
	if err := disk.Write(file+"/below", nil, disk.Public); err == nil || !strings.HasPrefix(err.Error(), "cannot write "+file+"/below") {
		t.Errorf("got %v", err)
	}
}

func TestCopyMakesAProgram(t *testing.T) {
	dir := t.TempDir()
	check(t, disk.Write(dir+"/source", []byte("code"), disk.Private))
	check(t, disk.Copy(dir+"/bin/copy", dir+"/source"))
	if !disk.Holds(dir+"/bin/copy", []byte("code"), disk.Executable) {
		t.Error("the copy differs, or cannot be run")
	}
}

func TestCopyTakesLittleMemoryAndTouchesOnlyWhatDiffers(t *testing.T) {
	const size = 8 << 20
	source, copied := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "copy")
	check(t, disk.Write(copied, nil, disk.Executable))
	for _, step := range []struct {
		fill      string
		rewritten bool
	}{{"a", true}, {"a", false}, {"b", true}} {
		program := []byte(strings.Repeat(step.fill, size))
		check(t, disk.Write(source, program, disk.Executable))
		old := stat(t, copied)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check(t, disk.Copy(copied, source))
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; took > size/8 {
			t.Errorf("%+v: took %d bytes", step, took)
		}
		if same := os.SameFile(old, stat(t, copied)); same == step.rewritten || !disk.Holds(copied, program, disk.Executable) {
			t.Errorf("%+v: the copy differs, or is the same file: %t", step, same)
		}
	}
}

func TestLinkAndRemove(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "current")
	check(t, disk.Link(path, "one"))
	before := stat(t, path)
	check(t, disk.Link(path, "one"))
	if !os.SameFile(before, stat(t, path)) {
		t.Error("a link that was right was made again")
	}
	check(t, disk.Link(path, "two"))
	if target, err := os.Readlink(path); target != "two" || !disk.Exists(path) {
		t.Errorf("got %q (%v)", target, err)
	}
	check(t, disk.Remove(path))
	check(t, disk.Remove(path))
	if disk.Exists(path) {
		t.Error("the link stays")
	}
}
