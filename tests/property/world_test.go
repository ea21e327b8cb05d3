// Package property runs whole models (etcd, masters and workers) in memory, and
// holds them to the promises that every charm makes.
//
// A charm is a main package, which only its own tests can reach. So each charm's
// tests pass in the real thing, and stand-ins that are made of the same
// library play the other two. Juju, Pebble, the agent, etcd and the Kubernetes
// API are simulated; files, keys and certificates are real.
package property

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/charms/worker"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/juju/rolling"
	"leadline/lib/machine/supervisor"
)

// Charms are the real charms in a model. A stand-in plays each that is nil.
type Charms struct {
	Etcd           func(etcdunit.Local) unit.Charm
	Master, Worker func(*unit.Unit) unit.Charm
}

// application is a deployed charm.
type application struct {
	*unittest.Application
	role layout.Role
	real bool
}

// world is one model with all that lies around it.
type world struct {
	*unittest.Model
	t                      testing.TB
	etcd, masters, workers *application
	// relations are those between applications, once they are made.
	relations []*jujutest.Relation
	// clouds are those with the integrator, if there is one.
	clouds map[*application]*jujutest.Relation

	api    *apiServer
	raft   *raft
	faults map[juju.UnitName]fault
	// authorities holds the first CA that was seen of each application that has one.
	authorities map[*application]pki.PEM
	// expiries holds the end of each certificate that was seen.
	expiries map[pki.PEM]time.Time
	// story is what has happened, for the report of a failure.
	story []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newWorld deploys three applications with no units and no relations.
func newWorld(t testing.TB, charms Charms) *world {
	w := &world{
		Model: unittest.NewModel(t), t: t, api: newAPIServer(),
		faults: map[juju.UnitName]fault{}, authorities: map[*application]pki.PEM{}, expiries: map[pki.PEM]time.Time{},
	}
	w.raft = &raft{world: w}
	var etcd func(*unit.Unit) unit.Charm
	if charms.Etcd != nil {
		etcd = func(u *unit.Unit) unit.Charm {
			return charms.Etcd(etcdunit.Local{Unit: u, Dial: w.raft.dialer(w.Unit(u.Unit))})
		}
	}
	w.etcd = w.deploy("etcd", layout.Etcd, etcd, w.standInEtcd())
	w.masters = w.deploy("kubernetes-master", layout.Master, charms.Master, w.standInMaster())
	w.workers = w.deploy("kubernetes-worker", layout.Worker, charms.Worker, worker.Charm)
	w.etcd.Configure(jujutest.Values{"snapshot-interval": "0"}) // The simulated etcd has no database to save.
	t.Cleanup(w.report)
	return w
}

func (w *world) deploy(name string, role layout.Role, genuine, standIn func(*unit.Unit) unit.Charm) *application {
	a := &application{role: role, real: genuine != nil}
	a.Application = w.Deploy(name, role, jujutest.ReadCharm(w.t, "../../charms/"+string(role)), func(u *unit.Unit) unit.Charm {
		if genuine == nil {
			return standIn(u)
		}
		charm := genuine(u)
		charm.Clean = nil // It would take devices and chains from the machine that runs the test.
		return charm
	})
	program := a.Program
	a.Program = func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		w.Now = w.Now.Add(time.Millisecond)
		ended := false
		defer func() { w.afterHook(a, w.Unit(u.Name), hook.Event+hook.Action, ended) }()
		err := program(ctx, u, hook)
		ended = true
		return err
	}
	return a
}

func (w *world) applications() []*application { return []*application{w.etcd, w.masters, w.workers} }

// subjects returns the applications that run a real charm.
func (w *world) subjects() []*application {
	return slices.DeleteFunc(w.applications(), func(a *application) bool { return !a.real })
}

// staying returns an application's units that are not being removed.
func (w *world) staying(a *application) []*unittest.Unit {
	return slices.DeleteFunc(w.Units(), func(u *unittest.Unit) bool { return u.Application != a.Application.Application || u.Dying() })
}

func (w *world) addUnit(a *application) *unittest.Unit {
	u := a.AddUnit()
	must(0, disk.Write(u.Paths.Host("/proc/sys/kernel/hostname"), []byte(nodeName(u)+"\n"), disk.Public))
	w.equip(u)
	return u
}

func nodeName(u *unittest.Unit) string { return "machine-" + u.Machine.ID }

// integrate makes the next relation that is missing, and reports whether there was one.
func (w *world) integrate() bool {
	others := []*application{w.etcd, w.workers}
	if len(w.relations) == len(others) {
		return false
	}
	w.relations = append(w.relations, w.Integrate(w.masters.Application.Application, others[len(w.relations)].Application.Application))
	return true
}

// running returns a world that has come up, with two units of each real charm.
func running(t testing.TB, charms Charms) *world {
	w := newWorld(t, charms)
	for _, a := range slices.Concat(w.applications(), w.subjects()) {
		w.addUnit(a)
	}
	w.converge()
	return w
}

// converge mends all that is wrong, and then expects a whole cluster.
func (w *world) converge() {
	w.t.Helper()
	clear(w.faults)
	for w.integrate() {
	}
	w.Settle()
	if slices.ContainsFunc(w.Units(), awaitsTurn) {
		w.tell("the programs that wait for each other come to count as down")
		w.Now = w.Now.Add(supervisor.DownAfter)
		w.Settle()
	}
	w.wantCluster()
}

func awaitsTurn(u *unittest.Unit) bool {
	return slices.ContainsFunc(u.Verdict().Flags, func(r flags.Result) bool { return r.Reason != nil && r.Reason.Code == rolling.CodeAwaitingTurn })
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) report() {
	if !w.t.Failed() {
		return
	}
	const most = 150
	for _, u := range w.Units() {
		w.tell("in the end %s is %s: %s", u.Name, u.Status.State, u.Status.Message)
	}
	if !testing.Verbose() {
		w.story = w.story[max(len(w.story)-most, 0):]
	}
	w.t.Log("\n" + strings.Join(w.story, "\n"))
}
