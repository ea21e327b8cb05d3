package etcdnode

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/etcdbackup"
	"leadline/lib/reason"
)

// CodeS3Credentials is a secret for the S3 store that is unset, not granted or incomplete.
const CodeS3Credentials reason.Code = "s3-credentials"

// Bucket opens the folder that the option s3-url names. This cluster's snapshots
// are in the one below that is named after its Lineage.
func (n Node) Bucket(ctx context.Context, settings Settings) (etcdbackup.Bucket, error) {
	application := n.Hook.Unit.Application()
	switch {
	case settings.S3.Host == "":
		return etcdbackup.Bucket{}, reason.Blocked(CodeS3Credentials, "option s3-url is not set")
	case settings.S3Credentials == "":
		return etcdbackup.Bucket{}, reason.Blocked(CodeS3Credentials, "option s3-url needs credentials").
			WithFix("juju config %s s3-credentials=secret:ID", application)
	}
	fields, err := n.UserSecret(ctx, settings.S3Credentials)
	if err != nil {
		return etcdbackup.Bucket{}, err
	}
	accessKey, secretKey := strings.TrimSpace(fields["access-key"]), strings.TrimSpace(fields["secret-key"])
	switch {
	case fields == nil:
		return etcdbackup.Bucket{}, reason.Blocked(CodeS3Credentials, "cannot read the secret s3-credentials").
			WithFix("juju grant-secret %s %s", settings.S3Credentials, application)
	case accessKey == "" || secretKey == "":
		return etcdbackup.Bucket{}, reason.Blocked(CodeS3Credentials, "the secret s3-credentials lacks a field").
			WithFix("give it access-key and secret-key")
	}
	return etcdbackup.Open(settings.S3, accessKey, secretKey, n.Proxy)
}

// Copy puts a snapshot in this cluster's folder of the S3 store, and returns its URL.
// That comes with an error too, if only the deletion of older snapshots has failed.
func (n Node) Copy(ctx context.Context, settings Settings, file string) (string, error) {
	bucket, err := n.Bucket(ctx, settings)
	if err != nil {
		return "", err
	}
	lineage, err := n.Lineage()
	if err != nil {
		return "", err
	}
	bucket = bucket.Under(lineage)
	// A listing finds out quickly that the store is down, where an upload would hang.
	there, err := bucket.List(ctx)
	if err != nil {
		return "", err
	}
	name := filepath.Base(file)
	if !slices.ContainsFunc(there, func(entry etcdbackup.Entry) bool { return entry.Name == name }) {
		if err := bucket.Put(ctx, file); err != nil {
			return "", err
		}
	}
	return bucket.URL(name), bucket.Prune(ctx, settings.SnapshotRetention, n.Now())
}
