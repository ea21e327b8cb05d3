// Package jujutest is a Juju model in memory, for tests that put a state in,
// run hooks, and look at the state that comes out.
//
// It answers hook commands as Juju 3.5 does and keeps Juju's rules: relation
// data, secrets and ports are committed only when a hook ends well, secrets
// first; a status takes effect at once; only the leader writes what belongs to
// its application. A change makes hooks due, and Settle runs them.
//
// Fields may be set between hooks. Nothing here is safe for concurrent use.
package jujutest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"leadline/lib/juju"
)

// Model is a Juju model.
type Model struct {
	Home
	Proxy juju.Proxy
	// BeforeHook, if set, is called before each hook that Step runs.
	BeforeHook func(*Unit, Event)
	// Secrets are the committed secrets, oldest first.
	Secrets []*Secret
	// History holds every run so far.
	History []Run

	t         testing.TB
	commands  map[string]command
	order     *rand.Rand
	units     []*Unit
	relations []*Relation
	machines  int
	secretIDs int
}

// NewModel returns an empty model. A test that misuses it fails.
func NewModel(t testing.TB) *Model {
	return &Model{Home: Home{Name: "test", UUID: "5f0c3b1e-7a42-4d69-8c15-0e9b6a2d4f73"}, t: t, commands: commands()}
}

// Units returns the units that have not gone yet, oldest first.
func (m *Model) Units() []*Unit { return slices.Clone(m.units) }

// Machine is what Juju knows of a machine.
type Machine struct {
	ID, Zone string
	// Addresses are what an endpoint is bound to. Juju prefers the first.
	Addresses []juju.Address
	// Bindings replaces Addresses for some endpoints.
	Bindings map[string][]juju.Address
	Public   string
}

// AddMachine returns a new machine. Machine 0 is at 10.77.0.11 on eth0, machine 1 at 10.77.0.12.
func (m *Model) AddMachine() *Machine {
	host := 11 + m.machines
	addr := netip.AddrFrom4([4]byte{10, 77, byte(host >> 8), byte(host)})
	machine := &Machine{ID: strconv.Itoa(m.machines), Addresses: []juju.Address{{Interface: "eth0", Addr: addr}}, Public: addr.String()}
	m.machines++
	return machine
}

// Program is a charm's code: it runs one hook or action of a unit.
type Program func(ctx context.Context, u *Unit, hook *juju.Hook) error

// Application is a deployed charm.
type Application struct {
	Name  string
	Charm *Charm
	// Home is the model's own, unless the test puts the application in another.
	Home *Home
	// Program runs the hooks. With none they do nothing, which suits an
	// application whose data the test writes itself.
	Program Program
	Status  juju.Status
	// Credential is the JSON that credential-get prints, and empty until `juju trust`.
	Credential string

	model     *Model
	leader    *Unit
	added     int
	options   Values
	resources map[string]string
}

// Deploy adds an application with no units, and its peer relations.
func (m *Model) Deploy(name string, charm *Charm, program Program) *Application {
	a := &Application{
		Name: name, Charm: charm, Home: &m.Home, Program: program, Status: unknown,
		model: m, options: charm.config.DefaultSettings(), resources: map[string]string{},
	}
	for _, endpoint := range slices.Sorted(maps.Keys(charm.meta.Peers)) {
		m.addRelation(end{a, endpoint}, end{a, endpoint})
	}
	return a
}

var unknown = juju.Status{State: "unknown"}

// Units returns the application's units, oldest first.
func (a *Application) Units() []*Unit {
	return slices.DeleteFunc(a.model.Units(), func(u *Unit) bool { return u.Application != a })
}

// Leader returns the unit that leads, or nil if there is none.
func (a *Application) Leader() *Unit { return a.leader }

// Elect moves the leadership to a unit.
func (a *Application) Elect(u *Unit) {
	if a.leader == u {
		return
	}
	if a.leader != nil {
		a.leader.queue = slices.DeleteFunc(a.leader.queue, func(e Event) bool { return e.Name == "leader-elected" })
	}
	a.leader = u
	u.Queue("leader-elected")
}

