package upgrade_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/actions/upgrades"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/charm/upgrade"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/supervisor"
)

const (
	oldRelease = "1.33.4"
	newRelease = "1.34.3"
)

// world is masters and workers that have the real charms' actions and one program each.
type world struct {
	*unittest.Model
	t                *testing.T
	masters, workers *unittest.Application
	nodes            map[juju.UnitName]*node
	// starts lists each start of a program since the cluster came up, as "UNIT VERSION".
	starts    []string
	snapshots []upgrade.RollID
	// snapshotErr, if set, fails each snapshot.
	snapshotErr error
	// asking is whether a snapshot is asked for.
	asking bool
	// mostCordoned is the most nodes that were cordoned at once.
	mostCordoned int
}

// node is an upgrade.Node whose pods take one eviction to go.
type node struct {
	world    *world
	unit     *unittest.Unit
	order    string
	cordoned bool
	pods     []string
	// deaf is set on one that no order reaches.
	deaf bool
	// held, if set, keeps the pods.
	held error
	// limits are those of the last eviction.
	limits upgrade.Limits
	// runs is the version that the program was last started as, and broken one with which it exits.
	runs, broken string
}

func (n *node) Order(context.Context) (string, error) {
	if n.deaf {
		return "", nil
	}
	return n.order, nil
}

func (n *node) Cordoned(context.Context) (bool, error) { return n.cordoned, nil }

func (n *node) Cordon(_ context.Context, on bool) error {
	n.cordoned = on
	count := 0
	for _, other := range n.world.nodes {
		if other.cordoned {
			count++
		}
	}
	n.world.mostCordoned = max(n.world.mostCordoned, count)
	n.unit.Effect("cordon")
	return nil
}

func (n *node) Evict(_ context.Context, limits upgrade.Limits) ([]string, error) {
	n.limits = limits
	left := n.pods
	if n.held == nil && n.cordoned {
		n.pods = nil
	}
	return left, n.held
}

func (w *world) charm(program string, endpoints unit.Endpoints) func(*unit.Unit) unit.Charm {
	return func(u *unit.Unit) unit.Charm {
		upgrader := &upgrade.Upgrader{Unit: u, Endpoints: endpoints, Program: program, Snapshot: w.snapshot}
		upgrader.Withdraw = func(context.Context) error { w.asking = false; return nil }
		upgrader.Tell = func(_ context.Context, worker juju.UnitName, order string) error {
			w.nodes[worker].order = order
			return nil
		}
		if endpoints.Masters != "" {
			upgrader.Node = w.nodes[u.Unit]
		}
		run := func(ctx context.Context, payloads unit.Payloads) error {
			service := u.Service(payloads.Active, program)
			service.Health.Socket = program
			return u.Services.Ensure(ctx, service)
		}
		return unit.Charm{
			Graph: func(g *flags.Graph) unit.Conclusion {
				base := upgrader.Begin(g)
				met := flags.Do(g, "met", func(context.Context) error { return metMasters(u) })
				running := flags.Do1(g, "running", run, base.Payloads, base.Agent, flags.Gate(func() bool { return u.Services.Started(program) }, base.Fits, met))
				return unit.Conclusion{Summary: "serving", Version: upgrader.Settle(g, base, running)}
			},
			Actions: unit.With(upgrades.Actions(upgrader), upgrades.ClusterActions(upgrader)),
		}
	}
}

// metMasters stands for the real gates, which no unit passes before it has heard from the others.
func metMasters(u *unit.Unit) error {
	if u.Event == agentapi.WakeEvent || len(supervisor.HealthChecks(u.Paths)) > 1 {
		return nil
	}
	return reason.Waiting("gate", "not yet")
}

func (w *world) snapshot(_ context.Context, id upgrade.RollID) (string, error) {
	if w.asking = w.snapshotErr != nil; w.asking {
		return "", w.snapshotErr
	}
	if len(w.starts) > 0 && len(w.snapshots) == 0 {
		w.t.Errorf("the snapshot comes after %v", w.starts)
	}
	w.snapshots = append(w.snapshots, id)
	return "somewhere", nil
}

