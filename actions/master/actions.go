// Package master is what `juju run` does on a master.
package master

import (
	"context"

	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

// Actions are the actions for those who use the cluster.
func Actions() map[string]unit.Action {
	return map[string]unit.Action{
		"smoke-test":       asAdmin(smokeTest),
		"get-kubeconfig":   {Run: getKubeconfig, Reconcile: true},
		"user-create":      enforced(asAdmin(userCreate)),
		"user-renew":       enforced(asAdmin(userRenew)),
		"user-resume":      enforced(asAdmin(userResume)),
		"user-list":        asAdmin(userList),
		"user-delete":      enforced(asAdmin(userDelete)),
		"namespace-create": asAdmin(namespaceCreate),
		"namespace-list":   asAdmin(namespaceList),
		"namespace-delete": asAdmin(namespaceDelete),
		"apply-manifest":   asAdmin(applyManifest),
	}
}

// enforced marks an action that changes who is let in, which the flags carry out.
func enforced(action unit.Action) unit.Action {
	action.Reconcile = true
	return action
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
