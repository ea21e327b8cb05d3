// Package flags evaluates a charm: a list of named facts, each with the step
// that makes it true. Flags are worked out afresh in every hook, never stored.
//
// A step takes the values of the flags that it needs and returns its own, so it
// cannot use what the graph does not show:
//
//	cluster := flags.Add(g, "cluster.known", readCluster)
//	reached := flags.Add1(g, "network.reachable", reachAPI, cluster)
//	flags.Do1(g, "kubelet.started", runKubelet, cluster, flags.Gate(started, reached))
package flags

import (
	"context"
	"errors"
	"slices"

	"leadline/lib/base/reason"
)

// Graph is a charm's flags during one evaluation. Each is evaluated as it is added.
type Graph struct {
	ctx    context.Context
	report Report
	// running names the flag whose step is under way.
	running string
}

// Evaluate runs the steps that declare adds, as far as their dependencies allow.
func Evaluate(ctx context.Context, declare func(*Graph)) Report {
	g := &Graph{ctx: ctx}
	declare(g)
	return g.report
}

// Noted reports whether any flag so far is up with a note.
func (g *Graph) Noted() bool { return len(g.report.Notes()) > 0 }

// Flag is one fact about a unit, with the value that its step made. Given to Add or Do
// after the step's arguments, it is a Dependency: one that the step needs to hold.
type Flag[T any] struct {
	*state
	value T
}

// Fact is a flag whose step makes no value.
type Fact = Flag[struct{}]

// Any is a flag of any type.
type Any interface {
	Dependency
	// Cause returns the root cause that keeps the flag down, or nil if it is up.
	Cause() *reason.Reason
	flag() *state
}

type state struct {
	graph      *Graph
	name       string
	up, serves bool
	cause      *reason.Reason
	// sources are set on what Maybe and Cause return, which are no flags of the graph.
	sources []Any
}

func (s *state) flag() *state { return s }

func (s *state) Cause() *reason.Reason {
	s.refuseSteps()
	return s.cause
}

// Value returns what the step returned, even beside an error, or the zero value if it did not run.
// It is for what follows the graph, such as publishing.
func (f Flag[T]) Value() T {
	f.refuseSteps()
	return f.value
}

func (s *state) refuseSteps() {
	if s.graph.running != "" {
		panic("the step of " + s.graph.running + " reads " + s.name + ", which it does not declare")
	}
}

// Dependency is a flag that a step cannot run without, or a Gate.
type Dependency interface {
	// check notes itself in the result, and returns the flags that hold the step back.
	check(*Result) []*state
}

func (s *state) check(result *Result) []*state {
	for _, source := range s.sources {
		result.Reads = append(result.Reads, source.flag().name)
	}
	if s.name != "" {
		result.Needs = append(result.Needs, s.name)
	}
	if s.serves {
		return nil
	}
	return []*state{s}
}

type gate struct {
	started func() bool
	flags   []Any
}

// Gate holds back only the first start, until the flags are up. Once started is true,
// which it tells by what is on disk, a failed check stops nothing.
func Gate(started func() bool, flags ...Any) Dependency { return gate{started, flags} }

func (g gate) check(result *Result) (closed []*state) {
	for _, flag := range g.flags {
		result.Needs = append(result.Needs, flag.flag().name)
		if !flag.flag().up {
			closed = append(closed, flag.flag())
		}
	}
	if len(closed) > 0 && g.started() {
		return nil
	}
	return closed
}

// Part returns the same flag with a part of its value.
func Part[T, P any](f Flag[T], of func(T) P) Flag[P] { return Flag[P]{f.state, of(f.value)} }

// Optional is the value of a flag that may be down.
type Optional[T any] struct {
	// Value is what Flag.Value returns.
	Value T
	// Known is whether it is whole, so that a step which needed it would run.
	Known bool
}

// Maybe gives a flag to a step that runs without it too.
func Maybe[T any](f Flag[T]) Flag[Optional[T]] {
	return Flag[Optional[T]]{&state{graph: f.graph, serves: true, sources: []Any{f}}, Optional[T]{f.value, f.serves}}
}

// Cause gives a step the root cause of the first of these flags that is down, or nil.
func Cause(g *Graph, flags ...Any) Flag[*reason.Reason] {
	cause := Flag[*reason.Reason]{state: &state{graph: g, serves: true, sources: flags}}
	if down := slices.IndexFunc(flags, func(flag Any) bool { return !flag.flag().up }); down >= 0 {
		cause.value = flags[down].Cause()
	}
	return cause
}

// Add adds a flag. Its step makes it true, or returns why it is not.
// A reason at reason.LevelNote leaves the flag up.
func Add[T any](g *Graph, name string, step func(context.Context) (T, error), dependencies ...Dependency) Flag[T] {
	if slices.ContainsFunc(g.report, func(earlier Result) bool { return earlier.Name == name }) {
		panic("flag " + name + " is declared twice")
	}
	f, result := Flag[T]{state: &state{graph: g, name: name}}, Result{Name: name}
	for _, dependency := range dependencies {
		for _, holder := range dependency.check(&result) {
			if result.HeldBy = append(result.HeldBy, holder.name); f.cause == nil {
				f.cause = holder.cause
			}
		}
	}
	if len(result.HeldBy) == 0 {
		var err error
		g.running = name
		f.value, err = step(g.ctx)
		g.running = ""
		result.Reason = reason.Of(err)
		result.Up = err == nil || result.Reason.Level == reason.LevelNote
		if f.up, f.serves = result.Up, Serves(err); !f.up {
			f.cause = result.Reason
		}
	}
	g.report = append(g.report, result)
	return f
}

type usable struct{ error }

func (u usable) Unwrap() error { return u.error }

// Usable wraps a step's error to say that the last good value still serves: the
// flag is down, and closes gates, but the flags that need it run.
func Usable(err error) error {
	if err == nil {
		return nil
	}
	return usable{err}
}

// Serves reports whether the flags that need a step may run after it returned err.
func Serves(err error) bool {
	_, lastGood := errors.AsType[usable](err)
	return err == nil || lastGood || reason.Of(err).Level == reason.LevelNote
}
