// Package cloudintegrator is what `juju run` does on the cloud integrator.
package cloudintegrator

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
)

const (
	changeTimeout = 15 * time.Minute
	// maxResult is below the limit of Linux for one argument, which is how a result reaches Juju.
	maxResult = 100 << 10
)

// Actions returns the integrator's own actions.
func Actions(open cloud.Opener) map[string]unit.Action {
	action := func(run func(context.Context, integrator.Integrator) (juju.Results, error)) unit.Action {
		return unit.Action{Reconcile: true, Run: func(ctx context.Context, u *unit.Unit) (juju.Results, error) {
			results, err := run(ctx, integrator.Integrator{Unit: u, Open: open})
			for key, value := range results {
				results[key] = reason.Cut(value, maxResult)
			}
			return results, err
		}}
	}
	return map[string]unit.Action{"audit-firewall": action(audit), "repair-firewall": action(repair), "purge": action(purge)}
}

// inspect audits the cloud for the related units.
func inspect(ctx context.Context, i integrator.Integrator) (*integrator.Survey, error) {
	credentials, err := i.ReadCredentials(ctx)
	if err != nil {
		return nil, err
	}
	if err := i.RequireCluster(ctx); err != nil {
		return nil, err
	}
	members, err := i.ReadMembers(ctx)
	switch {
	// A repair takes the opening from all that are not members, so none may be missed.
	case !flags.Serves(err) || err != nil && i.Action == "repair-firewall":
		return nil, err
	case len(members.Units) == 0:
		return nil, fmt.Errorf("no unit on the %s relation has said what it needs yet", cloudrel.Endpoint)
	}
	return i.Inspect(ctx, credentials, members)
}

func repair(ctx context.Context, i integrator.Integrator) (juju.Results, error) {
	params, err := juju.Params[struct {
		DryRun bool   `json:"dry-run"`
		Ports  string `json:"ports"`
	}](ctx, i.Hook)
	if err != nil {
		return nil, err
	}
	scope := cloud.Scope(strings.ToLower(strings.TrimSpace(params.Ports)))
	if scope != cloud.Everything && scope != cloud.ClusterPorts {
		return nil, fmt.Errorf("ports is %q: choose %s or %s", params.Ports, cloud.Everything, cloud.ClusterPorts)
	}
	s, err := inspect(ctx, i)
	if err != nil {
		return nil, err
	}
	changes, err := s.Audit.Repair(scope)
	if err != nil {
		return nil, err
	}
	results, err := carryOut(ctx, i, changes, params.DryRun)
	if err == nil && !params.DryRun && len(changes) > 0 {
		s, err = s.Repeat(ctx)
	}
	if err != nil {
		return results, err
	}
	switch gap := s.Gap(); {
	case gap != nil && gap.Code == integrator.CodeRuleDenies:
		return results, gap
	case gap != nil && !params.DryRun:
		return results, fmt.Errorf("after the repair %s; `%s` shows the rule to add", gap.Summary, i.Command("audit-firewall"))
	}
	return results, s.Strays().Err()
}

func purge(ctx context.Context, i integrator.Integrator) (juju.Results, error) {
	params, paramsErr := juju.Params[struct {
		DryRun bool `json:"dry-run"`
	}](ctx, i.Hook)
	controller, optionsErr := i.ControllerOptions(ctx)
	if err := cmp.Or(paramsErr, optionsErr); err != nil {
		return nil, err
	}
	parts := []cloud.Part{cloud.Repairs}
	if !controller.Wanted {
		parts = append(parts, cloud.ControllerTags)
	}
	changes, err := i.Purge(ctx, parts...)
	if err != nil {
		return nil, err
	}
	return carryOut(ctx, i, changes, params.DryRun)
}

func carryOut(ctx context.Context, i integrator.Integrator, changes []cloud.Change, dryRun bool) (juju.Results, error) {
	switch {
	case len(changes) == 0:
		return juju.Results{"outcome": "nothing to change"}, nil
	case dryRun:
		return juju.Results{"outcome": "nothing was changed", "changes": summaries(changes)}, nil
	}
	i.Progress(ctx, "changes to make: %d", len(changes))
	made, err := i.Apply(ctx, changeTimeout, changes)
	return juju.Results{"outcome": fmt.Sprintf("changes made: %d of %d", len(made), len(changes)), "changes": summaries(made)}, err
}

func summaries(changes []cloud.Change) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintln(&text, change.Summary)
	}
	return text.String()
}