// Configure is `juju config`. A nil value resets its option.
func (a *Application) Configure(values Values) {
	a.model.t.Helper()
	checked, err := a.Charm.config.ValidateSettings(values)
	if err != nil {
		a.model.t.Fatalf("cannot configure %s: %v", a.Name, err)
	}
	before := maps.Clone(a.options)
	for name, value := range checked {
		if a.options[name] = value; value == nil {
			a.options[name] = a.Charm.config.Options[name].Default
		}
	}
	if !maps.Equal(before, a.options) {
		a.queue("config-changed")
	}
}

// Attach is `juju attach-resource`. An empty path leaves the resource without a file.
func (a *Application) Attach(resource, path string) {
	a.model.t.Helper()
	if !a.Charm.HasResource(resource) {
		a.model.t.Fatalf("%s has no resource %q", a.Name, resource)
	}
	a.resources[resource] = path
	a.Refresh()
}

// Refresh makes the hooks of `juju refresh` due.
func (a *Application) Refresh() {
	for _, u := range a.Units() {
		if u.installed {
			u.Queue("upgrade-charm")
			u.Queue("config-changed")
		}
	}
}

func (a *Application) queue(hook string) {
	for _, u := range a.Units() {
		u.Queue(hook)
	}
}

// Unit is one unit of an application.
type Unit struct {
	Name        juju.UnitName
	Application *Application
	Machine     *Machine
	CharmDir    string

	Status  juju.Status
	Version string
	// Ports are those that are open, sorted.
	Ports []juju.PortRange
	// Log holds the lines written with juju-log.
	Log []string
	// Failing makes hook commands fail: it maps a name, a whole command line, or "*" for all, to the message.
	Failing map[string]string

	model            *Model
	storage          []storage
	queue            []Event
	installed, dying bool
	started, gone    bool
	// stopped is set once the stop hook has run.
	stopped bool
	// retry is a hook that was due and did not end well. No other runs before it.
	retry   *Event
	kill    Kill
	running *session
}

type storage struct{ id, name, location string }

// AddUnit adds a unit on a new machine. The first unit leads.
func (a *Application) AddUnit() *Unit { return a.AddUnitTo(a.model.AddMachine()) }

// AddUnitTo adds a unit on a machine.
func (a *Application) AddUnitTo(machine *Machine) *Unit {
	u := &Unit{
		Name: juju.UnitName(fmt.Sprintf("%s/%d", a.Name, a.added)), Application: a, Machine: machine,
		Status: unknown, model: a.model,
	}
	a.added++
	a.model.units = append(a.model.units, u)
	if a.leader == nil {
		a.Elect(u)
	}
	u.Queue("config-changed")
	u.Queue("start")
	return u
}

// IsLeader reports whether the unit leads its application.
func (u *Unit) IsLeader() bool { return u.Application.leader == u }

// AttachStorage gives the unit storage that is mounted at location.
func (u *Unit) AttachStorage(name, location string) {
	u.model.t.Helper()
	if _, declared := u.Application.Charm.meta.Storage[name]; !declared {
		u.model.t.Fatalf("%s has no storage %q", u.Application.Name, name)
	}
	u.storage = append(u.storage, storage{id: fmt.Sprintf("%s/%d", name, len(u.storage)), name: name, location: location})
	u.Queue(name + "-storage-attached")
}

// Remove is `juju remove-unit`: the unit is dying until its last hook has run.
// The other units see it depart at once.
func (u *Unit) Remove() {
	u.dying, u.queue = true, nil
	for _, s := range u.storage {
		u.Queue(s.name + "-storage-detaching")
	}
	if !u.installed {
		u.Vanish()
	}
}

// Vanish is `juju remove-machine --force`: the unit goes and runs no hook.
func (u *Unit) Vanish() {
	u.gone = true
	u.model.units = slices.DeleteFunc(u.model.units, func(other *Unit) bool { return other == u })
	for _, r := range u.model.relations {
		delete(r.views, u)
	}
	if a := u.Application; u.IsLeader() {
		a.leader = nil
		if left := a.Units(); len(left) > 0 {
			a.Elect(left[u.model.choose(len(left))])
		}
	}
}

// Dying reports whether the unit is being removed.
func (u *Unit) Dying() bool { return u.dying }

// Gone reports whether the unit has left the model.
func (u *Unit) Gone() bool { return u.gone }
