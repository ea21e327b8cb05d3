package etcd

import (
	"archive/tar"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdbackup/backuptest"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func (w *world) aside(u *unittest.Unit) []string {
	names, err := storeOf(u).ListAside()
	w.must(err)
	return names
}

func TestRestoreReplacesEveryMembersData(t *testing.T) {
	w, units := cluster(t, 3)
	master := w.relate("master").ask(etcdrel.Request{})
	taken := w.act(units[1], "snapshot", nil)
	w.wantIn(taken["warning"], "juju run master/leader export-keys")

	// The second restore of the same file must leap as far again.
	for round := 1; round <= 2; round++ {
		old, generation := w.raftOf(units[1]), master.access().Generation
		old.put("later", "yes")
		w.flush(units[1])
		w.act(units[1], "restore", jujutest.Values{"file": filepath.Base(taken["path"]) + "\r\n", "sha256": strings.ToUpper(taken["sha256"])})
		w.Settle()
		w.wantMembers(units...)
		if now := w.raftOf(units[0]); now.get("later") != "" || now.revision <= old.revision {
			t.Errorf("revision %d follows %d, with the history %v", now.revision, old.revision, now.history)
		}
		if access := master.access(); access.Generation == generation || len(access.Members) != 3 {
			t.Errorf("the client has %+v", access)
		}
		for _, u := range units {
			if aside := w.aside(u); len(aside) != round {
				t.Errorf("%s keeps %v aside", u.Name, aside)
			}
		}
	}

	w.wantIn(w.act(units[1], "list-snapshots", nil)["aside"], w.aside(units[1])[0])
	w.act(units[1], "rebuild", jujutest.Values{"from": w.aside(units[1])[0]})
	w.Settle()
	w.wantMembers(units...)
	if w.raftOf(units[0]).get("later") == "" {
		t.Error("the restore was not undone")
	}
}

func TestRestoreRefusesAndChangesNothing(t *testing.T) {
	w, units := cluster(t, 1)
	u := units[0]
	whole := backuptest.Snapshot(t, backuptest.Write{Revision: 2, Key: etcdbackup.LineageKey, Value: "elsewhere"}, backuptest.Write{Revision: 3, Key: "kept", Value: "yes"})
	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "snapshot.db")
		w.must(disk.Write(path, content, disk.Private))
		return path
	}
	before := u.Files()
	for want, params := range map[string]jujutest.Values{
		"cut short":                    {"file": write(whole[:len(whole)-4096])},
		"not an etcd snapshot":         {"file": write([]byte("<html>"))},
		"no such file":                 {"file": "absent.db"},
		"is not a file":                {"file": t.TempDir()},
		"s3-url is not set":            {"file": "s3://bucket/a.db"},
		"the file's sum is":            {"file": write(whole), "sha256": "00", "foreign": true},
		"the snapshot is of elsewhere": {"file": write(whole)},
	} {
		w.actFails(u, "restore", params, want)
	}
	w.actFails(u, "rebuild", nil, "etcd/0 has quorum")
	w.actFails(u, "rebuild", jujutest.Values{"from": ".."}, "no data was put aside")
	if changed := u.ChangedSince(before); len(changed) > 0 {
		t.Errorf("refusals changed %v", changed)
	}

	w.act(u, "restore", jujutest.Values{"file": write(whole), "foreign": true})
	w.wantMembers(u)
	w.wantIn(w.raftOf(u).get(etcdbackup.LineageKey), "test-etcd-")
}

func TestRestoreOutlivesAKillAtAnyStep(t *testing.T) {
	w, units := cluster(t, 2)
	taken := w.act(units[1], "snapshot", nil)
	for after := 1; ; after++ {
		units[1].KillNext(jujutest.Kill{After: after})
		run := units[1].Act("restore", jujutest.Values{"file": taken["path"]})
		units[1].Queue("update-status")
		w.Settle()
		w.wantMembers(units...)
		if !run.Killed() {
			return
		}
	}
}

func TestLostQuorumIsRebuilt(t *testing.T) {
	w, units := cluster(t, 3)
	master := w.relate("master").ask(etcdrel.Request{})
	w.off[units[0]], w.off[units[1]] = true, true
	w.Settle()
	units[2].WantStatus(juju.Blocked, "quorum is lost without etcd/0, etcd/1: bring them back, or juju run etcd/2 rebuild")

	access := master.access()
	if trouble := access.Trouble(access.Members[2:]); trouble.Unit != units[2].Name || trouble.Value.Code != CodeQuorumLost {
		t.Errorf("a client that reaches only the survivor is told %v", trouble)
	}

	// A payload that waits for an upgrade must go on waiting while etcd is stopped.
	w.etcd.Attach("payload", unittest.Payload(t, layout.Etcd, map[string]string{"etcd": "3.6.99"}))
	w.Settle()
	w.flush(units[2])
	w.act(units[2], "rebuild", nil)
	units[2].WantStatus(juju.Maintenance, "asking etcd/0, etcd/1 over Juju")
	w.pass(etcdpeers.Silence)
	if units[2].Version != "3.6.17" {
		t.Errorf("the rebuild has started etcd %s", units[2].Version)
	}
	w.etcd.Attach("payload", unittest.Payload(t, layout.Etcd, nil))
	w.Settle()
	w.wantMembers(units[2])
	if members := master.access().Members; len(members) != 1 || members[0].Unit != units[2].Name {
		t.Errorf("the client has %+v", members)
	}

	// The two that come back have a quorum of their own, and no write that the rebuild lacks.
	clear(w.off)
	w.Settle()
	w.wantMembers(units...)
}

