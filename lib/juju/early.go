package juju

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"leadline/lib/base/stored"
)

// Juju tells a new unit of related ones only after its start hook, and then one hook
// at a time. Their data can be read long before, which saves a deployment those turns.

const (
	// mostEarly is the size above which an application keeps Juju's order, since each unit costs every hook a question.
	mostEarly = 16
	// caughtUpMemo is kept for a relation once all that were expected have joined.
	caughtUpMemo = "caught-up"
)

// Ahead reports whether this hook has counted a unit that has yet to join.
// Should that unit be removed first, no hook will tell of it.
func (h *Hook) Ahead() bool { return h.ahead }

// early returns the units that have yet to join and have published a Key, while the relation is new.
// It loses only time by failing, and so returns no error.
func (r Relation) early(ctx context.Context, joined []UnitName) (units []UnitName) {
	h := r.hook
	caughtUp := h.memo(r.ID, caughtUpMemo)
	if _, found := caughtUp.read(); found || caughtUp == "" {
		return nil
	}
	application, err := r.RemoteApplication(ctx)
	if err != nil {
		return nil
	}
	var expected []UnitName
	if application != h.Unit.Application() {
		goal, err := h.Goal(ctx)
		if err != nil {
			return nil
		}
		for name, unit := range goal.Relations[r.endpoint()] {
			if strings.HasPrefix(string(name), application+"/") && !unit.Dying() && !slices.Contains(joined, name) {
				expected = append(expected, name)
			}
		}
	}
	if application == h.Unit.Application() || len(joined) > 0 && len(expected) == 0 || len(joined)+len(expected) > mostEarly {
		caughtUp.write([]byte("true"))
		return nil
	}
	slices.SortFunc(expected, UnitName.Compare)
	for _, name := range expected {
		// No hook tells of its changes yet, so no memo of its data holds.
		_ = os.Remove(string(r.Unit(name).memo()))
		if content, _ := r.Unit(name).Get(ctx); slices.ContainsFunc(slices.Collect(maps.Values(content)), stored.Wraps) {
			units, h.ahead = append(units, name), true
		}
	}
	return units
}
