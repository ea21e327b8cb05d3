package jujutest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

const (
	noteKey juju.Key[string]    = "note"
	token   juju.Secret[string] = "token"
)

func deploy(t *testing.T) (m *jujutest.Model, store, client *jujutest.Application) {
	t.Helper()
	m = jujutest.NewModel(t)
	store = m.Deploy("store", jujutest.ParseCharm(t, `
name: store
provides: {db: {interface: db}}
peers: {cluster: {interface: peers}}
storage: {data: {type: filesystem}}`, "options: {port: {type: int, default: 1}}", ""), nil)
	client = m.Deploy("client", jujutest.ParseCharm(t, "name: client\nrequires: {db: {interface: db}}", "", ""), nil)
	return m, store, client
}

func hooks(runs []jujutest.Run, of *jujutest.Unit) []string {
	var names []string
	for _, run := range runs {
		if run.Unit == of.Name {
			names = append(names, strings.TrimSpace(run.Event.Name+" "+string(run.Event.Remote)))
		}
	}
	return names
}

func wantHooks(t *testing.T, runs []jujutest.Run, of *jujutest.Unit, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, hooks(runs, of)); diff != "" {
		t.Errorf("hooks of %s, -want +got:\n%s", of.Name, diff)
	}
}

func TestLifeOfAUnit(t *testing.T) {
	m, store, client := deploy(t)
	u, remote := store.AddUnit(), client.AddUnit()
	u.AttachStorage("data", "/srv")
	m.Integrate(client, store)
	wantHooks(t, m.Settle(), u, "data-storage-attached", "install", "cluster-relation-created", "db-relation-created",
		"leader-elected", "config-changed", "start", "db-relation-joined client/0", "db-relation-changed client/0")

	heir := store.AddUnit()
	m.Settle()
	u.Remove()
	runs := m.Settle()
	wantHooks(t, runs, u, "data-storage-detaching", "cluster-relation-departed store/1",
		"db-relation-departed client/0", "db-relation-broken", "stop", "remove")
	wantHooks(t, runs, heir, "leader-elected", "cluster-relation-departed store/0")
	wantHooks(t, runs, remote, "db-relation-departed store/0")
}

func TestWhoAChangeWakes(t *testing.T) {
	m, store, client := deploy(t)
	leader, follower, first, second := store.AddUnit(), store.AddUnit(), client.AddUnit(), client.AddUnit()
	db := m.Integrate(store, client)
	m.Skip()

	jujutest.Put(db, first.Name, noteKey, "one")
	jujutest.Put(db, first.Name, noteKey, "two")
	runs := m.Settle()
	wantHooks(t, runs, follower, "db-relation-changed client/0")
	wantHooks(t, runs, second)

	jujutest.Put(store.Peers("cluster"), "store", noteKey, "one")
	wantHooks(t, m.Settle(), leader, "cluster-relation-changed")

	jujutest.Put(db, first.Name, noteKey, "two")
	store.Configure(jujutest.Values{"port": 1})
	if runs := m.Settle(); len(runs) > 0 {
		t.Errorf("no change woke %v", runs)
	}

	secret := m.AddSecret(map[string]string{"key": "one"}, client)
	first.Exec(func(ctx context.Context, h *juju.Hook) error {
		_, err := h.UserSecret(ctx, secret.ID)
		return err
	})
	secret.Update(map[string]string{"key": "one"})
	runs = m.Settle()
	wantHooks(t, runs, first, "secret-changed")
	wantHooks(t, runs, second)
}

func TestWhatOutlivesAHook(t *testing.T) {
	type state struct{ Status, Secret, Data, Port bool }
	for name, test := range map[string]struct {
		kill jujutest.Kill
		err  error
		want state
	}{
		"ended well":             {want: state{true, true, true, true}},
		"failed":                 {err: errors.New("exit 1"), want: state{Status: true}},
		"killed at once":         {kill: jujutest.Kill{After: 1}},
		"killed at its last":     {kill: jujutest.Kill{After: 9}, want: state{Status: true}},
		"killed too late":        {kill: jujutest.Kill{After: 10}, want: state{true, true, true, true}},
		"killed between commits": {kill: jujutest.Kill{BetweenCommits: true}, want: state{Status: true, Secret: true}},
	} {
		t.Run(name, func(t *testing.T) {
			m, store, _ := deploy(t)
			u := store.AddUnit()
			m.Skip()
			u.KillNext(test.kill)
			u.Exec(func(ctx context.Context, h *juju.Hook) error {
				statusErr := h.SetStatus(ctx, juju.Status{State: juju.Active})
				peers, peersErr := h.Relations(ctx, "cluster")
				_, secretErr := token.Create(ctx, h, "value")
				defer u.Effect("restart")
				return errors.Join(statusErr, peersErr, secretErr, noteKey.Write(ctx, peers[0].Ours(), "hello"), h.SetPorts(ctx, juju.TCP(80)), test.err)
			})
			got := state{Status: u.Status.State == juju.Active, Port: len(u.Ports) > 0}
			_, got.Secret = jujutest.SecretValue(store, token)
			_, got.Data = jujutest.Get(store.Peers("cluster"), "store", noteKey)
			if got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestSecondSecretOfALabelFailsTheHook(t *testing.T) {
	_, store, _ := deploy(t)
	u := store.AddUnit()
	create := func(ctx context.Context, h *juju.Hook) error {
		_, err := token.Create(ctx, h, "value")
		return err
	}
	if first, second := u.Exec(create), u.Exec(create); first.Err != nil || second.Err == nil {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestKilledHookRunsAgainFirst(t *testing.T) {
	m, store, _ := deploy(t)
	u := store.AddUnit()
	m.Skip()
	u.Queue("upgrade-charm")
	u.Queue("config-changed")
	u.KillNext(jujutest.Kill{BetweenCommits: true})
	wantHooks(t, m.Settle(), u, "upgrade-charm", "upgrade-charm", "config-changed")
}

func TestSeedChoosesAmongLegalOrders(t *testing.T) {
	order := func(seed uint64) string {
		m, store, client := deploy(t)
		m.Shuffle(seed)
		u := store.AddUnit()
		store.AddUnit()
		client.AddUnit()
		m.Integrate(store, client)
		runs := m.Settle()
		// Juju orders the hooks of each relation alone.
		names := slices.DeleteFunc(hooks(runs, u), func(name string) bool { return strings.HasPrefix(name, "cluster-") })
		joined := slices.Index(names, "db-relation-joined client/0")
		if names[0] != "install" || joined < slices.Index(names, "start") || names[joined+1] != "db-relation-changed client/0" {
			t.Errorf("seed %d: Juju never runs %q", seed, names)
		}
		return fmt.Sprint(runs)
	}
	orders := map[string]bool{}
	for seed := range uint64(20) {
		first := order(seed)
		if orders[first] = true; order(seed) != first {
			t.Errorf("seed %d gives two orders", seed)
		}
	}
	if len(orders) < 10 {
		t.Errorf("20 seeds give %d orders", len(orders))
	}
}
