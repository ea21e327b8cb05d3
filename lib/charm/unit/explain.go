package unit

import (
	"context"
	"encoding/json"
	"slices"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/supervisor"
)

// explain evaluates the flags. `juju run` prints results in the order of their names, so "answer" leads.
func (u *Unit) explain(ctx context.Context, charm Charm) (juju.Results, error) {
	params, err := juju.Params[struct {
		Full bool `json:"full"`
	}](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	outcome, err := u.reconcile(ctx, charm)
	if err != nil {
		return nil, err
	}
	results := juju.Results{"answer": outcome.Answer(), "flags": outcome.Flags.String()}
	if outcome.Cause != nil {
		results["cause"] = outcome.Cause.Error()
	}
	if settings := supervisor.Settings(u.Paths); params.Full || !besideThePoint(outcome.Cause) {
		for name, text := range settings {
			results["settings."+name] = text
		}
	} else if len(settings) > 0 {
		results["answer"] += "\nFor each program's settings, run this with full=true.\n"
	}
	if !params.Full {
		return results, nil
	}
	data, err := json.Marshal(outcome)
	results["json"] = string(data)
	return results, err
}

// besideThePoint reports whether the programs' settings would only push off the screen what a person must do.
func besideThePoint(cause *reason.Reason) bool {
	aboutSettings := []reason.Code{options.CodeInvalid, supervisor.CodeOptionRejected}
	return cause != nil && cause.Level == reason.LevelBlocked && !slices.Contains(aboutSettings, cause.Code)
}
