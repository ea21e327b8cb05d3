package unit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/display"
	"leadline/lib/juju"
)

// Action is what `juju run` does. An error fails the action with its text.
type Action struct {
	Run func(context.Context, *Unit) (juju.Results, error)
	// Reconcile has the flags evaluated afterwards, to carry out what Run
	// recorded. An action declared parallel holds no lock, and must not set it.
	Reconcile bool
}

// NetworkActions are the actions of every charm whose agent probes.
func NetworkActions() map[string]Action {
	return map[string]Action{
		"check-network": {Run: checkNetwork},
		"open-firewall": {Run: openFirewall, Reconcile: true},
	}
}

// With returns the actions of several sets in one.
func With(sets ...map[string]Action) map[string]Action {
	all := map[string]Action{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func (u *Unit) act(ctx context.Context, charm Charm) error {
	results, err := u.perform(ctx, charm)
	if err := u.SetResults(ctx, results); err != nil {
		return err
	}
	if err != nil {
		return u.Fail(ctx, err.Error())
	}
	return nil
}

func (u *Unit) perform(ctx context.Context, charm Charm) (juju.Results, error) {
	action, known := charm.Actions[u.Action]
	switch {
	case u.leaving(ctx):
		return nil, errors.New("this unit is being removed")
	case u.Action == "explain":
		return u.explain(ctx, charm)
	case u.Action == "inventory":
		return u.inventory(ctx, charm)
	case !known:
		return nil, fmt.Errorf("this charm has no action %q", u.Action)
	}
	results, err := action.Run(ctx, u)
	if action.Reconcile {
		_, reconcileErr := u.reconcile(ctx, charm)
		err = errors.Join(err, reconcileErr)
	}
	return results, err
}

func checkNetwork(ctx context.Context, u *Unit) (juju.Results, error) {
	probes, err := u.Agent.Survey(ctx)
	if err != nil {
		return nil, err
	}
	rows := display.Table{{"FROM", "TO", "ADDRESS", "PORT", "RESULT"}}
	for _, p := range probes {
		rows.Add(p.From, p.To, p.Addr.String(), p.Port, strings.TrimSuffix(p.Result+": "+p.Detail, ": "))
	}
	data, err := json.Marshal(probes)
	return juju.Results{"table": rows.String(), "json": string(data)}, err
}

func (u *Unit) firewallMark() string { return u.Paths.State("open-firewall") }

func openFirewall(ctx context.Context, u *Unit) (juju.Results, error) {
	params, err := juju.Params[struct {
		DryRun bool `json:"dry-run"`
		Undo   bool `json:"undo"`
	}](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	rules, err := u.Agent.Openings(ctx)
	if err != nil {
		return nil, err
	}
	results := juju.Results{"rules": strings.Join(slices.Concat(rules, []string{""}), "\n")}
	switch {
	case params.DryRun:
		results["outcome"] = "nothing was changed"
	case params.Undo:
		results["outcome"], err = "removed", disk.Remove(u.firewallMark())
	default:
		results["outcome"], err = "in force; they follow the cluster's members", disk.Write(u.firewallMark(), nil, disk.Private)
	}
	return results, err
}
