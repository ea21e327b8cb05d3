package property

import (
	"strings"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/node/enrol"
)

// hookInterval is how far the clock moves with each of a fleet's hooks. It decides how many share an evaluation.
const hookInterval = 100 * time.Millisecond

// fleet is a cluster with an application of workers that run no hooks: the test writes their data.
type fleet struct {
	*world
	master   *unittest.Unit
	scripted *jujutest.Application
	relation *jujutest.Relation
	request  pki.PEM
}

// counts are the part of a cost that must not depend on the cluster's size.
type counts struct {
	// Hooks are Juju's on the leading master, and Wakes its agent's. Evaluations are those of either that evaluate the flags.
	Hooks, Wakes, Evaluations int
	// Commands and Listed, the objects that it lists from the API, are the leading master's too.
	Commands, Listed int
	// WorkersRead is how many workers' data it asks Juju for.
	WorkersRead int
	// HooksElsewhere are those that fall due on the other workers.
	HooksElsewhere int
}

// cost is what some workers' news costs a cluster.
type cost struct {
	counts
	// Time is that of the master's hooks and wakes.
	Time time.Duration
	read map[string]bool
}

func newFleet(t testing.TB, workers int) *fleet {
	w := running(t, 1, 2, 1, 0)
	f := &fleet{world: w, master: w.Unit(w.masters.Leader().Name), request: must(pki.EnsureRequest(t.TempDir() + "/key"))}
	f.scripted = w.Model.Model.Deploy("scripted", w.workers.Charm, nil)
	f.relation = w.Integrate(w.masters.Application, f.scripted)
	for _, u := range f.arrive(workers) {
		f.publish(u, nil)
	}
	w.Skip()
	f.master.Queue("update-status")
	w.Settle()
	return f
}

func scriptedNode(u *jujutest.Unit) string { return "machine-" + u.Machine.ID }

func (f *fleet) publish(u *jujutest.Unit, cause *reason.Reason) {
	addr := u.Machine.Addresses[0].Addr
	jujutest.Put(f.relation, u.Name, control.RegistrationKey, control.Registration{
		Node: scriptedNode(u), Addr: addr, Overlay: addr, Request: f.request, Version: "1.34.3",
		Images: []string{"coredns:test", "pause:test", "smoke:test", "volume:test"}, ReadsDirectory: true, Cause: cause,
	})
}

// arrive adds workers that have entered the relation and ask to be enrolled. The masters' hooks are yet to run.
func (f *fleet) arrive(workers int) (units []*jujutest.Unit) {
	for range workers {
		u := f.scripted.AddUnit()
		for ran := true; ran; {
			_, ran = u.Step()
		}
		f.publish(u, enrol.Pending(scriptedNode(u)))
		units = append(units, u)
	}
	return units
}

// step runs the leading master's next hook in Juju's order, in which a wake goes first. It returns false if none is to come.
func (f *fleet) step(c *cost) bool {
	wakeAt, queued := f.master.Verdict().WakeAt, len(f.master.Due()) > 0
	if !queued && (wakeAt.IsZero() || wakeAt.Sub(f.Now) > unit.QueueTurn) {
		return false
	}
	if f.Now = f.Now.Add(hookInterval); !queued && f.Now.Before(wakeAt) {
		f.Now = wakeAt
	}
	var run jujutest.Run
	began, listed := time.Now(), f.api.listed
	if wakeAt.IsZero() || f.Now.Before(wakeAt) {
		f.BeforeHook = func(*jujutest.Unit, jujutest.Event) { began = time.Now() } // Choosing the hook is Juju's cost.
		run, _ = f.master.Step()
		c.Hooks++
	} else {
		run = f.master.Wake()
		c.Wakes++
	}
	c.Time, c.Listed = c.Time+time.Since(began), c.Listed+f.api.listed-listed
	c.count(run, f.scripted.Name)
	return true
}

func (c *cost) count(run jujutest.Run, application string) {
	if c.read == nil {
		c.read = map[string]bool{}
	}
	for _, command := range run.Commands {
		for _, arg := range command.Args {
			if strings.HasPrefix(arg, application+"/") {
				c.read[arg] = true
			}
		}
	}
	c.Commands, c.Evaluations, c.WorkersRead = c.Commands+len(run.Commands), c.Evaluations+run.Count("config-get"), len(c.read)
}

// drain runs the leading master's hooks and wakes until none is to come.
func (f *fleet) drain(c *cost) {
	for f.step(c) {
	}
}

// join adds workers at once. Each asks to be enrolled, and says that it is active once all are.
func (f *fleet) join(workers int) (c cost) {
	newcomers := f.arrive(workers)
	f.drain(&c)
	f.wantNodes(newcomers)
	for _, u := range newcomers {
		f.publish(u, nil)
	}
	f.drain(&c)
	f.master.WantStatus(juju.Active, "workers ready")
	return c
}

func (f *fleet) wantNodes(units []*jujutest.Unit) {
	f.t.Helper()
	nodes := f.api.nodes()
	for _, u := range units {
		if _, registered := nodes[u.Name]; !registered {
			f.t.Fatalf("%s has no Node", u.Name)
		}
	}
}

func (f *fleet) addOne() cost {
	c := f.join(1)
	for _, u := range f.scripted.Units() {
		c.HooksElsewhere += len(u.Due())
	}
	return c
}

func (f *fleet) updateStatus() time.Duration {
	began := time.Now()
	f.master.Fire("update-status")
	return time.Since(began)
}

// relationBytes is the size of all data on the relation.
func (f *fleet) relationBytes() (size int) {
	owners := []string{f.masters.Name, string(f.master.Name)}
	for _, u := range f.scripted.Units() {
		owners = append(owners, string(u.Name))
	}
	for _, owner := range owners {
		for key, value := range f.relation.Data(owner) {
			size += len(key) + len(value)
		}
	}
	return size
}
