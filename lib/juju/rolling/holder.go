package rolling

import (
	"context"
	"slices"

	"leadline/lib/juju"
)

// Holder returns the unit that has the turn to restart, or "" if none is known to.
func Holder(ctx context.Context, peers juju.Relation) juju.UnitName {
	granted, _, _ := grantKey.Recall(ctx, peers.Ours()) // Settle tells of what is wrong with it.
	return granted.Unit
}

// HolderFirst sorts units that have yet to restart, with the one that holds up the others in front.
func HolderFirst(ctx context.Context, peers juju.Relation, units []juju.UnitName) []juju.UnitName {
	slices.SortFunc(units, juju.UnitName.Compare)
	if peers.ID == "" {
		return units
	}
	if i := slices.Index(units, Holder(ctx, peers)); i > 0 {
		return slices.Concat(units[i:i+1], units[:i], units[i+1:])
	}
	return units
}
