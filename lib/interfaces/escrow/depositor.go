package escrow

import (
	"cmp"
	"context"

	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

// Deposit is a parcel on its way from the leading master to its holders.
type Deposit struct {
	// Secret is the masters' own, through which it travels.
	Secret  juju.Secret[Parcel]
	Cluster string
	// Pack returns the parcel's content. It is called once for each Cluster.
	Pack func() (string, error)
}

// Offer asks the applications on some relations to keep the parcel, and reports whether any does.
func (d Deposit) Offer(ctx context.Context, hook *juju.Hook, relations ...juju.Relation) (kept bool, err error) {
	var secret juju.SecretID
	for _, relation := range relations {
		asked, _, err := requestKey.Read(ctx, relation.Ours())
		if stored.TooNew(err) {
			return kept, err
		}
		if asked.Deposit.Cluster != d.Cluster {
			if crosses, err := relation.CrossesModels(ctx); err != nil {
				return kept, err
			} else if crosses {
				continue
			}
			if secret == "" {
				if secret, err = d.secretID(ctx, hook); err != nil {
					return kept, err
				}
			}
			if asked.Deposit.Secret != secret {
				if err := relation.Grant(ctx, secret); err != nil {
					return kept, err
				}
			}
			asked.Deposit = slip{Cluster: d.Cluster, Secret: secret}
			if err := requestKey.Write(ctx, relation.Ours(), asked); err != nil {
				return kept, err
			}
		}
		given, _, err := theirs(ctx, receiptKey, relation)
		if err != nil {
			return kept, err
		}
		kept = kept || given.For == asked
	}
	return kept, nil
}

func (d Deposit) secretID(ctx context.Context, hook *juju.Hook) (juju.SecretID, error) {
	packed, exists, err := d.Secret.Read(ctx, hook)
	if err != nil {
		return "", err
	}
	if packed.Cluster == d.Cluster {
		return d.Secret.ID(ctx, hook)
	}
	packed.Cluster = d.Cluster
	if packed.Content, err = d.Pack(); err != nil {
		return "", err
	}
	if !exists {
		return d.Secret.Create(ctx, hook, packed)
	}
	if err := d.Secret.Update(ctx, hook, packed); err != nil {
		return "", err
	}
	return d.Secret.ID(ctx, hook)
}

// Claim asks the applications on some relations for the parcels that they keep, and
// returns those that have come. One holder's failure does not hide the others' parcels.
func Claim(ctx context.Context, hook *juju.Hook, relations ...juju.Relation) (parcels []Parcel, first error) {
	for _, relation := range relations {
		if crosses, err := relation.CrossesModels(ctx); err != nil || crosses {
			first = cmp.Or(first, err)
			continue
		}
		given, _, err := theirs(ctx, receiptKey, relation)
		first = cmp.Or(first, err, requestKey.Write(ctx, relation.Ours(), request{}))
		for _, kept := range given.Kept {
			parcel, err := open(ctx, hook, kept)
			if first = cmp.Or(first, err); err == nil {
				parcels = append(parcels, parcel)
			}
		}
	}
	return parcels, first
}

// Answered reports whether the application on a relation has answered a Claim, with parcels or without, or was not asked.
func Answered(ctx context.Context, relation juju.Relation) bool {
	if crosses, _ := relation.CrossesModels(ctx); crosses {
		return true
	}
	given, found, _ := theirs(ctx, receiptKey, relation)
	return found && given.For == request{}
}
