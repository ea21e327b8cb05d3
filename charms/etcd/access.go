package etcd

import (
	"context"
	"errors"
	"maps"
	"slices"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/juju"
)

const (
	// CodeUsersPending is a change of etcd's users that no member has taken yet.
	CodeUsersPending reason.Code = "etcd-users-pending"
	// CodeTaken is a master whose etcd holds another application's cluster.
	CodeTaken reason.Code = "etcd-taken"
)

// grantAccess, on the leader, chooses the owner of Kubernetes' keys and has etcd's users follow the
// relations. One unit does it all, since two that see the model at different moments would undo each other.
func grantAccess(ctx context.Context, p peers, found flags.Optional[data], own flags.Optional[quorum]) (etcdpeers.Access, error) {
	before, access := p.cluster.Access, p.cluster.Access
	if leader, err := p.IsLeader(ctx); err != nil || !leader {
		return access, flags.Usable(err)
	}
	clients, err := p.readRelated(ctx, before.Users)
	if err != nil {
		return access, flags.Usable(err)
	}
	access.Credentials = p.view().Credentials(before, p.Now())
	if !clients.has(before.Owner) {
		access.Owner = ""
	}
	// Whether another charm's Kubernetes stands in the way, only etcd can say.
	if access.Owner == "" && !clients.anyForeignRoot(before.Users) {
		access.Owner = clients.firstMaster()
	}
	voter, pending := p.anyVoter(found.Value.generation, own.Value.list)
	if pending == nil {
		defer voter.Close()
		pending = p.enforce(ctx, voter, &access, clients)
	}
	if before.Owner != "" && access.Owner != before.Owner {
		access.Evictions++
	}
	if err := etcdpeers.AccessKey.Write(ctx, p.cluster.Relation.Ours(), access); err != nil {
		return access, flags.Usable(err)
	}
	if pending != nil || access.Evictions != before.Evictions || clients.lingering() {
		p.Retry()
	}
	if pending != nil {
		return access, reason.Note(CodeUsersPending, "clients' rights are not up to date").WithDetail("%v", pending)
	}
	return access, nil
}

// enforce gives etcd its users, and records them.
func (p peers) enforce(ctx context.Context, voter etcdadmin.Client, access *etcdpeers.Access, clients related) error {
	have, err := voter.Auth(ctx)
	if err != nil {
		return err
	}
	var keepers []string
	if access.Owner == "" {
		if access.Owner, keepers, err = clients.claim(ctx, voter, have); err != nil {
			return err
		}
	}
	want := clients.users(have.Users, append(keepers, access.Owner))
	access.CatchUp(have, p.Now())
	access.Credentials = p.view().Credentials(*access, p.Now())
	maps.Copy(want, p.view().OwnUsers(*access, p.Now()))
	if err := etcdadmin.Enforce(ctx, voter, have, want); err != nil {
		return err
	}
	if demotes(access.Users, want) || demotes(have.Users, want) || !have.Enabled && clients.anyServedGuest(want) {
		access.Evictions++
	}
	access.Users = want
	return nil
}

// demotes reports whether a person or a foreign application loses Root. A unit that goes ends its own watches.
func demotes(before, after etcdadmin.Users) bool {
	for user, role := range before {
		if client := etcdpeers.ClientOf(user); role == etcdadmin.Root && after[user] != role && string(client) == client.Application() {
			return true
		}
	}
	return false
}

// anyVoter connects to the unit's own member if that has quorum, else to one that says that it serves.
func (p peers) anyVoter(generation etcdpeers.Generation, own etcdadmin.MemberList) (etcdadmin.Client, error) {
	if len(own.Members) > 0 {
		return p.DialLocal()
	}
	for _, voter := range p.view().MemberList(generation).Voters() {
		if peer := p.cluster.Peers[voter.Unit()]; voter.Unit() != p.name && peer.Cause == nil && slices.Contains(p.me.Reaches, peer.PeerPort()) {
			return p.Connect(voter)
		}
	}
	return nil, errors.New("no member serves")
}

