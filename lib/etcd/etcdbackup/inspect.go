// Package etcdbackup takes, checks and keeps etcd's snapshots, in a folder and
// in an S3-compatible store.
package etcdbackup

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"leadline/lib/etcd/etcdadmin"
)

// LineageKey is the key under which a cluster keeps its own name, so that each
// of its snapshots says whose it is.
const LineageKey = "/leadline/etcd/lineage"

// MasterMarks returns the beginnings of keys that only a Leadline master's Kubernetes has.
func MasterMarks() []string {
	return []string{etcdadmin.KubernetesPrefix + "leadline-identity", etcdadmin.KubernetesPrefix + "namespaces/leadline-enrolment"}
}

// Contents is what a database holds.
type Contents struct {
	Revision int64
	Keys     int
	// Lineage is empty for a cluster that this charm never ran.
	Lineage string
}

// Snapshot is a file that has passed every check.
type Snapshot struct {
	Contents
	Path string
	Size int64
	// SHA256 is that of the whole file, as sha256sum prints it.
	SHA256 string
}

// Verify checks the sum that etcd appends to a snapshot, and reads all of it.
func Verify(path string) (Snapshot, error) {
	const sector = 512
	info, err := os.Stat(path)
	if err != nil {
		return Snapshot{}, fmt.Errorf("cannot read the snapshot: %w", err)
	}
	if !info.Mode().IsRegular() {
		return Snapshot{}, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return Snapshot{}, fmt.Errorf("cannot read the snapshot: %w", err)
	}
	defer file.Close()
	if !isDatabase(file) {
		return Snapshot{}, fmt.Errorf("%s is not an etcd snapshot; unpack it first if it is an archive", path)
	}
	hash, trailer := sha256.New(), make([]byte, sha256.Size)
	_, bodyErr := io.CopyN(hash, file, info.Size()-sha256.Size)
	_, trailerErr := io.ReadFull(file, trailer)
	if err := cmp.Or(bodyErr, trailerErr); err != nil {
		return Snapshot{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	if info.Size()%sector != sha256.Size || !bytes.Equal(hash.Sum(nil), trailer) {
		return Snapshot{}, fmt.Errorf("%s is cut short or damaged: it does not end with its own sum", path)
	}
	hash.Write(trailer)
	contents, err := Inspect(path)
	return Snapshot{Contents: contents, Path: path, Size: info.Size(), SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

func isDatabase(file io.ReaderAt) bool {
	const magic, offset, header = 0xED0CDAED, 16, 64
	head := make([]byte, header)
	_, err := file.ReadAt(head, 0)
	return err == nil && binary.LittleEndian.Uint32(head[offset:]) == magic
}

// Inspect reads a database file that no etcd has open.
func Inspect(path string) (contents Contents, err error) {
	// bbolt maps the file, and trusts the page numbers in it.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%s is damaged: %v", path, failure)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return contents, fmt.Errorf("cannot open %s: %w", path, err)
	}
	defer db.Close()
	if err := db.View(contents.read); err != nil {
		return Contents{}, fmt.Errorf("%s is not etcd's database: %w", path, err)
	}
	return contents, nil
}

// read goes through the history, whose keys are a revision, "_", a number
// within it, and "t" for a deletion.
func (c *Contents) read(tx *bbolt.Tx) error {
	const revisionSize = 8 + 1 + 8
	history := tx.Bucket([]byte("key"))
	if history == nil || tx.Bucket([]byte("meta")) == nil {
		return errors.New("it has no keys")
	}
	live := map[string]bool{}
	err := history.ForEach(func(revision, value []byte) error {
		var entry mvccpb.KeyValue
		if len(revision) < revisionSize || proto.Unmarshal(value, &entry) != nil {
			return errors.New("an entry does not decode")
		}
		c.Revision = int64(binary.BigEndian.Uint64(revision))
		if live[string(entry.Key)] = true; len(revision) > revisionSize {
			delete(live, string(entry.Key))
		}
		if string(entry.Key) == LineageKey {
			c.Lineage = string(entry.Value)
		}
		return nil
	})
	c.Keys = len(live)
	return err
}
