package etcd

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup/backuptest"
)

var (
	errSilent   = errors.New("no answer from etcd")
	errNoQuorum = errors.New("etcdserver: no leader")
	errLearner  = errors.New("etcdserver: rpc not supported for learner")
)

// raft is one etcd cluster, with the rules by which etcd changes its members.
type raft struct {
	world    *world
	members  []etcdadmin.Member
	leader   etcdadmin.ID
	index    uint64
	revision int64
	history  []backuptest.Write
	alarms   []etcdadmin.Alarm
	size     int64
	auth     etcdadmin.Auth
}

func (r *raft) list() etcdadmin.MemberList {
	return etcdadmin.MemberList{Index: r.index, Members: slices.Clone(r.members)}
}

func (r *raft) at(id etcdadmin.ID) int {
	return slices.IndexFunc(r.members, func(m etcdadmin.Member) bool { return m.ID == id })
}

func (r *raft) add(peerURL string, learner bool) etcdadmin.ID {
	r.world.ids++
	r.members = append(r.members, etcdadmin.Member{ID: r.world.ids, PeerURL: peerURL, Learner: learner})
	r.index++
	return r.world.ids
}

// up returns the voters that run.
func (r *raft) up() (ids []etcdadmin.ID) {
	for u := range r.world.servers {
		if s := r.world.serverOf(u); s != nil && s.raft == r && !r.world.isCut(u) && !r.members[r.at(s.id)].Learner {
			ids = append(ids, s.id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (r *raft) elect() etcdadmin.ID {
	switch up := r.up(); {
	case len(up) < r.list().Quorum():
		return 0
	case !slices.Contains(up, r.leader):
		r.leader = up[0]
	}
	return r.leader
}

func (r *raft) get(key string) (value string) {
	for _, write := range r.history {
		if write.Key == key {
			value = write.Value
		}
	}
	return value
}

func (r *raft) put(key, value string) {
	r.index++
	r.revision++
	r.history = append(r.history, backuptest.Write{Revision: r.revision, Key: key, Value: value})
}

// client is an etcdadmin.Client of the server on one unit's machine.
type client struct {
	world *world
	// from runs the hook, and may be killed after each change.
	from, to *unittest.Unit
}

// server returns nil if the call does not get there.
func (c client) server() *server {
	if c.world.parted(c.from, c.to) {
		return nil
	}
	return c.world.serverOf(c.to)
}

// voter runs a call that needs quorum.
func (c client) voter(call func(*raft) error) error {
	s := c.server()
	switch {
	case s == nil:
		return errSilent
	case s.raft.members[s.raft.at(s.id)].Learner:
		return errLearner
	case s.raft.elect() == 0 || c.world.isCut(c.to):
		return errNoQuorum
	}
	return call(s.raft)
}

func (c client) change(name string, call func(*raft) error) error {
	err := c.voter(func(r *raft) error { r.index++; return call(r) })
	if err == nil {
		c.world.calls = append(c.world.calls, name+" on "+string(c.to.Name))
		c.from.Effect(name)
	}
	return err
}

func (client) Close() error { return nil }

func (c client) Status(context.Context) (etcdadmin.Status, error) {
	s := c.server()
	if s == nil || s.mute {
		return etcdadmin.Status{}, errSilent
	}
	r := s.raft
	if c.world.isCut(c.to) {
		return etcdadmin.Status{ID: s.id, Revision: c.world.cut[c.to].revision}, nil
	}
	return etcdadmin.Status{
		ID: s.id, Leader: r.elect(), Learner: r.members[r.at(s.id)].Learner, Version: "3.6.17",
		Revision: r.revision, Index: r.index, Size: r.size, InUse: r.size / 2, Quota: s.quota,
	}, nil
}

func (c client) MemberList(context.Context) (list etcdadmin.MemberList, err error) {
	// Clients write all the time, so no two hooks see the same index.
	err = c.voter(func(r *raft) error { r.index++; list = r.list(); return nil })
	return list, err
}

func (c client) AddLearner(_ context.Context, peerURL string) error {
	return c.change("add", func(r *raft) error {
		if _, found := r.list().Find(func(m etcdadmin.Member) bool { return m.Learner || m.PeerURL == peerURL }); found {
			return errors.New("etcdserver: too many learner members in cluster")
		}
		if len(r.up()) < len(r.members) {
			return errors.New("etcdserver: unhealthy cluster")
		}
		r.add(peerURL, true)
		return nil
	})
}

func (c client) Promote(_ context.Context, id etcdadmin.ID) error {
	return c.change("promote", func(r *raft) error {
		if i := r.at(id); i >= 0 && c.world.serverOf(c.world.unitAt(r.members[i].PeerURL)) != nil && !c.world.learnersLag {
			r.members[i].Learner = false
			return nil
		}
		return errors.New("etcdserver: can only promote a learner member which is in sync with leader")
	})
}

func (c client) Remove(_ context.Context, id etcdadmin.ID) error {
	return c.change("remove", func(r *raft) error {
		i := r.at(id)
		if i < 0 {
			return nil
		}
		if up := r.up(); !c.world.unnoticed && slices.Contains(up, id) && len(up)-1 < (len(r.list().Voters())-1)/2+1 {
			return errors.New("etcdserver: unhealthy cluster")
		}
		r.members = slices.Delete(r.members, i, i+1)
		return nil
	})
}

func (c client) Move(_ context.Context, id etcdadmin.ID, peerURL string) error {
	return c.change("move", func(r *raft) error { r.members[r.at(id)].PeerURL = peerURL; return nil })
}

func (c client) HandOver(_ context.Context, to etcdadmin.ID) error {
	return c.change("hand over", func(r *raft) error { r.leader = to; return nil })
}

func (c client) Alarms(context.Context) (alarms []etcdadmin.Alarm, err error) {
	err = c.voter(func(r *raft) error { alarms = slices.Clone(r.alarms); return nil })
	return alarms, err
}

func (c client) Disarm(_ context.Context, alarm etcdadmin.Alarm) error {
	return c.change("disarm", func(r *raft) error {
		r.alarms = slices.DeleteFunc(r.alarms, func(a etcdadmin.Alarm) bool { return a == alarm })
		return nil
	})
}

func (c client) Compact(context.Context, int64, bool) error {
	return c.change("compact", func(*raft) error { return nil })
}

func (c client) Defragment(context.Context) error {
	return c.change("defragment", func(r *raft) error { r.size /= 2; return nil })
}

func (c client) Snapshot(_ context.Context, w io.Writer) error {
	s := c.world.serverOf(c.to)
	if s == nil {
		return errSilent
	}
	_, err := w.Write(backuptest.Snapshot(c.world.t, s.raft.history...))
	return err
}

func (c client) Get(_ context.Context, key string) (value string, err error) {
	err = c.voter(func(r *raft) error { value = r.get(key); return nil })
	return value, err
}

func (c client) Put(_ context.Context, key, value string) error {
	return c.change("put", func(r *raft) error { r.put(key, value); return nil })
}

func (c client) CountKeys(_ context.Context, prefixes ...string) (count int64, err error) {
	err = c.voter(func(r *raft) error {
		for _, write := range r.history {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(write.Key, prefix) }) {
				count++
			}
		}
		return nil
	})
	return count, err
}

func (c client) Auth(context.Context) (auth etcdadmin.Auth, err error) {
	err = c.voter(func(r *raft) error {
		auth = etcdadmin.Auth{Enabled: r.auth.Enabled, Users: maps.Clone(r.auth.Users)}
		return nil
	})
	return auth, err
}

func (c client) AddUser(_ context.Context, name string, role etcdadmin.Role) error {
	return c.change("add "+name, func(r *raft) error { r.auth.Users[name] = role; return nil })
}

func (c client) DeleteUser(_ context.Context, name string) error {
	return c.change("delete "+name, func(r *raft) error { delete(r.auth.Users, name); return nil })
}

func (c client) EnableAuth(context.Context) error {
	return c.change("enable auth", func(r *raft) error {
		if r.auth.Users[etcdadmin.RootUser] != etcdadmin.Root {
			return errors.New("etcdserver: root user does not exist")
		}
		r.auth.Enabled = true
		return nil
	})
}
