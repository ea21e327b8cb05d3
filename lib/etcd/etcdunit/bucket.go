package etcdunit

import (
	"context"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdbackup"
)

// CodeS3Credentials is a secret for the S3 store that is unset, not granted or incomplete.
const CodeS3Credentials reason.Code = "s3-credentials"

// Remote returns the S3 store that the options name.
func (n Local) Remote(ctx context.Context, settings Settings) (etcdbackup.Remote, error) {
	application := n.Hook.Unit.Application()
	switch {
	case settings.S3.Host == "":
		return etcdbackup.Remote{}, reason.Blocked(CodeS3Credentials, "option s3-url is not set")
	case settings.S3Credentials == "":
		return etcdbackup.Remote{}, reason.Blocked(CodeS3Credentials, "option s3-url needs credentials").
			WithFix("juju config %s s3-credentials=secret:ID", application)
	}
	fields, err := n.UserSecret(ctx, settings.S3Credentials)
	if err != nil {
		return etcdbackup.Remote{}, err
	}
	accessKey, secretKey := strings.TrimSpace(fields["access-key"]), strings.TrimSpace(fields["secret-key"])
	switch {
	case fields == nil:
		return etcdbackup.Remote{}, reason.Blocked(CodeS3Credentials, "cannot read the secret s3-credentials").
			WithFix("juju grant-secret %s %s", settings.S3Credentials, application)
	case accessKey == "" || secretKey == "":
		return etcdbackup.Remote{}, reason.Blocked(CodeS3Credentials, "the secret s3-credentials lacks a field").
			WithFix("give it access-key and secret-key")
	}
	lineage, err := n.Lineage()
	if err != nil {
		return etcdbackup.Remote{}, err
	}
	return etcdbackup.Remote{At: settings.S3, AccessKey: accessKey, SecretKey: secretKey, Proxy: n.Proxy, Lineage: lineage}, nil
}

// Bucket opens the folder that the option s3-url names. This cluster's snapshots
// are in the one below that is named after its Lineage.
func (n Local) Bucket(ctx context.Context, settings Settings) (etcdbackup.Bucket, error) {
	remote, err := n.Remote(ctx, settings)
	if err != nil {
		return etcdbackup.Bucket{}, err
	}
	return remote.Open()
}

// Copy is etcdbackup.Remote.Copy, to the store that the options name.
func (n Local) Copy(ctx context.Context, settings Settings, file string) (string, error) {
	remote, err := n.Remote(ctx, settings)
	if err != nil {
		return "", err
	}
	return remote.Copy(ctx, file, settings.Retention, n.Now())
}
