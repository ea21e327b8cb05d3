package master

import (
	"context"
	"errors"
	"fmt"

	"leadline/lib/base/rotation"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
)

// rotateCA begins to replace the cluster's CA and the front proxy's.
func rotateCA(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	params, err := juju.Params[struct {
		rotation.Params
		Force bool `json:"force"`
	}](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	keys, err := keysToRotate(ctx, u)
	if err != nil {
		return nil, err
	}
	if course := &keys.Rotations.CA; course.Running() {
		outcome := course.Regrace(params.Grace())
		return juju.Results{"outcome": outcome}, saveKeys(ctx, u, keys)
	}
	if keys.Rotations.StalePods && !params.Force {
		return nil, errors.New("nothing was changed: pods that may know only the CA before this one would lose the API; " +
			"restart those that the status names, or run this with force=true")
	}
	if keys, err = keys.RotateCA(params.Grace(), u.Now()); err != nil {
		return nil, err
	}
	return juju.Results{
		"outcome": "the CA is replaced in three phases; the leader's status shows progress",
		"next":    "administrators' kubeconfigs end with the old CA. One that is made from now on outlasts it: run juju-leadline kubeconfig",
	}, saveKeys(ctx, u, keys)
}

// rotateKeys begins to replace the service-account key and the encryption key.
func rotateKeys(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	params, err := juju.Params[rotation.Params](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	keys, err := keysToRotate(ctx, u)
	if err != nil {
		return nil, err
	}
	if course := &keys.Rotations.Keys; course.Running() {
		outcome := course.Regrace(max(params.Grace(), controlplane.TokenGrace))
		return juju.Results{"outcome": outcome}, saveKeys(ctx, u, keys)
	}
	if keys, err = keys.RotateKeys(params.Grace(), u.Now()); err != nil {
		return nil, err
	}
	return juju.Results{
		"outcome": "both keys are replaced in three phases; the leader's status shows progress",
		"next":    "run export-keys. Users' tokens end with the old key: run user-renew for each once the status says until when that counts",
	}, saveKeys(ctx, u, keys)
}

func keysToRotate(ctx context.Context, u *unit.Unit) (controlplane.Keys, error) {
	if err := u.NeedLeader(ctx); err != nil {
		return controlplane.Keys{}, err
	}
	for _, endpoint := range []string{controlplane.PeerEndpoint, control.Endpoint} {
		relations, err := u.Relations(ctx, endpoint)
		if err != nil {
			return controlplane.Keys{}, err
		}
		units, _ := control.RegistrationKey.ReadAll(ctx, relations...) // One that cannot be read holds the first phase.
		for _, other := range units {
			if !other.Value.Rotates {
				return controlplane.Keys{}, fmt.Errorf("nothing was changed: %s runs a charm that cannot rotate; refresh %s first", other.Unit, other.Unit.Application())
			}
		}
	}
	return readKeys(ctx, u)
}

// saveKeys leaves the first phase to the next hook, when Juju has committed it.
func saveKeys(ctx context.Context, u *unit.Unit, keys controlplane.Keys) error {
	if err := u.WakeSoon(); err != nil {
		return err
	}
	return controlplane.KeysSecret.Update(ctx, u.Hook, keys)
}
