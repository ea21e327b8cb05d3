package escrow

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

// Hold answers the masters on some relations. It does nothing on a unit that does not lead.
func Hold(ctx context.Context, hook *juju.Hook, relations ...juju.Relation) error {
	leader, err := hook.IsLeader(ctx)
	if err != nil || !leader {
		return err
	}
	for _, relation := range relations {
		err = cmp.Or(err, answer(ctx, hook, relation))
	}
	return err
}

func answer(ctx context.Context, hook *juju.Hook, relation juju.Relation) error {
	asked, found, err := theirs(ctx, requestKey, relation)
	if err != nil || !found {
		return err
	}
	given, found, err := receiptKey.Read(ctx, relation.Ours())
	if stored.TooNew(err) || found && given.For == asked {
		return err
	}
	clusters, err := shelved(ctx, hook)
	if err != nil {
		return err
	}
	reply := receipt{For: asked}
	if asked.Deposit == (slip{}) {
		reply.Kept, err = handOver(ctx, hook, relation, clusters)
	} else if !slices.Contains(clusters, asked.Deposit.Cluster) {
		err = keep(ctx, hook, asked.Deposit, copySecret(len(clusters)))
	}
	if err != nil {
		return err
	}
	return receiptKey.Write(ctx, relation.Ours(), reply)
}

// copySecret is the secret of the holder's nth parcel. None is ever replaced: the
// snapshots of an earlier cluster still need their keys.
func copySecret(n int) juju.Secret[Parcel] { return juju.Secret[Parcel](fmt.Sprintf("escrow-%d", n)) }

// shelved returns the cluster of each parcel that is kept, in the order of the shelves.
func shelved(ctx context.Context, hook *juju.Hook) (clusters []string, err error) {
	for {
		parcel, found, err := copySecret(len(clusters)).Read(ctx, hook)
		if err != nil || !found {
			return clusters, err
		}
		clusters = append(clusters, parcel.Cluster)
	}
}

func keep(ctx context.Context, hook *juju.Hook, deposit slip, free juju.Secret[Parcel]) error {
	parcel, err := open(ctx, hook, deposit)
	if err == nil {
		_, err = free.Create(ctx, hook, parcel)
	}
	return err
}

func handOver(ctx context.Context, hook *juju.Hook, relation juju.Relation, clusters []string) (slips []slip, err error) {
	for n, cluster := range clusters {
		secret, err := copySecret(n).ID(ctx, hook)
		if err != nil {
			return nil, err
		}
		if err := relation.Grant(ctx, secret); err != nil {
			return nil, err
		}
		slips = append(slips, slip{Cluster: cluster, Secret: secret})
	}
	return slips, nil
}

func open(ctx context.Context, hook *juju.Hook, s slip) (Parcel, error) {
	parcel, found, err := juju.ReadGranted[Parcel](ctx, hook, s.Secret)
	if err == nil && !found {
		err = fmt.Errorf("the secret with the keys of cluster %s cannot be read yet", s.Cluster)
	}
	return parcel, err
}
