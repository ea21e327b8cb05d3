package model

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/juju/juju/api/client/action"
	"github.com/juju/names/v5"
)

// Exec runs a shell script as root on units, as juju exec does, without waiting
// for their machines' hooks. It returns what RunActionOn would; a script that
// exits with a failure has still completed.
func (c *Client) Exec(ctx context.Context, units []string, script string) []Result {
	return c.operate(ctx, units, "a command", func(ctx context.Context, op *operation) { op.enqueueScript(ctx, units, script) })
}

func (o *operation) enqueueScript(ctx context.Context, units []string, script string) {
	if len(units) == 0 {
		return
	}
	deadline, _ := ctx.Deadline()
	request := action.RunParams{Commands: script, Units: units, Timeout: time.Until(deadline), Parallel: new(true)}
	enqueued, err := call(ctx, func() (action.EnqueuedActions, error) { return o.api.Run(request) })
	for i := range o.results {
		result := &o.results[i]
		// The controller answers in an order of its own.
		at := slices.IndexFunc(enqueued.Actions, func(a action.ActionResult) bool {
			return a.Action != nil && names.IsValidUnit(result.Unit) && a.Action.Receiver == names.NewUnitTag(result.Unit).String()
		})
		switch {
		case err != nil:
			o.fail(result, err)
		case at < 0:
			o.fail(result, errors.New("the controller did not queue it"))
		default:
			o.tasks = append(o.tasks, task{id: enqueued.Actions[at].Action.ID, result: result, queued: true})
		}
	}
}

// Output returns what a command printed, its errors last, as valid UTF-8.
func (r Result) Output() string {
	var output string
	for _, stream := range []string{"stdout", "stderr"} {
		text := r.Values[stream]
		if r.Values[stream+"-encoding"] == "base64" {
			if raw, err := base64.StdEncoding.DecodeString(text); err == nil {
				text = string(raw)
			}
		}
		output += strings.ToValidUTF8(text, "\uFFFD")
	}
	return output
}
