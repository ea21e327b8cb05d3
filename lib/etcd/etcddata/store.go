// Package etcddata keeps a member's data on disk. Data is only ever renamed,
// together with the record of whose it is, so a killed hook loses nothing.
package etcddata

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/juju"
)

const (
	privateFolder = 0o700
	originFile    = "origin.json"
	dataFolder    = "data"
	// Stamp is the form of the times in file names. It sorts by age.
	Stamp = "20060102T150405Z"
)

// Origin says whose some data is.
type Origin struct {
	Unit       juju.UnitName        `json:"unit"`
	ModelUUID  string               `json:"model-uuid"`
	Generation etcdpeers.Generation `json:"generation"`
	// Founding is set until the first member of a new cluster has made its data.
	Founding bool `json:"founding,omitempty"`
	// Initial is etcd's --initial-cluster.
	Initial string `json:"initial"`
	// Member is 0 until the founder of a generation has first answered.
	Member etcdadmin.ID `json:"member,omitempty"`
	// Since is the index of a member list that lists Member.
	Since uint64 `json:"since,omitempty"`
	// Written is set once etcd has made its files.
	Written bool `json:"written,omitempty"`
	// Rebuilt is set for a survivor's data, which replaces only that of members without quorum.
	Rebuilt bool `json:"rebuilt,omitempty"`
	// Defies is a rebuild for which the data was not given up.
	Defies etcdpeers.Generation `json:"defies,omitzero"`
}

// Store is the folder that holds a member's data, earlier data and snapshots.
type Store struct{ Dir string }

func (s Store) current() string  { return filepath.Join(s.Dir, "current") }
func (s Store) incoming() string { return filepath.Join(s.Dir, "incoming") }

// DataDir returns etcd's --data-dir.
func (s Store) DataDir() string { return filepath.Join(s.current(), dataFolder) }

// Aside returns the folder of earlier data.
func (s Store) Aside() string { return filepath.Join(s.Dir, "aside") }

// ListAside returns the names of the earlier data, oldest first.
func (s Store) ListAside() ([]string, error) {
	folders, err := os.ReadDir(s.Aside())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(folders))
	for i, folder := range folders {
		names[i] = folder.Name()
	}
	return names, err
}

// Snapshots returns the folder of snapshots.
func (s Store) Snapshots() string { return filepath.Join(s.Dir, "snapshots") }

// Database returns the database file of the data that was put aside under a
// name, or of the current data for "".
func (s Store) Database(aside string) string {
	folder := s.current()
	if aside != "" {
		folder = filepath.Join(s.Aside(), filepath.Base(aside))
	}
	return databaseIn(filepath.Join(folder, dataFolder))
}

func databaseIn(dataDir string) string { return filepath.Join(dataDir, "member", "snap", "db") }

// Written reports whether etcd has made its log.
func (s Store) Written() bool { return disk.Exists(filepath.Join(s.DataDir(), "member", "wal")) }

// Occupied reports whether there is current data, whosever it is.
func (s Store) Occupied() bool { return disk.Exists(s.current()) }

// Origin returns whose the current data is, and false if the record is missing or damaged.
func (s Store) Origin() (Origin, bool, error) {
	return stored.Recall[Origin](filepath.Join(s.current(), originFile))
}

// StagedOrigin is Origin for the data that waits to replace the current.
func (s Store) StagedOrigin() (Origin, bool, error) {
	return stored.Recall[Origin](filepath.Join(s.incoming(), originFile))
}

// SetOrigin records whose the current data is.
func (s Store) SetOrigin(origin Origin) error {
	if err := os.MkdirAll(s.current(), privateFolder); err != nil {
		return err
	}
	return stored.Save(filepath.Join(s.current(), originFile), origin)
}

// PutAside moves the current data out of the way, and returns where to, or ""
// if etcd had written none. etcd must not be running.
func (s Store) PutAside(now time.Time) (string, error) {
	if !disk.Exists(s.DataDir()) {
		return "", os.RemoveAll(s.current())
	}
	if err := os.MkdirAll(s.Aside(), privateFolder); err != nil {
		return "", err
	}
	name := filepath.Join(s.Aside(), now.UTC().Format(Stamp))
	target := name
	for n := 2; disk.Exists(target); n++ {
		target = fmt.Sprintf("%s-%d", name, n)
	}
	return target, s.rename(s.current(), target)
}

// Stage has fill make a data folder, which then waits to replace the current
// one. If fill fails, nothing has changed.
func (s Store) Stage(origin Origin, fill func(dataDir string) error) error {
	partial := s.incoming() + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, privateFolder)); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := fill(filepath.Join(partial, dataFolder)); err != nil {
		return err
	}
	if err := errors.Join(stored.Save(filepath.Join(partial, originFile), origin), os.RemoveAll(s.incoming())); err != nil {
		return err
	}
	return s.rename(partial, s.incoming())
}

// Staged reports whether data waits to replace the current.
func (s Store) Staged() bool { return disk.Exists(s.incoming()) }

// Unstage drops the staged data, which is only ever a copy.
func (s Store) Unstage() error { return os.RemoveAll(s.incoming()) }

// Adopt makes the staged data current, once the old has been put aside.
func (s Store) Adopt() error { return s.rename(s.incoming(), s.current()) }

func (s Store) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return fmt.Errorf("cannot move etcd's data: %w", err)
	}
	dir, err := os.Open(s.Dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ShareWithEtcd gives a file to the user that etcd runs as, which is the owner of its data.
func (s Store) ShareWithEtcd(path string) error {
	var data, file unix.Stat_t
	if errors.Join(unix.Stat(s.DataDir(), &data), unix.Stat(path, &file)) != nil || data.Uid == file.Uid {
		return nil //nolint:nilerr // With no data yet, etcd's start does it.
	}
	return os.Lchown(path, int(data.Uid), int(data.Gid))
}
