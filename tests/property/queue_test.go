package property

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// hooksPerTurn is how many of a fleet's hooks come between two evaluations.
const hooksPerTurn = int(unit.QueueTurn / hookInterval)

func TestQueuedHooksShareEvaluations(t *testing.T) {
	t.Parallel()
	const workers = 50
	f := newFleet(t, unit.Crowd)
	c := f.join(workers)
	// One look at every Node would list two objects for each.
	if most := c.Hooks/hooksPerTurn + 3; c.Hooks != 3*workers || c.Evaluations > most || c.WorkersRead != workers || c.Listed >= 2*workers {
		t.Errorf("%d workers cost %+v, want at most %d evaluations", workers, c.counts, most)
	}
	f.master.WantStatus(juju.Active, fmt.Sprintf("%d of %[1]d workers ready", workers+unit.Crowd+1))
	f.master.WantSettled()
}

func TestALoneWorkerWaitsForNoTurn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, unit.Crowd)
	began := f.Now
	newcomers := f.arrive(1)
	f.drain(new(cost))
	f.wantNodes(newcomers)
	if took := f.Now.Sub(began); took > unit.QueueTurn/2 {
		t.Errorf("its Node came after %v", took)
	}
}

func TestAFaultPassesTheQueue(t *testing.T) {
	t.Parallel()
	f := newFleet(t, unit.Crowd)
	f.arrive(3 * hooksPerTurn)
	// The hook that tells of its data comes after all joins, and a worker that is cut off leaves its Node as it is.
	faulty := f.scripted.Units()[0]
	faulty.Status = juju.Status{State: juju.Blocked, Message: "6443/tcp is dropped"}
	named := func() bool { return strings.Contains(f.master.Status.Message, string(faulty.Name)+" is blocked") }
	var c cost
	for more := true; more && !named(); {
		more = f.step(&c)
	}
	if !named() || c.Hooks > hooksPerTurn {
		t.Fatalf("after %d hooks the master says %q", c.Hooks, f.master.Status.Message)
	}
	if f.master.Wake(); !named() {
		t.Errorf("the next wake drops the fault: %q", f.master.Status.Message)
	}
}

func TestAKilledWakeLosesNoWorker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, unit.Crowd)
	for after, killed := 1, true; killed; after += 7 {
		newcomers := f.arrive(2)
		f.Model.Model.Settle()
		f.master.KillNext(jujutest.Kill{After: after})
		killed = f.master.Wake().Killed()
		// The next wake has news of its own, and so does not look at every Node.
		newcomers = append(newcomers, f.arrive(1)...)
		f.drain(new(cost))
		f.wantNodes(newcomers)
	}
}

func TestHooksDoTheWorkOfAWakeThatNeverComes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, unit.Crowd)
	newcomers := f.arrive(1)
	if run, _ := f.master.Step(); len(run.Commands) > 0 {
		t.Fatalf("in a crowd, %v after %d hook commands", run, len(run.Commands))
	}
	f.Now = f.Now.Add(time.Minute)
	f.master.Step()
	f.wantNodes(newcomers)
}

func TestAWorkerLeavesACrowd(t *testing.T) {
	t.Parallel()
	f := newFleet(t, unit.Crowd+2)
	leaver, stayer := f.scripted.Units()[0], f.scripted.Units()[1]
	leaver.Vanish()
	f.publish(stayer, reason.Blocked("fault", "it has a fault"))
	f.drain(new(cost))
	f.master.WantStatus(juju.Active, string(stayer.Name)+" is blocked")
	if _, stays := f.api.nodes()[leaver.Name]; stays {
		t.Errorf("the Node of %s stays", leaver.Name)
	}
}
