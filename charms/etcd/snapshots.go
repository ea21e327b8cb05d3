package etcd

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"leadline/lib/agent"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdschedule"
	"leadline/lib/etcd/etcdunit"
)

// Serve is the agent of every charm, and the scheduled snapshots.
func Serve(ctx context.Context, paths layout.Paths) error {
	keeper := &etcdschedule.Keeper{Files: etcdschedule.Files{Paths: paths}, Dial: etcdadmin.Dial, Now: time.Now, Free: etcdbackup.Folder.Free}
	var snapshots loop.Task
	snapshots.Replace(ctx, keeper.Run)
	defer snapshots.Stop()
	a := agent.New(paths)
	a.Collectors = append(a.Collectors, prometheus.CollectorFunc(keeper.Collect))
	return a.Run(ctx)
}

// keepSnapshots gives the agent its schedule, and tells how that is going.
func keepSnapshots(ctx context.Context, q quorum) error {
	files := etcdschedule.Files{Paths: q.Paths}
	if err := q.signData(ctx); err != nil {
		return err
	}
	if q.settings.SnapshotInterval == 0 {
		return files.Cancel()
	}
	schedule := etcdschedule.Schedule{
		URL: etcdunit.LocalURL(q.me.Server), TLS: q.AdminTLS(), Dir: q.store.Dir, Interval: q.settings.SnapshotInterval, Retention: q.settings.Retention,
	}
	var remoteErr error
	if q.settings.S3.Host != "" {
		schedule.Remote, remoteErr = q.Remote(ctx, q.settings)
	}
	if remoteErr != nil && !hasCode(remoteErr, etcdunit.CodeS3Credentials) {
		last, _, _ := files.Schedule() // Set fails on a file that this cannot read.
		schedule.Remote = last.Remote
	}
	if err := cmp.Or(files.Set(schedule), remoteErr); err != nil {
		return err
	}
	outcome, err := files.Outcome()
	if err != nil {
		return err
	}
	current := outcome.Of == schedule.Sum()
	if current && q.Now().Before(outcome.Next) {
		q.WakeAt(outcome.Next.Add(2 * loop.Busy))
	} else {
		q.Retry()
	}
	if !current {
		return nil
	}
	return outcome.Cause.Err()
}

// signData has the data say whose it is, so that restore knows another cluster's snapshot.
func (q *quorum) signData(ctx context.Context) error {
	lineage, err := q.Lineage()
	if err != nil {
		return err
	}
	if signed, err := q.local.Get(ctx, etcdbackup.LineageKey); err != nil || signed == lineage {
		return err
	}
	return q.local.Put(ctx, etcdbackup.LineageKey, lineage)
}
