// Package master is what `juju run` does on a master.
package master

import (
	"context"

	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/unit"
)

// Actions are the actions that work through the Kubernetes API alone.
func Actions() map[string]unit.Action {
	return map[string]unit.Action{
		"smoke-test":       asAdmin(smokeTest),
		"user-create":      asAdmin(userCreate),
		"user-list":        asAdmin(userList),
		"user-delete":      asAdmin(userDelete),
		"namespace-create": asAdmin(namespaceCreate),
		"namespace-list":   asAdmin(namespaceList),
		"namespace-delete": asAdmin(namespaceDelete),
		"apply-manifest":   asAdmin(applyManifest),
	}
}

// asAdmin hands an action its parameters and the master's own client.
func asAdmin[P any](run func(context.Context, *unit.Unit, *kube.Client, P) (juju.Results, error)) unit.Action {
	return unit.Action{Run: func(ctx context.Context, u *unit.Unit) (juju.Results, error) {
		params, err := juju.Params[P](ctx, u.Hook)
		if err != nil {
			return nil, err
		}
		client, err := kube.Admin(u.Paths, u.Transport)
		if err != nil {
			return nil, err
		}
		return run(ctx, u, client, params)
	}}
}

type (
	noParams  struct{}
	nameParam struct {
		Name string `json:"name"`
	}
)
