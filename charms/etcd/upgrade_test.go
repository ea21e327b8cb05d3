package etcd

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/charm/upgrade"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func manualSnapshots(u *unittest.Unit) []string {
	files, _ := filepath.Glob(filepath.Join(storeOf(u).Snapshots(), "manual-*"))
	return files
}

func TestMembersUpgradeOneAtATime(t *testing.T) {
	w, units := cluster(t, 3)
	w.etcd.Attach("payload", unittest.Payload(t, layout.Etcd, map[string]string{"etcd": "3.7.3"}))
	w.Settle()
	units[2].WantStatus(juju.Active, "upgrade ready: payload 3.7.3")
	starts := units[2].Daemon.Starts(etcdunit.Service)

	w.act(units[0], "upgrade-cluster", nil)
	if len(manualSnapshots(units[0])) != 1 {
		t.Fatal("no snapshot was taken")
	}
	for done := 1; done <= len(units); done++ {
		w.Settle()
		want := slices.Concat(slices.Repeat([]string{"3.7.3"}, done), slices.Repeat([]string{"3.6.17"}, len(units)-done))
		if got := []string{units[0].Version, units[1].Version, units[2].Version}; !slices.Equal(got, want) {
			t.Fatalf("the members run %v, want %v", got, want)
		}
		w.Now = w.Now.Add(15 * time.Second)
	}
	w.Settle()
	if w.wantMembers(units...); units[2].Daemon.Starts(etcdunit.Service) != starts+1 {
		t.Error("a member was not restarted exactly once")
	}
}

func TestUpgradeNeverCostsQuorum(t *testing.T) {
	w, units := cluster(t, 3)
	w.etcd.Attach("payload", unittest.Payload(t, layout.Etcd, map[string]string{"etcd": "3.6.18"}))
	w.Settle()
	w.off[units[2]] = true
	starts := units[0].Daemon.Starts(etcdunit.Service)
	w.act(units[0], "upgrade", jujutest.Values{"force": true})
	for range 2 {
		if w.Settle(); units[0].Version != "3.6.17" || units[0].Daemon.Starts(etcdunit.Service) != starts {
			t.Fatalf("the member was restarted, or shows %s", units[0].Version)
		}
		w.Now = w.Now.Add(6 * time.Minute)
	}
	units[0].WantStatus(juju.Blocked, "3.6.18 failed, 3.6.17 runs")
}

func TestMasterGetsOneSnapshotForARoll(t *testing.T) {
	w, units := cluster(t, 1)
	var where string
	masters := w.Model.Model.Deploy("master", jujutest.ReadCharm(t, "../../charms/master"), func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		relations, err := h.Relations(ctx, "etcd")
		if len(relations) > 0 && where == "" {
			where, _ = upgrade.AskSnapshot(ctx, relations[0], 7)
		}
		return err
	})
	master := consumer{Unit: masters.AddUnit(), w: w, relation: w.Integrate(masters, w.etcd.Application)}
	w.Settle()
	if taken := manualSnapshots(units[0]); len(taken) > 0 {
		t.Errorf("etcd took %v for a charm that has no cluster in it", taken)
	}
	master.ask(etcdrel.Request{})
	if taken := manualSnapshots(units[0]); len(taken) != 1 || where != taken[0]+" on etcd/0" {
		t.Errorf("etcd took %v, and the master heard of %q", taken, where)
	}
	units[0].WantSettled()
}
