package etcd

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup/backuptest"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/supervisor"
)

// world is the charm in a model whose etcd programs are fakes that keep etcd's rules.
type world struct {
	*unittest.Model
	t    *testing.T
	etcd *unittest.Application

	rafts   []*raft
	servers map[*unittest.Unit]*server
	ids     etcdadmin.ID
	// founded counts the clusters that began empty.
	founded int
	// calls are the changes that were made through clients.
	calls []string

	// off are the units whose machines are.
	off map[*unittest.Unit]bool
	// cut are the members that are cut off from all others, each with its cluster as it was then.
	cut         map[*unittest.Unit]raft
	drops       func(from *unittest.Unit, to probe.Target) bool
	learnersLag bool
	// unnoticed has etcd take every member for connected, as it does for some seconds after a power cut.
	unnoticed bool
}

// server is etcd as it was last started. Its raft is nil if it could not.
type server struct {
	raft  *raft
	id    etcdadmin.ID
	quota int64
	// mute is a member that votes, and answers no client yet.
	mute bool
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{Model: unittest.NewModel(t), t: t, servers: map[*unittest.Unit]*server{}, off: map[*unittest.Unit]bool{}, cut: map[*unittest.Unit]raft{}}
	w.etcd = w.Deploy("etcd", layout.Etcd, jujutest.ReadCharm(t, "../../charms/etcd"), func(u *unit.Unit) unit.Charm {
		from := w.Unit(u.Unit)
		return Charm(etcdunit.Local{Unit: u, Unpack: w.unpack, Dial: func(url string, _ pki.Files) (etcdadmin.Client, error) {
			if strings.Contains(url, etcdunit.Loopback().String()) {
				return client{w, from, from}, nil
			}
			return client{w, from, w.unitAt(url)}, nil
		}})
	})
	program := w.etcd.Program
	w.etcd.Program = func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		if w.off[w.Unit(u.Name)] {
			return nil
		}
		return program(ctx, u, hook)
	}
	return w
}

// cluster returns a settled cluster that holds one key.
func cluster(t *testing.T, members int) (*world, []*unittest.Unit) {
	t.Helper()
	w := newWorld(t)
	units := make([]*unittest.Unit, members)
	for i := range units {
		units[i] = w.add()
	}
	w.Settle()
	w.raftOf(units[0]).put("kept", "yes")
	w.wantMembers(units...)
	return w, units
}

func (w *world) add() *unittest.Unit { return w.wire(w.etcd.AddUnit()) }

func (w *world) wire(u *unittest.Unit) *unittest.Unit {
	u.Daemon.OnStart = func(p supervisor.Process) {
		if p.Name == etcdunit.Service {
			w.servers[u] = w.start(u, p)
		}
	}
	u.Daemon.Exits = func(p supervisor.Process) string {
		if p.Name == etcdunit.Service && w.serverOf(u) == nil {
			return "the member cannot join, or has been removed"
		}
		return ""
	}
	u.Daemon.Unhealthy = func(p supervisor.Process) bool {
		return p.Name == etcdunit.Service && (w.raftOf(u).elect() == 0 || w.isCut(u) || len(w.raftOf(u).alarms) > 0)
	}
	u.Agent.Sees = func(target probe.Target) probe.Observation { return w.probe(u, target) }
	return u
}

func (w *world) probe(from *unittest.Unit, target probe.Target) probe.Observation {
	to := w.Unit(juju.UnitName(target.Unit))
	process, _ := to.Daemon.Process(etcdunit.Service)
	switch {
	case w.off[to] || w.parted(from, to) || to.Gone() || to.Machine.Addresses[0].Addr != target.Addr:
		return probe.Observation{Outcome: probe.Timeout}
	case w.drops != nil && w.drops(from, target):
		return probe.Observation{Outcome: probe.Timeout, HostAnswers: true}
	case w.serverOf(to) != nil && strings.HasSuffix(flag(process, "listen-peer-urls"), fmt.Sprint(":", target.Port)),
		slices.ContainsFunc(to.Plan().StandIns, func(s agentapi.StandIn) bool { return s.Port == target.Port }):
		return probe.Observation{Outcome: probe.OK}
	}
	return probe.Observation{Outcome: probe.Refused}
}

// cutOff parts a member from the others, as a switch would. Juju still reaches it.
func (w *world) cutOff(u *unittest.Unit) {
	w.flush(u)
	w.cut[u] = *w.raftOf(u)
}

// isCut reports whether the unit runs a member that is parted from the rest of its cluster.
func (w *world) isCut(u *unittest.Unit) bool {
	was, cut := w.cut[u]
	return cut && was.at(w.servers[u].id) >= 0
}

func (w *world) parted(a, b *unittest.Unit) bool {
	_, aCut := w.cut[a]
	_, bCut := w.cut[b]
	return a != b && (aCut || bCut)
}

// pass lets time go by, a few seconds at a time.
func (w *world) pass(total time.Duration) {
	for end := w.Now.Add(total); w.Now.Before(end); {
		w.Now = w.Now.Add(etcdpeers.Renewal)
		w.Settle()
	}
}

