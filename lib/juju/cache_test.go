package juju_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func TestMemosLastUntilJujuTellsOfAChange(t *testing.T) {
	f, folder := setUp(t), t.TempDir()
	var seen string
	f.store.Program = func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		kept := h.KeepMemos(folder, "db")
		notes, notesErr := noteKey.ReadAll(ctx, only(ctx, t, h, "db"))
		addresses, addressErr := h.Addresses(ctx, "db")
		seen = fmt.Sprint(notes, addresses)
		return errors.Join(kept, notesErr, addressErr)
	}
	want := func(run jujutest.Run, text string, questions int) {
		t.Helper()
		check(t, run.Err)
		equal(t, seen, text)
		equal(t, run.Count("relation-get")+run.Count("network-get"), questions)
	}
	step := func() jujutest.Run { run, _ := f.leader.Step(); return run }

	jujutest.Put(f.db, f.client.Name, noteKey, "one")
	want(step(), "[{client/0 one}] [{eth0 10.77.0.11}]", 2)
	want(f.leader.Fire("update-status"), "[{client/0 one}] [{eth0 10.77.0.11}]", 0)

	jujutest.Put(f.db, f.client.Name, noteKey, "two")
	f.leader.KillNext(jujutest.Kill{After: 1})
	step()
	want(step(), "[{client/0 two}] [{eth0 10.77.0.11}]", 1)

	f.leader.Machine.Addresses[0].Addr = netip.MustParseAddr("10.77.0.99")
	want(f.leader.Fire("config-changed"), "[{client/0 two}] [{eth0 10.77.0.99}]", 1)
	want(f.leader.Fire("start"), "[{client/0 two}] [{eth0 10.77.0.99}]", 2)

	files, err := filepath.Glob(filepath.Join(folder, "*", "*"))
	check(t, err)
	for _, file := range files {
		check(t, os.Truncate(file, 20))
	}
	want(f.leader.Fire("update-status"), "[{client/0 two}] [{eth0 10.77.0.99}]", 2)

	f.client.Remove()
	want(step(), "[] [{eth0 10.77.0.99}]", 0)
	if left, _ := filepath.Glob(filepath.Join(folder, "db:*", "client*")); len(left) > 0 {
		t.Errorf("a unit that has left is remembered in %v", left)
	}
}

func TestAUnitThatHasYetToJoinIsReadAfresh(t *testing.T) {
	f, folder := setUp(t), t.TempDir()
	var seen string
	f.store.Program = func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		kept := h.KeepMemos(folder, "db")
		notes, err := noteKey.ReadAll(ctx, only(ctx, t, h, "db"))
		seen = fmt.Sprint(notes)
		return errors.Join(kept, err)
	}
	early := f.client.Application.AddUnit()
	for _, note := range []string{"one", "two"} {
		jujutest.Put(f.db, early.Name, noteKey, note)
		check(t, f.leader.Fire("update-status").Err)
		equal(t, seen, "[{client/1 "+note+"}]")
	}
}

func TestANewRelationShowsOurUnitsBeforeTheyJoin(t *testing.T) {
	f, folder := setUp(t), t.TempDir()
	var seen string
	f.store.Program = func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		kept := h.KeepMemos(folder, "")
		units, err := only(ctx, t, h, "db").Units(ctx)
		seen = fmt.Sprint(units, h.Ahead())
		return errors.Join(kept, err)
	}
	want := func(text string, questions int) {
		t.Helper()
		run := f.leader.Fire("update-status")
		check(t, run.Err)
		equal(t, seen, text)
		equal(t, run.Count("goal-state"), questions)
	}
	clients := f.client.Application
	ours, foreign, _ := clients.AddUnit(), clients.AddUnit(), clients.AddUnit()
	jujutest.Put(f.db, ours.Name, noteKey, "one")
	f.db.Set(string(foreign.Name), map[string]string{"private-address": "10.77.0.99"})
	want("[client/0 client/1] true", 1)
	ours.Remove()
	want("[client/0] false", 1)

	f.Settle()
	late := clients.AddUnit()
	jujutest.Put(f.db, late.Name, noteKey, "two")
	want("[client/0 client/2 client/3] false", 0)
}
