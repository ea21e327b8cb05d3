package etcd

import (
	"context"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/probe"
)

// cutCluster returns three members, the last of which has missed a write.
func cutCluster(t *testing.T) (*world, []*unittest.Unit) {
	w, units := cluster(t, 3)
	w.cutOff(units[2])
	w.raftOf(units[0]).put("acknowledged", "yes")
	return w, units
}

func (w *world) wantAcknowledged(units ...*unittest.Unit) {
	w.t.Helper()
	clear(w.cut)
	w.Settle()
	w.wantMembers(units...)
	if w.raftOf(units[2]).get("acknowledged") == "" {
		w.t.Error("the acknowledged write is gone")
	}
}

func TestRebuildIsRefusedWhileTheOthersServe(t *testing.T) {
	w, units := cutCluster(t)
	w.Settle()
	w.pass(4 * etcdpeers.Silence)
	w.wantIn(units[2].Verdict().Flags.String(), "cut off from etcd/0, etcd/1, where etcd has quorum")
	w.actFails(units[2], "rebuild", nil, "nothing was changed: etcd/0 has quorum")
	w.wantAcknowledged(units...)
	for _, u := range units {
		u.WantSettled()
	}
}

func TestRebuildIsCalledOffByALateAnswer(t *testing.T) {
	w, units := cutCluster(t)
	w.wantIn(w.act(units[2], "rebuild", nil)["outcome"], "unless another member says")
	w.pass(2 * etcdpeers.Silence)
	if len(w.rafts[0].up()) != 2 || storeOf(units[2]).Staged() || len(w.aside(units[2])) > 0 {
		t.Fatalf("the rebuild went ahead: %v", units[2].Status)
	}
	w.wantAcknowledged(units...)
}

func TestABusyUnitDoesNotTakeUnseenAnswersForSilence(t *testing.T) {
	w, units := cutCluster(t)
	w.act(units[2], "rebuild", nil)
	for range 20 {
		w.Now = w.Now.Add(2 * time.Second)
		w.act(units[2], "explain", nil)
	}
	w.Settle()
	w.wantAcknowledged(units...)
}

func TestRebuildWorksOnceThoseThatAnsweredAreOff(t *testing.T) {
	w, units := cutCluster(t)
	w.Settle()
	w.off[units[0]], w.off[units[1]] = true, true
	w.pass(2 * etcdpeers.Silence)
	w.act(units[2], "rebuild", nil)
	w.wantMembers(units[2])
}

func TestAMemberWithQuorumKeepsItsDataInSpiteOfARebuild(t *testing.T) {
	for name, keeper := range map[string]int{"the majority's data stays": 0, "the rebuilt data stays": 2} {
		t.Run(name, func(t *testing.T) {
			w, units := cutCluster(t)
			// Their Juju agents are down while etcd serves.
			program, mute := w.etcd.Program, true
			w.etcd.Program = muted(program, func(name juju.UnitName) bool { return mute && name != units[2].Name })
			w.act(units[2], "rebuild", nil)
			w.pass(etcdpeers.Silence)
			w.wantMembers(units[2])

			mute = false
			clear(w.cut)
			units[0].Queue("update-status")
			units[1].Queue("update-status")
			w.Settle()
			for _, u := range units {
				u.WantStatus(juju.Blocked, "etcd/2 was rebuilt while etcd/0 had quorum: run rebuild force=true")
			}
			if r := w.raftOf(units[0]); r.get("acknowledged") == "" || r.elect() == 0 {
				t.Fatal("the majority has given up its data")
			}
			w.actFails(units[keeper], "rebuild", nil, "hold different data")

			w.flush(units[keeper])
			w.act(units[keeper], "rebuild", jujutest.Values{"force": true})
			w.Settle()
			w.wantMembers(units...)
			if kept := w.raftOf(units[1]).get("acknowledged") != ""; kept != (keeper == 0) {
				t.Errorf("the majority's write is kept: %t", kept)
			}
		})
	}
}

func muted(program jujutest.Program, mute func(juju.UnitName) bool) jujutest.Program {
	return func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		if mute(u.Name) {
			return nil
		}
		return program(ctx, u, hook)
	}
}

func TestLeavingBesideAMemberThatIsOffKeepsQuorum(t *testing.T) {
	for name, c := range map[string]struct{ size, off int }{"one of three": {3, 1}, "two of five": {5, 2}} {
		t.Run(name, func(t *testing.T) {
			w, units := cluster(t, c.size)
			for _, u := range units[c.size-c.off:] {
				w.off[u] = true
			}
			w.Settle()
			units[1].Remove()
			for !units[1].Gone() {
				if _, ran := units[1].Step(); !ran || w.rafts[0].elect() == 0 {
					t.Fatalf("quorum is lost among %v", w.rafts[0].members)
				}
			}
			w.Settle()
			units[0].WantStatus(juju.Active, "no alarms")

			clear(w.off)
			for _, u := range w.Units() {
				u.Queue("update-status")
			}
			w.Settle()
			w.wantMembers(w.Units()...)
		})
	}
}

func TestOneThatStaysRemovesNoLeaverRightAfterAPowerCut(t *testing.T) {
	w, units := cluster(t, 3)
	w.off[units[2]], w.unnoticed = true, true
	units[0].Agent.Edit = func(_ agentapi.Plan, report *agentapi.Report) {
		for i := range report.Paths["peers"] {
			report.Paths["peers"][i].Outcome = probe.OK // It takes several failed probes to make a fault.
		}
	}
	units[1].Remove()
	// The leaver has got as far as its first hook, which is slow.
	w.etcd.Program = muted(w.etcd.Program, func(name juju.UnitName) bool { return name == units[1].Name })
	for len(units[0].Due()) == 0 {
		units[1].Step()
	}
	for len(units[0].Due()) > 0 {
		units[0].Step()
	}
	units[0].WantStatus(juju.Active, "about to remove etcd/1, once etcd/2 answers")
	units[0].Agent.Edit = nil
	units[0].Wake()
	if r := w.rafts[0]; r.elect() == 0 || len(r.members) != 2 {
		t.Errorf("want the member that is off removed first, and quorum, among %v", r.members)
	}
}
