package etcd

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdschedule"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

const day = 24 * time.Hour

// keeper returns the unit's agent as far as snapshots go, on a disk that holds nothing else.
func (w *world) keeper(u *unittest.Unit, capacity *int64) *etcdschedule.Keeper {
	return &etcdschedule.Keeper{
		Files: etcdschedule.Files{Paths: u.Paths},
		Dial:  func(string, pki.Files) (etcdadmin.Client, error) { return client{w, u, u}, nil },
		Now:   func() time.Time { return w.Now },
		Free: func(folder etcdbackup.Folder) (int64, error) {
			entries, err := folder.List()
			free := *capacity
			for _, entry := range entries {
				free -= entry.Size
			}
			return free, err
		},
	}
}

// keep runs the agent, and no hook.
func (w *world) keep(keeper *etcdschedule.Keeper, total time.Duration) {
	for end := w.Now.Add(total); w.Now.Before(end); {
		w.Now = w.Now.Add(6 * time.Hour)
		w.must(keeper.Round(w.t.Context()))
	}
}

func (w *world) scheduled(u *unittest.Unit) []etcdbackup.Entry {
	entries, err := etcdbackup.Folder(storeOf(u).Snapshots()).List()
	w.must(err)
	return etcdbackup.Only(etcdbackup.Scheduled, entries)
}

func TestSnapshotsReachBackTwoWeeksWithoutJuju(t *testing.T) {
	w, units := cluster(t, 1)
	manual := w.act(units[0], "snapshot", nil)["path"]
	keeper := w.keeper(units[0], new(int64(1<<40)))
	w.keep(keeper, 17*day)
	kept := w.scheduled(units[0])
	if age := w.Now.Sub(kept[0].Taken); age < 13*day || age > 15*day || len(kept) > 8+14 || !kept[len(kept)-8].Taken.Equal(w.Now.Add(-42*time.Hour)) {
		t.Errorf("the snapshots are %v", kept)
	}

	w.etcd.Configure(jujutest.Values{"snapshot-retention": 2, "snapshot-days": 0})
	w.Settle()
	w.must(keeper.Round(t.Context()))
	if kept = w.scheduled(units[0]); len(kept) != 2 || !disk.Exists(manual) {
		t.Errorf("the snapshots are %v", kept)
	}
	w.etcd.Configure(jujutest.Values{"snapshot-interval": "off"})
	w.Settle()
	if w.keep(keeper, day); !slices.Equal(w.scheduled(units[0]), kept) {
		t.Errorf("when off the snapshots are %v", w.scheduled(units[0]))
	}
}

func TestSnapshotsGiveWayToEtcd(t *testing.T) {
	w, units := cluster(t, 1)
	u, capacity := units[0], int64(1<<40)
	keeper := w.keeper(u, &capacity)
	w.keep(keeper, 3*day)
	all := w.scheduled(u)

	// No snapshot is due: it is the disk that has filled.
	capacity = etcdbackup.Reserve(0) + 9*all[0].Size
	w.must(keeper.Round(t.Context()))
	if kept := w.scheduled(u); len(kept) != 5 || kept[0] != all[0] || kept[4] != all[len(all)-1] {
		t.Errorf("of %v there stay %v", all, kept)
	}
	u.Wake()
	u.WantStatus(juju.Active, "old snapshots gave way to etcd: add disk space")

	capacity = etcdbackup.Reserve(0)
	w.keep(keeper, day)
	u.Wake()
	u.WantStatus(juju.Active, "no scheduled snapshot")
	if kept := w.scheduled(u); !slices.Equal(kept, all[len(all)-1:]) {
		t.Errorf("on a full disk there stay %v", kept)
	}
}

func TestAMemberWithoutQuorumKeepsItsOldSnapshots(t *testing.T) {
	w, units := cluster(t, 3)
	keeper := w.keeper(units[2], new(int64(1<<40)))
	w.keep(keeper, day)
	good := w.scheduled(units[2])
	w.cutOff(units[2])
	if w.keep(keeper, 3*day); !slices.Equal(w.scheduled(units[2]), good) {
		t.Errorf("%v became %v", good, w.scheduled(units[2]))
	}
}

func TestStoreFaultsShowAndStopNothing(t *testing.T) {
	store := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) { reply.WriteHeader(http.StatusForbidden) }))
	defer store.Close()
	w, units := cluster(t, 1)
	keeper := w.keeper(units[0], new(int64(1<<40)))
	master := w.relate("master").ask(etcdrel.Request{KeysExported: true})
	fields := map[string]string{"access-key": "a", "secret-key": "b"}
	for _, step := range []struct {
		options jujutest.Values
		want    string
	}{
		{jujutest.Values{"s3-url": store.URL + "/backups", "s3-region": "here"}, "option s3-url needs credentials"},
		{jujutest.Values{"s3-credentials": string(w.AddSecret(fields).ID)}, "juju grant-secret"},
		{jujutest.Values{"s3-credentials": string(w.AddSecret(fields, w.etcd.Application).ID)}, "snapshots are refused by 127.0.0.1"},
	} {
		w.etcd.Configure(step.options)
		w.Settle()
		w.must(keeper.Round(t.Context()))
		w.Settle()
		units[0].WantStatus(juju.Blocked, step.want)
		if cause := causeOf(master.access()); cause != nil || len(w.scheduled(units[0])) != 1 {
			t.Errorf("the client is told %v, and the snapshots are %v", cause, w.scheduled(units[0]))
		}
	}
	if run := units[0].Act("snapshot", nil); !strings.Contains(run.Failure, "saved, but not copied") || !disk.Exists(run.Results["path"]) || run.Results["warning"] != "" {
		t.Errorf("got %v, %q", run.Results, run.Failure)
	}
}
