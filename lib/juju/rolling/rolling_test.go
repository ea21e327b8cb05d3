package rolling_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/juju/rolling"
)

// fleet is peers that restart, in turn, whenever the option differs from what
// they run. A restarted unit is down until the test heals it.
type fleet struct {
	*jujutest.Model
	app      *jujutest.Application
	runs     map[*jujutest.Unit]int
	waiting  map[*jujutest.Unit]error
	down     []*jujutest.Unit
	restarts int
}

func newFleet(t *testing.T, size int) *fleet {
	t.Helper()
	f := &fleet{Model: jujutest.NewModel(t), runs: map[*jujutest.Unit]int{}, waiting: map[*jujutest.Unit]error{}}
	charm := jujutest.ParseCharm(t, "name: etcd\npeers: {cluster: {interface: peers}}", "options: {revision: {type: int, default: 0}}", "")
	f.app = f.Deploy("etcd", charm, func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		config, err := juju.Config[struct{ Revision int }](ctx, hook)
		turn := rolling.Turn{Hook: hook, Endpoint: "cluster"}
		if f.runs[u] != config.Revision {
			if f.waiting[u] = turn.Take(ctx); f.waiting[u] == nil {
				f.runs[u], f.down = config.Revision, append(f.down, u)
				f.restarts++
				u.Effect("restart")
			}
		}
		if len(f.down) > 1 {
			t.Fatalf("%s and %s are down at once", f.down[0].Name, f.down[1].Name)
		}
		return errors.Join(err, turn.Settle(ctx, !slices.Contains(f.down, u)))
	})
	for range size {
		f.app.AddUnit()
	}
	f.Settle()
	return f
}

// finish heals each unit that restarts, until none does.
func (f *fleet) finish() {
	for f.Settle(); len(f.down) > 0; f.Settle() {
		f.down[0].Queue("update-status")
		f.down = nil
	}
}

func TestOneAtATimeInAnyOrder(t *testing.T) {
	for seed := range uint64(40) {
		f := newFleet(t, 4)
		f.Shuffle(seed)
		hooks := int(seed)
		f.BeforeHook = func(u *jujutest.Unit, _ jujutest.Event) {
			switch hooks++; {
			case hooks%5 == 0:
				u.KillNext(jujutest.Kill{After: 1 + hooks%9})
			case hooks%13 == 0:
				f.app.Elect(u)
			}
		}
		for revision := 1; revision <= 2; revision++ {
			f.app.Configure(jujutest.Values{"revision": revision})
			if f.finish(); f.restarts != 4*revision {
				t.Fatalf("seed %d: %d restarts after %d changes of 4 units", seed, f.restarts, revision)
			}
		}
		if run := f.app.Leader().Fire("update-status"); len(run.Writes) > 0 {
			t.Fatalf("seed %d: after the roll %v", seed, run)
		}
	}
}

func TestLoneUnitNeedsNoTurn(t *testing.T) {
	f := newFleet(t, 1)
	f.app.Configure(jujutest.Values{"revision": 1})
	if runs := f.Settle(); f.restarts != 1 || len(runs) != 1 {
		t.Errorf("%d restarts in %v", f.restarts, runs)
	}
}

func TestUnitThatDoesNotRecoverHaltsTheRollUntilItIsRemoved(t *testing.T) {
	f := newFleet(t, 3)
	f.app.Configure(jujutest.Values{"revision": 1})
	f.Settle()
	stuck := f.down[0]
	for _, u := range f.Units() {
		u.Fire("update-status")
		if cause := reason.Of(f.waiting[u]); u != stuck && (cause.Code != rolling.CodeAwaitingTurn || !strings.Contains(cause.Summary, string(stuck.Name))) {
			t.Errorf("%s says %v", u.Name, cause)
		}
	}
	stuck.Vanish()
	f.down = nil
	if f.finish(); f.restarts != 3 {
		t.Errorf("%d restarts", f.restarts)
	}
}

func TestChangeTakenBackRestartsNoMoreUnits(t *testing.T) {
	f := newFleet(t, 3)
	f.app.Configure(jujutest.Values{"revision": 1})
	f.Settle()
	f.down = nil
	f.app.Configure(jujutest.Values{"revision": 0})
	if f.finish(); f.restarts != 2 {
		t.Errorf("%d restarts, want the first unit's two", f.restarts)
	}
}