func flag(p supervisor.Process, name string) string {
	for _, arg := range p.Command {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

func walFile(dataDir string) string { return filepath.Join(dataDir, "member", "wal", "identity") }

func (w *world) writeWAL(dataDir string, r *raft, id etcdadmin.ID) error {
	return disk.Write(walFile(dataDir), fmt.Appendf(nil, "%d %d", slices.Index(w.rafts, r), id), disk.Private)
}

// start does what etcd does: go on from its log, or else found or join a cluster.
func (w *world) start(u *unittest.Unit, p supervisor.Process) *server {
	s, dataDir, peerURL := &server{}, flag(p, "data-dir"), flag(p, "initial-advertise-peer-urls")
	s.quota, _ = strconv.ParseInt(flag(p, "quota-backend-bytes"), 10, 64)
	if len(u.Plan().StandIns) > 0 {
		w.t.Errorf("etcd starts on %s while the agent holds its port", u.Name)
	}
	if log, err := os.ReadFile(walFile(dataDir)); err == nil {
		var n int
		_, err := fmt.Sscan(string(log), &n, &s.id)
		w.must(err)
		s.raft = w.rafts[n]
	} else if flag(p, "initial-cluster-state") == "new" {
		w.founded++
		s.raft = w.newRaft()
		s.id = s.raft.add(peerURL, false)
	} else {
		for _, r := range w.rafts {
			place, found := r.list().Find(func(m etcdadmin.Member) bool { return m.PeerURL == peerURL && m.Name == "" })
			if found && r.elect() != 0 && len(r.members) == strings.Count(flag(p, "initial-cluster"), "=") {
				s.raft, s.id = r, place.ID
			}
		}
	}
	if s.raft != nil && s.raft.at(s.id) >= 0 {
		listed := &s.raft.members[s.raft.at(s.id)]
		listed.Name, listed.ClientURL = flag(p, "name"), flag(p, "advertise-client-urls")
		s.raft.index++
		w.must(w.writeWAL(dataDir, s.raft, s.id))
	}
	return s
}

func (w *world) newRaft() *raft {
	w.rafts = append(w.rafts, &raft{world: w, size: 20 << 10, auth: etcdadmin.Auth{Users: etcdadmin.Users{}}})
	return w.rafts[len(w.rafts)-1]
}

func (w *world) unpack(_ context.Context, seed etcddata.Seed, dataDir string) (err error) {
	r := w.newRaft()
	if r.history, err = backuptest.History(seed.File); err != nil {
		return err
	}
	r.auth = etcdadmin.Auth{Enabled: true, Users: seed.Users}
	r.revision = r.history[len(r.history)-1].Revision + seed.Bump
	return w.writeWAL(dataDir, r, r.add(seed.PeerURL, false))
}

// flush writes a member's database file, which the fakes otherwise do without.
func (w *world) flush(u *unittest.Unit) {
	w.must(disk.Write(storeOf(u).Database(""), backuptest.Database(w.t, w.raftOf(u).history...), disk.Private))
}

func storeOf(u *unittest.Unit) etcddata.Store {
	return etcddata.Store{Dir: u.Paths.Host("/var/lib/etcd")}
}

// serverOf returns nil unless etcd runs on the unit as a listed member.
func (w *world) serverOf(u *unittest.Unit) *server {
	s := w.servers[u]
	if s == nil || s.raft == nil || s.raft.at(s.id) < 0 || w.off[u] || u.Gone() {
		return nil
	}
	if _, running := u.Daemon.Process(etcdunit.Service); !running {
		return nil
	}
	return s
}

func (w *world) raftOf(u *unittest.Unit) *raft {
	w.t.Helper()
	s := w.serverOf(u)
	if s == nil {
		w.t.Fatalf("etcd does not run on %s, which is %v\n%s", u.Name, u.Status, u.Verdict().Flags)
	}
	return s.raft
}

func (w *world) unitAt(url string) *unittest.Unit {
	addr := netip.MustParseAddrPort(strings.TrimPrefix(url, "https://")).Addr()
	for _, u := range w.Units() {
		if u.Machine.Addresses[0].Addr == addr {
			return u
		}
	}
	return nil
}

// wantMembers requires that these units, and no others, are active voters of one cluster that has its key.
func (w *world) wantMembers(units ...*unittest.Unit) {
	w.t.Helper()
	r := w.raftOf(units[0])
	if len(r.members) != len(units) || len(r.up()) != len(units) || r.get("kept") != "yes" {
		for _, u := range units {
			w.t.Logf("%s is %v", u.Name, u.Status)
		}
		w.t.Fatalf("the members are %+v, with %v up and the history %v", r.members, r.up(), r.history)
	}
	for _, u := range units {
		u.WantStatus(juju.Active, fmt.Sprintf(", %d member", len(units)))
	}
}

// act returns the results of an action that must complete.
func (w *world) act(u *unittest.Unit, action string, params jujutest.Values) juju.Results {
	w.t.Helper()
	run := u.Act(action, params)
	if run.Err != nil || run.Failure != "" {
		w.t.Fatalf("%v: %s", run, run.Failure)
	}
	return run.Results
}

func (w *world) actFails(u *unittest.Unit, action string, params jujutest.Values, part string) {
	w.t.Helper()
	w.wantIn(u.Act(action, params).Failure, part)
}

func (w *world) wantIn(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Fatalf("got %q, want %q in it", text, part)
		}
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
