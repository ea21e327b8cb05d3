// Package flags evaluates a charm: a list of named facts, each with the step
// that makes it true. Flags are worked out afresh in every hook, never stored.
package flags

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/base/reason"
)

// Flag is one fact about a unit.
type Flag struct {
	Name string
	// Step makes the flag true, or returns why it is not. A reason at
	// reason.LevelNote leaves the flag up.
	Step func(context.Context) error
	// Review takes the place of Step in a flag that depends on how the earlier ones came out.
	Review func(context.Context, Report) error
	// Needs are the flags that Step cannot run without.
	Needs []string
	// Gate holds back only the first start: once Started is true, Step runs
	// whatever these flags say, so that a failed check stops nothing.
	Gate []string
	// Started judges by what is on disk whether the gate was ever passed.
	Started func() bool
}

// Of lists flags by name.
func Of(names ...string) []string { return names }

// Graph is a charm's flags, each after those that it depends on.
type Graph []Flag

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

// Validate checks that names are unique and that dependencies point backwards.
func (g Graph) Validate() error {
	var earlier []string
	for _, flag := range g {
		if slices.Contains(earlier, flag.Name) {
			return fmt.Errorf("flag %s is declared twice", flag.Name)
		}
		for _, name := range slices.Concat(flag.Needs, flag.Gate) {
			if !slices.Contains(earlier, name) {
				return fmt.Errorf("flag %s depends on %s, which does not come before it", flag.Name, name)
			}
		}
		if (len(flag.Gate) > 0) != (flag.Started != nil) {
			return fmt.Errorf("flag %s must have both Gate and Started, or neither", flag.Name)
		}
		earlier = append(earlier, flag.Name)
	}
	return nil
}

// Evaluate runs, in order, every step that its dependencies allow.
func (g Graph) Evaluate(ctx context.Context) Report {
	report := make(Report, 0, len(g))
	up, serves := map[string]bool{}, map[string]bool{}
	for _, flag := range g {
		result := Result{Name: flag.Name, Needs: slices.Concat(flag.Needs, flag.Gate), HeldBy: lacking(flag.Needs, serves)}
		if closed := lacking(flag.Gate, up); len(closed) > 0 && !flag.Started() {
			result.HeldBy = append(result.HeldBy, closed...)
		}
		if len(result.HeldBy) == 0 {
			err := flag.run(ctx, report)
			result.Reason = reason.Of(err)
			result.Up = err == nil || result.Reason.Level == reason.LevelNote
			up[flag.Name], serves[flag.Name] = result.Up, Serves(err)
		}
		report = append(report, result)
	}
	return report
}

func (f Flag) run(ctx context.Context, earlier Report) error {
	if f.Review != nil {
		return f.Review(ctx, earlier)
	}
	return f.Step(ctx)
}

func lacking(names []string, have map[string]bool) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return have[name] })
}
