package localstorage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/machine/host"
)

const (
	// CodeUnmounted is Juju storage for local volumes that is attached and not mounted.
	CodeUnmounted reason.Code = "volume-storage-unmounted"
	// CodeUnused is Juju storage that came after the node's first volume.
	CodeUnused reason.Code = "volume-storage-unused"

	// onStorage is the folder that holds the volumes on Juju storage.
	onStorage = "leadline-volumes"
	// onlyRoot keeps the machine's users out of the volumes, which are open to any pod's.
	onlyRoot fs.FileMode = 0o700
)

// Folder is kube.VolumeFolder on the machine under Root.
//
// With Juju storage it is a link to a folder there. A link hides nothing, as a
// mount would, and while the storage is not mounted it leads nowhere, so no
// volume mounts and none is made, even at a boot that no hook sees.
type Folder struct{ Root string }

func (f Folder) path() string { return filepath.Join(f.Root, kube.VolumeFolder) }

// OnStorage reports whether it is the charm's link.
func (f Folder) OnStorage() bool {
	target, _ := os.Readlink(f.path())
	return filepath.Base(target) == onStorage
}

// Place puts the folder on the storage at location, or with "" on the machine's own disk. It moves no data.
func (f Folder) Place(location string) error {
	if location == "" {
		if _, err := os.Stat(f.path()); errors.Is(err, fs.ErrNotExist) {
			return errors.Join(f.Release(), os.MkdirAll(filepath.Dir(f.path()), disk.Executable), os.MkdirAll(f.path(), onlyRoot))
		}
		return nil
	}
	if mounted, err := f.isMountPoint(location); err != nil {
		return err
	} else if !mounted {
		return reason.Blocked(CodeUnmounted, "the storage of the local volumes is not mounted").WithFix("mount %s", location)
	}
	target := filepath.Join(location, onStorage)
	if err := os.MkdirAll(target, onlyRoot); err != nil {
		return err
	}
	// rmdir refuses a folder that holds anything, a mount point, and an operator's own link.
	if !f.OnStorage() {
		if err := syscall.Rmdir(f.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return reason.Note(CodeUnused, "storage is unused").WithFix("pause, and move what is in %s to it", kube.VolumeFolder).
				WithDetail("It is used once %s is an empty folder (%v). Move the volumes to %s.", kube.VolumeFolder, err, target)
		}
	}
	return disk.Link(f.path(), target)
}

// Release takes away the link to the storage, if there is one.
func (f Folder) Release() error {
	if !f.OnStorage() {
		return nil
	}
	return disk.Remove(f.path())
}

func (f Folder) isMountPoint(location string) (bool, error) {
	points, err := host.Machine{Root: f.Root}.MountPoints()
	if err != nil {
		return false, err
	}
	// The kernel lists real paths.
	resolved, err := filepath.EvalSymlinks(location)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.Contains(points, resolved), err
}

// Volumes returns those that it holds.
func (f Folder) Volumes() (*control.Volumes, error) {
	// The times are read first, so that every volume older than they are is in the list.
	link, linkErr := os.Lstat(f.path())
	folder, folderErr := os.Stat(f.path())
	entries, err := os.ReadDir(f.path())
	if err := errors.Join(linkErr, folderErr, err); err != nil {
		return nil, fmt.Errorf("cannot list the local volumes: %w", err)
	}
	held := &control.Volumes{Changed: folder.ModTime().UTC()}
	if link.ModTime().After(held.Changed) {
		held.Changed = link.ModTime().UTC()
	}
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			held.Folders = append(held.Folders, entry.Name())
		}
	}
	return held, nil
}
