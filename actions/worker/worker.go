// Package worker is what `juju run` does on a worker.
package worker

import (
	"context"
	"strings"

	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/kube/drain"
	"leadline/lib/node"
)

// Actions returns the worker's own actions.
func Actions() map[string]unit.Action {
	return map[string]unit.Action{
		"pause":  {Run: pause, Reconcile: true},
		"resume": {Run: resume, Reconcile: true},
	}
}

func pause(ctx context.Context, u *unit.Unit) (juju.Results, error) {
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

func resume(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	if err := node.Resume(ctx, u); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "uncordoned"}, nil
}
