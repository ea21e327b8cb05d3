package juju_test

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

const (
	storeMetadata = `
name: store
provides: {db: {interface: db}}
peers: {cluster: {interface: store-peers}}
resources: {payload: {type: file, filename: payload.tar}}
storage: {data: {type: filesystem}}
`
	config  = "options: {port: {type: int, default: 2379}, name: {type: string}, quiet: {type: boolean, default: true}}"
	actions = "snapshot: {params: {target: {type: string, default: /srv}, keep: {type: integer}}}"
)

// fixture is two units of a store, related to one client, with no hook due.
type fixture struct {
	*jujutest.Model
	store                    *jujutest.Application
	leader, follower, client *jujutest.Unit
	db                       *jujutest.Relation
}

func setUp(t *testing.T) fixture {
	t.Helper()
	f := fixture{Model: jujutest.NewModel(t)}
	f.store = f.Deploy("store", jujutest.ParseCharm(t, storeMetadata, config, actions), nil)
	clients := f.Deploy("client", jujutest.ParseCharm(t, "name: client\nrequires: {db: {interface: db}}", "", ""), nil)
	f.leader, f.follower, f.client = f.store.AddUnit(), f.store.AddUnit(), clients.AddUnit()
	f.db = f.Integrate(f.store, clients)
	f.Skip()
	return f
}

// in runs body as a hook that ends well.
func in(t *testing.T, u *jujutest.Unit, body func(context.Context, *juju.Hook)) jujutest.Run {
	t.Helper()
	run := u.Exec(func(ctx context.Context, h *juju.Hook) error {
		body(ctx, h)
		return nil
	})
	check(t, run.Err)
	return run
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestReadEnv(t *testing.T) {
	vars := map[string]string{
		"JUJU_UNIT_NAME": "etcd/10", "JUJU_DISPATCH_PATH": "hooks/db-relation-departed", "JUJU_RELATION_ID": "db:3",
		"JUJU_DEPARTING_UNIT": "etcd/10", "JUJU_CHARM_NO_PROXY": "10.0.0.0/8",
	}
	getenv := func(name string) string { return vars[name] }
	equal(t, juju.ReadEnv(getenv), juju.Env{
		Unit: "etcd/10", Event: "db-relation-departed", RelationID: "db:3", Departing: "etcd/10", Proxy: juju.Proxy{Exceptions: "10.0.0.0/8"},
	})
	vars = map[string]string{"JUJU_ACTION_NAME": "stop", "JUJU_DISPATCH_PATH": "actions/stop"}
	equal(t, juju.ReadEnv(getenv), juju.Env{Action: "stop"})
}

func TestUnitsSortByAge(t *testing.T) {
	names := []juju.UnitName{"worker/10", "worker/2", "etcd/11"}
	slices.SortFunc(names, juju.UnitName.Compare)
	equal(t, names, []juju.UnitName{"etcd/11", "worker/2", "worker/10"})
}

func TestConfigIsTypedAndReadOnce(t *testing.T) {
	type options struct {
		Port  int    `json:"port"`
		Name  string `json:"name"`
		Quiet bool   `json:"quiet"`
	}
	f := setUp(t)
	f.store.Configure(jujutest.Values{"port": 12379})
	run := in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		for range 2 {
			got, err := juju.Config[options](ctx, h)
			check(t, err)
			equal(t, got, options{Port: 12379, Quiet: true})
		}
	})
	equal(t, run.Count("config-get"), 1)
}

func TestStatusIsSetOnlyWhenItDiffers(t *testing.T) {
	f := setUp(t)
	ready, busy := juju.Status{State: juju.Active, Message: "--ready"}, juju.Status{State: juju.Maintenance, Message: "busy"}
	for _, step := range []struct {
		set    []juju.Status
		writes int
	}{{[]juju.Status{ready, ready}, 1}, {[]juju.Status{ready}, 0}, {[]juju.Status{busy, ready}, 2}} {
		run := in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
			for _, status := range step.set {
				check(t, h.SetStatus(ctx, status))
			}
		})
		equal(t, len(run.Writes), step.writes)
		equal(t, f.leader.Status, ready)
	}
}

func TestOnlyTheLeaderSetsTheApplicationsStatus(t *testing.T) {
	f := setUp(t)
	blocked := juju.Status{State: juju.Blocked, Message: "no quorum"}
	in(t, f.follower, func(ctx context.Context, h *juju.Hook) {
		check(t, h.SetStatus(ctx, blocked))
		if err := h.SetApplicationStatus(ctx, blocked); err == nil {
			t.Error("a follower set it")
		}
	})
	run := in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		check(t, h.SetApplicationStatus(ctx, blocked))
		check(t, h.SetApplicationStatus(ctx, blocked))
		got, err := h.ApplicationStatus(ctx)
		check(t, err)
		equal(t, got.Status, blocked)
		equal(t, got.Units["store/1"], blocked)
	})
	equal(t, run.Writes, []string{"status-set"})
}

