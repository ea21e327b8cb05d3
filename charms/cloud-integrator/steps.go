package cloudintegrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
)

const (
	// What a hook cannot change in this time is left to the next.
	changeTimeout = 30 * time.Second
	purgeTimeout  = 10 * time.Minute
)

// steps is what the steps of one hook pass to each other.
type steps struct {
	integrator.Integrator
	alarm Alarm

	leader bool
	// controller is set if this hook has worked out what the masters are to run.
	controller *offeredController
}

// onLeader keeps a step to the one unit that talks to the cloud.
func (s *steps) onLeader(step func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		if s.leader, err = s.IsLeader(ctx); err != nil || !s.leader {
			return err
		}
		return step(ctx)
	}
}

// outage is the last time that the cloud's API did not serve.
type outage struct {
	At    time.Time      `json:"at"`
	Cause *reason.Reason `json:"cause"`
}

// survey does not ask again in each of a deployment's many relation hooks after
// a failure: time-outs would hold up the machine's other units, and a wrong
// password would lock its account.
func (s *steps) survey(ctx context.Context) error {
	file := s.Paths.State("outage.json")
	last, _, _ := stored.Load[outage](file)
	if last.Cause != nil && strings.Contains(s.Event, "-relation-") && s.Now().Sub(last.At).Abs() < alarmInterval {
		return last.Cause
	}
	if err := s.Survey(ctx); err != nil {
		return errors.Join(err, stored.Save(file, outage{At: s.Now(), Cause: reason.Of(err)}))
	}
	return disk.Remove(file)
}

func (s *steps) requireCluster(ctx context.Context) error {
	_, err := s.Require(ctx, cloudrel.Endpoint, "kubernetes-master")
	return err
}

// followMembers extends a repair, once the operator has asked for one, to units that are added later.
func (s *steps) followMembers(ctx context.Context) error {
	changes, err := s.Audit.Follow()
	if err != nil || len(changes) == 0 {
		return err
	}
	if _, err := s.Apply(ctx, changeTimeout, changes); err != nil {
		return err
	}
	return s.Survey(ctx)
}

func (s *steps) checkFirewall(context.Context) error { return s.Gap().Err() }

func (s *steps) checkMachines(context.Context) error { return s.Strays().Err() }

func (s *steps) summary() string {
	switch {
	case !s.leader:
		return "standing by"
	case len(s.Roster.Machines) == 0:
		return fmt.Sprintf("%s accepts the credentials", s.Credentials.Kind)
	}
	return cmp.Or(s.Doubt(), s.Audit.Hosts[0].Network+" allows the cluster's traffic")
}

// leave takes away all that the application has made, when its last unit goes.
func (s *steps) leave(ctx context.Context) error {
	silenced := s.alarm.Set(ctx, false)
	goal, err := s.Goal(ctx)
	if err != nil {
		return errors.Join(silenced, err)
	}
	for name, unit := range goal.Units {
		if name != s.Unit.Unit && !unit.Dying() {
			return silenced
		}
	}
	changes, err := s.Purge(ctx, cloud.Repairs, cloud.ControllerTags)
	if err == nil {
		_, err = s.Apply(ctx, purgeTimeout, changes)
	}
	return errors.Join(silenced, err)
}