func TestASilentMemberWithOldDataDoesNotRebuild(t *testing.T) {
	w, units := cluster(t, 3)
	w.flush(units[1])
	w.raftOf(units[2]).put("later", "yes")
	w.off[units[0]], w.servers[units[1]].raft = true, nil
	w.actFails(units[1], "rebuild", nil, "etcd/2 has newer data")
}

func TestAnApplicationThatIsDeployedAgainHasAnotherLineage(t *testing.T) {
	var lineages [2]string
	t.Run("twice", func(t *testing.T) {
		for i, name := range []string{"first", "again"} {
			t.Run(name, func(t *testing.T) {
				w, units := cluster(t, 1)
				lineages[i] = w.raftOf(units[0]).get(etcdbackup.LineageKey)
			})
		}
	})
	if lineages[0] == lineages[1] {
		t.Errorf("both are %q, and would prune each other's copies", lineages[0])
	}
}

func TestLostDataIsNeverReplacedByNothing(t *testing.T) {
	w, units := cluster(t, 1)
	master := w.relate("master").ask(etcdrel.Request{})
	units[0].Remove()
	w.Settle()
	final, err := etcdbackup.Folder(storeOf(units[0]).Snapshots()).Newest(etcdbackup.Final, w.Now)
	w.must(err)

	successor := w.wire(w.etcd.AddUnitTo(units[0].Machine))
	w.Settle()
	successor.WantStatus(juju.Blocked, "no unit has etcd's data any more: juju run etcd/1 restore file=SNAPSHOT, such as "+final.Name)
	if cause := causeOf(master.access()); cause == nil || cause.Code != CodeDataLost || len(w.aside(successor)) != 1 {
		t.Errorf("the client is told %v, and %v is aside", cause, w.aside(successor))
	}
	w.act(successor, "restore", jujutest.Values{"file": final.Name})
	w.Settle()
	w.wantMembers(successor)
}

func TestNoSpace(t *testing.T) {
	w, units := cluster(t, 3)
	r := w.raftOf(units[0])
	r.size, r.alarms = 4<<30, []etcdadmin.Alarm{{Member: w.serverOf(units[1]).id, Kind: etcdadmin.NoSpace}}
	w.Settle()
	units[2].WantStatus(juju.Blocked, "NOSPACE alarm: 4.0GiB (2.0GiB in use) of quota 4.0GiB: raise quota or run compact, defrag; then alarm-disarm")
	w.wantIn(w.act(units[0], "alarm-list", nil)["alarms"], "NOSPACE alarm on etcd/1")
	w.actFails(units[0], "health", nil, "NOSPACE")
	w.actFails(units[0], "alarm-disarm", nil, "still has 4.0 GiB")
	w.actFails(units[0], "compact", jujutest.Values{"revision": 99}, "in the future")

	w.calls = nil
	for _, action := range []string{"compact", "defrag", "alarm-disarm"} {
		w.act(units[0], action, nil)
	}
	if want := []string{"compact on etcd/0", "defragment on etcd/1", "defragment on etcd/2", "defragment on etcd/0", "disarm on etcd/0"}; !slices.Equal(w.calls, want) {
		t.Errorf("got %q, want %q", w.calls, want)
	}
	w.Settle()
	w.wantMembers(units...)
	w.wantIn(w.act(units[1], "health", nil)["members"], "leader", "follower")
}

func TestARaisedQuotaLeavesOnlyTheAlarm(t *testing.T) {
	w, units := cluster(t, 3)
	r := w.raftOf(units[0])
	// The write that raised the alarm was refused, so the database is just short of its quota.
	r.size, r.alarms = 4<<30-4096, []etcdadmin.Alarm{{Member: w.serverOf(units[1]).id, Kind: etcdadmin.NoSpace}}
	w.Settle()
	units[0].WantStatus(juju.Blocked, "raise quota")

	w.serverOf(units[0]).quota = 6 << 30
	units[0].Wake()
	units[0].WantStatus(juju.Waiting, "etcd/1 has yet to restart with the new quota")

	w.etcd.Configure(jujutest.Values{"quota": "6GiB"})
	w.Settle()
	for _, u := range units {
		u.WantStatus(juju.Blocked, "with room again (4.0GiB of quota 6.0GiB): juju run "+string(u.Name)+" alarm-disarm")
	}
	w.act(units[0], "alarm-disarm", nil)
	w.Settle()
	w.wantMembers(units...)
}

func TestPackagedCredentials(t *testing.T) {
	w, units := cluster(t, 1)
	file, err := os.Open(w.act(units[0], "package-client-credentials", nil)["path"])
	w.must(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	w.must(err)
	var names []string
	archive := tar.NewReader(unzipped)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		names = append(names, filepath.Base(header.Name))
	}
	w.wantIn(strings.Join(names, " "), "ca.crt client.crt client.key etcdctl.env")
}
