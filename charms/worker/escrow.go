package worker

import (
	"context"

	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/escrow"
)

// holdKeys keeps a sealed copy of the cluster's keys, for the masters that come after these.
func (w *worker) holdKeys(ctx context.Context) error {
	relations, err := w.Relations(ctx, control.Endpoint)
	if err != nil {
		return err
	}
	return escrow.Hold(ctx, w.Hook, relations...)
}
