package etcd

import (
	"context"
	"fmt"
	"leadline/lib/etcd/etcdadmin"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/host"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/supervisor"
)

func TestClustersFormAndSettle(t *testing.T) {
	for _, size := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			w, units := cluster(t, size)
			if w.founded != 1 || len(w.Secrets) != 1 {
				t.Errorf("%d clusters were founded, with %d CAs", w.founded, len(w.Secrets))
			}
			units[0].WantStatus(juju.Active, "leader")
			for _, u := range units {
				u.WantSettled()
				if p, _ := u.Daemon.Process(etcdunit.Service); flag(p, "initial-cluster-state") != "existing" {
					t.Errorf("%s would found an empty cluster if it lost its disk", u.Name)
				}
			}
			tool, err := os.ReadFile(units[0].Paths.Host("/usr/local/bin/etcdctl"))
			w.must(err)
			w.wantIn(string(tool), "https://127.0.0.1:2379", "admin.key")
		})
	}
}

func TestPeerPortIsProvedBothWays(t *testing.T) {
	for direction, want := range map[juju.UnitName]string{
		"etcd/1": "from etcd/0, 2380/tcp to etcd/1 10.77.0.12 is dropped",
		"etcd/0": "2380/tcp to etcd/0 10.77.0.11 is dropped",
	} {
		t.Run("to "+string(direction), func(t *testing.T) {
			w, units := cluster(t, 1)
			w.drops = func(_ *unittest.Unit, to probe.Target) bool { return to.Unit == string(direction) }
			newcomer := w.add()
			w.Settle()
			newcomer.WantStatus(juju.Blocked, want)
			w.wantMembers(units[0])

			w.drops = nil
			w.Settle()
			w.wantMembers(units[0], newcomer)
			newcomer.WantStatus(juju.Active, "no safer than 1: add a unit")
		})
	}
}

func TestANewcomerThatCannotJoinIsMonitored(t *testing.T) {
	w, _ := cluster(t, 1)
	collector := w.Model.Model.Deploy("collector", jujutest.ParseCharm(t, "name: collector\nrequires: {cos-agent: {interface: cos_agent}}\n", "", ""), nil)
	relation := w.Integrate(collector, w.etcd.Application)
	w.drops = func(*unittest.Unit, probe.Target) bool { return true }
	newcomer := w.add()
	w.Settle()
	newcomer.WantStatus(juju.Blocked, "is dropped")
	w.wantIn(relation.Data("etcd/1")["config"], "etcd_0_agent", "LeadlineUnitBlocked")
	if metrics := newcomer.Plan().Metrics; metrics.Address == "" {
		t.Errorf("the agent is to serve %+v", metrics)
	}
}

func TestNewcomerNamesItsOwnFirewall(t *testing.T) {
	w, units := cluster(t, 1)
	newcomer := w.add()
	w.drops = func(_ *unittest.Unit, to probe.Target) bool { return to.Unit == string(newcomer.Name) }
	newcomer.Firewall.Drops = func(p firewall.Packet) string {
		return map[bool]string{true: "INPUT policy DROP"}[p.Direction == firewall.Inbound]
	}
	w.Settle()
	newcomer.WantStatus(juju.Blocked, "firewall blocks 2380/tcp (INPUT policy DROP): run action open-firewall")
	w.wantMembers(units[0])
	w.wantIn(w.act(newcomer, "open-firewall", nil)["rules"], "2379/tcp", "2380/tcp")
}

func TestLearnersJoinOneAtATime(t *testing.T) {
	w, units := cluster(t, 1)
	w.learnersLag = true
	second, third := w.add(), w.add()
	w.Settle()
	units[0].WantStatus(juju.Active, "1 member, no alarms; about to promote etcd/1")
	second.WantStatus(juju.Maintenance, "learner")
	third.WantStatus(juju.Waiting, "one at a time")

	second.Remove()
	w.learnersLag = false
	w.Settle()
	w.wantMembers(units[0], third)
}

