package master

import (
	"context"
	"errors"
	"fmt"

	"leadline/actions/pausing"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/juju"
)

// Operations returns the actions that concern the control plane itself.
func Operations(dial ownership.Dialer) map[string]unit.Action {
	return map[string]unit.Action{
		"pause":               {Run: pause, Reconcile: true},
		"resume":              {Run: pausing.Resume, Reconcile: true},
		"restart":             {Run: restart, Reconcile: true},
		"rotate-certificates": {Run: rotateCertificates, Reconcile: true},
		"rotate-ca":           {Run: rotateCA},
		"rotate-keys":         {Run: rotateKeys},
		"export-keys":         {Run: exportKeys, Reconcile: true},
		"start-afresh":        {Run: afresh{dial}.start, Reconcile: true},
	}
}

func pause(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	if err := controlplane.CheckSpare(ctx, u); err != nil {
		return nil, err
	}
	return pausing.Pause(ctx, u)
}

func restart(_ context.Context, u *unit.Unit) (juju.Results, error) {
	err := u.Services.Outdate(controlplane.APIServer, controlplane.ControllerManager, controlplane.Scheduler)
	return juju.Results{"outcome": "this master's control plane restarts in its turn; the status shows progress"}, err
}

func rotateCertificates(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	if err := share(ctx, u, func(shared *controlplane.Shared) { shared.Epoch++ }); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "every master and node gets new certificates; the status shows progress"}, nil
}

func exportKeys(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	params, err := juju.Params[struct {
		Secret juju.SecretID `json:"secret"`
	}](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	fields, err := u.UserSecret(ctx, params.Secret)
	if err != nil {
		return nil, err
	}
	if fields == nil {
		return nil, fmt.Errorf("cannot read the secret: juju grant-secret %s %s", params.Secret, u.Unit.Application())
	}
	keys, err := readKeys(ctx, u)
	if err != nil {
		return nil, err
	}
	exported, err := keys.Export(fields["passphrase"])
	if err != nil {
		return nil, err
	}
	if err := share(ctx, u, func(shared *controlplane.Shared) {
		shared.KeysExported, shared.ExportStale, shared.ExportOf = true, false, keys.Rotations.Began
	}); err != nil {
		return nil, err
	}
	return juju.Results{"keys": exported}, nil
}

// share changes what the leader tells the other masters.
func share(ctx context.Context, u *unit.Unit, change func(*controlplane.Shared)) error {
	if err := u.NeedLeader(ctx); err != nil {
		return err
	}
	peers, err := u.Relations(ctx, controlplane.PeerEndpoint)
	if err != nil || len(peers) == 0 {
		return errors.Join(errors.New("the masters have not met yet"), err)
	}
	shared, _, err := controlplane.SharedKey.Read(ctx, peers[0].Ours())
	if err != nil {
		return err
	}
	change(&shared)
	return controlplane.SharedKey.Write(ctx, peers[0].Ours(), shared)
}
