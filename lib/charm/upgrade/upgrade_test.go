package upgrade_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"leadline/lib/charm/upgrade"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/catalog"
)

func TestRollGoesMastersFirstAndWorkersInBatches(t *testing.T) {
	w := ready(t, 2, 3)
	w.pass(time.Minute)
	w.wantAll(oldRelease, "upgrade ready: payload 1.34.3")
	if plan := w.act("master/1", "pre-upgrade-check", nil)["plan"]; strings.Count(plan, "goes to 1.34.3") != 5 {
		t.Errorf("the plan is\n%s", plan)
	}
	w.refused("master/1", "upgrade-cluster", nil, "juju run master/leader upgrade-cluster")

	w.act("master/0", "upgrade-cluster", jujutest.Values{"batch-size": 2})
	w.refused("master/0", "upgrade-cluster", nil, "is being upgraded")
	w.pass(0)
	w.wantStarts("master/0 1.34.3")
	w.pass(15 * time.Second)
	w.Unit("master/0").WantStatus(juju.Maintenance, "upgrading to 1.34.3, 4 to go: master/1")
	w.masters.Elect(w.Unit("master/1").Unit)
	w.pass(time.Minute)

	w.wantStarts("master/0 1.34.3", "master/1 1.34.3", "worker/0 1.34.3", "worker/1 1.34.3", "worker/2 1.34.3")
	w.wantAll(newRelease, "serving")
	if w.mostCordoned != 2 || len(w.snapshots) != 1 {
		t.Errorf("%d nodes were cordoned at once, after %d snapshots", w.mostCordoned, len(w.snapshots))
	}
	for _, u := range w.Units() {
		u.WantSettled()
		kept, _ := os.ReadDir(u.Paths.Payloads())
		if drained := w.nodes[u.Name].pods == nil; u.Status.Message != "serving" || len(kept) != 2 || drained != (u.Application.Name == "worker") {
			t.Errorf("%s is %v, keeps %v, drained: %t", u.Name, u.Status, kept, drained)
		}
	}
	w.refused("master/1", "pre-upgrade-check", nil, "no other payload is on offer")
}

