package juju_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// cachedReader is a charm that reads every client's note through the cache.
type cachedReader struct {
	cache juju.Cache
	seen  []juju.From[string]
	// held and changed are the cache's units, and those that it says have changed.
	held    int
	changed []juju.UnitName
}

func readCached(t *testing.T, store *jujutest.Application) *cachedReader {
	r := &cachedReader{cache: juju.Cache{Folder: t.TempDir(), Endpoint: "db", Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
	store.Program = func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) (err error) {
		used := h.UseCache(r.cache)
		r.seen, err = noteKey.ReadAll(ctx, only(ctx, t, h, "db"))
		r.held, r.changed = h.CachedUnits(), h.ChangedUnits()
		return errors.Join(used, err, h.SaveCache())
	}
	return r
}

func TestTheCacheHoldsUntilJujuTellsOfAChange(t *testing.T) {
	f := setUp(t)
	r := readCached(t, f.store)
	want := func(run jujutest.Run, text string, commands int) {
		t.Helper()
		check(t, run.Err)
		equal(t, fmt.Sprint(r.seen), text)
		equal(t, run.Count("relation-get"), commands)
	}
	step := func() jujutest.Run { run, _ := f.leader.Step(); return run }

	jujutest.Put(f.db, f.client.Name, noteKey, "one")
	want(step(), "[{client/0 one}]", 1)
	want(f.leader.Fire("update-status"), "[{client/0 one}]", 0)

	jujutest.Put(f.db, f.client.Name, noteKey, "two")
	f.leader.KillNext(jujutest.Kill{After: 1})
	step()
	want(f.leader.Fire("config-changed"), "[{client/0 two}]", 1)
	equal(t, r.changed, []juju.UnitName{f.client.Name})
	want(f.leader.Fire("config-changed"), "[{client/0 two}]", 0)
	equal(t, len(r.changed), 0)
	want(step(), "[{client/0 two}]", 1)
	want(f.leader.Fire("start"), "[{client/0 two}]", 1)

	stray := filepath.Join(r.cache.Folder, "addresses", "public")
	check(t, disk.Write(stray, nil, disk.Private))
	want(f.leader.Fire("upgrade-charm"), "[{client/0 two}]", 1)
	equal(t, disk.Exists(stray), false)

	check(t, os.Truncate(filepath.Join(r.cache.Folder, "entries"), 20))
	want(f.leader.Fire("config-changed"), "[{client/0 two}]", 1)

	f.client.Remove()
	want(step(), "[]", 0)
	equal(t, r.held, 0)
}

func TestOldEntriesAreReadAnewAFewAtATime(t *testing.T) {
	const clients = 20
	f := setUp(t)
	for range clients - 1 {
		f.client.Application.AddUnit()
	}
	f.Settle()
	r := readCached(t, f.store)
	after := func(wait time.Duration, commands, notes int) {
		t.Helper()
		r.cache.Now = r.cache.Now.Add(wait)
		run := f.leader.Fire("update-status")
		check(t, run.Err)
		equal(t, []int{run.Count("relation-get"), len(r.seen)}, []int{commands, notes})
	}
	after(0, clients, 0)
	// The hooks that tell of these changes never run.
	for _, client := range f.client.Application.Units() {
		jujutest.Put(f.db, client.Name, noteKey, "new")
	}
	after(59*time.Minute, 0, 0)
	after(2*time.Minute, 8, 8)
	// Those just read are due again by now, and wait behind the older ones.
	after(2*time.Hour, 8, 16)
	after(0, 8, clients)
	after(0, 4, clients)
	after(0, 0, clients)
	after(-24*time.Hour, 8, clients)
}
