package etcdbackup

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"leadline/lib/juju"
)

// Remote is one cluster's place in an S3 store, with what opens it.
type Remote struct {
	At        Location   `json:"at"`
	AccessKey string     `json:"access-key"`
	SecretKey string     `json:"secret-key"`
	Proxy     juju.Proxy `json:"proxy,omitzero"`
	// Lineage names the cluster's own folder, below At.
	Lineage string `json:"lineage"`
}

// Copy puts a snapshot in the cluster's folder, and returns its URL.
// That comes with an error too, if only the deletion of older snapshots has failed.
func (r Remote) Copy(ctx context.Context, file string, keep Retention, now time.Time) (string, error) {
	bucket, err := r.Open()
	if err != nil {
		return "", err
	}
	bucket.at.Prefix = bucket.key(r.Lineage)
	// A listing finds out quickly that the store is down, where an upload would hang.
	there, err := bucket.List(ctx)
	if err != nil {
		return "", err
	}
	name := filepath.Base(file)
	if !slices.ContainsFunc(there, func(entry Entry) bool { return entry.Name == name }) {
		if err := bucket.Put(ctx, file); err != nil {
			return "", err
		}
	}
	return bucket.URL(name), bucket.Prune(ctx, keep, now)
}
