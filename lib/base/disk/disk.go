// Package disk writes files so that a crash leaves the old content or the new,
// and so that content which is already right is not written at all.
package disk

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// Modes for the files that the charms write.
const (
	Private    fs.FileMode = 0o600
	Public     fs.FileMode = 0o644
	Executable fs.FileMode = 0o755
)

// Write makes path hold data with the given mode, creating its folder.
func Write(path string, data []byte, mode fs.FileMode) error {
	if Holds(path, data, mode) {
		return nil
	}
	return write(path, bytes.NewReader(data), mode)
}

func write(path string, content io.Reader, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, Executable); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if err := replace(path, content, mode); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return syncDir(dir)
}

// replace is not renameio.WriteFile, which would keep the old file's mode.
func replace(path string, content io.Reader, mode fs.FileMode) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return errors.Join(err, file.Cleanup())
}

// Copy makes path a copy of the program at source. It holds neither in memory: the agent copies its own, which is many times its heap.
func Copy(path, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := os.Stat(path); err == nil && info.Mode().Perm() == Executable {
		if have := sum(path); have != nil && bytes.Equal(have, sum(source)) {
			return nil
		}
	}
	return write(path, file, Executable)
}

// sum returns nil for a file that cannot be read.
func sum(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

// Place makes path the program at source, as a real file: a symbolic link would dangle in a pod that mounts its folder.
func Place(path, source string) error {
	// A name that an earlier link has left, or that a rename to the same file leaves, is cleared away.
	link := filepath.Join(filepath.Dir(path), ".leadline-link-"+filepath.Base(path))
	if errors.Join(os.MkdirAll(filepath.Dir(path), Executable), Remove(link)) == nil && os.Link(source, link) == nil {
		return errors.Join(os.Rename(link, path), Remove(link))
	}
	return PlaceCopy(path, source)
}

// PlaceCopy is Place without a hard link, which the kernel records as a change of the source.
func PlaceCopy(path, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if err := Copy(path, source); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, info.ModTime())
}

// Placed reports whether path is as Place left it.
func Placed(path, source string) bool {
	have, haveErr := os.Lstat(path)
	want, wantErr := os.Lstat(source)
	return haveErr == nil && wantErr == nil && have.Size() == want.Size() && have.Mode() == want.Mode() && have.ModTime().Equal(want.ModTime())
}

// Holds reports whether path already has this content and mode.
func Holds(path string, data []byte, mode fs.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm() != mode || info.Size() != int64(len(data)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, data)
}

// Link makes path a symbolic link to target.
func Link(path, target string) error {
	if old, err := os.Readlink(path); err == nil && old == target {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, Executable); err != nil {
		return fmt.Errorf("cannot link %s: %w", path, err)
	}
	if err := renameio.Symlink(target, path); err != nil {
		return fmt.Errorf("cannot link %s: %w", path, err)
	}
	return syncDir(dir)
}

// Exists reports whether anything is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Remove deletes the file at path, if there is one.
func Remove(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// syncDir makes a rename outlive a loss of power.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
