package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/release/catalog"
)

// Plan is what an upgrade would do, and what stands in its way.
type Plan struct {
	Version catalog.Version
	Limits  Limits
	// Moves are the units that go to Version, in order. Stays are the others.
	Moves, Stays Fleet
	// Obstacles cannot be overridden.
	Obstacles []string
	Findings
}

// Findings are what an operator should know before an upgrade.
type Findings struct {
	// Doubts stop it unless it is forced.
	Doubts []string
	// Pinned are the pods that a local volume keeps from running while their node is drained.
	Pinned []string
}

// Drains reports whether any node would be drained.
func (p Plan) Drains() bool { return p.Limits.Drain > 0 && slices.ContainsFunc(p.Moves, isWorker) }

// Refusal returns all that stands in the way, as an action's failure.
func (p Plan) Refusal() error {
	switch {
	case len(p.Obstacles) > 0:
		return errors.New(strings.Join(slices.Concat(p.Obstacles, p.Doubts), "; "))
	case len(p.Doubts) > 0 && !p.Limits.Force:
		return errors.New(strings.Join(p.Doubts, "; ") + " (force=true upgrades all the same)")
	}
	return nil
}

// Plan works out an upgrade of this unit, or of every unit that it knows of.
func (u *Upgrader) Plan(ctx context.Context, everyone bool, limits Limits) (Plan, error) {
	m, err := u.recall()
	if err != nil {
		return Plan{}, err
	}
	relations, err := u.RelationsOn(ctx, u.Endpoints)
	if err != nil {
		return Plan{}, err
	}
	fleet, fleetErr := u.fleet(ctx, relations, m.Releases)
	roll, rollErr := readRoll(ctx, relations)
	if err := errors.Join(fleetErr, rollErr); err != nil {
		return Plan{}, err
	}
	plan := fleet.plan(func(m UnitState) bool { return everyone || m.Unit == u.Unit.Unit })
	if plan.Limits = limits; roll.State == rolling {
		plan.Obstacles = slices.Insert(plan.Obstacles, 0, fmt.Sprintf("the cluster is being upgraded to %s; pause-upgrade stops that", roll.Version))
	}
	if u.Examine != nil && len(plan.Moves) > 0 {
		found, err := u.Examine(ctx, plan)
		if plan.Doubts, plan.Pinned = append(plan.Doubts, found.Doubts...), found.Pinned; err != nil {
			plan.Doubts = append(plan.Doubts, err.Error())
		}
	}
	return plan, nil
}

// plan aims at the version that the first of the chosen units is offered, and
// plays the upgrade through one unit after another.
func (f Fleet) plan(chosen func(UnitState) bool) Plan {
	var p Plan
	first, offered := f.find(func(m UnitState) bool { return chosen(m) && m.Next != "" })
	if p.Version = first.Next; !offered {
		p.Obstacles = []string{"no other payload is on offer: change channel or attach one, and wait for \"upgrade ready\" in the status"}
	}
	after := slices.Clone(f)
	for i, m := range f {
		concerned := chosen(m) || !m.Worker
		switch {
		case concerned && m.Busy:
			p.Obstacles = append(p.Obstacles, fmt.Sprintf("%s is still upgrading", m.Unit))
		case concerned && !m.Well && offered:
			p.Doubts = append(p.Doubts, fmt.Sprintf("%s is not healthy", m.Unit))
		}
		if !offered || !chosen(m) || m.Next != p.Version {
			p.Stays = append(p.Stays, m)
			continue
		}
		if err := after.Admits(m, p.Version); err != nil {
			p.Obstacles = append(p.Obstacles, fmt.Sprintf("%s: %v", m.Unit, err))
		}
		if m.Fetching {
			p.Obstacles = append(p.Obstacles, fmt.Sprintf("%s has yet to download %s", m.Unit, m.Next))
		}
		p.Moves, after[i].Running = append(p.Moves, m), p.Version
	}
	return p
}
