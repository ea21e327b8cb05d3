package rolling

import (
	"context"

	"leadline/lib/juju"
)

// Holder returns the unit that has the turn to restart, or "" if none is known to.
func Holder(ctx context.Context, peers juju.Relation) juju.UnitName {
	granted, _, _ := grantKey.Recall(ctx, peers.Ours()) // Settle tells of what is wrong with it.
	return granted.Unit
}
