package etcd

import (
	"context"
	"fmt"

	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
)

func (m member) upgrader() *upgrade.Upgrader {
	return &upgrade.Upgrader{
		Unit:      m.Unit,
		Endpoints: unit.Endpoints{Peers: etcdpeers.Endpoint},
		Program:   etcdunit.Service,
		Snapshot: func(ctx context.Context, _ upgrade.RollID) (string, error) {
			path, err := m.takeSnapshot(ctx)
			if err != nil {
				return "", upgrade.NoSnapshot(err.Error())
			}
			return fmt.Sprintf("%s on %s", path, m.Hook.Unit), nil
		},
	}
}

// answerSnapshots takes the one that the master asks for before it upgrades. No other client can fill the disk with them.
func (m member) answerSnapshots(ctx context.Context, access etcdpeers.Access) error {
	clients, err := m.ownersRelations(ctx, access)
	if err != nil {
		return err
	}
	return upgrade.AnswerSnapshots(ctx, clients, m.takeSnapshot)
}

// takeSnapshot saves one of the kind that is never deleted.
func (m member) takeSnapshot(ctx context.Context) (path string, err error) {
	store, _, err := m.Store(ctx)
	if err != nil {
		return "", err
	}
	return etcdunit.Ask(ctx, m.Local, m.Self(), func(local etcdadmin.Client, ctx context.Context) (string, error) {
		snapshot, err := etcdbackup.Folder(store.Snapshots()).Take(ctx, local, etcdbackup.Manual, m.Now())
		return snapshot.Path, err
	})
}
