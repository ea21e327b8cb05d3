package main

import (
	"cmp"
	"context"
	"slices"

	"leadline/lib/controlplane"
	"leadline/lib/escrow"
	"leadline/lib/juju"
	"leadline/lib/ownership"
	"leadline/lib/reason"
)

const (
	// CodeKeysMissing is data in etcd whose keys this application does not have.
	CodeKeysMissing reason.Code = "keys-missing"
	// CodeKeysUnkept is keys of which no other application has a copy, and no export was made.
	CodeKeysUnkept reason.Code = "keys-unkept"
)

// depositKeys, on the leader, has etcd keep a copy of the keys. Another charm's
// etcd cannot, and so the workers keep a sealed one.
func (m *master) depositKeys(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	deposit, holders := m.plane.Keys.Deposit(), []juju.Relation{m.etcdRelation}
	if m.etcd.Foreign() {
		deposit, holders = m.plane.Keys.SealedDeposit(), m.workerRelations
	}
	kept, err := deposit.Offer(ctx, m.Hook, holders...)
	if err != nil || kept || m.plane.Shared.KeysExported {
		return err
	}
	return reason.Note(CodeKeysUnkept, "only the masters have the keys").WithFix("run export-keys")
}

// reclaimKeys returns the keys to the data in etcd, which earlier masters have left with etcd or the workers.
func (m *master) reclaimKeys(ctx context.Context, store ownership.Store) (controlplane.Keys, error) {
	mark, err := ownership.ReadMark(ctx, store)
	if err != nil {
		return controlplane.Keys{}, unread(err)
	}
	parcels, err := escrow.Claim(ctx, m.Hook, slices.Concat([]juju.Relation{m.etcdRelation}, m.workerRelations)...)
	for _, parcel := range parcels {
		keys, unpackErr := controlplane.Unpack(parcel, mark)
		if unpackErr != nil {
			if parcel.Cluster == mark.ID {
				err = cmp.Or(err, unpackErr)
			}
			continue
		}
		verdict, _, judgeErr := keys.Owner().Judge(ctx, store)
		if verdict.Ours() {
			return keys, nil
		}
		err = cmp.Or(err, unread(judgeErr))
	}
	return controlplane.Keys{}, cmp.Or(err, m.keysMissing(ctx, mark))
}

func (m *master) keysMissing(ctx context.Context, mark ownership.Mark) error {
	cluster := cmp.Or(mark.Name, "a cluster")
	if !m.etcd.Foreign() && !escrow.Answered(ctx, m.etcdRelation) {
		return reason.Waiting(CodeKeysMissing, "etcd holds %s, and has yet to hand its keys over", cluster).WithFix("refresh etcd if this lasts")
	}
	fix := "set restore-keys, or relate an empty etcd"
	if m.etcd.Foreign() && len(m.workerRelations) == 0 {
		fix = "relate its workers, " + fix
	}
	return reason.Blocked(CodeKeysMissing, "no keys for %s in etcd", cluster).WithFix("%s", fix)
}
