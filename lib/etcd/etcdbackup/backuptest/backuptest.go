// Package backuptest writes and reads files in the form of etcd's database, for tests.
package backuptest

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// Write is one revision of a key. An empty value deletes it.
type Write struct {
	Revision   int64
	Key, Value string
}

// Database returns a database file with this history.
func Database(t testing.TB, history ...Write) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, metaErr := tx.CreateBucket([]byte("meta"))
		keys, keysErr := tx.CreateBucket([]byte("key"))
		err := errors.Join(metaErr, keysErr)
		for _, write := range history {
			revision := append(binary.BigEndian.AppendUint64(nil, uint64(write.Revision)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			if write.Value == "" {
				revision = append(revision, 't')
			}
			entry, encodeErr := proto.Marshal(&mvccpb.KeyValue{Key: []byte(write.Key), Value: []byte(write.Value)})
			err = errors.Join(err, encodeErr, keys.Put(revision, entry))
		}
		return err
	})
	err = errors.Join(err, db.Close())
	content, readErr := os.ReadFile(path)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return content
}

// Snapshot returns a Database followed by its sum, as etcd sends it.
func Snapshot(t testing.TB, history ...Write) []byte {
	t.Helper()
	database := Database(t, history...)
	sum := sha256.Sum256(database)
	return append(database, sum[:]...)
}

// History reads a Database or a Snapshot back.
func History(path string) (history []Write, err error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte("key")).ForEach(func(revision, value []byte) error {
			var entry mvccpb.KeyValue
			err := proto.Unmarshal(value, &entry)
			history = append(history, Write{int64(binary.BigEndian.Uint64(revision)), string(entry.Key), string(entry.Value)})
			return err
		})
	})
	return history, err
}
