package jujutest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/juju"
)

// ErrKilled is the end of a hook that a Kill struck.
var ErrKilled = errors.New("the hook was killed")

// ErrNotAlive is the end of a hook that granted a secret on a relation that is being removed.
var ErrNotAlive = errors.New("cannot grant a secret in the scope of a relation that is not alive")

// Run is how one hook or action went.
type Run struct {
	Unit  juju.UnitName
	Event Event
	// Err is what the program returned, or ErrKilled.
	Err error
	// Commands are the hook commands that it ran.
	Commands []juju.Command
	// Writes names those that write to the model, and every Effect, in order.
	Writes []string
	// Steps counts the commands and the effects: the places where it could be killed.
	Steps int

	// Results, Progress and Failure are an action's. Failure is empty unless it failed.
	Results  juju.Results
	Progress []string
	Failure  string
}

// Killed reports whether a Kill struck the hook.
func (r Run) Killed() bool { return errors.Is(r.Err, ErrKilled) }

// Count returns how often a hook command was run.
func (r Run) Count(command string) int {
	return len(slices.DeleteFunc(slices.Clone(r.Commands), func(c juju.Command) bool { return c.Name != command }))
}

func (r Run) String() string {
	if r.Err != nil {
		return fmt.Sprintf("%s on %s failed: %v", r.Event.Name, r.Unit, r.Err)
	}
	return fmt.Sprintf("%s on %s wrote %v", r.Event.Name, r.Unit, r.Writes)
}

// Kill says where a hook dies.
type Kill struct {
	// After ends it right after that many of its Steps, if it takes so many.
	After int
	// BetweenCommits commits its secrets and nothing else.
	BetweenCommits bool
}

// KillNext has the unit's next hook or action killed. The kill unwinds the
// program's stack, so it must strike on the goroutine that the hook began on.
func (u *Unit) KillNext(kill Kill) { u.kill = kill }

// Effect is for fakes of what lies outside Juju. It counts a side effect that
// has just taken place as one of the running hook's writes, and may kill it there.
func (u *Unit) Effect(name string) {
	if s := u.running; s != nil {
		s.Writes = append(s.Writes, name)
		s.step()
	}
}

// Fire runs a hook that is not due, such as "update-status".
func (u *Unit) Fire(hook string) Run {
	return u.run(&session{Run: Run{Event: Event{Name: hook}}}, u.Application.Program)
}

// Act is `juju run`. The charm must declare the action, and accept its parameters.
func (u *Unit) Act(action string, params Values) Run {
	u.model.t.Helper()
	params, err := u.Application.Charm.params(action, params)
	if err != nil {
		u.model.t.Fatalf("cannot run %s on %s: %v", action, u.Name, err)
	}
	return u.run(&session{Run: Run{Event: Event{Name: action}, Results: juju.Results{}}, action: true, params: params}, u.Application.Program)
}

// Exec runs a function as a hook of the unit, in place of its charm.
func (u *Unit) Exec(do func(context.Context, *juju.Hook) error) Run {
	return u.run(&session{Run: Run{Event: Event{Name: "exec"}}}, func(ctx context.Context, _ *Unit, hook *juju.Hook) error { return do(ctx, hook) })
}

// session is a running hook, with the writes that it has yet to commit.
type session struct {
	Run
	unit   *Unit
	action bool
	params Values
	kill   Kill

	bags    []pendingBag
	ports   []juju.PortRange
	secrets []*Secret
	// refusedGrant is told only at the commit.
	refusedGrant error
	// status is the first answer of status-get, which Juju repeats for the rest of the hook.
	status *juju.Status
}

type pendingBag struct {
	relation *Relation
	owner    string
	changes  map[string]string
}

type killed struct{}

func (s *session) step() {
	if s.Steps++; s.Steps == s.kill.After {
		s.Err = ErrKilled
		panic(killed{})
	}
}

func (u *Unit) run(s *session, program Program) Run {
	s.Unit, s.unit, s.ports = u.Name, u, slices.Clone(u.Ports)
	s.kill, u.kill = u.kill, Kill{}
	if program != nil {
		s.execute(program)
	}
	if s.Err == nil {
		s.commit()
	}
	u.model.History = append(u.model.History, s.Run)
	return s.Run
}

func (s *session) execute(program Program) {
	s.unit.running = s
	defer func() {
		s.unit.running = nil
		if s.Killed() {
			_ = recover()
		}
	}()
	// The test's own context has ended by the time its clean-up runs.
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.unit.model.t.Context()))
	defer cancel()
	s.Err = program(ctx, s.unit, juju.NewHook(s.env(), runner{s}))
}

func (s *session) env() juju.Env {
	u, m := s.unit, s.unit.model
	env := juju.Env{
		Unit: u.Name, Model: u.Application.Home.Name, ModelUUID: u.Application.Home.UUID, Machine: u.Machine.ID, Zone: u.Machine.Zone,
		CharmDir: u.CharmDir, Event: s.Event.Name, Proxy: m.Proxy,
	}
	if s.action {
		env.Event, env.Action = "", s.Event.Name
	}
	if r := s.Event.relation; r != nil {
		env.RelationID, env.Remote = r.id(u.Application), r.shown(u.Application, s.Event.Remote)
	}
	if s.Event.kind == departed {
		if env.Departing = env.Remote; u.dying {
			env.Departing = u.Name
		}
	}
	return env
}

func (s *session) commit() {
	if s.Err = s.commitSecrets(); s.Err != nil {
		return
	}
	if s.kill.BetweenCommits {
		s.Err = ErrKilled
		return
	}
	for _, b := range s.bags {
		b.relation.Set(b.owner, b.changes)
	}
	s.unit.Ports = slices.Sorted(slices.Values(s.ports))
}
