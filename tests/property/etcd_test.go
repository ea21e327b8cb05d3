package property

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/machine/supervisor"
)

// raft is etcd's membership: who may start, who has a vote, and whether there is quorum.
type raft struct {
	*world
	list   etcdadmin.MemberList
	leader etcdadmin.ID
	lastID etcdadmin.ID
	keys   map[string]string
	auth   etcdadmin.Auth
}

func flagOf(p supervisor.Process, name string) string {
	for _, arg := range p.Command {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// logFile stands for a member's data, and holds its ID.
func logFile(p supervisor.Process) string {
	return filepath.Join(flagOf(p, "data-dir"), "member", "wal", "id")
}

// memberOf returns the listed member that a unit runs, or nil.
func (r *raft) memberOf(u *unittest.Unit) *etcdadmin.Member {
	p, _ := u.Daemon.Process(etcdunit.Service)
	if !runs(u, etcdunit.Service) {
		return nil
	}
	id, _ := os.ReadFile(logFile(p))
	return r.find(func(m etcdadmin.Member) bool { return m.ID.String() == string(id) })
}

func (r *raft) find(match func(etcdadmin.Member) bool) *etcdadmin.Member {
	if i := slices.IndexFunc(r.list.Members, match); i >= 0 {
		return &r.list.Members[i]
	}
	return nil
}

func (r *raft) add(peerURL string, learner bool) {
	r.lastID++
	r.list.Members = append(r.list.Members, etcdadmin.Member{ID: r.lastID, PeerURL: peerURL, Learner: learner})
}

// advance lets each etcd that runs with no data found a cluster or join it, as its arguments say.
func (r *raft) advance() {
	r.list.Index++
	for _, u := range r.Units() {
		p, running := u.Daemon.Process(etcdunit.Service)
		if !running {
			continue
		}
		peerURL, fresh := flagOf(p, "initial-advertise-peer-urls"), !disk.Exists(logFile(p))
		if fresh && flagOf(p, "initial-cluster-state") == "new" {
			if r.lastID > 0 {
				r.t.Errorf("%s founds a second etcd cluster", u.Name)
			}
			r.add(peerURL, false)
			r.leader, r.keys, r.auth = r.lastID, map[string]string{}, etcdadmin.Auth{Users: etcdadmin.Users{}}
		}
		place := r.find(func(m etcdadmin.Member) bool { return m.PeerURL == peerURL && m.Name == "" })
		if fresh && place != nil && r.listedBy(flagOf(p, "initial-cluster")) {
			must(0, disk.Write(logFile(p), []byte(place.ID.String()), disk.Private))
		}
		if member := r.memberOf(u); member != nil {
			member.Name, member.ClientURL = flagOf(p, "name"), flagOf(p, "advertise-client-urls")
		}
	}
}

// listedBy reports whether --initial-cluster names exactly the members.
func (r *raft) listedBy(initial string) bool {
	return strings.Count(initial, "=") == len(r.list.Members) &&
		r.find(func(m etcdadmin.Member) bool { return !strings.Contains(initial+",", "="+m.PeerURL+",") }) == nil
}

// complaint returns the last words of an etcd that cannot run.
func (r *raft) complaint(u *unittest.Unit, p supervisor.Process) string {
	if p.Name == etcdunit.Service && r.memberOf(u) == nil {
		return "it is not in the member list"
	}
	return ""
}

// up returns the voters that run and answer.
func (r *raft) up() []etcdadmin.ID {
	var ids []etcdadmin.ID
	for _, u := range r.Units() {
		if member := r.memberOf(u); member != nil && !member.Learner && r.faults[u.Name] != serverHanging {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// serves reports whether a unit's etcd answers, with quorum.
func (r *raft) serves(u *unittest.Unit) bool {
	return r.faults[u.Name] != serverHanging && r.memberOf(u) != nil && len(r.up()) >= r.list.Quorum()
}

// whole reports whether every voter is up.
func (r *raft) whole() bool { return len(r.up()) == len(r.list.Voters()) }

func (r *raft) dialer(from *unittest.Unit) etcdadmin.Dialer {
	return func(url string, _ pki.Files) (etcdadmin.Client, error) {
		to := from
		for _, u := range r.Units() {
			if strings.Contains(url, "/"+address(u).String()+":") {
				to = u
			}
		}
		return etcdClient{raft: r, from: from, to: to}, nil
	}
}

// etcdClient has the calls that hooks make. Those that only actions make are left to the nil Client.
type etcdClient struct {
	etcdadmin.Client
	raft     *raft
	from, to *unittest.Unit
}

var errNoQuorum = errors.New("no answer from etcd")

func (etcdClient) Close() error { return nil }

func (c etcdClient) failure() error {
	if !c.raft.serves(c.to) || c.raft.memberOf(c.to).Learner {
		return errNoQuorum
	}
	return nil
}

// change makes a change that needs quorum, and that etcd refuses unless it is allowed.
func (c etcdClient) change(what string, allowed bool, do func()) error {
	if err := c.failure(); err != nil {
		return err
	}
	if !allowed {
		return errors.New("etcd refuses to " + what)
	}
	do()
	c.raft.advance()
	c.from.Effect(what)
	return nil
}

func (c etcdClient) member(id etcdadmin.ID) *etcdadmin.Member {
	return c.raft.find(func(m etcdadmin.Member) bool { return m.ID == id })
}

func (c etcdClient) Status(context.Context) (etcdadmin.Status, error) {
	r := c.raft
	member := r.memberOf(c.to)
	if member == nil || r.faults[c.to.Name] == serverHanging {
		return etcdadmin.Status{}, errNoQuorum
	}
	if up := r.up(); len(up) >= r.list.Quorum() && !slices.Contains(up, r.leader) {
		r.leader = up[0]
	}
	status := etcdadmin.Status{ID: member.ID, Learner: member.Learner, Index: r.list.Index}
	if len(r.up()) >= r.list.Quorum() {
		status.Leader = r.leader
	}
	return status, nil
}

func (c etcdClient) MemberList(context.Context) (etcdadmin.MemberList, error) {
	c.raft.list.Index++ // Kubernetes writes all the time.
	return etcdadmin.MemberList{Index: c.raft.list.Index, Members: slices.Clone(c.raft.list.Members)}, c.failure()
}

func (c etcdClient) AddLearner(_ context.Context, peerURL string) error {
	rival := c.raft.find(func(m etcdadmin.Member) bool { return m.Learner || m.PeerURL == peerURL })
	return c.change("add a learner", rival == nil && c.raft.whole(), func() { c.raft.add(peerURL, true) })
}

func (c etcdClient) Promote(_ context.Context, id etcdadmin.ID) error {
	inStep := slices.ContainsFunc(c.raft.Units(), func(u *unittest.Unit) bool { return c.raft.serves(u) && c.raft.memberOf(u).ID == id })
	return c.change("promote a learner", inStep, func() { c.member(id).Learner = false })
}

func (c etcdClient) Remove(_ context.Context, id etcdadmin.ID) error {
	r := c.raft
	safe := !slices.Contains(r.up(), id) || len(r.up())-1 > (len(r.list.Voters())-1)/2
	return c.change("remove a member", safe, func() {
		r.list.Members = slices.DeleteFunc(r.list.Members, func(m etcdadmin.Member) bool { return m.ID == id })
	})
}

func (c etcdClient) Move(_ context.Context, id etcdadmin.ID, peerURL string) error {
	return c.change("move a member", c.member(id) != nil, func() { c.member(id).PeerURL = peerURL })
}

func (c etcdClient) HandOver(_ context.Context, to etcdadmin.ID) error {
	return c.change("hand over the lead", slices.Contains(c.raft.up(), to), func() { c.raft.leader = to })
}

func (c etcdClient) Alarms(context.Context) ([]etcdadmin.Alarm, error) { return nil, c.failure() }

func (c etcdClient) Get(_ context.Context, key string) (string, error) {
	return c.raft.keys[key], c.failure()
}

func (c etcdClient) Put(_ context.Context, key, value string) error {
	return c.change("write "+key, true, func() { c.raft.keys[key] = value })
}

func (etcdClient) Snapshot(context.Context, io.Writer) error { return errors.ErrUnsupported }

func (c etcdClient) Auth(context.Context) (etcdadmin.Auth, error) {
	return etcdadmin.Auth{Enabled: c.raft.auth.Enabled, Users: maps.Clone(c.raft.auth.Users)}, c.failure()
}

func (c etcdClient) AddUser(_ context.Context, name string, role etcdadmin.Role) error {
	return c.change("add the user "+name, true, func() { c.raft.auth.Users[name] = role })
}

func (c etcdClient) DeleteUser(_ context.Context, name string) error {
	return c.change("delete the user "+name, true, func() { delete(c.raft.auth.Users, name) })
}

func (c etcdClient) EnableAuth(context.Context) error {
	return c.change("enable authentication", c.raft.auth.Users[etcdadmin.RootUser] == etcdadmin.Root, func() { c.raft.auth.Enabled = true })
}

// etcdStore is a master's own way to the keys in etcd.
type etcdStore struct {
	*world
	unit *unittest.Unit
}

// serve lets one call at a time see the world.
func (c etcdStore) serve(do func(keys map[string]string)) error {
	c.api.mu.Lock()
	defer c.api.mu.Unlock()
	if !c.usesEtcd(c.unit) {
		return errNoQuorum
	}
	do(c.api.keys)
	return nil
}

func (c etcdStore) Close() error { return nil }

func (c etcdStore) Get(_ context.Context, key string) (value string, err error) {
	err = c.serve(func(keys map[string]string) { value = keys[key] })
	return value, err
}

func (c etcdStore) Put(_ context.Context, key, value string) error {
	err := c.serve(func(keys map[string]string) { keys[key] = value })
	if err == nil {
		c.unit.Effect("put " + key)
	}
	return err
}
