// Package pausing is the actions that take a node out of service, and put it back.
package pausing

import (
	"context"
	"strings"

	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/kube/drain"
	"leadline/lib/node"
)

// Actions returns a worker's. A master first checks that the cluster can spare it.
func Actions() map[string]unit.Action {
	return map[string]unit.Action{
		"pause":  {Run: Pause, Reconcile: true},
		"resume": {Run: Resume, Reconcile: true},
	}
}

// Pause cordons the node, and has the flags drain it.
func Pause(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	consent, err := juju.Params[drain.Consent](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	pinned, err := node.Pause(ctx, u, consent)
	if err != nil {
		return nil, err
	}
	results := juju.Results{"outcome": "cordoned; the status shows the drain"}
	if len(pinned) > 0 {
		results["pinned"] = "down until resume, since they have a local volume: " + strings.Join(pinned, ", ")
	}
	return results, nil
}

// Resume lets pods onto the node again.
func Resume(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	if err := node.Resume(ctx, u); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "uncordoned"}, nil
}
