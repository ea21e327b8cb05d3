// Package property runs the four charms together in memory, and holds them to the
// promises that every charm makes. Juju, Pebble, the agent, etcd, the Kubernetes
// API and the cloud are simulated; files, keys and certificates are real.
package property

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cloudintegrator "leadline/charms/cloud-integrator"
	"leadline/charms/etcd"
	"leadline/charms/master"
	"leadline/charms/worker"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/juju/rolling"
	"leadline/lib/machine/supervisor"
)

type application = unittest.Application

// link is a relation between two applications. It has no Relation until that is made.
type link struct {
	*jujutest.Relation
	provider, requirer *application
}

// world is one model with all that lies around it.
type world struct {
	*unittest.Model
	t testing.TB
	// integrators is nil in a model with no cloud.
	etcd, masters, workers, integrators *application
	applications                        []*application
	links                               []link

	alarms map[juju.UnitName]bool
	api    *apiServer
	raft   *raft
	faults map[juju.UnitName]fault
	// authorities holds the CAs that were seen of each application that has some, and rotations counts those that it was to replace.
	authorities map[*application][]pki.PEM
	rotations   map[*application]int
	// started is what each program read when it started.
	started      map[program]loaded
	certificates map[pki.PEM]*x509.Certificate
	// story is what has happened, for the report of a failure.
	story []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newWorld deploys the applications with no units and no relations.
func newWorld(t testing.TB, withCloud bool) *world {
	w := &world{
		Model: unittest.NewModel(t), t: t, api: newAPIServer(), alarms: map[juju.UnitName]bool{},
		faults: map[juju.UnitName]fault{}, authorities: map[*application][]pki.PEM{}, certificates: map[pki.PEM]*x509.Certificate{},
		rotations: map[*application]int{}, started: map[program]loaded{},
	}
	w.raft = &raft{world: w}
	w.etcd = w.deploy("etcd", layout.Etcd, func(u *unit.Unit) unit.Charm {
		return etcd.Charm(etcdunit.Local{Unit: u, Dial: w.raft.dialer(w.Unit(u.Unit))})
	})
	w.etcd.Configure(jujutest.Values{"snapshot-interval": "0"}) // The simulated etcd has no database to save.
	w.masters = w.deploy("kubernetes-master", layout.Master, func(u *unit.Unit) unit.Charm {
		return master.Charm(u, func(string, pki.Files) (ownership.Store, error) { return etcdStore{w, w.Unit(u.Unit)}, nil })
	})
	w.workers = w.deploy("kubernetes-worker", layout.Worker, worker.Charm)
	w.links = []link{{nil, w.etcd, w.masters}, {nil, w.masters, w.workers}}
	if withCloud {
		w.integrators = w.deploy("cloud-integrator", layout.Integrator, func(u *unit.Unit) unit.Charm {
			return cloudintegrator.Charm(u, cloudAPI{w, u.Unit}.open, alarm{w, u.Unit})
		})
		w.integrators.Credential = `{"type": "openstack", "credential": {"attrs": {"password": "` + cloudPassword + `"}}}`
		w.links = append(w.links, link{nil, w.integrators, w.masters}, link{nil, w.integrators, w.workers}, link{nil, w.integrators, w.etcd})
	}
	t.Cleanup(w.report)
	return w
}

func (w *world) deploy(name string, role layout.Role, newCharm func(*unit.Unit) unit.Charm) *application {
	a := w.Deploy(name, role, jujutest.ReadCharm(w.t, "../../charms/"+string(role)), func(u *unit.Unit) unit.Charm {
		charm := newCharm(u)
		charm.Clean = nil // It would take devices and chains from the machine that runs the test.
		return charm
	})
	w.applications = append(w.applications, a)
	program := a.Program
	a.Program = func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		w.Now = w.Now.Add(time.Millisecond)
		if hook.Event == agentapi.WakeEvent && disk.Exists(w.Unit(u.Name).Paths.State("roll-call.json")) {
			w.Now = w.Now.Add(etcdpeers.Silence) // Only time closes a quorum query, and until then each hook records its end.
		}
		ended := false
		defer func() { w.afterHook(a, w.Unit(u.Name), hook.Event+hook.Action, ended) }()
		err := program(ctx, u, hook)
		ended = true
		return err
	}
	return a
}

// staying returns an application's units that are not being removed.
func (w *world) staying(a *application) []*unittest.Unit {
	return slices.DeleteFunc(w.Units(), func(u *unittest.Unit) bool { return u.Application != a.Application || u.Dying() })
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
	next := slices.IndexFunc(w.links, func(l link) bool { return l.Relation == nil })
	if next >= 0 {
		l := &w.links[next]
		l.Relation = w.Integrate(l.provider.Application, l.requirer.Application)
	}
	return next >= 0
}

// relationsOf returns the relations of an application, each with the application on its other side.
func (w *world) relationsOf(a *application) map[*jujutest.Relation]*application {
	relations := map[*jujutest.Relation]*application{}
	if a == w.etcd || a == w.masters {
		relations[a.Peers("cluster")] = a
	}
	for _, l := range w.links {
		switch a {
		case l.provider:
			relations[l.Relation] = l.requirer
		case l.requirer:
			relations[l.Relation] = l.provider
		}
	}
	return relations
}

// running returns a world that has come up with so many units of each application.
func running(t testing.TB, etcd, masters, workers, integrators int) *world {
	w := newWorld(t, integrators > 0)
	for i, units := range []int{etcd, masters, workers, integrators} {
		for range units {
			w.addUnit(w.applications[i])
		}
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
	w.ringAlarms()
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
