package unit

import (
	"context"
	"errors"

	"leadline/lib/juju"
)

// Endpoints names those over which a charm's units agree on releases. A charm
// leaves out the ones that it does not have.
type Endpoints struct {
	Peers string
	// Workers is a master's endpoint, and Masters a worker's.
	Workers, Masters string
}

// Relations are the relations on Endpoints. A unit has at most one of Peers or of Masters.
type Relations struct {
	Peers, Workers, Masters []juju.Relation
}

// RelationsOn returns the unit's relations on the endpoints.
func (u *Unit) RelationsOn(ctx context.Context, endpoints Endpoints) (found Relations, err error) {
	on := func(endpoint string) []juju.Relation {
		if endpoint == "" {
			return nil
		}
		relations, failure := u.Relations(ctx, endpoint)
		err = errors.Join(err, failure)
		return relations
	}
	found = Relations{Peers: on(endpoints.Peers), Workers: on(endpoints.Workers), Masters: on(endpoints.Masters)}
	return found, err
}
