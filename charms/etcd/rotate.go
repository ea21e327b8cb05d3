package etcd

import (
	"context"
	"maps"
	"slices"
	"time"

	"leadline/lib/base/rotation"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
)

const (
	rotated = "etcd's CA"
	// foreignGrace is the time that another charm has to take up its new certificate, since it confirms nothing.
	foreignGrace = 10 * time.Minute
)

// rotate, on the leader, leads the members and their clients through a rotation of the CA.
func rotate(ctx context.Context, p peers, authority etcdunit.Authority, access etcdpeers.Access) error {
	course := authority.Rotation
	grace, due := authority.Ageing(p.Now())
	if !course.Running() && !due {
		return nil
	}
	if leader, err := p.IsLeader(ctx); err != nil || !leader {
		return err
	}
	if course.Running() && !course.Resting() {
		if behind, err := p.behind(ctx, authority, access); err != nil {
			return err
		} else if len(behind) > 0 {
			return rotation.HeldBy(course, rotated, behind)
		}
	}
	next := rotation.Begin(grace)
	if course.Running() {
		if servesForeign(access) {
			course.Grace = max(course.Grace, foreignGrace)
		}
		next = course.Next(p.Now())
	}
	if next == authority.Rotation {
		p.WakeAt(next.GraceEnds())
		return next.Rest("CA")
	}
	return p.saveAuthority(ctx, authority, next)
}

// saveAuthority leaves the next phase to the next hook, when Juju has committed it.
func (p peers) saveAuthority(ctx context.Context, authority etcdunit.Authority, next rotation.Course) error {
	authority, err := authority.Follow(next, p.Now())
	if err == nil {
		err = etcdunit.AuthoritySecret.Update(ctx, p.Hook, authority)
	}
	if err != nil || !next.Running() {
		return err
	}
	return next.Doing(rotated, "beginning")
}

// behind returns the members, and then the masters, that have yet to take the step.
func (p peers) behind(ctx context.Context, authority etcdunit.Authority, access etcdpeers.Access) ([]juju.UnitName, error) {
	p.me.Step = p.Services.ReachedEtcd(authority.Step, etcdunit.Service)
	view := p.view()
	members := slices.DeleteFunc(juju.Goal{Units: view.Goal}.Staying(), func(name juju.UnitName) bool { return view.Peers[name].Step == authority.Step })
	// One that is off keeps the others from restarting.
	if off := slices.IndexFunc(members, p.outOfReach); off > 0 {
		members[0], members[off] = members[off], members[0]
	} else if off < 0 {
		members = rolling.HolderFirst(ctx, p.cluster.Relation, members)
	}
	relations, err := p.ownersRelations(ctx, access)
	if err != nil {
		return nil, err
	}
	steps, _ := etcdrel.StepKey.ReadAll(ctx, relations...) // One that cannot be read is behind.
	for _, user := range slices.Sorted(maps.Keys(access.Users)) {
		client := etcdpeers.ClientOf(user)
		if client.Application() == access.Owner && string(client) != access.Owner &&
			!slices.Contains(steps, juju.From[rotation.Steps]{Unit: client, Value: rotation.Steps{Etcd: authority.Step}}) {
			members = append(members, client)
		}
	}
	return members, nil
}

func (p peers) outOfReach(name juju.UnitName) bool {
	return name != p.name && !slices.Contains(p.me.Reaches, p.cluster.Peers[name].PeerPort())
}

// servesForeign reports whether a client is a charm that is sent its key.
func servesForeign(access etcdpeers.Access) bool {
	for user := range access.Users {
		if client := etcdpeers.ClientOf(user); client != "" && string(client) == client.Application() {
			return true
		}
	}
	return false
}
