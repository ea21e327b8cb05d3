package unit

import (
	"context"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/rotation"
	"leadline/lib/base/stored"
)

func (u *Unit) stepFile() string { return u.Paths.State("step.json") }

// Steps returns the step of the cluster's rotations that a node's files are up to date with.
func (u *Unit) Steps() (rotation.Steps, error) {
	steps, _, err := stored.Recall[rotation.Steps](u.stepFile())
	return steps, err
}

// TakeStep records that they are up to date with another, and restarts the agent, whose clients read them once.
func (u *Unit) TakeStep(ctx context.Context, step int) error {
	if err := stored.Save(u.stepFile(), rotation.Steps{Cluster: step}); err != nil {
		return err
	}
	u.agentState.report = nil
	return u.ensureAgent(ctx)
}

// Reached returns the step with which the agent and these programs have all been healthy.
func (u *Unit) Reached(programs ...string) int {
	steps, _ := u.Steps() // RunAgent tells of an error.
	return u.Services.Reached(steps.Cluster, append(programs, u.agentName())...)
}

// WakeSoon is Retry for an action that evaluates no flags, since Juju has yet to commit what it changed.
func (u *Unit) WakeSoon() error {
	verdict, _, err := stored.Recall[agentapi.Verdict](u.Paths.Verdict())
	if err != nil {
		return err
	}
	verdict.Retry = true
	return stored.Save(u.Paths.Verdict(), verdict)
}
