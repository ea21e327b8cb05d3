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
		f.leader.KillNext(jujutest.Kill{After: 2})
		tried = append(tried, f.leader.Fire("update-status").Count("secret-grant"))
	}
	equal(t, tried, []int{1, 1, 0, 0, 1})
}
