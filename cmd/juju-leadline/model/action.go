package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/juju/juju/api/client/action"
	"github.com/juju/juju/rpc/params"
	"github.com/juju/names/v5"

	"leadline/lib/base/loop"
)

const (
	actionPoll = 200 * time.Millisecond
	// actionLimit applies when the caller's context has no deadline.
	actionLimit = 10 * time.Minute
)

// Params are an action's parameters. Their types are those of the charm's actions.yaml.
type Params map[string]any

// Result is the outcome of an action on one unit.
type Result struct {
	// Unit is the unit that ran it, even if it was asked of "APPLICATION/leader".
	Unit string
	// Values is what the action set, failed or not, with nested keys joined by
	// dots. Juju adds return-code, and stdout and stderr if there were any.
	Values map[string]string
	// Log holds the action's progress messages.
	Log []string
	// Err is nil if the action completed, and a *Failure if the unit reported that it failed.
	Err error
}

// String returns the progress messages and then the values, a line each.
func (r Result) String() string {
	var text strings.Builder
	for _, line := range r.Log {
		fmt.Fprintln(&text, line)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Values)) {
		if key != "return-code" || r.Values[key] != "0" {
			fmt.Fprintf(&text, "%s: %s\n", key, strings.ReplaceAll(strings.TrimSpace(r.Values[key]), "\n", "\n  "))
		}
	}
	return text.String()
}

// Decode reads into v the JSON that the action set under key.
func (r Result) Decode(key string, v any) error {
	text, ok := r.Values[key]
	if !ok {
		return fmt.Errorf("cannot read the result from %s: it has no %q", r.Unit, key)
	}
	if err := json.Unmarshal([]byte(text), v); err != nil {
		return fmt.Errorf("cannot read %q from %s: %w", key, r.Unit, err)
	}
	return nil
}

// Failure is an action that ran and did not complete.
type Failure struct {
	Action, Unit, Message string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s failed on %s: %s", f.Action, f.Unit, f.Message)
}

// RunAction runs an action on a unit, or on "APPLICATION/leader", and waits for it. The error is the result's Err.
func (c *Client) RunAction(ctx context.Context, unit, name string, params Params) (Result, error) {
	result := c.RunActionOn(ctx, []string{unit}, name, params)[0]
	return result, result.Err
}

// RunActionOn runs an action on several units at once, and returns one result
// for each, in order. When ctx ends it keeps the results that it has; the other
// units get an error, and their actions are cancelled if they have not begun.
func (c *Client) RunActionOn(ctx context.Context, units []string, name string, params Params) []Result {
	return c.operate(ctx, units, name, func(ctx context.Context, op *operation) { op.enqueue(ctx, params) })
}

// operate has start queue a task for each unit, and waits for them all.
func (c *Client) operate(ctx context.Context, units []string, name string, start func(context.Context, *operation)) []Result {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, actionLimit)
		defer cancel()
	}
	op := operation{api: action.NewClient(c.api), name: name, results: make([]Result, len(units))}
	for i, unit := range units {
		op.results[i].Unit = unit
	}
	start(ctx, &op)
	for len(op.tasks) > 0 {
		if err := op.poll(ctx); err != nil {
			op.abandon(ctx, err)
		}
	}
	return op.results
}

// operation is one action on several units.
type operation struct {
	api     *action.Client
	name    string
	results []Result
	// tasks are those still to finish.
	tasks []task
}

type task struct {
	id     string
	result *Result
	queued bool
}

func (o *operation) fail(result *Result, err error) {
	result.Err = fmt.Errorf("cannot run %s on %s: %w", o.name, result.Unit, err)
}

// enqueue asks each application apart, since Juju 4 refuses an operation on the units of several.
func (o *operation) enqueue(ctx context.Context, params Params) {
	groups := map[string][]*Result{}
	for i := range o.results {
		application, _, _ := strings.Cut(o.results[i].Unit, "/")
		groups[application] = append(groups[application], &o.results[i])
	}
	for _, application := range slices.Sorted(maps.Keys(groups)) {
		o.enqueueOn(ctx, groups[application], params)
	}
}