// newWorld returns a cluster that runs the old release.
func newWorld(t *testing.T, masters, workers int) *world {
	w := &world{Model: unittest.NewModel(t), t: t, nodes: map[juju.UnitName]*node{}}
	w.masters = w.Deploy("master", layout.Master, jujutest.ReadCharm(t, "../../../charms/master"), w.charm("kube-apiserver", unit.Endpoints{Peers: "cluster", Workers: "kube-control"}))
	w.workers = w.Deploy("worker", layout.Worker, jujutest.ReadCharm(t, "../../../charms/worker"), w.charm("kubelet", unit.Endpoints{Masters: "kube-control"}))
	w.Integrate(w.masters.Application, w.workers.Application)
	w.offer(oldRelease, w.masters, w.workers)
	for i := range masters + workers {
		if i < masters {
			w.add(w.masters)
		} else {
			w.add(w.workers)
		}
	}
	w.Settle()
	w.wantAll(oldRelease, "serving")
	w.starts = nil
	return w
}

// ready returns a cluster that has the new release on offer.
func ready(t *testing.T, masters, workers int) *world {
	t.Parallel()
	w := newWorld(t, masters, workers)
	w.offer(newRelease, w.masters, w.workers)
	return w
}

func (w *world) add(to *unittest.Application) *unittest.Unit {
	u := to.AddUnit()
	n := &node{world: w, unit: u, pods: []string{"default/web"}}
	w.nodes[u.Name] = n
	u.Daemon.OnStart = func(p supervisor.Process) {
		script, _ := os.ReadFile(p.Command[0])
		if _, version, isKubernetes := strings.Cut(strings.TrimSpace(string(script)), "# kubernetes "); isKubernetes {
			n.runs, w.starts = version, append(w.starts, string(u.Name)+" "+version)
		}
	}
	u.Daemon.Exits = func(p supervisor.Process) string {
		if strings.HasPrefix(p.Name, "kube") && n.runs == n.broken {
			return "unknown flag: --old"
		}
		return ""
	}
	u.Agent.Edit = func(_ agentapi.Plan, report *agentapi.Report) { report.Node.Order = n.order }
	return u
}

func (w *world) offer(version string, to ...*unittest.Application) {
	for _, application := range to {
		role := layout.Role(application.Name)
		application.Attach("payload", unittest.Payload(w.t, role, map[string]string{"kubernetes": version}))
	}
	w.Settle()
}

// pass lets time go by, in steps longer than a release must stay healthy.
func (w *world) pass(period time.Duration) {
	w.t.Helper()
	for end := w.Now.Add(period); ; w.Now = w.Now.Add(15 * time.Second) {
		// A wake may change nothing but a Node, which Settle cannot see.
		w.Settle()
		w.Settle()
		for _, u := range w.Units() {
			if runs := w.nodes[u.Name].runs; u.Version != runs {
				w.t.Fatalf("%s shows %q and runs %q", u.Name, u.Version, runs)
			}
		}
		if !w.Now.Before(end) {
			return
		}
	}
}

func (w *world) act(name juju.UnitName, action string, params jujutest.Values) juju.Results {
	w.t.Helper()
	run := w.Unit(name).Act(action, params)
	if run.Err != nil || run.Failure != "" {
		w.t.Fatalf("%v: %s", run, run.Failure)
	}
	return run.Results
}

func (w *world) refused(name juju.UnitName, action string, params jujutest.Values, part string) {
	w.t.Helper()
	if failure := w.Unit(name).Act(action, params).Failure; !strings.Contains(failure, part) {
		w.t.Fatalf("%s on %s fails with %q, want %q", action, name, failure, part)
	}
}

// wantAll requires every unit to be active on a version, with no node cordoned or under orders.
func (w *world) wantAll(version, part string) {
	w.t.Helper()
	for _, u := range w.Units() {
		u.WantStatus(juju.Active, part)
		if n := w.nodes[u.Name]; n.runs != version || n.cordoned || n.order != "" {
			w.t.Fatalf("%s runs %s, cordoned %t, with the order %q", u.Name, n.runs, n.cordoned, n.order)
		}
	}
}

func (w *world) wantStarts(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.starts, want) {
		w.t.Fatalf("the starts were %q, want %q", w.starts, want)
	}
}
