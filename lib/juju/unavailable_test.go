package juju_test

import (
	"context"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func TestOnlyTheControllersWordMakesASecretMissing(t *testing.T) {
	u := jujutest.NewModel(t).Deploy("app", jujutest.ParseCharm(t, "name: app\n", "", ""), nil).AddUnit()
	for message, missing := range map[string]bool{
		`consumer label "keys" not found`: true,
		// Juju 4 says these three.
		`secret URI for consumer label "keys" not found`:                                    true,
		`getting content for secret "keys": secret URI for consumer label "keys" not found`: true,
		`getting content for secret "keys": secret revision not found`:                      false,
		`secret "secret:c0" not found`:                                                      true,
		`secret backend "4f1c" not found`:                                                   false,
		`secret revision "c0-1" not found`:                                                  false,
		"permission denied":                                                                 false,
		"Code: 403. Errors:\n* permission denied":                                           false,
	} {
		u.Failing = map[string]string{"secret-get": message}
		err := u.Exec(func(ctx context.Context, h *juju.Hook) error {
			_, _, err := juju.Secret[string]("keys").Read(ctx, h)
			return err
		}).Err
		if missing != (err == nil) || err != nil && reason.Of(err).Code != juju.CodeSecretUnavailable {
			t.Errorf("%q gives %v", message, err)
		}
	}
}
