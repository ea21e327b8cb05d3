package etcdschedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
)

const (
	// CodeSnapshotFailed is a scheduled snapshot that could not be saved.
	CodeSnapshotFailed reason.Code = "snapshot-failed"
	// CodeCopyFailed is a scheduled snapshot that did not reach the S3 store.
	CodeCopyFailed reason.Code = "snapshot-not-copied"
	// CodeThinned is a disk too small for the snapshots that the options would keep.
	CodeThinned reason.Code = "snapshots-thinned"
)

// RetryAfter is the pause after a snapshot or its copy has failed.
const RetryAfter = time.Minute

// Keeper carries out one unit's Schedule.
type Keeper struct {
	Files
	Dial etcdadmin.Dialer
	Now  func() time.Time
	// Free returns the bytes that are left on a folder's disk.
	Free func(etcdbackup.Folder) (int64, error)

	last Outcome
	// copied is the schedule's sum and the name of the last snapshot that reached the S3 store.
	copied string
	// thinned is when snapshots last had to make room.
	thinned time.Time
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	loop.Repeat(ctx, func() time.Duration {
		if err := k.Round(ctx); err != nil {
			slog.Warn("cannot keep the snapshots", "error", err)
			return loop.Calm
		}
		return loop.Busy
	})
}

// Round makes room for etcd, and takes and copies a snapshot if one is due.
func (k *Keeper) Round(ctx context.Context) error {
	schedule, found, err := k.Schedule()
	// Storage that is not mounted has no data, and what is under it is no place for snapshots.
	if err != nil || !found || !schedule.store().Written() {
		return err
	}
	folder, now := etcdbackup.Folder(schedule.store().Snapshots()), k.Now()
	if _, err = k.yield(folder, etcdbackup.Reserve(databaseSize(schedule))); errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	// A wait longer than the interval is one that the clock was set back from.
	if wait := k.last.Next.Sub(now); k.last.Of != schedule.Sum() || wait <= 0 || wait > schedule.Interval+RetryAfter {
		k.last = k.attempt(ctx, schedule, folder)
	}
	outcome := k.last
	if outcome.Cause == nil && !k.thinned.IsZero() && now.Sub(k.thinned) <= 2*schedule.Interval {
		outcome.Cause = reason.Note(CodeThinned, "old snapshots gave way to etcd").WithFix("add disk space")
	}
	return errors.Join(err, stored.Save(k.outcome(), outcome))
}

func databaseSize(schedule Schedule) int64 {
	info, err := os.Stat(schedule.store().Database(""))
	if err != nil {
		return 0
	}
	return info.Size()
}

// yield returns what is free once the snapshots have made way for a reserve.
func (k *Keeper) yield(folder etcdbackup.Folder, reserve int64) (int64, error) {
	free, err := k.Free(folder)
	if err != nil {
		return 0, err
	}
	deleted, free, err := folder.Yield(free, reserve, k.Now())
	if deleted > 0 {
		k.thinned = k.Now()
		slog.Warn("deleted scheduled snapshots, to leave etcd its space", "count", deleted)
	}
	return free, err
}

// attempt saves a snapshot on every member, since any machine may be the one that is lost.
// Only etcd's leader copies its own to the S3 store.
func (k *Keeper) attempt(ctx context.Context, schedule Schedule, folder etcdbackup.Folder) Outcome {
	later := Outcome{Of: schedule.Sum(), Next: k.Now().Add(loop.Calm)}
	member, err := k.Dial(schedule.URL, schedule.TLS)
	if err != nil {
		return later
	}
	defer member.Close()
	status, err := member.Status(ctx)
	if err != nil {
		return later // The unit's status tells of a member that does not run.
	}
	newest, err := k.takeIfDue(ctx, member, status.Size, schedule.Interval, folder)
	outcome := Outcome{Of: schedule.Sum(), Next: newest.Taken.Add(schedule.Interval)}
	// Also after a failure, which may be for lack of the room that this makes.
	if err := cmp.Or(err, folder.Prune(schedule.Retention, k.Now())); err != nil {
		outcome.Cause = reason.Note(CodeSnapshotFailed, "no scheduled snapshot: %v", err).WithDetail("%v", err)
	} else if schedule.Remote.At.Host != "" && status.Leader == status.ID && k.copied != outcome.Of+newest.Name {
		if outcome.Cause = k.copy(ctx, schedule, folder.Path(newest.Name)); outcome.Cause == nil {
			k.copied = outcome.Of + newest.Name
		}
	}
	if outcome.Cause != nil {
		outcome.Next = k.Now().Add(min(RetryAfter, schedule.Interval))
	}
	return outcome
}

func (k *Keeper) takeIfDue(ctx context.Context, member etcdadmin.Client, size int64, interval time.Duration, folder etcdbackup.Folder) (etcdbackup.Entry, error) {
	newest, err := folder.Newest(etcdbackup.Scheduled, k.Now())
	if err != nil || k.Now().Before(newest.Taken.Add(interval)) {
		return newest, err
	}
	if err := sound(ctx, member); err != nil {
		return newest, err
	}
	if err := k.makeRoom(folder, size); err != nil {
		return newest, err
	}
	if _, err := folder.Take(ctx, member, etcdbackup.Scheduled, k.Now()); err != nil {
		return newest, err
	}
	return folder.Newest(etcdbackup.Scheduled, k.Now())
}

// sound keeps the snapshots of a member without quorum, or with damaged data, from pushing out good ones.
func sound(ctx context.Context, member etcdadmin.Client) error {
	alarms, err := member.Alarms(ctx)
	if i := slices.IndexFunc(alarms, func(alarm etcdadmin.Alarm) bool { return alarm.Kind != etcdadmin.NoSpace }); i >= 0 {
		return fmt.Errorf("etcd has a %s alarm", alarms[i].Kind)
	}
	return err
}

func (k *Keeper) makeRoom(folder etcdbackup.Folder, size int64) error {
	if err := folder.Make(); err != nil {
		return err
	}
	need := etcdbackup.Reserve(size) + size
	free, err := k.yield(folder, need)
	if err == nil && free < need {
		return fmt.Errorf("%s is free, and one needs %s to leave etcd its space", humanize.IBytes(uint64(free)), humanize.IBytes(uint64(need)))
	}
	return err
}

func (k *Keeper) copy(ctx context.Context, schedule Schedule, file string) *reason.Reason {
	switch url, err := schedule.Remote.Copy(ctx, file, schedule.Retention, k.Now()); {
	case err == nil:
		return nil
	case url != "":
		return reason.Note(CodeCopyFailed, "old snapshots cannot be deleted from %v", err).WithDetail("%v", err)
	case etcdbackup.Refused(err):
		return reason.Blocked(CodeCopyFailed, "snapshots are refused by %v", err).WithFix("check s3-url and s3-credentials").WithDetail("%v", err)
	default:
		return reason.Note(CodeCopyFailed, "snapshot not copied: %v", err).WithDetail("%v", err)
	}
}
