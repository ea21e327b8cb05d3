package master

import (
	"context"
	"errors"
	"fmt"

	"leadline/lib/charm/unit"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/juju"
)

// afresh is the operator's word that the cluster's data is given up.
type afresh struct{ dial ownership.Dialer }

// start marks an empty etcd as the cluster's. It deletes nothing.
func (a afresh) start(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	keys, err := readKeys(ctx, u)
	if err != nil {
		return nil, err
	}
	watch, found, err := ownership.LoadWatch(u.Paths)
	if !found {
		return nil, errors.Join(errors.New("this master has no etcd yet: see juju status"), err)
	}
	store, err := watch.Etcd.Open(ctx, a.dial)
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	defer store.Close()
	switch verdict, _, err := keys.Owner().Judge(ctx, store); {
	case err != nil:
		return nil, fmt.Errorf("nothing was changed: %w", err)
	case verdict.Ours():
		return nil, errors.New("nothing was changed: etcd holds this cluster, and this action is only for an empty one")
	case verdict != ownership.Empty:
		return nil, errors.New("nothing was changed: etcd holds another cluster's data; relate an empty one first")
	}
	if err := keys.Mark().Write(ctx, store); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "the cluster starts empty, with the same keys; its nodes end the pods that they still run"}, nil
}
