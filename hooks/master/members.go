package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/control"
	"leadline/lib/controlplane"
	"leadline/lib/enrol"
	"leadline/lib/flags"
	"leadline/lib/options"
	"leadline/lib/reason"
)

// readMembers reads the other masters and the workers. One unit's bad data
// blocks, and keeps none of the others from being served.
func (m *master) readMembers(ctx context.Context) error {
	var err error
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
		if m.plane.Shared, _, err = controlplane.SharedKey.Read(ctx, m.peers.Ours()); err != nil {
			return err
		}
	}
	servers, serversErr := control.ServerKey.ReadAll(ctx, peerRelations...)
	masters, mastersErr := control.MemberKey.ReadAll(ctx, peerRelations...)
	workers, workersErr := control.MemberKey.ReadAll(ctx, m.workerRelations...)
	m.Servers, m.Relation = servers, m.peers
	for i, from := range slices.Concat(masters, workers) {
		m.others = append(m.others, enrol.Applicant{Unit: from.Unit, Member: from.Value, Master: i < len(masters)})
	}
	err = cmp.Or(serversErr, mastersErr, workersErr)
	if _, named := errors.AsType[*reason.Reason](err); named {
		return flags.Usable(err)
	}
	return err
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
