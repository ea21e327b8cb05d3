package main

import (
	"cmp"
	"context"
	"path"
	"time"

	"leadline/lib/etcdbackup"
	"leadline/lib/etcdnode"
	"leadline/lib/reason"
)

const (
	// CodeSnapshotFailed is a scheduled snapshot that could not be saved.
	CodeSnapshotFailed reason.Code = "snapshot-failed"
	// CodeCopyFailed is a scheduled snapshot that did not reach the S3 store.
	CodeCopyFailed reason.Code = "snapshot-not-copied"
)

// retryAfter is the pause after a snapshot or its copy has failed.
const retryAfter = time.Minute

// keepSnapshots saves one on every member when it is due, since any machine may
// be the one that is lost. Only etcd's leader copies its own to the S3 store.
func (m *member) keepSnapshots(ctx context.Context) error {
	if err := m.signData(ctx); err != nil || m.settings.SnapshotInterval == 0 {
		return err
	}
	folder := etcdbackup.Folder(m.store.Snapshots())
	newest, err := m.takeIfDue(ctx, folder)
	if err != nil {
		m.WakeAt(m.Now().Add(retryAfter))
		return reason.Note(CodeSnapshotFailed, "no scheduled snapshot: %v", err).WithDetail("%v", err)
	}
	m.WakeAt(newest.Taken.Add(m.settings.SnapshotInterval))

	at := m.settings.S3
	target := path.Join(at.Host, at.Bucket, at.Prefix, newest.Name)
	if at.Host == "" || m.status.Leader != m.status.ID || m.memory.Copied == target {
		return nil
	}
	url, err := m.Copy(ctx, m.settings, folder.Path(newest.Name))
	switch {
	case err == nil:
		m.memory.Copied = target
		return m.Remember(m.memory)
	case hasCode(err, etcdnode.CodeS3Credentials):
		return err
	case url != "":
		m.WakeAt(m.Now().Add(retryAfter))
		return reason.Note(CodeCopyFailed, "old snapshots cannot be deleted from %v", err).WithDetail("%v", err)
	case etcdbackup.Refused(err):
		return reason.Blocked(CodeCopyFailed, "snapshots are refused by %v", err).WithFix("check s3-url and s3-credentials").WithDetail("%v", err)
	default:
		m.WakeAt(m.Now().Add(retryAfter))
		return reason.Note(CodeCopyFailed, "snapshot not copied: %v", err).WithDetail("%v", err)
	}
}

// signData has the data say whose it is, so that restore knows another cluster's snapshot.
func (m *member) signData(ctx context.Context) error {
	lineage, err := m.Lineage()
	if err != nil {
		return err
	}
	if signed, err := m.local.Get(ctx, etcdbackup.LineageKey); err != nil || signed == lineage {
		return err
	}
	return m.local.Put(ctx, etcdbackup.LineageKey, lineage)
}

func (m *member) takeIfDue(ctx context.Context, folder etcdbackup.Folder) (etcdbackup.Entry, error) {
	newest, err := folder.Newest(etcdbackup.Scheduled, m.Now())
	if err == nil && !m.Now().Before(newest.Taken.Add(m.settings.SnapshotInterval)) {
		if _, err = folder.Take(ctx, m.local, etcdbackup.Scheduled, m.Now()); err == nil {
			newest, err = folder.Newest(etcdbackup.Scheduled, m.Now())
		}
	}
	// Also after a failure, which may be for lack of the room that this makes.
	return newest, cmp.Or(err, folder.Prune(m.settings.SnapshotRetention, m.Now()))
}
