package property

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func TestARelationThatIsRemovedAtOnceEnds(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	l := &w.links[1]
	l.Remove()
	w.Settle()

	brief := w.Integrate(w.masters.Application, w.workers.Application)
	w.BeforeHook = func(u *jujutest.Unit, _ jujutest.Event) {
		if u.Application == w.masters.Application {
			brief.Remove()
		}
	}
	before := len(w.History)
	w.Settle()
	if !slices.ContainsFunc(w.History[before:], func(run jujutest.Run) bool { return errors.Is(run.Err, jujutest.ErrNotAlive) }) {
		t.Error("no grant was refused")
	}
	w.BeforeHook, l.Relation = nil, nil
	w.converge()
}

func TestEveryRelationCanBeMadeAgain(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 1)
	for i := range w.links {
		w.links[i].Remove()
		w.Settle()
		w.links[i].Relation = nil
		w.converge()
	}
}

func TestALostGrantIsNamedWithItsFix(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	worker := w.staying(w.workers)[0]
	worker.Failing = map[string]string{jujutest.GetSecret: `"kubernetes-worker/0" is not allowed to read this secret`}
	worker.Fire("update-status")
	worker.WantStatus(juju.Waiting, "remove the relation and make it again")
}

// offerName is what another model calls the masters.
const offerName = "hub"

// elsewhere returns a world with one unit of each application, of which one is in another model. That one's relations are yet to be made.
func elsewhere(t *testing.T, pick func(*world) *application) *world {
	w := newWorld(t, false)
	pick(w).Home = &jujutest.Home{Name: "edge", UUID: "0b1d6f0a-52c4-4e1b-9a57-3c8e2f7d6a19"}
	for _, a := range w.applications {
		w.addUnit(a)
	}
	for i, l := range w.links {
		if l.provider.Home == l.requirer.Home {
			w.links[i].Relation = w.Integrate(l.provider.Application, l.requirer.Application)
		}
	}
	return w
}

func TestWorkersOfAnotherModelJoin(t *testing.T) {
	t.Parallel()
	w := elsewhere(t, func(w *world) *application { return w.workers })
	for range 2 {
		offer := w.Consume(w.workers.Application, w.masters.Application, offerName)
		w.Settle()
		w.staying(w.workers)[0].WantStatus(juju.Active, "")
		w.staying(w.masters)[0].WantStatus(juju.Active, "1 of 1 workers ready")
		w.wantRest()
		if _, known := w.api.nodes()["edge.kubernetes-worker/0"]; !known {
			t.Errorf("the nodes are those of %v", slices.Collect(maps.Keys(w.api.nodes())))
		}
		offer.Remove()
		w.Settle()
	}
	if w.workers.Secret("escrow-0") != nil {
		t.Error("the workers keep keys that they could never hand back")
	}
}

func TestWhatCannotCrossModelsIsNamed(t *testing.T) {
	t.Parallel()
	workers, etcd := func(w *world) *application { return w.workers }, func(w *world) *application { return w.etcd }
	for says, other := range map[string]func(*world) *application{"offer kubernetes-master instead": workers, "etcd is in another model": etcd} {
		w := elsewhere(t, other)
		w.Consume(w.masters.Application, other(w).Application, "far")
		w.Settle()
		w.staying(w.masters)[0].WantStatus(juju.Blocked, says)
	}
}