func TestNothingMovesWhileTheNextReleaseRejectsASetting(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 2)
	objection, runs := "unknown flag: --old", 0
	w.Unit("worker/1").Daemon.Objects = func(p supervisor.Process) string {
		if script, _ := os.ReadFile(p.Command[0]); !strings.Contains(string(script), newRelease) {
			t.Errorf("the dry run is of %s:\n%s", p.Command[0], script)
		}
		runs++
		return objection
	}
	w.offer(newRelease, w.masters, w.workers)
	const obstacle = "worker/1: in 1.34.3, kubelet rejects its settings: unknown flag: --old"
	w.refused("master/0", "pre-upgrade-check", nil, obstacle)
	w.refused("master/0", "upgrade-cluster", jujutest.Values{"force": true}, obstacle)
	w.pass(time.Minute)
	w.wantStarts()

	objection, runs = "", 0
	for range 3 {
		w.Unit("worker/1").Fire("update-status")
	}
	if w.pass(0); runs != 1 {
		t.Errorf("a dry run that passes ran %d times", runs)
	}
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(2 * time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestVersionRules(t *testing.T) {
	w := ready(t, 1, 1)
	force := jujutest.Values{"force": true}
	w.refused("worker/0", "upgrade", force, "kubelet 1.34.3 would be newer than the API of master/0 (1.33.4)")
	for version, why := range map[string]string{"1.35.0": "skips 1.34", "1.32.9": "lower minor"} {
		w.offer(version, w.masters)
		w.Unit("master/0").WantStatus(juju.Active, why)
		w.refused("master/0", "upgrade", force, why)
		w.refused("master/0", "upgrade-cluster", force, why)
	}
	w.offer(oldRelease, w.masters)
	w.refused("master/0", "upgrade-cluster", force, "worker/0: kubelet 1.34.3 would be newer")
	w.pass(time.Minute)
	w.wantStarts()

	w.offer("1.33.1", w.workers)
	w.act("worker/0", "upgrade", jujutest.Values{"drain": false})
	w.pass(time.Minute)
	if w.wantStarts("worker/0 1.33.1"); w.mostCordoned > 0 {
		t.Error("the node was drained")
	}
}

func TestSkewAcrossTheFleet(t *testing.T) {
	member := func(name juju.UnitName, running catalog.Version) upgrade.UnitState {
		return upgrade.UnitState{Unit: name, Worker: name.Application() == "worker", Releases: upgrade.Releases{Running: running}}
	}
	first := member("master/0", "1.34.3")
	for want, err := range map[string]error{
		"two minor releases ahead of master/1":    upgrade.Fleet{first, member("master/1", "1.33.4")}.Admits(first, "1.35.0"),
		"over 3 minor releases ahead of worker/0": upgrade.Fleet{first, member("worker/0", "1.31.0")}.Admits(first, "1.35.0"),
		"over 3 minor releases behind master/0":   upgrade.Fleet{first}.Welcomes(member("worker/0", ""), "1.30.0"),
		"older than the kubelet of worker/0":      upgrade.Fleet{member("worker/0", "1.34.0")}.Welcomes(member("master/1", ""), "1.33.0"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNewUnitThatDoesNotFitBlocks(t *testing.T) {
	w := ready(t, 1, 1)
	master, worker := w.add(w.masters), w.add(w.workers)
	w.pass(0)
	master.WantStatus(juju.Blocked, "the payload is 1.34.3, and master/0 runs 1.33.4")
	worker.WantStatus(juju.Blocked, "kubelet 1.34.3 would be newer than the API of master/0")
	w.wantStarts()

	w.act("master/0", "upgrade-cluster", jujutest.Values{"force": true})
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestUnhealthyUnitGoesBackAndHaltsTheRoll(t *testing.T) {
	w := ready(t, 1, 2)
	w.nodes["worker/0"].broken = newRelease
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(2 * time.Minute)
	w.wantStarts("master/0 1.34.3", "worker/0 1.34.3", "worker/0 1.33.4")
	w.Unit("worker/0").WantStatus(juju.Blocked, "1.34.3 failed, 1.33.4 runs: kubelet keeps exiting: unknown flag: --old")
	w.Unit("master/0").WantStatus(juju.Blocked, "upgrade halted at worker/0: kubelet keeps exiting: unknown flag: --old")
	if n := w.nodes["worker/0"]; n.cordoned || n.order != "" {
		t.Errorf("the node is cordoned (%t), or has the order %q", n.cordoned, n.order)
	}

	w.offer(oldRelease, w.workers)
	w.Unit("worker/0").WantStatus(juju.Active, "serving")
	w.Unit("master/0").WantStatus(juju.Active, "serving")
	w.nodes["worker/0"].broken = ""
	w.offer(newRelease, w.workers)
	w.pass(time.Minute)
	if len(w.starts) != 3 {
		t.Fatalf("the roll went on by itself: %v", w.starts)
	}
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestOldPayloadOutlivesAnAttachmentDuringTheTrial(t *testing.T) {
	w := ready(t, 1, 0)
	w.nodes["master/0"].broken = newRelease
	w.act("master/0", "upgrade", jujutest.Values{"timeout": 20})
	w.offer("1.34.4", w.masters)
	w.pass(30 * time.Second)
	w.wantAll(oldRelease, "upgrade ready: payload 1.34.4")
}

func TestBrokenReleaseIsLeftByForce(t *testing.T) {
	w := ready(t, 2, 0)
	w.nodes["master/0"].broken, w.nodes["master/1"].broken = oldRelease, oldRelease
	w.pass(0)
	w.refused("master/0", "upgrade-cluster", nil, "master/1 is not healthy (force=true")
	w.act("master/0", "upgrade-cluster", jujutest.Values{"force": true})
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestDrainThatTimesOutChangesNothing(t *testing.T) {
	w := ready(t, 1, 2)
	w.nodes["worker/0"].held = errors.New("cannot evict default/web")
	w.refused("master/0", "upgrade-cluster", jujutest.Values{"drain-timeout": "soon"}, "is not a time")
	w.act("master/0", "upgrade-cluster", jujutest.Values{"drain-timeout": "1m"})
	w.pass(30 * time.Second)
	w.Unit("worker/0").WantStatus(juju.Maintenance, "draining for 1.34.3: cannot evict default/web")
	w.pass(time.Minute)
	w.Unit("master/0").WantStatus(juju.Blocked, "halted at worker/0: no drain in 1m0s: cannot evict default/web")
	if w.wantStarts("master/0 1.34.3"); w.nodes["worker/0"].cordoned {
		t.Error("the node stays cordoned")
	}
}

func TestOnlyTheOperatorsConsentReachesTheDrain(t *testing.T) {
	for name, want := range map[string]upgrade.Limits{"none": {}, "force": {Force: true}, "emptyDir": {DeleteEmptyDirData: true}} {
		t.Run(name, func(t *testing.T) {
			w := ready(t, 1, 1)
			w.act("master/0", "upgrade-cluster", jujutest.Values{"force": want.Force, "delete-emptydir-data": want.DeleteEmptyDirData})
			w.pass(time.Minute)
			want.Drain, want.Trial = 10*time.Minute, 5*time.Minute
			if got := w.nodes["worker/0"].limits; got != want {
				t.Errorf("the worker drained with %+v, want %+v", got, want)
			}
		})
	}
}

func TestOperatorsCordonStays(t *testing.T) {
	w := ready(t, 1, 1)
	w.nodes["worker/0"].cordoned = true
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(time.Minute)
	if n := w.nodes["worker/0"]; n.runs != newRelease || !n.cordoned {
		t.Errorf("the node runs %s, cordoned %t", n.runs, n.cordoned)
	}
}

func TestPauseAndResume(t *testing.T) {
	w := ready(t, 1, 2)
	w.refused("master/0", "pause-upgrade", nil, "not being upgraded")
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(15 * time.Second)
	w.act("master/0", "pause-upgrade", nil)
	w.pass(time.Minute)
	w.wantStarts("master/0 1.34.3", "worker/0 1.34.3")
	w.Unit("master/0").WantStatus(juju.Active, "upgrade paused with 1 to go")
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestRollWaitsForItsSnapshotAndForHealthyMasters(t *testing.T) {
	w := ready(t, 2, 0)
	w.snapshotErr = upgrade.NoSnapshot("the disk is full")
	w.act("master/0", "upgrade-cluster", nil)
	w.pass(time.Minute)
	w.Unit("master/0").WantStatus(juju.Blocked, "no snapshot before the upgrade: the disk is full")
	w.nodes["master/1"].broken = oldRelease
	w.pass(0)
	w.snapshotErr = nil
	w.pass(time.Minute)
	w.Unit("master/0").WantStatus(juju.Waiting, "goes on once master/1 is healthy")
	w.wantStarts()
	w.nodes["master/1"].broken = ""
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestAFailedSnapshotIsNoLongerAskedForAfterAPause(t *testing.T) {
	w := ready(t, 1, 0)
	w.snapshotErr = upgrade.NoSnapshot("the disk is full")
	w.act("master/0", "upgrade-cluster", nil)
	asked := w.asking
	if w.act("master/0", "pause-upgrade", nil); !asked || w.asking {
		t.Errorf("asked for before the pause: %t, and after it: %t", asked, w.asking)
	}
}

func TestASilentWorkerIsNamedAndTheRollGoesOnWithoutIt(t *testing.T) {
	w := ready(t, 1, 2)
	w.nodes["worker/0"].deaf = true
	w.act("master/0", "upgrade-cluster", jujutest.Values{"drain": false, "timeout": "1m"})
	w.pass(6 * time.Minute)
	w.Unit("master/0").WantStatus(juju.Maintenance, "2 to go: worker/0")
	w.pass(2 * time.Minute)
	w.Unit("master/0").WantStatus(juju.Blocked, "upgrade held at worker/0: no outcome in 7m0s: start its machine or remove the unit")
	w.Unit("worker/0").Remove()
	w.Settle()
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

func TestTimeThatAMachineWasOffDoesNotCount(t *testing.T) {
	w := ready(t, 1, 0)
	w.nodes["master/0"].broken = newRelease
	w.act("master/0", "upgrade", nil)
	w.Now = w.Now.Add(time.Hour)
	w.Unit("master/0").Fire("start")
	w.nodes["master/0"].broken = ""
	w.pass(time.Minute)
	w.wantAll(newRelease, "serving")
}

// Each seed shuffles the hooks, and kills every other one at a place that moves on.
func TestKilledHooksLoseNothing(t *testing.T) {
	for seed := range 6 {
		t.Run("", func(t *testing.T) {
			w := ready(t, 2, 2)
			w.Shuffle(uint64(seed))
			w.act("master/0", "upgrade-cluster", nil)
			killed := 0
			for round := range 40 {
				for _, u := range w.Units() {
					u.KillNext(jujutest.Kill{After: 1 + (seed*7+round)%16})
					if u.Wake().Killed() {
						killed++
					}
					if u.Wake(); round%2 == 0 {
						u.Step()
					}
				}
				w.Now = w.Now.Add(4 * time.Second)
			}
			w.pass(time.Minute)
			if w.wantAll(newRelease, "serving"); w.mostCordoned != 1 || killed == 0 {
				t.Errorf("%d nodes were cordoned at once, and %d hooks killed", w.mostCordoned, killed)
			}
		})
	}
}
