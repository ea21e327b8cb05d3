package master

import (
	"cmp"
	"context"
	"slices"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/juju"
)

const (
	// CodeKeysMissing is data in etcd whose keys this application does not have.
	CodeKeysMissing reason.Code = "keys-missing"
	// CodeKeysUnkept is keys of which no other application has a copy, and no export was made.
	CodeKeysUnkept reason.Code = "keys-unkept"
	// CodeKeysStale is an export from before a rotation, or keys that were taken from one.
	CodeKeysStale reason.Code = "keys-stale"
)

// keepers are the relations of those who can keep the keys.
type keepers struct{ etcd, workers []juju.Relation }

// keepersOf leaves out another charm's etcd, which cannot.
func keepersOf(known members, etcd etcdLink) keepers {
	if etcd.Foreign() {
		return keepers{workers: known.workerRelations}
	}
	return keepers{[]juju.Relation{etcd.relation}, known.workerRelations}
}

func (k keepers) all() []juju.Relation { return slices.Concat(k.etcd, k.workers) }

// depositKeys, on the leader, has etcd keep a copy of the keys, once it has shown this cluster's data.
// The workers keep a sealed one, since etcd's storage and snapshots outlive its application.
func (m master) depositKeys(ctx context.Context, c cluster, own *etcdReach) error {
	if !c.leader || own == nil {
		return nil
	}
	k := keepersOf(c.members, own.etcdLink)
	plain, plainErr := c.plane.Keys.Deposit().Offer(ctx, m.Hook, k.etcd...)
	sealed, sealedErr := c.plane.Keys.SealedDeposit().Offer(ctx, m.Hook, k.workers...)
	shared := c.shared.Following(c.plane.Keys)
	switch err := cmp.Or(plainErr, sealedErr); {
	case err == nil && shared.ExportStale:
		return reason.Note(CodeKeysStale, "the exported keys are stale").WithFix("run export-keys")
	case err != nil || plain || sealed || shared.KeysExported:
		return err
	}
	return reason.Note(CodeKeysUnkept, "only the masters have the keys").WithFix("run export-keys")
}

// reclaimKeys returns the keys to the data in etcd, which earlier masters have left with etcd or the workers.
func (m master) reclaimKeys(ctx context.Context, store ownership.Store, k keepers) (controlplane.Keys, error) {
	mark, err := ownership.ReadMark(ctx, store)
	if err != nil {
		return controlplane.Keys{}, unread(err)
	}
	parcels, err := escrow.Claim(ctx, m.Hook, k.all()...)
	var newest *controlplane.Keys
	for _, parcel := range parcels {
		keys, unpackErr := controlplane.Unpack(parcel, mark)
		if unpackErr != nil {
			if parcel.Cluster == mark.ID && mark.Rotated.IsZero() || stored.TooNew(unpackErr) {
				err = cmp.Or(err, unpackErr)
			}
			continue
		}
		verdict, _, judgeErr := keys.Owner().Judge(ctx, store)
		if verdict.Ours() && keys.Opens(mark) && (newest == nil || keys.Rotations.After(newest.Rotations)) {
			newest = &keys
		}
		err = cmp.Or(err, unread(judgeErr))
	}
	if newest != nil {
		return *newest, nil
	}
	return controlplane.Keys{}, cmp.Or(err, keysMissing(ctx, mark, k))
}

func keysMissing(ctx context.Context, mark ownership.Mark, k keepers) error {
	cluster := cmp.Or(mark.Name, "a cluster")
	for _, keeper := range k.all() {
		if !escrow.Answered(ctx, keeper) {
			application, err := keeper.RemoteApplication(ctx)
			return cmp.Or(err, reason.Waiting(CodeKeysMissing, "%s has yet to hand over the keys of %s", application, cluster).WithFix("refresh it if this lasts").Err())
		}
	}
	fix := "set restore-keys, or relate an empty etcd"
	if len(k.workers) == 0 {
		fix = "relate its workers, " + fix
	}
	return reason.Blocked(CodeKeysMissing, "no keys for %s in etcd", cluster).WithFix("%s", fix)
}

// takeNewerKeys is for data whose Secrets these keys cannot read. It always returns a reason.
func (m master) takeNewerKeys(ctx context.Context, c cluster, mark ownership.Mark) error {
	stale := reason.Blocked(CodeKeysStale, "etcd's data needs keys from the rotation of %s", mark.Rotated.Format(time.DateOnly)).
		WithFix("put a later export in restore-keys, or restore an older snapshot")
	if !c.leader || c.plane.Settings.RestoreKeys == "" {
		return stale
	}
	keys, err := m.importKeys(ctx, c.plane.Settings)
	if err != nil || keys.ClusterID() != mark.ID || !keys.Opens(mark) {
		return cmp.Or[error](err, stale)
	}
	return cmp.Or[error](controlplane.KeysSecret.Update(ctx, m.Hook, keys), reason.Working(CodeFounding, "saving the cluster's keys"))
}

// noteOldKeys tells of keys that can read the data, and yet bring back a CA that was replaced.
func noteOldKeys(keys controlplane.Keys, mark ownership.Mark) error {
	if !mark.Rotated.After(keys.Rotations.Began) {
		return nil
	}
	return reason.Note(CodeKeysStale, "this CA was replaced on %s, and is in use again", mark.Rotated.Format(time.DateOnly)).WithFix("run rotate-ca")
}
