package master

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// members are the other units of the cluster, and this one's place among them.
type members struct {
	leader bool
	// peers is the zero Relation in the first hook, before Juju has made it.
	peers           juju.Relation
	workerRelations []juju.Relation
	// workers are the units on those, whether or not they have asked to be nodes.
	workers []juju.UnitName
	// others are the other masters and the workers that have asked.
	others  []enrol.Applicant
	masters node.Masters
	shared  controlplane.Shared
}

// relations returns those on which this master describes its server.
func (m members) relations() []juju.Relation {
	if m.peers.ID == "" {
		return m.workerRelations
	}
	return append([]juju.Relation{m.peers}, m.workerRelations...)
}

// readMembers reads the other masters and the workers. One unit's bad data
// blocks, and keeps none of the others from being served.
func (m master) readMembers(ctx context.Context) (known members, err error) {
	if known.leader, err = m.IsLeader(ctx); err != nil {
		return known, err
	}
	if known.workerRelations, err = m.Relations(ctx, control.Endpoint); err != nil {
		return known, err
	}
	peerRelations, err := m.Relations(ctx, controlplane.PeerEndpoint)
	if err != nil {
		return known, err
	}
	var sharedErr error
	if len(peerRelations) > 0 {
		known.peers = peerRelations[0]
		if known.shared, sharedErr = m.readShared(ctx, known); !flags.Serves(sharedErr) {
			return known, sharedErr
		}
	}
	servers, serversErr := control.ServerKey.ReadAll(ctx, peerRelations...)
	masters, mastersErr := control.RegistrationKey.ReadAll(ctx, peerRelations...)
	workers, workersErr := control.RegistrationKey.ReadAll(ctx, known.workerRelations...)
	for _, relation := range known.workerRelations {
		units, _ := relation.Units(ctx) // ReadAll has returned the error.
		known.workers = append(known.workers, units...)
	}
	known.others = make([]enrol.Applicant, 0, len(masters)+len(workers))
	for i, from := range slices.Concat(masters, workers) {
		known.others = append(known.others, enrol.Applicant{Unit: from.Unit, Registration: from.Value, Master: i < len(masters)})
	}
	if known.masters.Servers, err = m.KeepServers(ctx, servers); err != nil {
		return known, err
	}
	err = cmp.Or(serversErr, mastersErr, workersErr)
	known.masters.Relation, known.masters.Complete = known.peers, err == nil
	if _, named := errors.AsType[*reason.Reason](err); named {
		err = flags.Usable(err)
	}
	return known, cmp.Or(err, sharedErr)
}

// readShared reads what the leader tells its peers. If that is lost, with no last good
// copy, this master's own request to etcd repeats it, and the leader writes it anew.
func (m master) readShared(ctx context.Context, known members) (controlplane.Shared, error) {
	shared, found, unread := controlplane.SharedKey.Read(ctx, known.peers.Ours())
	if found {
		return shared, flags.Usable(unread)
	}
	relations, err := m.Relations(ctx, "etcd")
	if err != nil {
		return shared, err
	}
	var asked etcdrel.Request
	for _, relation := range relations {
		if asked, _, err = etcdrel.RequestKey.Recall(ctx, relation.Mine()); err != nil {
			return shared, err
		}
	}
	epoch, err := strconv.Atoi(asked.Epoch)
	if err != nil && stored.Damaged(unread) {
		return shared, reason.Of(unread).WithFix("see data-malformed in docs/troubleshooting.md")
	} else if err != nil {
		return shared, unread
	}
	// After a rotation the leader takes such an export for stale, which is the safe guess.
	shared = controlplane.Shared{Epoch: epoch, KeysExported: asked.KeysExported, CloudController: unread != nil}
	if known.leader && stored.Damaged(unread) {
		return shared, nil
	}
	return shared, flags.Usable(unread)
}
