package property

import (
	"errors"
	"slices"
	"testing"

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
