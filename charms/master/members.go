package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/node/enrol"
)

// readMembers reads the other masters and the workers. One unit's bad data
// blocks, and keeps none of the others from being served.
func (m *master) readMembers(ctx context.Context) error {
	var err, sharedErr error
	m.MembersUnknown = true
	if m.leader, err = m.IsLeader(ctx); err != nil {
		return err
	}
	if m.workerRelations, err = m.Relations(ctx, control.Endpoint); err != nil {
		return err
	}
	peerRelations, err := m.Relations(ctx, controlplane.PeerEndpoint)
	if err != nil {
		return err
	}
	if len(peerRelations) > 0 {
		m.peers = peerRelations[0]
		if sharedErr = m.readShared(ctx); !flags.Serves(sharedErr) {
			return sharedErr
		}
	}
	servers, serversErr := control.ServerKey.ReadAll(ctx, peerRelations...)
	masters, mastersErr := control.RegistrationKey.ReadAll(ctx, peerRelations...)
	workers, workersErr := control.RegistrationKey.ReadAll(ctx, m.workerRelations...)
	m.Servers, m.Relation = servers, m.peers
	for i, from := range slices.Concat(masters, workers) {
		m.others = append(m.others, enrol.Applicant{Unit: from.Unit, Registration: from.Value, Master: i < len(masters)})
	}
	if err := m.KeepServers(ctx); err != nil {
		return err
	}
	err = cmp.Or(serversErr, mastersErr, workersErr)
	m.MembersUnknown = err != nil
	if _, named := errors.AsType[*reason.Reason](err); named {
		err = flags.Usable(err)
	}
	return cmp.Or(err, sharedErr)
}

// readShared reads what the leader tells its peers. If that is lost, with no last good
// copy, this master's own request to etcd repeats it, and the leader writes it anew.
func (m *master) readShared(ctx context.Context) error {
	shared, found, unread := controlplane.SharedKey.Read(ctx, m.peers.Ours())
	if m.plane.Shared = shared; found {
		return flags.Usable(unread)
	}
	relations, err := m.Relations(ctx, "etcd")
	if err != nil {
		return err
	}
	var asked etcdrel.Request
	for _, relation := range relations {
		if asked, _, err = etcdrel.RequestKey.Recall(ctx, relation.Mine()); err != nil {
			return err
		}
	}
	epoch, err := strconv.Atoi(asked.Epoch)
	if err != nil && stored.Damaged(unread) {
		return reason.Of(unread).WithFix("see data-malformed in docs/troubleshooting.md")
	} else if err != nil {
		return unread
	}
	m.plane.Shared = controlplane.Shared{Epoch: epoch, KeysExported: asked.KeysExported, CloudController: unread != nil}
	if m.leader && stored.Damaged(unread) {
		return nil
	}
	return flags.Usable(unread)
}

// countWorkers sums the workers up for the status.
func (m *master) countWorkers(ctx context.Context) error {
	report, err := m.Report(ctx)
	if err != nil {
		return err
	}
	total, ready := 0, 0
	for _, relation := range m.workerRelations {
		units, err := relation.Units(ctx)
		if err != nil {
			return err
		}
		total += len(units)
	}
	var trouble string
	var blocked bool
	for _, other := range m.others {
		switch cause := other.Cause; {
		case other.Master:
		case cause != nil && cause.Level == reason.LevelBlocked && !blocked:
			trouble, blocked = fmt.Sprintf("; %s is blocked", other.Unit), true
		case cause != nil && cause.Level == reason.LevelMaintenance:
			trouble = cmp.Or(trouble, fmt.Sprintf("; %s is in maintenance", other.Unit))
		case cause != nil:
			trouble = cmp.Or(trouble, fmt.Sprintf("; %s is waiting", other.Unit))
		case slices.Contains(report.Node.NotReady, string(other.Unit)):
			trouble = cmp.Or(trouble, fmt.Sprintf("; the node of %s is not ready", other.Unit))
		default:
			ready++
		}
	}
	m.summary = fmt.Sprintf("%d of %d workers ready%s", ready, total, trouble)
	if len(m.workerRelations) > 0 {
		return nil
	}
	// With no taint to keep pods off it, a master alone is a cluster.
	if !slices.ContainsFunc(m.Member.Taints, func(t options.Taint) bool { return t.Effect != "PreferNoSchedule" }) {
		m.summary = "API ready; pods run on the masters"
		return nil
	}
	_, err = m.Require(ctx, control.Endpoint, "kubernetes-worker")
	return err
}
