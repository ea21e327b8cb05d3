// Package unittest runs whole charms without Juju, Pebble or a network: the
// model is a jujutest.Model, and each unit's machine is a temporary folder with
// a fake supervisor, agent, firewall and clock.
//
//	m := unittest.NewModel(t)
//	etcd := m.Deploy("etcd", layout.Etcd, jujutest.ReadCharm(t, "../../../charms/etcd"), newCharm)
//	first := etcd.AddUnit()
//	m.Settle()
//	first.WantStatus(juju.Active, "")
//	first.WantSettled()
package unittest

import (
	"context"
	"crypto/tls"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/release/payload"
)

// maxRounds is where Settle takes a model for one that never will.
const maxRounds = 50

// Model is a model whose units have fake machines.
type Model struct {
	*jujutest.Model
	// Now is every machine's time. It starts as the real one, and moves only when set.
	Now time.Time

	t     testing.TB
	dir   string
	units []*Unit
}

// NewModel returns an empty model.
func NewModel(t testing.TB) *Model {
	return &Model{Model: jujutest.NewModel(t), Now: time.Now().Truncate(time.Second), t: t, dir: t.TempDir()}
}

// Application is a deployed charm.
type Application struct {
	*jujutest.Application
	model *Model
	role  layout.Role
}

// Deploy adds an application with no units. If its charm declares the payload,
// Payload(t, role, nil) is attached.
func (m *Model) Deploy(name string, role layout.Role, files *jujutest.Charm, charm func(*unit.Unit) unit.Charm) *Application {
	m.t.Helper()
	program := func(ctx context.Context, of *jujutest.Unit, hook *juju.Hook) error {
		u := m.Unit(of.Name).on(hook)
		return u.Run(ctx, charm(u))
	}
	a := &Application{Application: m.Model.Deploy(name, files, program), model: m, role: role}
	if files.HasResource(payload.Resource) {
		a.Attach(payload.Resource, Payload(m.t, role, nil))
	}
	return a
}

// Unit is a unit with its machine.
type Unit struct {
	*jujutest.Unit
	Paths    layout.Paths
	Daemon   *Daemon
	Agent    *Agent
	Firewall *Firewall
	Fetcher  *Fetcher
	// Transport stands for the Kubernetes API. Until it is replaced, every request is refused.
	Transport func(*tls.Config) http.RoundTripper

	model   *Model
	plan    decoded[agentapi.Plan]
	verdict decoded[agentapi.Verdict]
}

// AddUnit adds a unit on a new machine.
func (a *Application) AddUnit() *Unit { return a.AddUnitTo(a.model.AddMachine()) }

// AddUnitTo adds a unit on a machine. It shares the files and the firewall of
// the units there, and takes over the processes of an earlier one of its role.
func (a *Application) AddUnitTo(machine *jujutest.Machine) *Unit {
	m := a.model
	m.t.Helper()
	u := &Unit{
		Unit:      a.Application.AddUnitTo(machine),
		Paths:     layout.Paths{Root: filepath.Join(m.dir, machine.ID), Role: a.role},
		Firewall:  &Firewall{},
		Transport: func(*tls.Config) http.RoundTripper { return noAPI{} },
		model:     m,
	}
	u.Daemon = &Daemon{unit: u, processes: map[string]*process{}}
	u.Agent, u.Fetcher = &Agent{unit: u}, &Fetcher{unit: u}
	for _, other := range m.units {
		if other.Machine == machine {
			u.Firewall = other.Firewall
		}
		if other.Paths == u.Paths {
			u.Daemon.processes = other.Daemon.processes
		}
	}
	u.CharmDir = filepath.Join(u.agentFolder(), "charm")
	u.ShipAgent("the agent")
	m.units = append(m.units, u)
	return u
}

// ShipAgent puts an agent in the unit's charm, as a refresh does.
func (u *Unit) ShipAgent(content string) {
	if err := disk.Write(filepath.Join(u.CharmDir, layout.PackedProgram), zstd.EncodeTo(nil, []byte(content)), disk.Public); err != nil {
		u.model.t.Fatal(err)
	}
}

// Unit returns a unit by name, also one that is gone.
func (m *Model) Unit(name juju.UnitName) *Unit {
	m.t.Helper()
	i := slices.IndexFunc(m.units, func(u *Unit) bool { return u.Name == name })
	if i < 0 {
		m.t.Fatalf("no unit %s was added through unittest", name)
	}
	return m.units[i]
}

// Units returns the units that are not gone, oldest first.
func (m *Model) Units() []*Unit {
	return slices.DeleteFunc(slices.Clone(m.units), (*Unit).Gone)
}

func (u *Unit) agentFolder() string {
	return u.Paths.Host("/var/lib/juju/agents", "unit-"+strings.ReplaceAll(string(u.Name), "/", "-"))
}

func (u *Unit) on(hook *juju.Hook) *unit.Unit {
	u.model.clearAway()
	return unit.New(u.Paths.Role, hook, unit.Machine{
		Root: u.Paths.Root, Daemon: u.Daemon, Agent: u.Agent, Firewall: u.Firewall, Fetcher: u.Fetcher, Transport: u.Transport,
		Now: func() time.Time { return u.model.Now }, Wait: new(loop.Budget),
	})
}

type noAPI struct{}

func (noAPI) RoundTrip(*http.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED }

// Do runs a function as a hook of the unit, in place of its charm.
func (u *Unit) Do(do func(context.Context, *unit.Unit) error) jujutest.Run {
	return u.Exec(func(ctx context.Context, hook *juju.Hook) error { return do(ctx, u.on(hook)) })
}

// Wake runs the hook with which the agent wakes the charm.
func (u *Unit) Wake() jujutest.Run {
	run := u.Fire(agentapi.WakeEvent)
	u.Agent.owed = run.Err != nil
	return run
}

// Settle runs the hooks that Juju has due and those that the agents would ask
// for, until they change nothing more. It fails the test as jujutest's does.
func (m *Model) Settle() []jujutest.Run {
	m.t.Helper()
	start := len(m.History)
	for range maxRounds {
		m.Model.Settle()
		quiet := true
		for _, u := range m.Units() {
			if !u.wantsWaking() {
				continue
			}
			before := u.Files()
			run := u.Wake()
			if run.Err != nil && !run.Killed() {
				m.t.Fatalf("%v", run)
			}
			quiet = quiet && run.Err == nil && len(run.Writes) == 0 && len(u.ChangedSince(before)) == 0
		}
		if quiet {
			m.clearAway()
			return slices.Clone(m.History[start:])
		}
	}
	m.t.Fatalf("the agents never stop waking their charms; the last hooks were %v", m.History[len(m.History)-6:])
	return nil
}

// wantsWaking decides as the agent does: on the verdict's wish, or when its report has changed.
func (u *Unit) wantsWaking() bool {
	if !u.Agent.running() {
		return false
	}
	verdict, report, last := u.Verdict(), u.Agent.report(), u.Agent.woken
	u.Agent.woken = report
	return u.Agent.owed || verdict.Retry || !verdict.WakeAt.IsZero() && !verdict.WakeAt.After(u.model.Now) || !reflect.DeepEqual(report, last)
}
