package etcdschedule

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdbackup/backuptest"
)

type member struct {
	etcdadmin.Client
	leader   etcdadmin.ID
	silence  error
	alarms   []etcdadmin.Alarm
	snapshot []byte
}

func (member) Close() error { return nil }

func (m member) Status(context.Context) (etcdadmin.Status, error) {
	return etcdadmin.Status{ID: 1, Leader: m.leader}, m.silence
}

func (m member) Alarms(context.Context) ([]etcdadmin.Alarm, error) { return m.alarms, nil }

func (m member) Snapshot(_ context.Context, w io.Writer) error {
	_, err := w.Write(m.snapshot)
	return err
}

func newKeeper(t *testing.T, own *member, now *time.Time) *Keeper {
	own.snapshot = backuptest.Snapshot(t, backuptest.Write{Revision: 1, Key: "key", Value: "value"})
	return &Keeper{
		Files: Files{Paths: layout.Paths{Root: t.TempDir(), Role: layout.Etcd}},
		Dial:  func(string, pki.Files) (etcdadmin.Client, error) { return *own, nil },
		Now:   func() time.Time { return *now },
		Free:  func(etcdbackup.Folder) (int64, error) { return 1 << 40, nil },
	}
}

func refusingStore(t *testing.T) etcdbackup.Remote {
	store := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) { reply.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(store.Close)
	return etcdbackup.Remote{At: etcdbackup.Location{Host: store.Listener.Addr().String(), Plain: true, Bucket: "backups", Region: "here"}}
}

func writeData(schedule Schedule) error {
	return disk.Write(filepath.Join(schedule.store().DataDir(), "member", "wal", "log"), nil, disk.Private)
}

func TestRounds(t *testing.T) {
	refusing := refusingStore(t)
	start := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		member member
		// second is when the second round comes, and next when the agent then has more to do.
		second, next time.Duration
		snapshots    int
		code         reason.Code
	}{
		"none is due":         {second: time.Minute, next: time.Hour, snapshots: 1},
		"one is due":          {second: time.Hour, next: 2 * time.Hour, snapshots: 2},
		"the clock goes back": {second: -5 * time.Hour, next: -4 * time.Hour, snapshots: 2},
		"etcd is down":        {member: member{silence: errors.New("no answer")}, next: loop.Calm},
		"etcd is full":        {member: member{alarms: []etcdadmin.Alarm{{Kind: etcdadmin.NoSpace}}}, next: time.Hour, snapshots: 1},
		"etcd is corrupt":     {member: member{alarms: []etcdadmin.Alarm{{Kind: "CORRUPT"}}}, next: RetryAfter, code: CodeSnapshotFailed},
		"the leader copies":   {member: member{leader: 1}, second: RetryAfter, next: 2 * RetryAfter, snapshots: 1, code: CodeCopyFailed},
	} {
		t.Run(name, func(t *testing.T) {
			now := start
			keeper := newKeeper(t, &c.member, &now)
			schedule := Schedule{Dir: t.TempDir(), Interval: time.Hour, Retention: etcdbackup.Retention{Newest: 5}, Remote: refusing}
			err := errors.Join(keeper.Set(schedule), keeper.Round(t.Context()))
			if disk.Exists(schedule.store().Snapshots()) {
				t.Error("a round wrote to a folder with no data, which may be storage that is not mounted")
			}
			err = errors.Join(err, writeData(schedule), keeper.Round(t.Context()))
			now = start.Add(c.second)
			err = errors.Join(err, keeper.Round(t.Context()))

			outcome, outcomeErr := keeper.Outcome()
			taken, listErr := etcdbackup.Folder(schedule.store().Snapshots()).List()
			if err := errors.Join(err, outcomeErr, listErr); err != nil {
				t.Fatal(err)
			}
			var code reason.Code
			if outcome.Cause != nil {
				code = outcome.Cause.Code
			}
			if len(taken) != c.snapshots || outcome.Next.Sub(start) != c.next || code != c.code || outcome.Of != schedule.Sum() {
				t.Errorf("the snapshots are %v, and the outcome is %+v", taken, outcome)
			}
		})
	}
}