// claim decides whose Kubernetes' keys are while no master has them: the first master's, or else
// those of the foreign charms that it returns. Of these nothing tells which one is a Kubernetes, so
// all have them while they are unused, and whoever comes later is a guest.
func (r related) claim(ctx context.Context, voter etcdadmin.Client, have etcdadmin.Auth) (owner string, keepers []string, err error) {
	var all, roots, newcomers []string
	for _, client := range r.relations {
		if !client.foreign {
			continue
		}
		all = append(all, client.application)
		switch role, known := have.Users[etcdpeers.UserOf(client.application)]; {
		case role == etcdadmin.Root || !have.Enabled:
			roots = append(roots, client.application)
		case !known:
			newcomers = append(newcomers, client.application)
		}
	}
	master := r.firstMaster()
	if len(all) == 0 {
		return master, nil, nil
	}
	objects, objectsErr := voter.CountKeys(ctx, etcdadmin.KubernetesPrefix)
	marks, marksErr := voter.CountKeys(ctx, etcdbackup.MasterMarks()...)
	switch err := errors.Join(objectsErr, marksErr); {
	case err != nil:
		return "", nil, err
	case marks == 0 && objects > 0 && len(roots) > 0:
		return "", roots, nil
	case marks == 0 && objects > 0 && len(newcomers) > 0:
		return "", newcomers, nil
	case marks == 0 && objects == 0 && master == "":
		return "", all, nil
	default:
		return master, nil, nil
	}
}

// users returns those of the related charms. Roots are the applications that may use Kubernetes' keys.
func (r related) users(have etcdadmin.Users, roots []string) etcdadmin.Users {
	var names []juju.UnitName
	// This unit may be new, and not have met them all yet.
	for user := range have {
		if _, exists := r.goal[etcdpeers.ClientOf(user)]; exists {
			names = append(names, etcdpeers.ClientOf(user))
		}
	}
	for _, client := range r.relations {
		application := juju.UnitName(client.application)
		switch {
		case client.asks:
			names = append(slices.DeleteFunc(names, func(name juju.UnitName) bool { return name == application }), client.units...)
		case client.foreign:
			names = append(names, application)
		}
	}
	users := etcdadmin.Users{}
	for _, name := range names {
		user := etcdpeers.UserOf(name)
		switch met := slices.ContainsFunc(r.relations, func(c clientApp) bool { return c.application == name.Application() }); {
		case slices.Contains(roots, name.Application()):
			users[user] = etcdadmin.Root
		case !met && have[user] != "":
			users[user] = have[user]
		default:
			users[user] = etcdadmin.Guest
		}
	}
	return users
}

// restartOnEviction ends the watches of whoever has lost the right to them.
func (d *data) restartOnEviction() error {
	if d.cluster.Access.Evictions > d.memory.Evictions {
		if err := d.Services.Outdate(etcdunit.Service); err != nil {
			return err
		}
	}
	d.memory.Evictions = d.cluster.Access.Evictions
	return nil
}

// holdKeys keeps the master's keys for as long as this application keeps its data. No other client is asked, or told.
func (m member) holdKeys(ctx context.Context, access etcdpeers.Access) error {
	relations, err := m.ownersRelations(ctx, access)
	if err != nil {
		return err
	}
	return escrow.Hold(ctx, m.Hook, relations...)
}

// ownersRelations returns the relation of the application that owns Kubernetes' keys, if there is one.
func (m member) ownersRelations(ctx context.Context, access etcdpeers.Access) ([]juju.Relation, error) {
	relations, err := m.Relations(ctx, etcdunit.ClientEndpoint)
	for _, relation := range relations {
		application, err := relation.RemoteApplication(ctx)
		if err != nil {
			return nil, err
		}
		if application != "" && application == access.Owner {
			return []juju.Relation{relation}, nil
		}
	}
	return nil, err
}