func TestMembersLeave(t *testing.T) {
	for name, c := range map[string]struct {
		size            int
		removed, forced []int
	}{
		"the leader":    {size: 3, removed: []int{0}},
		"two at once":   {size: 3, removed: []int{0, 1}},
		"by force":      {size: 3, forced: []int{0}},
		"one each way":  {size: 5, removed: []int{1}, forced: []int{0}},
		"two of 5 lost": {size: 5, forced: []int{0, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			w, units := cluster(t, c.size)
			for _, i := range c.removed {
				units[i].Remove()
			}
			for _, i := range c.forced {
				units[i].Vanish()
			}
			w.Settle()
			w.wantMembers(w.Units()...)
			for _, i := range c.removed {
				if u := units[i]; len(u.Daemon.Running()) > 0 || !storeOf(u).Written() || !slices.Contains(w.calls, "remove on "+string(u.Name)) {
					t.Errorf("%s runs %v, has its data: %t, after %v", u.Name, u.Daemon.Running(), storeOf(u).Written(), w.calls)
				}
			}
		})
	}
}

func TestALeaverSendsItsClientsAwayIfQuorumCanSpareIt(t *testing.T) {
	for size, want := range map[int]string{2: "", 3: "https://127.0.0.1:2379, a follower among 3"} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			w, units := cluster(t, size)
			r, id := w.raftOf(units[0]), w.serverOf(units[0]).id
			got, start := "", units[0].Daemon.OnStart
			units[0].Daemon.OnStart = func(p supervisor.Process) {
				role := etcdadmin.Status{ID: id, Leader: r.leader}.Role()
				got = fmt.Sprintf("%s, a %s among %d", flag(p, "listen-client-urls"), role, len(r.members))
				start(p)
			}
			units[0].Remove()
			w.Settle()
			w.wantMembers(units[1:]...)
			if got != want {
				t.Errorf("the leaver was restarted as %q, want %q", got, want)
			}
		})
	}
}

func TestTheOthersRemoveALeaverOnlyIfItIsSilent(t *testing.T) {
	for off, listed := range map[bool]int{false: 3, true: 2} {
		t.Run(fmt.Sprint("off=", off), func(t *testing.T) {
			w, units := cluster(t, 3)
			w.off[units[0]] = off
			units[0].Remove()
			for _, u := range units[1:] {
				for len(u.Due()) > 0 {
					u.Step()
				}
			}
			if members := w.raftOf(units[1]).members; len(members) != listed {
				t.Errorf("before the leaver's own hook the members are %v, want %d", members, listed)
			}
			w.Settle()
			w.wantMembers(units[1:]...)
		})
	}
}

func TestMemberThatIsOffStaysListed(t *testing.T) {
	w, units := cluster(t, 3)
	w.off[units[2]] = true
	w.etcd.Configure(jujutest.Values{"snapshot_count": 500})
	w.Settle()
	units[0].WantStatus(juju.Waiting, "once etcd/2 is back: a restart now would lose quorum")
	w.etcd.Configure(jujutest.Values{"snapshot_count": nil})
	w.Settle()
	units[0].WantStatus(juju.Active, "3 members, no alarms; down: etcd/2; etcd has no spare voter: bring back or replace what is down")
	w.actFails(units[0], "defrag", nil, "nothing was changed")
	w.actFails(units[0], "health", nil, "etcd/2: no answer")

	w.off[units[2]] = false
	w.Settle()
	w.wantMembers(units...)
}

func TestMemberWithoutItsDataJoinsAgain(t *testing.T) {
	w, units := cluster(t, 3)
	old := w.serverOf(units[1]).id
	w.must(os.RemoveAll(storeOf(units[1]).Dir))
	units[1].Queue("update-status")
	w.Settle()
	w.wantMembers(units...)
	if w.serverOf(units[1]).id == old {
		t.Error("it votes under its old ID, having forgotten its votes")
	}
}

