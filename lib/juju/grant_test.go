package juju_test

import (
	"context"
	"testing"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// grantIn is a charm that grants a secret on each relation in every hook. It keeps the last refusal.
func grantIn(id juju.SecretID, grants *juju.Grants, refusal *error) jujutest.Program {
	return func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		h.CountGrants(*grants)
		relations, err := h.Relations(ctx, "db")
		for _, relation := range relations {
			*refusal = relation.Grant(ctx, id)
		}
		return err
	}
}

func TestGrantLetsARemovedRelationEnd(t *testing.T) {
	f := setUp(t)
	grants := juju.Grants{Folder: t.TempDir()}
	var refusal error
	f.store.Program = grantIn(create(t, f), &grants, &refusal)
	f.db.Remove()

	var failed []bool
	for range 10 {
		grants.Now = grants.Now.Add(time.Hour) // Juju's retries come ever later.
		if run, ran := f.leader.Step(); ran {
			failed = append(failed, run.Err != nil)
		}
	}
	equal(t, failed, []bool{true, true, false, false})
	equal(t, reason.Of(refusal).Code, juju.CodeSecretUnavailable)
}

func TestGrantGoesOnAfterKilledHooks(t *testing.T) {
	f := setUp(t)
	grants := juju.Grants{Folder: t.TempDir(), Now: time.Unix(1, 0)}
	var refusal error
	f.store.Program = grantIn(create(t, f), &grants, &refusal)

	var tried []int
	for _, later := range []time.Duration{0, 0, 0, 19 * time.Second, time.Second} {
		grants.Now = grants.Now.Add(later)
		f.leader.KillNext(jujutest.Kill{After: 4})
		tried = append(tried, f.leader.Fire("update-status").Count("secret-grant"))
	}
	equal(t, tried, []int{1, 1, 0, 0, 1})
}

func readable(t *testing.T, u *jujutest.Unit, id juju.SecretID) (found bool) {
	t.Helper()
	in(t, u, func(ctx context.Context, h *juju.Hook) {
		fields, err := h.UserSecret(ctx, id)
		check(t, err)
		found = fields != nil
	})
	return found
}

func TestAGrantGoesWithItsRelation(t *testing.T) {
	f := setUp(t)
	id := create(t, f)
	var refusal error
	grant := grantIn(id, &juju.Grants{}, &refusal)
	f.store.Program = grant
	f.leader.Fire("update-status")
	f.store.Program = nil
	seen := []bool{readable(t, f.client, id)}

	f.db.Remove()
	f.Settle()
	f.Integrate(f.store, f.client.Application)
	f.Settle()
	seen = append(seen, readable(t, f.client, id))

	f.store.Program = grant
	f.leader.Fire("update-status")
	equal(t, append(seen, readable(t, f.client, id)), []bool{true, false, true})
}

func TestOnlyAnOfferGrantsAcrossModels(t *testing.T) {
	for name, offers := range map[string]bool{"offered": true, "consuming": false} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.db.Remove()
			clients := f.client.Application
			clients.Home = &jujutest.Home{Name: "edge", UUID: "another"}
			f.Settle()
			if offers {
				f.Consume(clients, f.store, "hub")
			} else {
				f.Consume(f.store, clients, "hub")
			}
			f.Settle()

			id := create(t, f)
			var refusal error
			f.store.Program = grantIn(id, &juju.Grants{}, &refusal)
			check(t, f.leader.Fire("update-status").Err)
			equal(t, readable(t, f.client, id), offers)
			equal(t, refusal != nil && reason.Of(refusal).Code == juju.CodeOtherModel, !offers)
		})
	}
}
