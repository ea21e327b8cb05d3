package cloudcontroller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"leadline/lib/addons"
	"leadline/lib/base/reason"
)

// Keep runs the controller manager unless the cluster has another, and hands it
// the nodes. Its reason is a note where the cluster works regardless.
func (m Manager) Keep(ctx context.Context, keeper *addons.Keeper, now time.Time) error {
	client := keeper.Client
	running, err := listPods(ctx, client)
	if err != nil {
		return err
	}
	if err := running.rival(ctx, client, now); err != nil {
		if reason.Of(err).Code == CodeRival {
			return errors.Join(err, Withdraw(ctx, keeper))
		}
		return err
	}
	set, err := m.Set()
	if err != nil {
		return err
	}
	if err := keeper.Apply(ctx, set); err != nil {
		return err
	}
	if trouble := running.whyNotReady(ctx, client); trouble != nil {
		return cmp.Or(takeBack(ctx, client), error(trouble))
	}
	node, since, err := handOver(ctx, client, m.ProviderIDs, now)
	switch {
	case err != nil || node == "":
		return err
	case now.Sub(since) < initialisation:
		return reason.Note(CodeUninitialized, "the cloud controller is initialising node %s", node)
	}
	said := cmp.Or(running.lastError(ctx, client, node), "the cloud controller does not take it up")
	return reason.Blocked(CodeUninitialized, "node %s keeps its uninitialized taint: %s", node, said).
		WithDetail("%s; see `kubectl -n kube-system logs daemonset/%s`", said, name)
}

// Withdraw takes the controller manager away, with its credentials and any taint that waits for it.
func Withdraw(ctx context.Context, keeper *addons.Keeper) error {
	if err := cmp.Or(takeBack(ctx, keeper.Client), keeper.Apply(ctx, addons.Set{Name: setName})); err != nil {
		return fmt.Errorf("cannot remove the cloud controller: %w", err)
	}
	return nil
}
