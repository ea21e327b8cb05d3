package unit

import (
	"context"
	"maps"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

func statusOf(cause *reason.Reason) juju.Status {
	return juju.Status{State: juju.State(cause.Level), Message: cause.Line()}
}

func activeStatus(summary string, notes []*reason.Reason) juju.Status {
	return juju.Status{State: juju.Active, Message: reason.Join(summary, notes)}
}

// leadStatus, on the leader, gives the application the gravest status of its
// units. No hook tells of another unit's status, so until that is active the
// leader must look again.
func (u *Unit) leadStatus(ctx context.Context, mine juju.Status) (settled bool, err error) {
	if leader, err := u.IsLeader(ctx); err != nil || !leader {
		return err == nil, err
	}
	application, err := u.ApplicationStatus(ctx)
	if err != nil {
		return false, err
	}
	gravity := []juju.State{juju.Active, juju.Maintenance, juju.Waiting, juju.Blocked}
	gravest := mine
	for _, name := range slices.SortedFunc(maps.Keys(application.Units), juju.UnitName.Compare) {
		if theirs := application.Units[name]; slices.Index(gravity, theirs.State) > slices.Index(gravity, gravest.State) {
			gravest = juju.Status{State: theirs.State, Message: reason.Attribute(string(name), theirs.Message)}
		}
	}
	return gravest.State == juju.Active, u.SetApplicationStatus(ctx, gravest)
}
