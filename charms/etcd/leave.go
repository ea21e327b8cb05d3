package etcd

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/flags"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
)

// leaveBudgets multiplies a hook's usual wait: a member that stops while it is
// listed can cost the others their quorum, and there is no later hook to try in.
const leaveBudgets = 5

// leave takes the member out of the cluster, and only then stops it. Its data stays on the disk.
func (m member) leave(ctx context.Context) error {
	store, _, err := m.Store(ctx)
	if err != nil || !m.Services.Started(etcdunit.Service) {
		return err
	}
	return errors.Join(m.withdraw(ctx, store), m.Services.Stop(ctx, etcdunit.Service))
}

// withdraw removes the unit's member. If no other will stay, it saves a snapshot in store.
func (m member) withdraw(ctx context.Context, store etcddata.Store) error {
	if !m.Services.Started(etcdunit.Service) {
		return nil
	}
	local, err := m.DialLocal()
	if err != nil {
		return err
	}
	defer local.Close()
	goal, goalErr := m.Goal(ctx)
	memory, memoryErr := m.Recall()
	if err := cmp.Or(goalErr, memoryErr); err != nil {
		return err
	}
	d := departure{member: m, local: local, id: memory.Member, goal: goal}
	if err := d.sendClientsAway(ctx); err != nil {
		m.Log(ctx, "the member leaves with its clients connected: %v", err)
	}
	done := func() bool {
		err = d.try(ctx)
		return err == nil || errors.Is(err, errLast)
	}
	// A member that only restarts is back before this runs out.
	if !m.Wait.Times(1).Until(ctx, done) {
		d.evicts = true
		m.Wait.Times(leaveBudgets).Until(ctx, done)
	}
	if err == nil {
		return nil
	}
	m.Log(ctx, "the member stays listed: %v", err)
	return m.saveFinal(ctx, local, store)
}

var errLast = errors.New("no other voter stays")

// departure is one member's way out of the member list.
type departure struct {
	member
	local etcdadmin.Client
	id    etcdadmin.ID
	goal  juju.Goal
	// remaining are the members that stay.
	remaining []etcdadmin.Member
	// evicts is set once the voters that are down have had their time to come back.
	evicts bool
}

// sendClientsAway restarts the member to listen on loopback alone, if those that stay have quorum meanwhile.
// etcd finishes the requests that it has as it stops, and fails them when it is removed.
func (d *departure) sendClientsAway(ctx context.Context) error {
	list, err := d.local.MemberList(ctx)
	if err != nil {
		return err
	}
	_, present := d.callRoll(ctx, list)
	voters := etcdadmin.MemberList{Members: present}.Voters()
	if len(voters) < list.Quorum() {
		return nil
	}
	process, _, err := d.Daemon.Started(ctx, etcdunit.Service)
	if err != nil || process.Name == "" {
		return err
	}
	for i, arg := range process.Command {
		if strings.HasPrefix(arg, "--listen-client-urls=") {
			process.Command[i] = strings.Replace(arg, netip.IPv4Unspecified().String(), etcdunit.Loopback().String(), 1)
		}
	}
	handOver(ctx, d.local, voters)
	return d.Daemon.Restart(ctx, process)
}

// callRoll returns the voters that are down, and the members that are up and will stay.
func (d *departure) callRoll(ctx context.Context, list etcdadmin.MemberList) (absent, present []etcdadmin.Member) {
	d.remaining = slices.DeleteFunc(slices.Clone(list.Members), func(other etcdadmin.Member) bool {
		unit, exists := d.goal.Units[other.Unit()]
		return other.ID == d.id || !exists || unit.Dying()
	})
	absent = d.silentVoters(ctx, list, d.id)
	return absent, slices.DeleteFunc(slices.Clone(d.remaining), func(other etcdadmin.Member) bool { return slices.Contains(absent, other) })
}

func (d *departure) try(ctx context.Context) error {
	status, err := d.local.Status(ctx)
	if err == nil && status.Learner {
		return nil // It has no vote to miss, and the voters remove it.
	}
	list, listErr := d.local.MemberList(ctx)
	if err := errors.Join(err, listErr); err != nil {
		return d.removeThroughOther(ctx, err)
	}
	d.id = status.ID
	absent, present := d.callRoll(ctx, list)
	if len(d.remaining) == 0 || len(present) == 0 && d.evicts {
		return errLast
	}
	me, _ := list.Member(d.id)
	if first := list.FirstToGo(me, absent); first != me || len(present) == 0 {
		return d.evict(ctx, first)
	}
	d.remaining = present
	voters := etcdadmin.MemberList{Members: present}.Voters()
	if len(voters) == 0 {
		if err := d.local.Promote(ctx, d.remaining[0].ID); err != nil {
			return err
		}
		voters = d.remaining
	}
	handOver(ctx, d.local, voters)
	return d.local.Remove(ctx, d.id)
}

// evict removes a voter that is down, and tries again. Should it come back, it joins as a new member.
func (d *departure) evict(ctx context.Context, voter etcdadmin.Member) error {
	if !d.evicts {
		return errors.New("the others would have no quorum")
	}
	if err := d.local.Remove(ctx, voter.ID); err != nil {
		return err
	}
	d.Log(ctx, "removed %s first: it is down, and the others would have had no quorum", voter)
	return d.try(ctx)
}

// removeThroughOther is for a member that does not answer, which may be because
// it was removed before it could say so.
func (d *departure) removeThroughOther(ctx context.Context, silence error) error {
	for _, other := range d.remaining {
		client, err := d.Connect(other)
		if err == nil && errors.Join(client.Remove(ctx, d.id), client.Close()) == nil {
			return nil
		}
	}
	return silence
}

func (m member) saveFinal(ctx context.Context, local etcdadmin.Client, store etcddata.Store) error {
	snapshot, err := etcdbackup.Folder(store.Snapshots()).Take(ctx, local, etcdbackup.Final, m.Now())
	if err != nil {
		return err
	}
	m.Log(ctx, "the last snapshot is %s", snapshot.Path)
	settings, err := m.Settings(ctx)
	if !flags.Serves(err) || settings.S3.Host == "" {
		return nil
	}
	_, err = m.Copy(ctx, settings, snapshot.Path)
	return err
}
