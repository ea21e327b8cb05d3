package juju_test

import (
	"context"
	"strings"
	"testing"

	"leadline/lib/base/stored"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

const noteKey juju.Key[string] = "note"

func only(ctx context.Context, t *testing.T, h *juju.Hook, endpoint string) juju.Relation {
	t.Helper()
	relations, err := h.Relations(ctx, endpoint)
	if err != nil || len(relations) != 1 {
		t.Fatalf("got relations %v (%v), want one", relations, err)
	}
	return relations[0]
}

func TestKeyIsWrittenOnlyWhenItDiffers(t *testing.T) {
	f := setUp(t)
	write := func(ctx context.Context, h *juju.Hook) {
		mine := only(ctx, t, h, "db").Mine()
		check(t, noteKey.Write(ctx, mine, "hello"))
		got, _, err := noteKey.Read(ctx, mine)
		check(t, err)
		equal(t, got, "hello")
	}
	equal(t, in(t, f.leader, write).Writes, []string{"relation-set"})
	equal(t, in(t, f.leader, write).Writes, nil)
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) { check(t, noteKey.Clear(ctx, only(ctx, t, h, "db").Mine())) })
	if _, found := jujutest.Get(f.db, f.leader.Name, noteKey); found {
		t.Error("the value stays")
	}
}

// Juju reads what relation-set is given as YAML, which takes less than JSON does.
func TestAnyTextCrossesARelation(t *testing.T) {
	for _, text := range []string{"a: [b\n#c", "tab\t\\ \"quoted\" </a>", "é 😀 \u2028", "\x00\x1b[31m", "del \x7f", "next  \u0085  line", "\u009b \ufffe \ufeff"} {
		f := setUp(t)
		in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
			if err := noteKey.Write(ctx, only(ctx, t, h, "db").Mine(), text); err != nil {
				t.Errorf("%q: %v", text, err)
			}
		})
		got, _ := jujutest.Get(f.db, f.leader.Name, noteKey)
		equal(t, got, text)
	}
}

func TestApplicationDataBelongsToTheLeader(t *testing.T) {
	f := setUp(t)
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		check(t, noteKey.Write(ctx, only(ctx, t, h, "db").Ours(), "for clients"))
		check(t, noteKey.Write(ctx, only(ctx, t, h, "cluster").Ours(), "for peers"))
	})
	in(t, f.follower, func(ctx context.Context, h *juju.Hook) {
		peers := only(ctx, t, h, "cluster")
		got, _, err := noteKey.Read(ctx, peers.Ours())
		check(t, err)
		equal(t, got, "for peers")
		if err := noteKey.Write(ctx, peers.Ours(), "mine now"); err == nil {
			t.Error("a follower wrote it")
		}
	})
	in(t, f.client, func(ctx context.Context, h *juju.Hook) {
		db := only(ctx, t, h, "db")
		name, err := db.RemoteApplication(ctx)
		check(t, err)
		got, _, err := noteKey.Read(ctx, db.Application(name))
		check(t, err)
		equal(t, got, "for clients")
	})
}

func TestOneUnitsBadDataHidesNoOther(t *testing.T) {
	f := setUp(t)
	for range 9 {
		f.store.AddUnit()
	}
	f.Skip()
	f.db.Set("store/0", map[string]string{string(noteKey): "{"})
	jujutest.Put(f.db, "store/10", noteKey, "ten")
	jujutest.Put(f.db, "store/2", noteKey, "two")
	in(t, f.client, func(ctx context.Context, h *juju.Hook) {
		db := only(ctx, t, h, "db")
		got, err := noteKey.ReadAll(ctx, db)
		equal(t, got, []juju.From[string]{{Unit: "store/2", Value: "two"}, {Unit: "store/10", Value: "ten"}})
		if err == nil || !strings.Contains(err.Error(), "store/0") {
			t.Errorf("got %v, want the unit's name", err)
		}
		if _, found, err := noteKey.Read(ctx, db.Unit("store/99")); found || err != nil {
			t.Errorf("a unit that is gone: found %t, %v", found, err)
		}
	})
}

func TestNewerValueIsNotReplaced(t *testing.T) {
	f := setUp(t)
	f.db.Set("store", map[string]string{string(noteKey): `{"format":2,"data":{}}`})
	run := in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		if err := noteKey.Write(ctx, only(ctx, t, h, "db").Ours(), "old"); !stored.TooNew(err) {
			t.Errorf("got %v", err)
		}
	})
	equal(t, run.Writes, nil)
}

func TestBreakingRelationIsLeftOut(t *testing.T) {
	f := setUp(t)
	seen := map[string]int{}
	f.client.Application.Program = func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		relations, err := h.Relations(ctx, "db")
		seen[h.Event] = len(relations)
		return err
	}
	f.db.Remove()
	f.Settle()
	equal(t, seen, map[string]int{"db-relation-departed": 1, "db-relation-broken": 0})
}