func TestRestartsRoll(t *testing.T) {
	w, units := cluster(t, 3)
	for _, u := range units {
		r, id, start := w.raftOf(u), w.serverOf(u).id, u.Daemon.OnStart
		u.Daemon.OnStart = func(p supervisor.Process) {
			if r.leader == id {
				t.Errorf("%s restarts while it leads", u.Name)
			}
			start(p)
			w.wantIn(w.etcd.Peers(etcdpeers.Endpoint).Data("etcd")["restart-grant"], string(u.Name))
		}
	}
	w.etcd.Configure(jujutest.Values{"port": 12379, "management_port": 12380, "quota": "1 gib\r\n", "etcd-extra-args": "--log-level warn"})
	w.Settle()
	w.wantMembers(units...)
	for i, u := range units {
		p, _ := u.Daemon.Process(etcdunit.Service)
		w.wantIn(strings.Join(p.Command, " "), "--quota-backend-bytes=1073741824", "--log-level=warn")
		w.wantIn(w.raftOf(u).members[i].PeerURL+" "+w.raftOf(u).members[i].ClientURL+" "+fmt.Sprint(u.Ports), ":12380 ", ":12379 ", "[12379/tcp]")
	}
}

func TestBadOptionsLeaveEtcdRunning(t *testing.T) {
	w, units := cluster(t, 1)
	u, starts := units[0], units[0].Daemon.Starts(etcdunit.Service)
	u.Daemon.Objects = func(supervisor.Process) string { return "flag provided but not defined: -bogus" }
	for value, want := range map[string]string{
		"data-dir=/tmp": "option etcd-extra-args: --data-dir is set by the charm",
		"bogus=1":       "option etcd-extra-args: etcd rejects it",
	} {
		w.etcd.Configure(jujutest.Values{"etcd-extra-args": value})
		w.Settle()
		u.WantStatus(juju.Blocked, want)
	}
	u.Agent.Host = []*reason.Reason{reason.Blocked(host.CodePortTaken, "22/tcp is held by sshd")}
	w.etcd.Configure(jujutest.Values{"etcd-extra-args": nil, "port": 22})
	w.Settle()
	u.WantStatus(juju.Blocked, "22/tcp is held by sshd")
	if now := u.Daemon.Starts(etcdunit.Service); now != starts {
		t.Errorf("etcd was restarted %d times", now-starts)
	}
}

func TestNewAddressIsFollowed(t *testing.T) {
	w, units := cluster(t, 3)
	moved := netip.MustParseAddr("10.77.0.99")
	units[1].Machine.Addresses[0].Addr = moved
	units[1].Queue("config-changed")
	w.Settle()
	w.wantMembers(units...)
	w.wantIn(w.raftOf(units[0]).members[1].PeerURL, moved.String())
	if err := certificate(t, units[1], memberName).VerifyHostname(moved.String()); err != nil {
		t.Error(err)
	}
}

func TestStorage(t *testing.T) {
	w, units := cluster(t, 1)
	second := w.add()
	mount := second.Paths.Host("/var/lib/juju/storage/data/0")
	second.AttachStorage("data", mount)
	w.Settle()
	p, _ := second.Daemon.Process(etcdunit.Service)
	w.wantIn(flag(p, "data-dir"), mount)

	second.Fire("data-storage-detaching")
	if members := w.raftOf(units[0]).members; len(members) != 1 || w.serverOf(second) != nil {
		t.Errorf("after the storage was detached the members are %v", members)
	}
	units[0].AttachStorage("data", units[0].Paths.Host("/late"))
	w.Settle()
	units[0].WantStatus(juju.Active, "storage is unused")
}

