package unit

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/machine/supervisor"
)

func (u *Unit) agentName() string { return string(u.Paths.Role) + "-agent" }

// RunAgent is the step that starts Pebble and the unit's agent. The agent is this
// very program under another name, so the two always agree on their formats.
func (u *Unit) RunAgent(ctx context.Context, payloads Payloads) error {
	if err := u.mendPebble(ctx, payloads.Active); err != nil {
		return err
	}
	if err := u.Daemon.Boot(ctx, payloads.Active.Bin("pebble")); err != nil {
		return err
	}
	if err := u.InstallTool(u.pebble(), nil); err != nil {
		return err
	}
	if err := u.editPlan(ctx, func(plan *agentapi.Plan) { plan.Unit = u.Unit }); err != nil {
		return err
	}
	return u.ensureAgent(ctx)
}

func (u *Unit) ensureAgent(ctx context.Context) error {
	service, err := u.AgentJob(u.agentName(), agentapi.Serve)
	if err != nil {
		return err
	}
	if service.Steps, err = u.Steps(); err != nil {
		return err
	}
	service.Health = supervisor.Health{Socket: u.Paths.AgentSocket()}
	return u.Services.Ensure(ctx, service)
}

// AgentJob describes a service in which the agent's program does one of its jobs.
func (u *Unit) AgentJob(name string, job agentapi.Job) (supervisor.Service, error) {
	revision, err := u.installAgent()
	return supervisor.Service{Name: name, Program: u.Paths.Agent(), Revision: revision, Args: options.Args{{Name: "job", Value: string(job)}}}, err
}

// installAgent unpacks the agent from the charm's folder. Juju rewrites that on a refresh, and also when a resource
// is attached, which must not restart the agent. So the agent's date is made from its content, and says which it is.
func (u *Unit) installAgent() (revision string, err error) {
	source, target := filepath.Join(u.CharmDir, layout.PackedProgram), u.Paths.Agent()
	size, sum, err := disk.CompressedSum(source)
	if err != nil {
		return "", err
	}
	revision, date := fmt.Sprintf("%d-%x", size, sum), time.Unix(size, int64(sum))
	if have, err := os.Stat(target); err == nil && have.ModTime().Equal(date) && have.Mode() == disk.Executable && !u.Changed(target) {
		return revision, nil
	}
	program, err := disk.ReadCompressed(source)
	if err != nil {
		return "", err
	}
	if err := disk.Write(target, program, disk.Executable); err != nil {
		return "", err
	}
	return revision, os.Chtimes(target, date, date)
}

// agentState is what one evaluation has told the agent, and has heard from it since.
type agentState struct {
	plan agentapi.Plan
	// saved is the plan as its file holds it, and nil until that has been read.
	saved  []byte
	report *agentapi.Report
}

// Plan returns the agent's plan as it stands, which is not to be changed but through Assign.
func (u *Unit) Plan(ctx context.Context) (agentapi.Plan, error) {
	if u.agentState.saved != nil {
		return u.agentState.plan, nil
	}
	file := agentapi.PlanFile(u.Paths)
	plan, _, err := stored.LoadOrSpare[agentapi.Plan](file)
	if !stored.Damaged(err) {
		return plan, err
	}
	// An agent that runs puts back the plan that it has. For any other, the steps write it anew.
	_, _ = u.Agent.Report(ctx)
	plan, _, err = stored.Recall[agentapi.Plan](file)
	return plan, err
}

func (u *Unit) editPlan(ctx context.Context, edit func(*agentapi.Plan)) (err error) {
	state := &u.agentState
	if state.plan, err = u.Plan(ctx); err != nil {
		return err
	}
	edit(&state.plan)
	encoded, err := stored.Encode(state.plan)
	if err != nil || bytes.Equal(encoded, state.saved) {
		return err
	}
	state.saved, state.report = nil, nil
	if err := stored.SaveWithSpare(agentapi.PlanFile(u.Paths), state.plan); err != nil {
		return err
	}
	state.saved = encoded
	return nil
}

// Report returns what the agent has found. It asks once for each plan, since
// the agent wakes the charm for whatever changes afterwards.
func (u *Unit) Report(ctx context.Context) (agentapi.Report, error) {
	if u.agentState.report == nil {
		report, err := u.Agent.Report(ctx)
		if err != nil {
			return report, err
		}
		u.agentState.report = &report
	}
	return *u.agentState.report, nil
}

// UpdatePlan changes the agent's plan. The agent has taken it up on return.
func (u *Unit) UpdatePlan(ctx context.Context, edit func(*agentapi.Plan)) (agentapi.Report, error) {
	if err := u.editPlan(ctx, edit); err != nil {
		return agentapi.Report{}, err
	}
	return u.Report(ctx)
}

// Await returns the agent's report once it is ready, or as it is when the
// hook has waited long enough. The agent wakes the charm for what comes later.
func (u *Unit) Await(ctx context.Context, ready func(agentapi.Report) bool) (report agentapi.Report, err error) {
	u.Wait.Until(ctx, func() bool {
		if report, err = u.Report(ctx); err != nil || ready(report) {
			return true
		}
		u.agentState.report = nil
		return false
	})
	return report, err
}

// CheckHost has the agent watch the machine, and returns its first fault. A repair that recurs becomes
// the unit's cause only if no flag is down: it must close no gate, and hide nothing that users feel.
func (u *Unit) CheckHost(ctx context.Context, host agentapi.HostPlan) error {
	host.OpenFirewall = disk.Exists(u.firewallMark())
	report, err := u.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Host = host })
	if err != nil {
		return err
	}
	u.recurring = reason.Of(u.Gravest(report.Upkeep.Recurring...))
	return u.Gravest(report.Host...)
}

// Gravest returns the gravest of the checks' causes that the operator has not
// chosen to ignore, with the others in its detail.
func (u *Unit) Gravest(causes ...*reason.Reason) error {
	var gravest *reason.Reason
	for _, level := range []reason.Level{reason.LevelBlocked, reason.LevelWaiting, reason.LevelNote} {
		for _, cause := range causes {
			switch {
			case cause == nil || cause.Level != level || u.Ignores(cause.Code):
			case gravest == nil:
				gravest = cause
			default:
				gravest = gravest.WithDetail("%s\nalso: %s", gravest.Detail, cause)
			}
		}
	}
	return gravest.Err()
}
