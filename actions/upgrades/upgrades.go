// Package upgrades is the upgrade actions, which masters, workers and etcd share.
package upgrades

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"leadline/lib/base/display"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/juju"
)

// Actions returns those that a charm with this upgrader has.
func Actions(u *upgrade.Upgrader) map[string]unit.Action {
	o := operator{u}
	return map[string]unit.Action{
		"pre-upgrade-check": {Run: withParams(o.check)},
		"upgrade":           {Run: withParams(o.upgrade), Reconcile: true},
	}
}

// ClusterActions returns those of a charm whose leader upgrades other units.
func ClusterActions(u *upgrade.Upgrader) map[string]unit.Action {
	o := operator{u}
	return map[string]unit.Action{
		"upgrade-cluster": {Run: withParams(o.upgradeCluster), Reconcile: true},
		"pause-upgrade":   {Run: withParams(o.pause), Reconcile: true},
	}
}

type operator struct{ *upgrade.Upgrader }

// params are those of all the actions. Juju fills in the defaults of the ones that an action declares.
type params struct {
	Drain              bool     `json:"drain"`
	DrainTimeout       duration `json:"drain-timeout"`
	Timeout            duration `json:"timeout"`
	BatchSize          int      `json:"batch-size"`
	Snapshot           bool     `json:"snapshot"`
	Force              bool     `json:"force"`
	DeleteEmptyDirData bool     `json:"delete-emptydir-data"`
}

func (p params) limits() upgrade.Limits {
	limits := upgrade.Limits{Trial: time.Duration(p.Timeout), Force: p.Force, DeleteEmptyDirData: p.DeleteEmptyDirData}
	if p.Drain {
		limits.Drain = time.Duration(p.DrainTimeout)
	}
	return limits
}

// duration is a number of seconds, or text such as "90s" or "1h30m".
type duration time.Duration

func (d *duration) UnmarshalJSON(data []byte) error {
	const least, most = time.Second, 7 * 24 * time.Hour
	text := strings.ToLower(strings.Trim(string(data), `" `))
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < least || parsed > most {
		return fmt.Errorf("%.30s is not a time from 1s to 168h, such as 300 or 5m", data)
	}
	*d = duration(parsed)
	return nil
}

func withParams(run func(context.Context, params) (juju.Results, error)) func(context.Context, *unit.Unit) (juju.Results, error) {
	return func(ctx context.Context, u *unit.Unit) (juju.Results, error) {
		p, err := juju.Params[params](ctx, u.Hook)
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err)
		}
		return run(ctx, p)
	}
}

func (o operator) check(ctx context.Context, _ params) (juju.Results, error) {
	// Any time stands for the drain that an upgrade does unless told not to.
	plan, err := o.Plan(ctx, o.Endpoints.Peers != "", upgrade.Limits{Drain: time.Minute})
	if err != nil {
		return nil, err
	}
	results := describe(plan)
	if problems := slices.Concat(plan.Obstacles, plan.Doubts); len(problems) > 0 {
		results["obstacles"] = strings.Join(problems, "\n") + "\n"
		return results, plan.Refusal()
	}
	results["outcome"] = fmt.Sprintf("nothing stands in the way of %s", plan.Version)
	return results, nil
}

func (o operator) upgrade(ctx context.Context, p params) (juju.Results, error) {
	plan, err := o.Start(ctx, p.limits())
	if err != nil {
		return nil, err
	}
	results := pinned(plan)
	results["outcome"] = fmt.Sprintf("this unit is going to %s; the status shows progress", plan.Version)
	return results, nil
}

func (o operator) upgradeCluster(ctx context.Context, p params) (juju.Results, error) {
	plan, err := o.StartRoll(ctx, upgrade.Request{Limits: p.limits(), BatchSize: p.BatchSize, Snapshot: p.Snapshot})
	if err != nil {
		return nil, err
	}
	results := describe(plan)
	results["outcome"] = fmt.Sprintf("the cluster is going to %s; the leader's status shows progress", plan.Version)
	return results, nil
}

func (o operator) pause(ctx context.Context, _ params) (juju.Results, error) {
	if err := o.PauseRoll(ctx); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "units that have begun will finish, and no other will begin; upgrade-cluster resumes"}, nil
}

func describe(plan upgrade.Plan) juju.Results {
	rows := display.Table{{"UNIT", "RUNS", "PLAN"}}
	for _, m := range plan.Moves {
		rows.Add(string(m.Unit), string(cmp.Or(m.Running, "-")), "goes to "+string(m.Next))
	}
	for _, m := range plan.Stays {
		rows.Add(string(m.Unit), string(cmp.Or(m.Running, "-")), "stays")
	}
	results := pinned(plan)
	results["plan"] = rows.String()
	return results
}

func pinned(plan upgrade.Plan) juju.Results {
	if len(plan.Pinned) == 0 {
		return juju.Results{}
	}
	return juju.Results{"pinned": "down while their node is drained, since they have a local volume: " + strings.Join(plan.Pinned, ", ")}
}