func TestMalformedPeerDataStopsNothing(t *testing.T) {
	w, units := cluster(t, 3)
	master := w.relate("master").ask(etcdrel.Request{})
	offered := master.relation.Data("etcd/0")["offer"]
	w.etcd.Peers(etcdpeers.Endpoint).Set("etcd/2", map[string]string{"peer": `{"format":1,"data":{"listening":true}}`})
	units[0].Wake()
	units[0].WantStatus(juju.Blocked, "relation data of etcd/2 is malformed")
	if now := master.relation.Data("etcd/0")["offer"]; now != offered {
		t.Errorf("the offer has become %s", now)
	}
	units[2].Wake()
	w.Settle()
	w.wantMembers(units...)
}

// watch hands over the status after each hook.
func (w *world) watch(see func(*unittest.Unit)) {
	program := w.etcd.Program
	w.etcd.Program = func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		defer see(w.Unit(u.Name))
		return program(ctx, u, hook)
	}
}

func TestGrowingRaisesNoAlarm(t *testing.T) {
	w, units := cluster(t, 1)
	w.watch(func(u *unittest.Unit) {
		for _, alarming := range []string{"yet to start", "down", "spare", "refused"} {
			if message := u.Verdict().Status.Message; strings.Contains(message, alarming) {
				t.Errorf("%s says %q", u.Name, message)
			}
		}
	})
	units = append(units, w.add(), w.add())
	w.Settle()
	w.wantMembers(units...)
}

func TestANewVoterThatServesNoClientYetIsNotDown(t *testing.T) {
	w, units := cluster(t, 1)
	newcomer := w.add()
	seen, start := "", newcomer.Daemon.OnStart
	newcomer.Daemon.OnStart = func(p supervisor.Process) {
		if start(p); p.Name == etcdunit.Service {
			w.servers[newcomer].mute = true
			units[0].Wake() // It promotes the learner.
			units[0].Wake()
			seen, w.servers[newcomer].mute = units[0].Status.Message, false
		}
	}
	w.Settle()
	if seen != "leader, 2 members, no alarms" {
		t.Errorf("got %q", seen)
	}
}

// seeAll has a unit's agent report one outcome for every peer, as it does for some seconds after a change.
func seeAll(u *unittest.Unit, outcome probe.Outcome) {
	u.Agent.Edit = func(_ agentapi.Plan, report *agentapi.Report) {
		for i := range report.Paths["peers"] {
			report.Paths["peers"][i].Outcome = outcome
		}
	}
}

func TestAVoterThatAnswersIsNotDown(t *testing.T) {
	w, units := cluster(t, 3)
	seeAll(units[0], probe.Refused)
	units[0].Wake()
	if got := units[0].Status.Message; got != "leader, 3 members, no alarms" {
		t.Errorf("got %q", got)
	}
	w.wantMembers(units...)
}

func TestFiveHaveASpareWithOneDown(t *testing.T) {
	w, units := cluster(t, 5)
	w.off[units[4]] = true
	w.Settle()
	if got := units[0].Status.Message; !strings.HasSuffix(got, "down: etcd/4") {
		t.Errorf("got %q", got)
	}
}

func TestAMemberInItsTurnIsRestarting(t *testing.T) {
	w, units := cluster(t, 3)
	seen, start := "", units[1].Daemon.OnStart
	units[1].Daemon.OnStart = func(p supervisor.Process) {
		w.servers[units[1]] = nil
		units[0].Wake()
		seen = units[0].Status.Message
		start(p)
	}
	w.etcd.Configure(jujutest.Values{"snapshot_count": 500})
	w.Settle()
	if !strings.HasSuffix(seen, "no alarms; restarting: etcd/1") {
		t.Errorf("got %q", seen)
	}
}

func TestNoRestartRightAfterAPowerCut(t *testing.T) {
	w, units := cluster(t, 3)
	w.off[units[2]] = true
	seeAll(units[0], probe.OK)
	starts := units[0].Daemon.Starts(etcdunit.Service)
	w.etcd.Configure(jujutest.Values{"snapshot_count": 500})
	w.Settle()
	units[0].WantStatus(juju.Waiting, "once etcd/2 is back")
	if units[0].Daemon.Starts(etcdunit.Service) != starts {
		t.Error("it restarted, which cost quorum")
	}
}
