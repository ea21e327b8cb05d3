package cloudintegrator

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
)

const (
	// What a hook cannot change in this time is left to the next.
	changeTimeout = 30 * time.Second
	purgeTimeout  = 10 * time.Minute
)

// outage is the last time that the cloud's API did not serve.
type outage struct {
	At    time.Time      `json:"at"`
	Cause *reason.Reason `json:"cause"`
}

// survey does not ask again in each of a deployment's many relation hooks after
// a failure: time-outs would hold up the machine's other units, and a wrong
// password would lock its account.
func (c charm) survey(ctx context.Context, credentials cloud.Credentials, members integrator.Members) (*integrator.Survey, error) {
	if leader, err := c.IsLeader(ctx); err != nil || !leader {
		return nil, err
	}
	file := c.Paths.State("outage.json")
	last, _, _ := stored.Load[outage](file)
	if last.Cause != nil && strings.Contains(c.Event, "-relation-") && c.Now().Sub(last.At).Abs() < alarmInterval {
		return nil, last.Cause
	}
	s, err := c.Inspect(ctx, credentials, members)
	if err != nil {
		return nil, errors.Join(err, stored.Save(file, outage{At: c.Now(), Cause: reason.Of(err)}))
	}
	return s, disk.Remove(file)
}

// followMembers extends a repair, once the user has asked for one, to units that are added later.
// It returns the latest survey, beside an error too.
func followMembers(ctx context.Context, s *integrator.Survey) (*integrator.Survey, error) {
	if s == nil {
		return s, nil
	}
	changes, err := s.Audit.Follow()
	if err != nil || len(changes) == 0 {
		return s, err
	}
	if _, err := s.Apply(ctx, changeTimeout, changes); err != nil {
		return s, err
	}
	after, err := s.Repeat(ctx)
	return cmp.Or(after, s), err
}

// check returns the step that looks for a fault in the survey, if there is one.
func check(find func(*integrator.Survey) *reason.Reason) func(context.Context, *integrator.Survey) error {
	return func(_ context.Context, s *integrator.Survey) error {
		if s == nil {
			return nil
		}
		return find(s).Err()
	}
}

// leave takes away all that the application has made, when its last unit goes.
func (c charm) leave(ctx context.Context) error {
	silenced := c.alarm.Set(ctx, false)
	goal, err := c.Goal(ctx)
	if err != nil {
		return errors.Join(silenced, err)
	}
	for name, unit := range goal.Units {
		if name != c.Unit.Unit && !unit.Dying() {
			return silenced
		}
	}
	changes, err := c.Purge(ctx, cloud.Repairs, cloud.ControllerTags)
	if err == nil {
		_, err = c.Apply(ctx, purgeTimeout, changes)
	}
	return errors.Join(silenced, err)
}
