package etcddata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/authpb"
	"google.golang.org/protobuf/proto"

	"leadline/lib/base/disk"
	"leadline/lib/etcd/etcdadmin"
)

// replaceUsers makes these the only users of a database that no etcd has open, and enables
// authentication. Through etcd's API it could be done only once the old users were being served.
func replaceUsers(database string, users etcdadmin.Users) error {
	db, err := bbolt.Open(database, disk.Private, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return fmt.Errorf("cannot open %s: %w", database, err)
	}
	accounts := map[string]proto.Message{}
	for name, role := range users {
		account := &authpb.User{Name: []byte(name), Options: &authpb.UserAddOptions{NoPassword: true}}
		if role != etcdadmin.NoRole {
			account.Roles = []string{string(role)}
		}
		accounts[name] = account
	}
	guest := &authpb.Role{Name: []byte(etcdadmin.Guest), KeyPermission: etcdadmin.GuestPermissions()}
	err = db.Update(func(tx *bbolt.Tx) error {
		settings, err := tx.CreateBucketIfNotExists([]byte("auth"))
		if err != nil {
			return err
		}
		return errors.Join(
			settings.Put([]byte("authEnabled"), []byte{1}),
			settings.Put([]byte("authRevision"), binary.BigEndian.AppendUint64(nil, 1)),
			refill(tx, "authUsers", accounts),
			refill(tx, "authRoles", map[string]proto.Message{string(etcdadmin.Guest): guest}))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("cannot set the users in %s: %w", database, err)
	}
	return nil
}

func refill(tx *bbolt.Tx, name string, entries map[string]proto.Message) error {
	if tx.Bucket([]byte(name)) != nil {
		if err := tx.DeleteBucket([]byte(name)); err != nil {
			return err
		}
	}
	bucket, err := tx.CreateBucket([]byte(name))
	if err != nil {
		return err
	}
	for key, entry := range entries {
		value, err := proto.Marshal(entry)
		if err != nil {
			return err
		}
		if err := bucket.Put([]byte(key), value); err != nil {
			return err
		}
	}
	return nil
}
