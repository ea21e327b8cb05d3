package etcdbackup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"leadline/lib/base/disk"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcddata"
)

// Kind says why a snapshot was taken. Only Scheduled ones are ever deleted.
type Kind string

// The kinds.
const (
	Scheduled Kind = "scheduled"
	Manual    Kind = "manual"
	// Final is taken by the last member as it is removed.
	Final Kind = "final"
)

const (
	extension = ".db"
	partial   = ".partial-"
	// headroom is what a snapshot must leave free, for etcd's own log.
	headroom = 256 << 20
)

// Entry is a snapshot in a folder or a bucket.
type Entry struct {
	Name  string
	Kind  Kind
	Taken time.Time
	Size  int64
}

func nameOf(kind Kind, taken time.Time) string {
	return string(kind) + "-" + taken.UTC().Format(etcddata.Stamp) + extension
}

// parseName reads a name that nameOf made. Any other file is somebody else's.
func parseName(name string, size int64) (Entry, bool) {
	kind, stamp, _ := strings.Cut(strings.TrimSuffix(name, extension), "-")
	taken, err := time.Parse(etcddata.Stamp, stamp)
	entry := Entry{Name: name, Kind: Kind(kind), Taken: taken, Size: size}
	return entry, err == nil && slices.Contains([]Kind{Scheduled, Manual, Final}, entry.Kind) && name == nameOf(entry.Kind, taken)
}

// inFuture reports whether a clock that was ahead has dated the entry.
func (e Entry) inFuture(now time.Time) bool { return !e.Taken.Before(now.Add(time.Minute)) }

func byAge(a, b Entry) int { return a.Taken.Compare(b.Taken) }

// Only returns the entries of one kind.
func Only(kind Kind, entries []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Kind != kind })
}

// Folder holds snapshots.
type Folder string

// Path returns the path of a snapshot in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// List returns the folder's snapshots, oldest first.
func (f Folder) List() ([]Entry, error) {
	files, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []Entry
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			if entry, ours := parseName(file.Name(), info.Size()); ours {
				entries = append(entries, entry)
			}
		}
	}
	slices.SortStableFunc(entries, byAge)
	return entries, err
}

// Newest returns the last snapshot of a kind, or the zero Entry. It passes over
// any that are dated in the future.
func (f Folder) Newest(kind Kind, now time.Time) (Entry, error) {
	entries, err := f.List()
	for _, entry := range slices.Backward(Only(kind, entries)) {
		if !entry.inFuture(now) {
			return entry, err
		}
	}
	return Entry{}, err
}

// Take saves a member's snapshot, which gets its name only once it is verified.
func (f Folder) Take(ctx context.Context, member etcdadmin.Client, kind Kind, now time.Time) (Snapshot, error) {
	status, err := member.Status(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	for disk.Exists(f.Path(nameOf(kind, now))) {
		now = now.Add(time.Second)
	}
	need := status.Size
	if kind != Final { // After that one etcd stops.
		need += headroom
	}
	return f.receive(nameOf(kind, now), need, func(file *os.File) error { return member.Snapshot(ctx, file) })
}

func (f Folder) receive(name string, need int64, fill func(*os.File) error) (Snapshot, error) {
	if err := f.checkRoom(need); err != nil {
		return Snapshot{}, err
	}
	file, err := os.CreateTemp(string(f), partial)
	if err != nil {
		return Snapshot{}, err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fill(file), file.Sync(), file.Close()); err != nil {
		return Snapshot{}, err
	}
	snapshot, err := Verify(file.Name())
	if err != nil {
		return Snapshot{}, err
	}
	snapshot.Path = f.Path(name)
	return snapshot, os.Rename(file.Name(), snapshot.Path)
}

// Make creates the folder, for root alone.
func (f Folder) Make() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("cannot use %s: %w", f, err)
	}
	return nil
}

func (f Folder) checkRoom(need int64) error {
	if err := f.Make(); err != nil {
		return err
	}
	free, err := f.Free()
	if err == nil && free < need {
		return fmt.Errorf("%s has %s free and needs %s", f, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(need)))
	}
	return err
}

// Prune deletes the scheduled snapshots that are not to be kept, and what a killed
// program left half written. Those dated in the future stay, and take no other's place.
func (f Folder) Prune(keep Retention, now time.Time) error {
	entries, err := f.List()
	for _, entry := range keep.expired(entries, now) {
		err = errors.Join(err, disk.Remove(f.Path(entry.Name)))
	}
	files, _ := os.ReadDir(string(f)) // List has told of a failure.
	for _, file := range files {
		if info, statErr := file.Info(); statErr == nil && strings.HasPrefix(file.Name(), partial) && now.Sub(info.ModTime()) > time.Hour {
			err = errors.Join(err, disk.Remove(f.Path(file.Name())))
		}
	}
	return err
}
