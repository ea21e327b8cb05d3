// Package worker is what `juju run` does on a worker.
package worker

import (
	"context"

	"leadline/lib/juju"
	"leadline/lib/node"
	"leadline/lib/unit"
)

// Actions returns the worker's own actions.
func Actions() map[string]unit.Action {
	return map[string]unit.Action{
		"pause":  {Run: pause, Reconcile: true},
		"resume": {Run: resume, Reconcile: true},
	}
}

func pause(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	if err := node.Pause(ctx, u); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "cordoned; the status shows the drain"}, nil
}

func resume(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	if err := node.Resume(ctx, u); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "uncordoned"}, nil
}