func TestSetPorts(t *testing.T) {
	f := setUp(t)
	set := func(lists ...[]juju.PortRange) []string {
		return in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
			for _, ports := range lists {
				check(t, h.SetPorts(ctx, ports...))
			}
		}).Writes
	}
	narrow, wide := []juju.PortRange{"30000-30010/tcp", juju.TCP(6443)}, []juju.PortRange{"30000-32767/tcp", juju.TCP(6443)}
	set(narrow)
	equal(t, set(wide), []string{"close-port", "open-port"})
	equal(t, set(wide), nil)
	set(nil, wide)
	equal(t, f.leader.Ports, wide)
}

func TestAddressesAreIPv4(t *testing.T) {
	f := setUp(t)
	v4 := juju.Address{Interface: "eth1", Addr: netip.MustParseAddr("10.88.0.5")}
	f.leader.Machine.Bindings = map[string][]juju.Address{"db": {{Interface: "eth0", Addr: netip.MustParseAddr("fd00::5")}, v4}}
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		got, err := h.Addresses(ctx, "db")
		check(t, err)
		equal(t, got, []juju.Address{v4})
		public, err := h.PublicAddress(ctx)
		check(t, err)
		equal(t, public, "10.77.0.11")
	})
}

func TestResourceStorageAndGoal(t *testing.T) {
	f := setUp(t)
	f.leader.AttachStorage("data", "/srv/data")
	f.follower.Remove()
	for _, path := range []string{"", "/var/payload.tar"} {
		f.store.Attach("payload", path)
		in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
			got, err := h.Resource(ctx, "payload")
			check(t, err)
			equal(t, got, path)
		})
	}
	f.leader.Failing = map[string]string{"resource-get": "connection is shut down"}
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		if _, err := h.Resource(ctx, "payload"); err == nil {
			t.Error("a failed download passes for a missing resource")
		}
		locations, err := h.Storage(ctx, "data")
		check(t, err)
		equal(t, locations, []string{"/srv/data"})
		goal, err := h.Goal(ctx)
		check(t, err)
		equal(t, []bool{goal.Units["store/0"].Dying(), goal.Units["store/1"].Dying()}, []bool{false, true})
		equal(t, len(goal.Relations["db"]), 2)
	})
}

func TestAction(t *testing.T) {
	f := setUp(t)
	f.store.Program = func(ctx context.Context, _ *jujutest.Unit, h *juju.Hook) error {
		params, err := juju.Params[struct {
			Target string `json:"target"`
			Keep   int    `json:"keep"`
		}](ctx, h)
		h.Progress(ctx, "-- keeping %d", params.Keep)
		return errors.Join(err, h.SetResults(ctx, juju.Results{"file.path": params.Target + "/a=b\n"}), h.Fail(ctx, "--full"))
	}
	run := f.leader.Act("snapshot", jujutest.Values{"keep": 3})
	check(t, run.Err)
	equal(t, run.Results, juju.Results{"file.path": "/srv/a=b\n"})
	equal(t, append(run.Progress, run.Failure), []string{"-- keeping 3", "--full"})
}

func TestExec(t *testing.T) {
	dir := t.TempDir()
	const script = "#!/bin/sh\nread -r line\n[ \"$1\" = fail ] && { echo 'ERROR permission denied' >&2; exit 1; }\necho \"$1 $line\"\n"
	check(t, os.WriteFile(filepath.Join(dir, "relation-set"), []byte(script), 0o700))
	t.Setenv("PATH", dir)

	out, err := juju.Exec{}.Run(t.Context(), juju.Command{Name: "relation-set", Args: []string{"$HOME; x"}, Stdin: []byte("input\n")})
	check(t, err)
	equal(t, string(out), "$HOME; x input\n")

	_, err = juju.Exec{}.Run(t.Context(), juju.Command{Name: "relation-set", Args: []string{"fail", "hunter2"}})
	equal(t, err.Error(), "relation-set failed: permission denied")

	if _, err = (juju.Exec{}).Run(t.Context(), juju.Command{Name: "is-leader"}); err == nil || !strings.Contains(err.Error(), "is-leader") {
		t.Errorf("a command that is not there gives %v", err)
	}
}
