package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"leadline/cmd/juju-leadline/model"
)

// answerLimit allows for a hook that holds the machine's lock when an action arrives.
const answerLimit = 30 * time.Second

// cluster is a model that holds Leadline's charms, and its status when last read.
type cluster struct {
	client
	status model.Status
}

// units returns those of Leadline's charms. What other charms do is their business.
func (c cluster) units() []model.Unit {
	return slices.DeleteFunc(c.status.Units(), func(unit model.Unit) bool { return !isOurs(unit.Charm) })
}

// unanswered is a unit that gave no answer to a question.
type unanswered struct {
	Unit  string `json:"unit"`
	Error string `json:"error"`
}

// ask runs an action on units at once, and returns their results by name.
func (c cluster) ask(ctx context.Context, units []model.Unit, action string, params model.Params, limit time.Duration) map[string]model.Result {
	ctx, cancel := withLimit(ctx, limit)
	defer cancel()
	results := map[string]model.Result{}
	var names []string
	for _, unit := range units {
		if canAnswer(unit) {
			names = append(names, unit.Name)
		} else {
			results[unit.Name] = model.Result{Unit: unit.Name, Err: fmt.Errorf("cannot run %s on %s: its agent is %s", action, unit.Name, unit.Agent)}
		}
	}
	for _, result := range c.RunActionOn(ctx, names, action, params) {
		results[result.Unit] = result
	}
	return results
}

// canAnswer reports whether the unit's agent would take a task up.
func canAnswer(unit model.Unit) bool {
	return unit.Agent != model.Lost && unit.Agent != model.Allocating
}

// decode reads the JSON that Leadline's actions return beside their text.
func decode[T any](result model.Result) (value T, err error) {
	if result.Err != nil {
		return value, result.Err
	}
	err = result.Decode("json", &value)
	return value, err
}

var errNoAnswer = errors.New("no answer")

func withLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %s", errNoAnswer, limit))
}