func (o *operation) enqueueOn(ctx context.Context, group []*Result, params Params) {
	var actions []action.Action
	var results []*Result
	for _, result := range group {
		receiver := result.Unit
		if names.IsValidUnit(receiver) {
			receiver = names.NewUnitTag(receiver).String()
		} else if !strings.HasSuffix(receiver, "/leader") {
			o.fail(result, errors.New("that is not the name of a unit"))
			continue
		}
		actions = append(actions, action.Action{Receiver: receiver, Name: o.name, Parameters: params})
		results = append(results, result)
	}
	if len(actions) == 0 {
		return
	}
	enqueued, err := call(ctx, func() (action.EnqueuedActions, error) { return o.api.EnqueueOperation(actions) })
	if err == nil && len(enqueued.Actions) != len(actions) {
		err = fmt.Errorf("the controller answered for %d of %d units", len(enqueued.Actions), len(actions))
	}
	for i, result := range results {
		switch {
		case err != nil:
			o.fail(result, err)
		case enqueued.Actions[i].Error != nil:
			o.fail(result, enqueued.Actions[i].Error)
		default:
			queued := enqueued.Actions[i].Action
			if tag, err := names.ParseUnitTag(queued.Receiver); err == nil {
				result.Unit = tag.Id()
			}
			o.tasks = append(o.tasks, task{id: queued.ID, result: result, queued: true})
		}
	}
}

// poll waits a moment, then takes the results of the tasks that have finished.
func (o *operation) poll(ctx context.Context) error {
	if !loop.Sleep(ctx, actionPoll) {
		return context.Cause(ctx)
	}
	ids := taskIDs(o.tasks)
	answers, err := call(ctx, func() ([]action.ActionResult, error) { return o.api.Actions(ids) })
	if err != nil {
		return err
	}
	if len(answers) != len(ids) {
		return fmt.Errorf("the controller answered for %d of %d units", len(answers), len(ids))
	}
	var unfinished []task
	for i, answer := range answers {
		t := o.tasks[i]
		switch {
		case answer.Error != nil:
			o.fail(t.result, answer.Error)
		case slices.Contains([]string{params.ActionPending, params.ActionRunning, params.ActionAborting}, answer.Status):
			t.queued = answer.Status == params.ActionPending
			unfinished = append(unfinished, t)
		default:
			*t.result = convertResult(t.result.Unit, o.name, answer)
		}
	}
	o.tasks = unfinished
	return nil
}

// abandon gives up on the remaining tasks. One left in the queue would run whenever its unit came back.
func (o *operation) abandon(ctx context.Context, cause error) {
	for _, t := range o.tasks {
		progress := "is still running"
		if t.queued {
			progress = "has not begun"
		}
		o.fail(t.result, fmt.Errorf("task %s %s: %w", t.id, progress, cause))
	}
	if ids := taskIDs(slices.DeleteFunc(o.tasks, func(t task) bool { return !t.queued })); len(ids) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = await(ctx, func() ([]action.ActionResult, error) { return o.api.Cancel(ids) }) // each result already has its error
	}
	o.tasks = nil
}

func taskIDs(tasks []task) []string {
	ids := make([]string, len(tasks))
	for i, t := range tasks {
		ids[i] = t.id
	}
	return ids
}

func convertResult(unit, name string, answer action.ActionResult) Result {
	result := Result{Unit: unit, Values: map[string]string{}}
	flatten(result.Values, "", answer.Output)
	for _, line := range answer.Log {
		result.Log = append(result.Log, line.Message)
	}
	if answer.Status != params.ActionCompleted {
		result.Err = &Failure{Action: name, Unit: unit, Message: cmp.Or(answer.Message, answer.Status)}
	}
	return result
}

func flatten(into map[string]string, prefix string, from map[string]any) {
	for key, value := range from {
		if nested, ok := value.(map[string]any); ok {
			flatten(into, prefix+key+".", nested)
		} else {
			into[prefix+key] = fmt.Sprint(value)
		}
	}
}
